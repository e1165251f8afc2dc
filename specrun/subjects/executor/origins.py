"""Follows a call, to tell where each of its outputs comes from.

If its launches are left out, what they should have written holds zeros. As an index or a probability that could fault
the GPU, so the call is ended before torch uses it as one.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import _disable_current_modes

from specrun.backends.launch import Launch
from specrun.backends.wrapping import hidden_from_dynamo
from specrun.engine.run import Origin, Run
from specrun.model.case import Role
from specrun.model.signals import Unsupported
from specrun.tensors import nested
from specrun.tensors.allocations import GuardedAllocations
from specrun.tensors.convert import bits_of
from specrun.tensors.living import address_of
from specrun.tensors.memory import Memory

MOST_READS = 100  # a call that waits for a kernel's flag would read it for ever
_LEAVE_UNWRITTEN = ("empty", "new_empty", "resize", "set_")
_TAKE_ANY_INTEGERS = ("_to_copy", "copy_", "clone", "sum", "fill_", "zero_", "cat", "_local_scalar_dense")
_REFUSE_SOME_VALUES = {torch.Tag.nondeterministic_seeded, torch.Tag.dynamic_output_shape}


class Origins:
    """What is known of each piece of memory, by its address."""

    def __init__(self, answers: Mapping[str, torch.Tensor], most_launches: int) -> None:
        """`answers` are the outputs of a run with its kernels."""
        self.launches, self._handed = 0, set[str]()
        self._answers, self._most_launches = answers, most_launches
        self._known: dict[int, Origin] = {}
        self._after_error = Origin.NONE
        self._inputs: set[int] = set()
        self._reads = itertools.count(1)

    def start(self, live: Mapping[str, torch.Tensor], run: Run, memory: Memory) -> None:
        self._inputs = {address_of(live[name]) for name, tensor in run.tensors.items() if tensor.role is Role.IN}
        self._known = {block.address: Origin.NONE for block in memory.blocks}

    def of_outputs(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, Origin]:
        found = {path: self.of(tensor) | self._after_error for path, tensor in tensors.items()}
        return found | {path: found[path] | Origin.HANDED for path in self._handed & found.keys()}

    def of(self, tensor: torch.Tensor) -> Origin:
        return self._known.get(address_of(tensor), Origin.EARLIER)

    @contextmanager
    def around_launch(self, launch: Launch, *, leave_out: bool) -> Iterator[None]:
        launch.left_out = leave_out
        self.launches += 1
        if self.launches > self._most_launches:
            raise Unsupported("the call goes on until its kernels have run")
        try:
            yield
        except Exception:
            self._after_error = Origin.AFTER_ERROR
            raise
        for tensor in filter(address_of, launch.tensors):
            if address_of(tensor) in self._inputs or (_is_a_weight(tensor) and Origin.EARLIER in self.of(tensor)):
                continue
            origin = self.of(tensor) | Origin.KERNEL
            if Origin.EARLIER in origin:
                origin |= Origin.STALE
            elif Origin.STALE not in origin:
                with _disable_current_modes():
                    self._handed.update(_held_by(tensor, self._answers))
            self._known[address_of(tensor)] = origin

    def require_harmless(self, func: Any, given: list[torch.Tensor]) -> None:
        missing = [each for each in given if Origin.KERNEL in self.of(each)]
        if not missing:
            return
        if isinstance(func, HigherOrderOperator):
            raise Unsupported("what happens within it is not seen")
        name = func.overloadpacket.__name__
        takes_integers = func.is_view or torch.Tag.pointwise in func.tags or name in _TAKE_ANY_INTEGERS
        may_index = not takes_integers and not all(each.is_floating_point() for each in missing)
        may_refuse = _REFUSE_SOME_VALUES.intersection(func.tags) or "assert" in name or "binary_cross_entropy" in name
        is_waiting = name == "_local_scalar_dense" and next(self._reads) > MOST_READS
        if not _takes_only_form(name) and (may_index or may_refuse or is_waiting):
            raise Unsupported("the call needs what its kernels write")

    def note_operation(self, func: Any, given: list[torch.Tensor], made: list[torch.Tensor], memory: Memory) -> None:
        name, addresses = func.overloadpacket.__name__, set(map(address_of, given))
        origin = Origin.NONE
        for tensor in () if _takes_only_form(name) else given:
            origin |= self.of(tensor) & (Origin.KERNEL | Origin.STALE)
        if name.startswith(_LEAVE_UNWRITTEN):
            is_poisoned = all(address_of(tensor) and memory.block_of(tensor) for tensor in made)
            origin |= Origin.UNWRITTEN if is_poisoned else Origin.UNWRITTEN | Origin.EARLIER
        for tensor in filter(address_of, made):
            if func.namespace != "aten":  # the operations within it have said more
                self._known[address_of(tensor)] = self.of(tensor) | origin
            elif address_of(tensor) not in addresses:
                self._known[address_of(tensor)] = origin
            elif func._schema.is_mutable:
                self._known[address_of(tensor)] = self.of(tensor) & ~Origin.UNWRITTEN | origin


class FollowedAllocations(GuardedAllocations):  # type: ignore[no-untyped-call]
    def __init__(
        self, memory: Memory, device: torch.device, place_of: Callable[[str, int], str], origins: Origins, guards: bool
    ) -> None:
        super().__init__(memory, device, place_of, guards)
        self._origins = origins

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = nested.tensors_in((args, kwargs))
        self._origins.require_harmless(func, given)
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if not isinstance(func, HigherOrderOperator):
            self._origins.note_operation(func, given, nested.tensors_in(result), self._memory)
        return result


hidden_from_dynamo(FollowedAllocations.__torch_dispatch__)


def _takes_only_form(operation: str) -> bool:
    return operation.startswith("new_") or operation.endswith("_like")


def _is_a_weight(tensor: torch.Tensor) -> bool:
    """Other memory from before the call may be a workspace, which kernels write."""
    return isinstance(tensor if tensor._base is None else tensor._base, torch.nn.Parameter)


def _held_by(tensor: torch.Tensor, answers: Mapping[str, torch.Tensor]) -> list[str]:
    form = (tensor.dtype, tensor.numel())
    alike = {path: answer for path, answer in answers.items() if (answer.dtype, answer.numel()) == form}
    if not alike or tensor.is_complex():
        return []
    if tensor.is_cuda and torch.cuda.is_current_stream_capturing():  # nothing may be read while a graph is captured
        return []
    bits = bits_of(tensor.detach()).flatten()
    copies = {device: bits.to(device) for device in {answer.device for answer in alike.values()}}
    return [path for path, answer in alike.items() if torch.equal(copies[answer.device], bits_of(answer).flatten())]
