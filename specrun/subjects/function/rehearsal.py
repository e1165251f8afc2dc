"""Runs the reference once, to learn what a spec would state.

That is whether it can be upcast, which inputs it updates, and which of its integers are numbers like any other.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from specrun.engine.exceptions import lacks_memory
from specrun.model.location import Location
from specrun.subjects.executor.copies import add_advice_on_memory
from specrun.subjects.function.job import FunctionJob
from specrun.tensors import nested
from specrun.tensors.convert import bits_of, widened
from specrun.tensors.guarded import HOST_ELEMENTS
from specrun.util.tracebacks import spec_error

ModuleState = dict[str, torch.Tensor]  # a module's parameters and buffers
Evaluate = Callable[[ModuleState, list[torch.Tensor]], Any]

# torch's functions, without their underscores, that are defined for any integer.
_ARITHMETIC = frozenset(
    """add radd iadd sub rsub isub mul rmul imul neg abs square div truediv floordiv floor_divide mod remainder matmul
    and or xor invert bitwise_and bitwise_or bitwise_xor bitwise_not maximum minimum clamp clamp_min clamp_max
    sum cumsum mean max min amax amin argmax argmin sort argsort topk to type_as float double half bfloat16 long int
    clone copy contiguous view reshape flatten squeeze unsqueeze expand t transpose permute flip cat stack""".split()  # noqa: SIM905
)
# These take any integer only as their first operand.
_SELECTING = frozenset(("getitem", "gather", "index_select", "lshift", "rshift", "bitwise_right_shift"))
_ABOUT_FORM = frozenset(("get", "size", "dim", "numel", "len", "data_ptr", "empty_like", "zeros_like", "ones_like"))


class Rehearsal(NamedTuple):
    upcast: bool
    updated: list[str]
    returns_none: bool
    numbers: set[str]  # integer inputs that it only computes with, and so no indices, lengths or labels


def rehearse(job: FunctionJob, evaluate: Evaluate, state: ModuleState, device: torch.device) -> Rehearsal:
    cpu = torch.device("cpu")
    is_small = all(each.numel() <= HOST_ELEMENTS for each in job.inputs.tensors.values())
    if job.may_assert_on_gpu:
        device = cpu
    devices = dict.fromkeys((cpu, device) if is_small else (device, cpu))
    errors = {}
    for upcast in dict.fromkeys((job.upcast, False)):
        for chosen in devices:
            try:
                with warnings.catch_warnings(action="ignore"), nullcontext() if chosen == cpu else chosen:
                    return _attempt(job.inputs.tensors, evaluate, state, chosen, upcast)
            except Exception as error:
                if lacks_memory(error):  # its size must not move it to the host, nor cost it its 64 bits
                    add_advice_on_memory(refusal := spec_error("the reference", error, job.at, Location))
                    raise refusal from error
                errors[upcast, chosen] = error
    # The error on the inputs as they were given is the one that their author can make sense of.
    raise spec_error("the reference", errors[False, device], job.at, Location) from errors[False, device]


def _attempt(
    given: ModuleState, evaluate: Evaluate, state: ModuleState, device: torch.device, upcast: bool
) -> Rehearsal:
    def copied(tensor: torch.Tensor) -> torch.Tensor:
        if upcast:
            return widened(tensor.detach().to(device)).contiguous()
        return tensor.detach().to(device, copy=True, memory_format=torch.contiguous_format)

    copies, state = nested.map_tensors(copied, (given, state))
    versions = {name: copy._version for name, copy in copies.items()}
    uses = _UsesOfIntegers(copies)
    with uses if uses.sources else nullcontext():
        result = evaluate(state, list(copies.values()))
    # A write may leave the values as they were, and one through NumPy or by a kernel leaves the version as it was.
    updated = [
        name
        for name, copy in copies.items()
        if copy._version != versions[name] or not torch.equal(bits_of(copy.detach()), bits_of(copied(given[name])))
    ]
    return Rehearsal(upcast, updated, result is None, uses.computed_with - uses.used_otherwise)


class _UsesOfIntegers(TorchFunctionMode):
    """Follows each integer input, and the integers that are made from it."""

    def __init__(self, inputs: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        # By a tensor's id: the tensor, so that its id is not used again, and the inputs that it is made from.
        self.sources = {id(tensor): (tensor, {name}) for name, tensor in inputs.items() if _is_integer(tensor)}
        self.computed_with: set[str] = set()
        self.used_otherwise: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "").strip("_")
        first, rest = self._inputs_in(args[:1]), self._inputs_in((args[1:], kwargs))
        made = nested.tensors_in(result)
        if name in _ARITHMETIC and made:  # `int(n)` has the name of `n.int()`, but leaves torch
            self.computed_with |= first | rest
        elif name in _SELECTING:
            self.computed_with |= first
            self.used_otherwise |= rest
        elif name not in _ABOUT_FORM:
            self.used_otherwise |= first | rest
        for tensor in made:
            if _is_integer(tensor) and first | rest:
                self.sources[id(tensor)] = tensor, first | rest
        return result

    def _inputs_in(self, value: object) -> set[str]:
        known = [id(tensor) for tensor in nested.tensors_in(value) if id(tensor) in self.sources]
        return {name for each in known for name in self.sources[each][1]}


def _is_integer(tensor: torch.Tensor) -> bool:
    return not (tensor.dtype.is_floating_point or tensor.dtype.is_complex or tensor.dtype == torch.bool)
