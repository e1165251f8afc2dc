"""Keeps a program's own interpreted launch inside its tensors: each access is checked first, and a stray one withheld.

The launch goes on, as it would on a GPU, and all else in it is as Triton does it. A withheld load gives zero.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from triton.runtime.interpreter import TensorHandle

from specrun.backends.launch import by_parameter
from specrun.backends.triton import arguments, bounds, hooks
from specrun.backends.triton.bounds import LaunchBounds
from specrun.backends.triton.extents import Extent
from specrun.model.location import Location
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Signal, own_work

MOST_WITHHELD = 2**12  # accesses of one program, which by then may be waiting for a value that it will never load

# Takes the tensors of a launch by name, and all its arguments. Gives what each tensor's pointer may reach.
Reach = Callable[[Mapping[str, Any], Any], dict[str, Extent]]


class _Abandoned(Signal):
    pass


class Fence(LaunchBounds):
    keeps_to_owners = True

    def __init__(self, reach: Reach) -> None:
        super().__init__([], [])
        self.finding: Finding | None = None  # of the first access that was withheld
        self._reach = reach
        self._by_tensor: dict[int, list[Extent]] = {}
        self._program, self._withheld = None, 0

    def begin_run(self, named: dict[str, Any]) -> None:
        """A tuner makes several. `named` has the arguments on the host, which are copies if they came from a GPU."""
        tensors = arguments.tensors_by_name(named)
        extents = self._reach(tensors, tuple(named.values()))
        self._by_tensor = {id(tensors[name]): [extent] for name, extent in extents.items()}
        self.extents, self._program = list(extents.values()), None
        self._storages = [Extent.of_storage(name, tensor) for name, tensor in tensors.items()]

    def extents_of(self, tensor: Any) -> list[Extent]:
        return self._by_tensor.get(id(tensor), [])

    def follow(self, integers: Any) -> list[Extent] | None:
        owners = super().follow(integers)
        self.extents += [extent for extent in owners or () if extent not in self.extents]
        return owners

    def diverted(self, pointers: Any, mask: Any, kind: Kind, program: Any, spare: Any) -> Any:
        """The pointers, with each that strays leading to `spare` instead."""
        (addresses, lanes), size = bounds.lanes_of(pointers, mask), bounds.size_of(pointers)
        owners = bounds.owners_of(pointers)
        is_stray = self.are_stray(addresses, size, self.extents, owners)
        if not is_stray.any():
            return pointers
        if self.finding is None:
            self.finding = replace(self.finding_for(addresses[is_stray], size, kind, owners, Location), check="bounds")
        self._withheld = self._withheld + 1 if program == self._program else 1
        self._program = program
        if self._withheld > MOST_WITHHELD:
            raise _Abandoned
        data = np.array(pointers.data, np.uint64, order="C")
        places = np.arange(data.size) if lanes is None else np.flatnonzero(lanes)
        data.reshape(-1)[places[is_stray]] = spare.ctypes.data
        return TensorHandle(data, pointers.dtype)


@contextmanager
def fenced(fence: Fence) -> Iterator[None]:
    """Surrounds a launch as the program wrote it, above its tuner."""
    with hooks.active(hooks.FENCE), bounds.holding(fence), suppress(_Abandoned):
        yield


def begin_run(original: Callable[..., Any], executor: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    on_host, named_on_host = original(executor, args, kwargs)
    if isinstance(fence := bounds.current, Fence):
        with own_work(), torch._C.DisableTorchFunction():
            fence.begin_run(by_parameter(executor.arg_names, executor.fn, on_host, named_on_host))
    return on_host, named_on_host


def _fenced(kind: Kind, pointers: int, mask: int | None) -> Callable[..., Any]:
    """`pointers` and `mask` are positions among the method's arguments."""

    def access(original: Callable[..., Any], builder: Any, *args: Any, **kwargs: Any) -> Any:
        given, spare = list(args), np.zeros(1, np.uint64)
        if isinstance(fence := bounds.current, Fence):
            with own_work():
                lanes = None if mask is None else args[mask]
                given[pointers] = fence.diverted(args[pointers], lanes, kind, builder.grid_idx, spare)
        return original(builder, *given, **kwargs)

    return access


load = _fenced(Kind.STRAY_READ, pointers=0, mask=1)
store = _fenced(Kind.STRAY_WRITE, pointers=0, mask=2)
update = _fenced(Kind.STRAY_WRITE, pointers=1, mask=3)
swap = _fenced(Kind.STRAY_WRITE, pointers=0, mask=None)
