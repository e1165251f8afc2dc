"""What makes two launches the same to the audit, and a launch in words."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import torch

from specrun.backends.triton.intercepting import Intercepted
from specrun.backends.triton.replaying import map_tensors, tuner_of
from specrun.subjects.launch import marks
from specrun.tensors.convert import bits_of, name_of
from specrun.util.wording import shorten

MOST_INDICES = 2**20  # of a tensor whose values tell launches apart


def tensors_of(launch: Intercepted) -> dict[str, torch.Tensor]:
    tensors: dict[str, torch.Tensor] = {}
    for name, value in launch.arguments.items():
        map_tensors(tensors.setdefault, name, value)
    return tensors


def form_of(launch: Intercepted, tensors: Mapping[str, torch.Tensor]) -> Hashable:
    """All that is known without reading a tensor, but for floats."""
    firsts: dict[int, tuple[str, int]] = {}
    layouts = []
    for name, tensor in tensors.items():
        address = tensor.data_ptr()
        first, start = firsts.setdefault(tensor.untyped_storage().data_ptr(), (name, address))
        layouts.append((name, tensor.dtype, tensor.shape, tensor.stride(), address % 16, first, address - start))
    plain = tuple((name, _plain(value)) for name, value in (launch.arguments | launch.options).items())
    configs = tuple(map(id, tuner.configs)) if (tuner := tuner_of(launch)) else ()
    return id(launch.kernel), configs, launch.sizes(), plain, tuple(layouts)


def content_of(launch: Intercepted, tensors: Mapping[str, torch.Tensor]) -> Hashable:
    """What else may decide where the kernel reads and writes, and what it finds there."""
    parts: list[Hashable] = [repr(value) for value in launch.arguments.values() if isinstance(value, float)]
    figures: dict[torch.device, list[torch.Tensor]] = defaultdict(list)  # fetched at once, with one wait for the GPU
    for tensor in (each.detach() for each in tensors.values() if each.numel()):
        if (marked := marks.marked(tensor)) is not None:
            figures[tensor.device].append(marked.count_nonzero())
        parts.append(marked is None)
        if tensor.is_floating_point():  # stores of equal values are no race
            figures[tensor.device].append(torch.eq(*bits_of(tensor).aminmax()).long())
        elif tensor.numel() <= MOST_INDICES:
            parts.append(hash(tensor.cpu().numpy().tobytes()))
    return (*parts, *(tuple(torch.stack(some).tolist()) for some in figures.values()))


def _plain(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, torch.Tensor | float):
        return isinstance(value, float)
    if hasattr(value, "base"):
        return repr({name: each for name, each in vars(value).items() if not isinstance(each, torch.Tensor)})
    return (repr(value), id(value)) if callable(value) else repr(value)


def describe(launch: Intercepted) -> str:
    """Such as `scale[(4,)](x: float32[100], n=100)`."""
    words = [f"{name}{_shown(value)}" for name, value in (launch.arguments | launch.options).items()]
    grid = "grid" if callable(launch.grid) else tuple(launch.grid)
    return shorten(f"{launch.function.__name__}[{grid}]({', '.join(words)})", 600)


def _shown(value: Any) -> str:
    tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
    if isinstance(tensor, torch.Tensor):
        strides = "" if tensor.is_contiguous() else f" with strides {list(tensor.stride())}"
        return f": {name_of(tensor.dtype)}{list(tensor.shape)}{strides}"
    if isinstance(value, tuple):
        return f"=({', '.join(_shown(item).lstrip(':= ') for item in value)})"
    return f"={value!r}"
