"""Checks every address that an interpreted kernel touches, before it touches it."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from triton.runtime.interpreter import InterpreterBuilder

from specrun.backends.protocol import Launches
from specrun.backends.triton.errors import TRITON_FOLDER
from specrun.backends.triton.extents import Extent, extents_of, stray_finding
from specrun.backends.triton.state import state, wrap
from specrun.model.outcome import Kind
from specrun.model.signals import Caught

_NOT_THE_KERNEL = (TRITON_FOLDER, os.path.dirname(os.path.dirname(__file__)) + os.sep)  # and all of backends/


class Touch(NamedTuple):
    """One access, with what its mask leaves of it."""

    addresses: Any
    lanes: Any  # the mask, or None if it leaves everything
    size: int
    extents: list[Extent]  # those that it touches
    is_within_one: bool

    def select(self, block: Any) -> Any:
        """The items of a block that go with `addresses`."""
        return block.ravel() if self.lanes is None else _spread(block, self.lanes.shape)[self.lanes]


class Watch:
    def __init__(self, launches: Launches, extents: list[Extent]) -> None:
        self.launches, self.extents = launches, extents
        self.forged_pointers = False  # made from integers, they may lead to memory that no argument shows
        self.last: Touch | None = None  # for the trace
        self._is_strict = "bounds" not in launches.waived

    def check(self, pointers: Any, mask: Any, kind: Kind) -> Touch | None:
        addresses, lanes = np.asarray(pointers.data).view(np.int64), None
        if mask is not None and np.count_nonzero(chosen := np.asarray(mask.data)) < chosen.size:
            lanes = _spread(chosen, addresses.shape).astype(bool, copy=False)
        addresses = addresses.ravel() if lanes is None else addresses[lanes]
        if not addresses.size:
            return None
        size = max(1, pointers.get_element_ty().primitive_bitwidth // 8)
        low, high = int(addresses[addresses.argmin()]), int(addresses[addresses.argmax()]) + size
        touched = [extent for extent in self.extents if extent.address < high and low < extent.end]
        around = [extent for extent in touched if extent.address <= low and high <= extent.end]
        if self._is_strict and all(extent.has_gaps for extent in around):
            self._refuse_strays(addresses, size, kind, touched)
        return Touch(addresses, lanes, size, around[:1] or touched, bool(around))

    def note_poison(self, touched: list[Extent], loaded: Any) -> None:
        for extent in touched:
            if extent.poison is not None and loaded.data.itemsize == extent.itemsize:
                bits = np.asarray(loaded.data).view(f"int{8 * extent.itemsize}")
                self.launches.can_hide_fills |= bool((bits == extent.poison).any())

    def _refuse_strays(self, stray: Any, size: int, kind: Kind, touched: list[Extent]) -> None:
        for extent in touched:
            stray = stray[~extent.holds(stray, size)]
        if stray.size and self.forged_pointers:
            stray = stray[np.any([extent.guards(stray) for extent in self.extents], axis=0)]
        if stray.size:
            frame = kernel_frame()
            at = self.launches.locate(frame.f_code.co_filename, frame.f_lineno)
            raise Caught(stray_finding(self.extents, touched, stray, size, kind, at))


watch: Watch | None = None  # of the launch that is under way


def install() -> None:
    wrap(InterpreterBuilder, "create_masked_load", _checked(Kind.STRAY_READ, pointers=0, mask=1))
    wrap(InterpreterBuilder, "create_masked_store", _checked(Kind.STRAY_WRITE, pointers=0, mask=2))
    wrap(InterpreterBuilder, "create_atomic_rmw", _checked(Kind.STRAY_WRITE, pointers=1, mask=3))
    wrap(InterpreterBuilder, "create_atomic_cas", _checked(Kind.STRAY_WRITE, pointers=0, mask=None))
    wrap(InterpreterBuilder, "create_int_to_ptr", _forge_pointer)


@contextmanager
def watched(arguments: object) -> Iterator[None]:
    global watch
    launches = state.launches
    if launches and launches.memory and (extents := extents_of(launches, arguments)):
        watch = Watch(launches, extents)
    try:
        yield
    finally:
        watch = None


def kernel_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_KERNEL):
        frame = frame.f_back
    return frame


def _spread(block: Any, shape: tuple[int, ...]) -> Any:
    return block if block.shape == shape else np.broadcast_to(block, shape)  # which is slow


def _checked(kind: Kind, pointers: int, mask: int | None) -> Callable[..., Any]:
    """`pointers` and `mask` are positions among the method's arguments."""

    def access(original: Callable[..., Any], builder: Any, *args: Any, **kwargs: Any) -> Any:
        if watch is None:
            return original(builder, *args, **kwargs)
        touch = watch.last = watch.check(args[pointers], None if mask is None else args[mask], kind)
        loaded = original(builder, *args, **kwargs)
        if touch and loaded is not None and not watch.launches.can_hide_fills:
            watch.note_poison(touch.extents, loaded)
        return loaded

    return access


def _forge_pointer(original: Callable[..., Any], *args: Any) -> Any:
    if watch:
        watch.forged_pointers = True
    return original(*args)
