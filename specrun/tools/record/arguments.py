"""Sorts a launch's arguments into tensors, constants and expressions, and finds what to say of each tensor's values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from specrun.backends.kernel_code import unwrapped
from specrun.backends.triton.describing import DESCRIPTOR, REINTERPRETED, TRITON_DTYPE, jitted_function
from specrun.model.dtypes import DTYPES, GROUPS, DType
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tensors import living
from specrun.tensors.coded import as_bytes
from specrun.tensors.convert import bits_of, name_of
from specrun.tensors.layouts import Geometry, row_major
from specrun.tensors.probed import stored_part
from specrun.tensors.strides import are_nested
from specrun.tools.record import integers
from specrun.tools.record.origins import definitions, literal
from specrun.tools.record.seen import SeenTensor
from specrun.tools.scaffold.kernel import DESCRIPTOR_IMPORT
from specrun.util.python import as_tuple

_ALIGNMENT = 16  # in bytes; Triton compiles another kernel for a pointer that lacks it
MOST_LISTED = 1024  # elements of an integer tensor whose values stand in the spec
_MOST_COMPARED = 2**16  # a larger one that leads to no address is taken for data, such as packed weights


@dataclass
class Arguments:
    tensors: dict[str, torch.Tensor] = field(default_factory=dict)
    parameters: dict[str, list[str]] = field(default_factory=dict)  # for each tensor, those that get it
    constants: dict[str, object] = field(default_factory=dict)
    expressions: dict[str, str] = field(default_factory=dict)
    setup: list[str] = field(default_factory=list)
    _taken: set[str] = field(default_factory=set)

    @staticmethod
    def of(named: dict[str, Any]) -> "Arguments":
        arguments = Arguments(_taken=set(named))
        for name, given in named.items():
            value = unwrapped(given.item() if isinstance(given, np.generic) else given)
            if (constant := _as_axis_value(value)) is not None:
                arguments.constants[name] = constant
            elif (text := arguments._expression(value, name, name, is_whole=True)) != name:
                arguments.expressions[name] = text
        return arguments

    def _expression(self, value: Any, name: str, parameter: str, *, is_whole: bool = False) -> str:
        """`name` is for a tensor that it holds. `is_whole`: the value is all that the parameter gets."""
        if (text := literal(value)) is not None:
            return text
        if isinstance(value, torch.Tensor) and name_of(value.dtype) in DTYPES and value.layout == torch.strided:
            # A kernel gets the bytes of four-bit floats and their scales, so that is what they are here.
            return self._tensor(as_bytes(value.detach()), name if is_whole else self._fresh(name), parameter)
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


def _as_axis_value(value: Any) -> object:
    """None unless an axis can hold the value as it is."""
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, TRITON_DTYPE):
        dtype = DType.parse(literal(value) or "", words=False)
        return str(dtype) if dtype else None
    is_a_word = type(value) is str and value.isidentifier() and value != PLACEHOLDER
    return value if is_a_word and not DType.parse(value, words=False) and value.lower() not in GROUPS else None


@dataclass(frozen=True)
class Use:
    """What the kernel's source does with a tensor."""

    may_read: bool
    writes: bool
    only_reads: bool
    counts_on_values: bool  # they are indices, lengths or flags, whatever their dtype
    may_hold_addresses: bool
    may_steer: bool  # an address, a loop or an assert may depend on its values
    stands_alone: bool  # no other tensor may hold indices, and the kernel does not work in place


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of its elements, each once."""
    return stored_part(tensor, geometry_of(tensor)).to("cpu", copy=True)


def lists_its_values(tensor: torch.Tensor, use: Use) -> bool:
    is_whole = not tensor.is_floating_point() or use.counts_on_values
    return is_whole and use.may_read and geometry_of(tensor).stored.count <= MOST_LISTED


def seen_tensor(tensor: torch.Tensor, before: torch.Tensor, use: Use) -> SeenTensor:
    """What a spec must say of its values, from those that it had before the launch and has now."""
    dtype, geometry = name_of(tensor.dtype), geometry_of(tensor)
    if not before.numel():
        return SeenTensor(dtype, geometry, use.writes)
    # Memory that looks unchanged may have got the same values again: allocators hand out what was just freed.
    kept = torch.tensor(True) if use.only_reads else bits_of(before) == bits_of(on_host(tensor))
    is_output = use.writes or not kept.all()
    if is_output and not use.may_read and not kept.any():
        return SeenTensor(dtype, geometry, is_output)
    if is_output and bool((bits_of(before) == bits_of(before).flatten()[0]).all()):  # such as zeros to add to
        return SeenTensor(dtype, geometry, is_output, _listed(before.flatten()[0]))
    default = "typical()" if is_output else None
    if not use.may_read:
        return SeenTensor(dtype, geometry, is_output, default)
    if use.may_hold_addresses and _holds_addresses(before):
        return SeenTensor(dtype, geometry, is_output, PLACEHOLDER, remark="it held addresses of other tensors")
    if lists_its_values(tensor, use):
        return SeenTensor(dtype, geometry, is_output, _listed(before))
    if before.is_floating_point() and not (use.counts_on_values and _are_whole(before.double())):
        return SeenTensor(dtype, geometry, is_output, default, _span(before.double()))
    return _with_long_integers(SeenTensor(dtype, geometry, is_output), before, use)


def _holds_addresses(values: torch.Tensor) -> bool:
    if values.element_size() != 8:
        return False
    largest = int(bits_of(values).max())
    if largest >= living.LEAST_ON_A_GPU:
        return True
    return largest >= living.LEAST_ON_THE_HOST and bool(living.tensors_at(np.array([largest])))


def _with_long_integers(seen: SeenTensor, before: torch.Tensor, use: Use) -> SeenTensor:
    values = integers.as_array(before)
    if formula := integers.by_formula(values, stands_alone=use.stands_alone):
        return replace(seen, values=formula)
    if not use.may_steer and (not use.counts_on_values or before.itemsize == 1 or values.size > _MOST_COMPARED):
        return replace(seen, values=integers.within_limits(values))
    key, source = integers.packed(values)
    if len(source) > integers.ROOM:
        return replace(seen, values=PLACEHOLDER, remark="it may hold indices, and too many to keep")
    return replace(seen, values=f"recorded_values({key!r})", packed={key: source})


def _listed(values: torch.Tensor) -> str:
    return str((values.double() if values.is_floating_point() else values).tolist())


def _are_whole(values: torch.Tensor) -> bool:
    return bool((values.isfinite() & (values == values.round())).all())


def _span(values: torch.Tensor) -> tuple[float, float] | None:
    """Values of one sign may be all that the kernel takes, as for a variance or a decay."""
    finite = values[values.isfinite()]
    low, high = (float(finite.min()), float(finite.max())) if finite.numel() else (0.0, 0.0)
    return None if low < 0 < high or low == high == 0 else (low, high)
