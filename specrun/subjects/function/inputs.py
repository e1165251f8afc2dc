"""The inputs of a function: a name for each tensor among them, and the same inputs again with other tensors."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch

from specrun.model.dtypes import DTYPES
from specrun.model.notes import NotChecked
from specrun.tensors import nested
from specrun.tensors.convert import is_coded, name_of
from specrun.tensors.layouts import Geometry, geometry
from specrun.tensors.strides import are_nested

ALIGNMENT = 16  # bytes; Triton compiles another kernel for a pointer that lacks it


class Inputs:
    def __init__(self, given: Sequence[Any], functions: Sequence[Callable[..., Any]]) -> None:
        """The inputs are named after the parameters of the first of `functions` that names them."""
        self.given = tuple(given)
        self.parameters = _parameter_names(functions, len(given))
        found: dict[int, tuple[str, torch.Tensor]] = {}  # one tensor that is given twice stays one
        self.parameter_of: dict[str, str] = {}
        for parameter, value in zip(self.parameters, given, strict=True):
            for path, tensor in nested.tensors_by_path(parameter, value).items():
                if id(tensor) not in found:
                    name = _free_name(path, self.parameter_of)
                    found[id(tensor)], self.parameter_of[name] = (name, tensor), parameter
        self._all = dict(found.values())
        self.device = next((each.device for each in self._all.values() if each.is_cuda), None)
        self.has_tensors = bool(self._all)
        # The others are only copied for each call.
        self.tensors = {name: tensor for name, tensor in self._all.items() if self._can_guard(tensor)}

    def _can_guard(self, tensor: torch.Tensor) -> bool:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        is_there = tensor.device == (self.device or torch.device("cpu"))
        return is_plain and is_there and not tensor.is_nested and name_of(tensor.dtype) in DTYPES

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> tuple[Any, ...]:
        """`tensors` stand in for `self.tensors`, in their order."""
        others = {id(tensor): tensor.detach().clone() for name, tensor in self._all.items() if name not in self.tensors}
        others |= dict(zip(map(id, self.tensors.values()), tensors, strict=True))
        rebuilt: tuple[Any, ...] = nested.map_tensors(lambda tensor: others[id(tensor)], self.given)
        return rebuilt

    def constants(self) -> list[Any]:
        return [leaf for _, leaf in nested.leaves("", self.given) if not isinstance(leaf, torch.Tensor)]

    def gaps(self) -> Iterator[NotChecked]:
        """What the copies cannot show."""
        for name, tensor in self._all.items():
            if name not in self.tensors:
                text = f"guard zones, probes and the gradient of {name}: it is of another kind, or on another device"
                yield NotChecked("unusual-tensor", text, check="bounds")
            elif not are_nested(tensor.shape, tensor.stride()):
                text = f"the strides of {name}: its rows overlap, so it is given as a contiguous tensor"
                yield NotChecked("overlapping-rows", text, check="layouts")

    def described(self) -> dict[str, str]:
        return {name: f"{name_of(each.dtype)}[{','.join(map(str, each.shape))}]" for name, each in self.tensors.items()}


def geometry_of(tensor: torch.Tensor) -> Geometry:
    shape = tuple(tensor.shape)
    if not tensor.numel() or not are_nested(shape, tensor.stride()):
        return geometry(shape, "contiguous")
    return Geometry(shape, tensor.stride(), tensor.data_ptr() % ALIGNMENT // tensor.itemsize)


def why_it_keeps_its_values(tensor: torch.Tensor, *, is_a_number: bool) -> str | None:
    if is_coded(tensor.dtype):
        return "its dtype holds scales or packed bits, so it keeps its values"
    if not tensor.is_floating_point():
        return None if is_a_number else "it may hold indices, lengths or flags, so it keeps its values"
    values = tensor.detach() if tensor.itemsize > 1 else tensor.detach().float()
    is_one, is_zero = values == 1, values == 0
    if values.isinf().any() or (is_one.any() and is_zero.any() and (is_one | is_zero).all()):
        return "it looks like a mask, so it keeps its values"
    return None


def _parameter_names(functions: Sequence[Callable[..., Any]], count: int) -> list[str]:
    candidates = [_positional_names(function) for function in functions]
    return [
        next((names[position] for names in candidates if position < len(names)), f"input{position}")
        for position in range(count)
    ]


def _positional_names(function: Callable[..., Any]) -> list[str]:
    with suppress(ValueError, TypeError):  # torch's own functions have no signature
        signature = inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return [name for name, each in signature.parameters.items() if each.kind in positional]
    return []


def _free_name(path: str, taken: dict[str, str]) -> str:
    """`cache['k'][0]` becomes `cache_k_0`."""
    name = "_".join(re.findall(r"[^\W_]+", path))
    if not name.isidentifier() or not name.isascii():
        name = "input"
    while name in taken or name == "result":
        name += "_"
    return name
