"""Checks every address that an interpreted kernel touches, before it touches it."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from triton.runtime.interpreter import InterpreterBuilder
from triton.tools.tensor_descriptor import TensorDescriptor

from specrun.backends.protocol import Launches
from specrun.backends.triton.errors import TRITON_FOLDER
from specrun.backends.triton.state import state, wrap
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught
from specrun.tensors.layouts import Geometry

_NOT_THE_KERNEL = (TRITON_FOLDER, os.path.dirname(os.path.dirname(__file__)) + os.sep)  # and all of backends/


@dataclass(frozen=True)
class Extent:
    name: str
    address: int
    itemsize: int
    geometry: Geometry
    poison: int | None = None

    @property
    def end(self) -> int:
        return self.address + self.geometry.span * self.itemsize

    def holds(self, addresses: Any, size: int) -> Any:
        first, last = ((addresses + byte - self.address) // self.itemsize for byte in (0, size - 1))
        return self.geometry.holds(first) & self.geometry.holds(last)

    def distance(self, address: int) -> int:
        return max(self.address - address, address - self.end, 0)


class Watch:
    def __init__(self, launches: Launches, extents: list[Extent]) -> None:
        self.launches, self.extents = launches, extents
        self.forged_pointers = False  # made from integers, they may lead to memory that no argument shows

    def check(self, pointers: Any, mask: Any, kind: Kind) -> list[Extent]:
        """Returns the tensors that the access touches."""
        addresses = np.asarray(pointers.data).view(np.int64)
        addresses = addresses if mask is None else addresses[np.broadcast_to(mask.data, addresses.shape).astype(bool)]
        if not addresses.size:
            return []
        size = max(1, pointers.get_element_ty().primitive_bitwidth // 8)
        low, high = int(addresses.min()), int(addresses.max()) + size
        touched = [extent for extent in self.extents if extent.address < high and low < extent.end]
        if any(each.address <= low and high <= each.end and not each.geometry.has_gaps for each in touched):
            return touched
        stray = addresses.reshape(-1)
        for extent in touched:
            stray = stray[~extent.holds(stray, size)]
        if stray.size and not (self.forged_pointers and self._nearest(int(stray[0])).distance(int(stray[0])) > 1024):
            raise Caught(self._finding(stray, size, kind, touched))
        return touched

    def note_poison(self, touched: list[Extent], loaded: Any) -> None:
        for extent in touched:
            if extent.poison is not None and loaded.data.itemsize == extent.itemsize:
                bits = np.asarray(loaded.data).view(f"int{8 * extent.itemsize}")
                self.launches.can_hide_fills |= bool((bits == extent.poison).any())

    def _nearest(self, address: int, among: list[Extent] | None = None) -> Extent:
        return min(among or self.extents, key=lambda extent: extent.distance(address))

    def _finding(self, stray: Any, size: int, kind: Kind, touched: list[Extent]) -> Finding:
        address = int(stray[0])
        wrapped = [extent for extent in self.extents if extent.holds(address + 2**32 * size, size)]
        extent = self._nearest(address, wrapped or touched)
        offset, geometry = (address - extent.address) // extent.itemsize, extent.geometry
        verb, operation = ("read", "load") if kind is Kind.STRAY_READ else ("written", "store")
        count = "1 element is" if stray.size == 1 else f"{stray.size} elements are"
        cause = "; its offset overflowed int32" if wrapped else ""
        message = f"{extent.name}: {count} {verb} out of bounds, {geometry.side_of(offset)}{cause}"
        detail = (
            f"the {operation} reaches address {address % 2**64:#x}, at offset {offset}; "
            f"the tensor has shape {list(geometry.shape)} and strides {list(geometry.strides)}"
        )
        hint = f"check the mask {'and the strides ' * geometry.has_gaps}of this {operation}"
        hints = ("cast the index to tl.int64 before multiplying it by the stride" if wrapped else hint,)
        return Finding(kind, message, extent.name, self.launches.locate(*_kernel_line()), (), (detail,), hints)


_watch: Watch | None = None


def install() -> None:
    wrap(InterpreterBuilder, "create_masked_load", _checked(Kind.STRAY_READ, pointers=0, mask=1))
    wrap(InterpreterBuilder, "create_masked_store", _checked(Kind.STRAY_WRITE, pointers=0, mask=2))
    wrap(InterpreterBuilder, "create_atomic_rmw", _checked(Kind.STRAY_WRITE, pointers=1, mask=3))
    wrap(InterpreterBuilder, "create_atomic_cas", _checked(Kind.STRAY_WRITE, pointers=0, mask=None))
    wrap(InterpreterBuilder, "create_int_to_ptr", _forge_pointer)


@contextmanager
def watched(arguments: object) -> Iterator[None]:
    global _watch
    launches = state.launches
    if launches and launches.memory and "bounds" not in launches.waived and (extents := _extents(launches, arguments)):
        _watch = Watch(launches, extents)
    try:
        yield
    finally:
        _watch = None


def _extents(launches: Launches, arguments: object) -> list[Extent]:
    assert launches.memory
    extents = {
        block.address: Extent(block.name, block.address, block.dtype.itemsize, block.geometry, block.poison)
        for block in launches.memory.blocks
    }
    for tensor in _tensors(arguments):
        storage, itemsize = tensor.untyped_storage(), tensor.element_size()
        whole = Geometry((storage.nbytes() // itemsize,), (1,))
        name = f"an argument of shape {list(tensor.shape)}"
        extents.setdefault(storage.data_ptr(), Extent(name, storage.data_ptr(), itemsize, whole))
    return list(extents.values())


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)
    elif isinstance(value, TensorDescriptor) or hasattr(value, "data_ptr"):
        yield from _tensors(getattr(value, "base", None))


def _checked(kind: Kind, pointers: int, mask: int | None) -> Callable[..., Any]:
    """`pointers` and `mask` are positions among the method's arguments."""

    def access(original: Callable[..., Any], builder: Any, *args: Any, **kwargs: Any) -> Any:
        if _watch is None:
            return original(builder, *args, **kwargs)
        touched = _watch.check(args[pointers], None if mask is None else args[mask], kind)
        loaded = original(builder, *args, **kwargs)
        if loaded is not None:
            _watch.note_poison(touched, loaded)
        return loaded

    return access


def _forge_pointer(original: Callable[..., Any], *args: Any) -> Any:
    if _watch:
        _watch.forged_pointers = True
    return original(*args)


def _kernel_line() -> tuple[str, int]:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_KERNEL):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
