"""What makes two launches the same to the audit, and a launch in words.

Launches differ by their kernel, grid, scalars, options and tensor layouts, by the values of integer tensors, by how
many elements are unwritten, and by whether a float tensor is constant. In the interpreter the globals that a kernel
names count too.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import torch

from specrun.backends.launch import Launch
from specrun.backends.triton.arguments import PointerArgument, is_pointer_object, tensors_by_name
from specrun.backends.triton.cache_key import digest_of_code
from specrun.model.signals import Unsupported
from specrun.subjects.launch import marks
from specrun.subjects.launch.tables import MOST_INDICES
from specrun.tensors.convert import bits_of, count_of, name_of, without_repeats
from specrun.tensors.living import has_plain_memory
from specrun.util.wording import shorten

_DIGESTED_AT_ONCE = 2**22  # elements


def tensors_of(launch: Launch) -> dict[str, torch.Tensor]:
    tensors = tensors_by_name(launch.arguments)
    for name, tensor in tensors.items():
        if not has_plain_memory(tensor) or tensor.is_neg():
            raise Unsupported(f"its argument {name} has no plain memory to copy", "unusual-tensor")
    return tensors


def form_of(launch: Launch, tensors: Mapping[str, torch.Tensor]) -> Hashable:
    """All that is known without reading a tensor, but for floats."""
    plain = tuple((name, _plain(value)) for name, value in (launch.arguments | launch.options).items())
    configs = launch.tuner.configs if launch.tuner else [None]
    sizes = replace(launch, config=configs[0]).sizes()  # which the tuner's latest choice must not change
    # The interpreter reads globals anew at each launch. For a GPU, Triton refuses one that has changed.
    code = digest_of_code(launch.function) if launch.is_interpreted else ""
    return id(launch.kernel), code, tuple(map(id, configs)), sizes, plain, layouts_of(tensors)


def layouts_of(tensors: Mapping[str, torch.Tensor]) -> Hashable:
    """With their alignment, and where they lie in a storage that they share."""
    firsts: dict[int, tuple[str, int]] = {}
    layouts = []
    for name, tensor in tensors.items():
        address = tensor.data_ptr()
        first, start = firsts.setdefault(tensor.untyped_storage().data_ptr(), (name, address))
        layouts.append((name, tensor.dtype, tensor.shape, tensor.stride(), address % 16, first, address - start))
    return tuple(layouts)


def content_of(launch: Launch, tensors: Mapping[str, torch.Tensor]) -> Hashable:
    """What else may decide where the kernel reads and writes, and what it finds there."""
    parts: list[Hashable] = [repr(value) for value in launch.arguments.values() if isinstance(value, float)]
    counts: list[torch.Tensor] = []
    extremes: list[torch.Tensor] = []
    for tensor in (each.detach() for each in tensors.values() if each.numel()):
        if (marked := marks.marked(tensor)) is not None:
            counts.append(count_of(marked))
        parts.append(marked is None)
        if tensor.is_floating_point():  # stores of equal values are no race
            extremes += bits_of(tensor).aminmax()
        elif tensor.numel() <= MOST_INDICES:
            parts.append(hash(tensor.cpu().numpy().tobytes()))
        else:
            counts += _digests(tensor)
    figures = _fetched([*extremes, *counts])
    are_constant = (figures[position] == figures[position + 1] for position in range(0, len(extremes), 2))
    return (*parts, *are_constant, *figures[len(extremes) :])


def _digests(integers: torch.Tensor) -> list[torch.Tensor]:
    """Made where the tensor lies. Each place has an odd random weight, so no change of one element leaves the sum."""
    generator = torch.Generator(integers.device).manual_seed(0)
    weights = torch.randint(2**62, [_DIGESTED_AT_ONCE], generator=generator, device=integers.device).bitwise_or_(1)
    pieces = torch.split(bits_of(without_repeats(integers)).reshape(-1), _DIGESTED_AT_ONCE)
    return [(piece * weights[: len(piece)]).sum() for piece in pieces]


def _fetched(scalars: list[torch.Tensor]) -> list[int]:
    """With one wait for the GPU for each dtype."""
    alike = defaultdict(list)
    for scalar in scalars:
        alike[scalar.device, scalar.dtype].append(scalar)
    values = {kind: iter(torch.stack(some).tolist()) for kind, some in alike.items()}
    return [next(values[scalar.device, scalar.dtype]) for scalar in scalars]


def _plain(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, torch.Tensor | float):
        return isinstance(value, float)
    if is_pointer_object(value):
        pointer = PointerArgument.of("", value)
        return repr(pointer.dtype), pointer.data_ptr() - pointer.base.data_ptr()
    if hasattr(value, "base") and hasattr(value, "__dict__"):
        return repr({name: each for name, each in vars(value).items() if not isinstance(each, torch.Tensor)})
    return (repr(value), id(value)) if callable(value) else repr(value)


def describe(launch: Launch) -> str:
    """Such as `scale[(4,)](x: float32[100], n=100)`."""
    words = [f"{name}{_shown(value)}" for name, value in (launch.arguments | launch.options).items()]
    grid = "grid" if callable(launch.grid) else tuple(launch.grid)
    return shorten(f"{launch.function.__name__}[{grid}]({', '.join(words)})", 600)


def _shown(value: Any) -> str:
    if is_pointer_object(value):
        return f": {type(value).__name__} of {str(value.dtype).removeprefix('torch.')}"
    tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
    if isinstance(tensor, torch.Tensor):
        strides = "" if tensor.is_contiguous() else f" with strides {list(tensor.stride())}"
        return f": {name_of(tensor.dtype)}{list(tensor.shape)}{strides}"
    if isinstance(value, tuple):
        return f"=({', '.join(_shown(item).lstrip(':= ') for item in value)})"
    return f"={value!r}"
