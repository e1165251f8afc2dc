"""Keeps a program's own launch inside its tensors: each access is checked first, and a stray one withheld.

The launch goes on, and a withheld load gives zero. In the interpreter, all else is as Triton does it. On a GPU, the
kernel's traced binary takes the place of its own.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from triton.runtime.interpreter import TensorHandle

from specrun.backends.launch import by_parameter
from specrun.backends.protocol import Launches
from specrun.backends.triton import arguments, bounds, hooks
from specrun.backends.triton.bounds import LaunchBounds
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import compiled as recorder
from specrun.backends.triton.trace.launch import FencedLaunch
from specrun.model.location import Location
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Signal, Unsupported, own_work
from specrun.model.target import Mode, Target

MOST_WITHHELD = 2**12  # accesses of one program, which by then may be waiting for a value that it will never load

# Takes the tensors of a launch by name, and all its arguments. Gives what each tensor's pointer may reach.
Reach = Callable[[Mapping[str, Any], Any], dict[str, Extent]]


class _Abandoned(Signal):
    pass


class Fence(LaunchBounds):
    keeps_to_owners = True

    def __init__(self, reach: Reach, target: Target, quietly: Callable[[], AbstractContextManager[object]]) -> None:
        """`quietly` keeps work with torch from the program."""
        super().__init__([], [])
        self.target, self._quietly = target, quietly
        self.finding: Finding | None = None  # of the first access that was withheld
        self._reach = reach
        self._by_tensor: dict[int, list[Extent]] = {}
        self._program, self._withheld = None, 0

    def begin_run(self, named: dict[str, Any]) -> None:
        """A tuner makes several. In the interpreter `named` has copies of the arguments that came from a GPU."""
        tensors = arguments.tensors_by_name(named)
        extents = self._reach(tensors, tuple(named.values()))
        self._by_tensor = {id(tensors[name]): [extent] for name, extent in extents.items()}
        self.extents, self._program = list(extents.values()), None
        self._storages = [Extent.of_storage(name, tensor) for name, tensor in tensors.items()]

    def launch_on_gpu(self, kernel: Any, launcher: Callable[..., None], *given: Any) -> None:
        """`given` are a launcher's arguments."""
        binary, launches = recorder.kept_binary(kernel), Launches(self.target)
        grid, values = recorder.grid_and_values(given)
        with self._quietly():
            try:
                with own_work():
                    values, _ = arguments.with_stand_ins(values, {})
                    self.begin_run(dict(zip(binary.signature, values, strict=False)))
                    launch = FencedLaunch(binary, launches, grid, values, self._reach_of)
            except Unsupported:  # the audit lists it as not checked
                return launcher(*given)
            recorder.run_traced(launch, launcher, given)
        for stray in launches.trace.strays if launches.trace and not self.finding else ():
            self.finding = replace(stray, check="bounds")
        return None

    def _reach_of(self, tensor: Any) -> Extent | None:
        return next(iter(self.extents_of(tensor)), None)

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
    condition = hooks.GPU_FENCE if fence.target.mode is Mode.GPU else hooks.FENCE
    with hooks.active(condition), bounds.holding(fence), suppress(_Abandoned):
        yield


def launcher(original: Callable[[Any], Any], kernel: Any) -> Any:
    if isinstance(fence := bounds.current, Fence) and "ptx" in kernel.asm:
        return partial(fence.launch_on_gpu, kernel, original(kernel))
    return original(kernel)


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
