"""Checks every address that an interpreted kernel touches, before it touches it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from specrun.backends.launch import Launch
from specrun.backends.protocol import Launches
from specrun.backends.triton import bounds
from specrun.backends.triton.bounds import LaunchBounds
from specrun.backends.triton.extents import Extent, extents_of
from specrun.backends.triton.state import state
from specrun.model.outcome import Kind
from specrun.model.signals import Caught, own_work


class Touch(NamedTuple):
    """One access, with what its mask leaves of it."""

    addresses: Any
    lanes: Any  # the mask, or None if it leaves everything
    size: int
    extents: list[Extent]  # those that it touches
    is_within_one: bool

    def select(self, block: Any) -> Any:
        """The items of a block that go with `addresses`."""
        return block.ravel() if self.lanes is None else bounds.spread(block, self.lanes.shape)[self.lanes]


class Watch(LaunchBounds):
    def __init__(self, launches: Launches, extents: list[Extent]) -> None:
        super().__init__(extents, extents)
        self.launches, self.keeps_to_owners = launches, launches.keeps_to_owners
        self.last: Touch | None = None  # for the trace
        self.accesses = 0
        self._is_waived = "bounds" in launches.waived

    def check(self, pointers: Any, mask: Any, kind: Kind) -> Touch | None:
        addresses, lanes = bounds.lanes_of(pointers, mask)
        if not addresses.size:
            return None
        size, owners = bounds.size_of(pointers), bounds.owners_of(pointers)
        low, high = int(addresses[addresses.argmin()]), int(addresses[addresses.argmax()]) + size
        near = owners if owners and self.keeps_to_owners else self.extents
        touched = [extent for extent in near if extent.address < high and low < extent.end]
        around = [extent for extent in touched if extent.address <= low and high <= extent.end]
        if all(extent.has_gaps for extent in around):
            stray = addresses[self.are_stray(addresses, size, touched, owners)]
            if self._is_waived and stray.size:  # which cannot let through what would end the process
                stray = stray[~self.are_mapped(stray, size)]
            if stray.size:
                raise Caught(self.finding_for(stray, size, kind, owners, self.launches.locate))
        return Touch(addresses, lanes, size, around[:1] or touched, bool(around))

    def note_poison(self, touched: list[Extent], loaded: Any) -> None:
        for extent in touched:
            if extent.poison is not None and loaded.data.itemsize == extent.itemsize:
                bits = np.asarray(loaded.data).view(f"int{8 * extent.itemsize}")
                self.launches.can_hide_fills |= bool((bits == extent.poison).any())


watch: Watch | None = None  # of the launch that is under way


@contextmanager
def watched(launch: Launch) -> Iterator[None]:
    global watch
    launches = state.launches
    if launches and launches.memory and (extents := extents_of(launches, (launch.args, launch.kwargs))):
        watch = Watch(launches, extents)
    try:
        with bounds.holding(watch):
            yield
    finally:
        launch.accesses = watch.accesses if watch else 0
        watch = None


def _checked(kind: Kind, pointers: int, mask: int | None) -> Callable[..., Any]:
    """`pointers` and `mask` are positions among the method's arguments."""

    def access(original: Callable[..., Any], builder: Any, *args: Any, **kwargs: Any) -> Any:
        if watch is None:
            return original(builder, *args, **kwargs)
        watch.accesses += 1
        try:
            touch = watch.last = watch.check(args[pointers], None if mask is None else args[mask], kind)
        except Exception:
            with own_work():  # only now, since entering it takes as long as the check
                raise
        loaded = original(builder, *args, **kwargs)
        if touch and loaded is not None and not watch.launches.can_hide_fills:
            watch.note_poison(touch.extents, loaded)
        return loaded

    return access


load = _checked(Kind.STRAY_READ, pointers=0, mask=1)
store = _checked(Kind.STRAY_WRITE, pointers=0, mask=2)
update = _checked(Kind.STRAY_WRITE, pointers=1, mask=3)
swap = _checked(Kind.STRAY_WRITE, pointers=0, mask=None)
