"""Sorts a launch's arguments into tensors, constants, and expressions that make the rest from those."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from specrun.backends.triton.describing import DESCRIPTOR, REINTERPRETED, TRITON_DTYPE, jitted_function, unwrapped
from specrun.model.dtypes import DTYPES, GROUPS, DType
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tensors.convert import name_of
from specrun.tensors.layouts import Geometry, row_major
from specrun.tensors.strides import are_nested
from specrun.tools.record.origins import as_tuple, definitions, literal
from specrun.tools.scaffold import quoted
from specrun.tools.scaffold.kernel import DESCRIPTOR_IMPORT

_ALIGNMENT = 16  # in bytes; Triton compiles another kernel for a pointer that lacks it


@dataclass
class Arguments:
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    parameters: dict[str, list[str]] = field(default_factory=dict)  # for each tensor, those that get it
    constants: dict[str, str] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)
    _taken: set[str] = field(default_factory=set)

    @staticmethod
    def of(named: dict[str, Any]) -> "Arguments":
        arguments = Arguments(_taken=set(named))
        for name, given in named.items():
            value = unwrapped(given.item() if isinstance(given, np.generic) else given)
            if (text := _as_yaml(value)) is not None:
                arguments.constants[name] = text
            elif (text := arguments._expression(value, name, name, is_whole=True)) != name:
                arguments.expressions[name] = text
        return arguments

    def _expression(self, value: Any, name: str, parameter: str, *, is_whole: bool = False) -> str:
        """`name` is for a tensor that it holds. `is_whole`: the value is all that the parameter gets."""
        if (text := literal(value)) is not None:
            return text
        if isinstance(value, torch.Tensor) and name_of(value.dtype) in DTYPES and value.layout == torch.strided:
            return self._tensor(value.detach(), name if is_whole else self._fresh(name), parameter)
        if isinstance(value, tuple | list):
            items = [self._expression(item, f"{name}_{place}", parameter) for place, item in enumerate(value)]
            if fields := getattr(value, "_fields", None):
                self._needs(["from collections import namedtuple"])
                return f"namedtuple('{type(value).__name__}', {list(fields)})({', '.join(items)})"
            return as_tuple(items)
        if type(value) is DESCRIPTOR:
            return self._descriptor(value, self._expression(value.base, f"{name}_data", parameter))
        if isinstance(value, REINTERPRETED):
            return (
                f"triton.reinterpret({self._expression(value.base, f'{name}_data', parameter)}, {literal(value.dtype)})"
            )
        if (function := jitted_function(unwrapped(value))) and function.__name__.isidentifier():
            helper = f"{function.__name__}_" if function.__name__ in self._taken else function.__name__
            self._needs(list(definitions(helper, unwrapped(value), set())))
            return str(helper)
        return PLACEHOLDER

    def _needs(self, sources: list[str]) -> None:
        self.setup += [source for source in sources if source not in self.setup]

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _tensor(self, tensor: torch.Tensor, name: str, parameter: str) -> str:
        if not are_nested(tensor.shape, tensor.stride()):  # as from `unfold`
            span = Geometry(tuple(tensor.shape), tensor.stride()).span
            flat = self._tensor(tensor.as_strided((span,), (1,)), self._fresh(f"{name}_data"), parameter)
            return f"{flat}.as_strided({list(tensor.shape)}, {list(tensor.stride())})"
        for other, earlier in self.tensors.items():
            is_same_memory = tensor.numel() and (tensor.data_ptr(), tensor.dtype) == (earlier.data_ptr(), earlier.dtype)
            if is_same_memory and geometry_of(tensor) == geometry_of(earlier):
                self.parameters[other].append(parameter)
                return other
        self.tensors[name], self.parameters[name] = tensor, [parameter]
        return name

    def _descriptor(self, descriptor: Any, base: str) -> str:
        self._needs([DESCRIPTOR_IMPORT])
        form = [list(map(int, descriptor.shape)), list(map(int, descriptor.strides))]
        rest = f"{list(descriptor.block_shape)}" + ("" if descriptor.padding == "zero" else f", {descriptor.padding!r}")
        if form == [list(descriptor.base.shape), list(descriptor.base.stride())]:
            return f"TensorDescriptor.from_tensor({base}, {rest})"
        return f"TensorDescriptor({base}, {form[0]}, {form[1]}, {rest})"


def geometry_of(tensor: torch.Tensor) -> Geometry:
    shape = tuple(tensor.shape)
    if not tensor.numel():
        return Geometry(shape, row_major(shape))
    return Geometry(shape, tensor.stride(), int(tensor.data_ptr() % _ALIGNMENT != 0))


def _as_yaml(value: Any) -> str | None:
    """For a value that an axis can hold as it is."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(int(value) if isinstance(value, int) else float(value))
    if isinstance(value, TRITON_DTYPE):
        dtype = DType.parse(literal(value) or "", words=False)
        return str(dtype) if dtype else None
    is_a_word = type(value) is str and value.isidentifier() and value != PLACEHOLDER
    return quoted(value) if is_a_word and not DType.parse(value, words=False) and value.lower() not in GROUPS else None
