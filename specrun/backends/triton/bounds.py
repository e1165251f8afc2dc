"""Which memory the pointers of an interpreted launch may reach.

An address alone does not tell which tensor was meant: one past the end of a view is the first element of the next, and
a wild one is near none. So each pointer carries its **owners**, the extents of the argument that it was computed from.
A pointer that is made from an integer is owned by the tensor that the integer leads into. A pointer that has lost its
owners, as one from `tl.where` has, may reach any extent.

Where an integer leads into no tensor, it may lead to NumPy's memory or a library's. Then any address that the process
has mapped is let through, and so none that would end it.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from specrun.backends.triton.errors import TRITON_FOLDER
from specrun.backends.triton.extents import Extent, stray_finding, wild_finding
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import own_work
from specrun.tensors import living, nested
from specrun.util.tracebacks import Locate

_NOT_THE_KERNEL = (TRITON_FOLDER, os.path.dirname(os.path.dirname(__file__)) + os.sep)  # and all of backends/
_OWNERS = "specrun_owners"  # among the attributes of the interpreter's handle of a value


class LaunchBounds:
    """Of one launch."""

    keeps_to_owners = False  # else an offset may lead from one tensor into another, as a difference of addresses does

    def __init__(self, extents: list[Extent], storages: list[Extent]) -> None:
        """`storages` are the extents that a pointer made from an integer may be given; more are found on the way."""
        self.extents, self._storages = extents, storages
        self._leads_elsewhere = False  # an integer has led into no tensor
        self._addresses_taken: set[int] = set()  # of the extents whose pointers were made integers

    def extents_of(self, tensor: Any) -> list[Extent]:
        """For a tensor among the arguments."""
        address = tensor.untyped_storage().data_ptr()
        return [extent for extent in self.extents if extent.address == address]

    def follow(self, integers: Any) -> list[Extent] | None:
        """The owners of the pointers that are made of these."""
        left, owners = integers[integers != 0], []
        for extent in self._storages:
            if (inside := (left >= extent.address) & (left < extent.end)).any():
                owners.append(extent)
                left = left[~inside]
        # The search would take a guard zone for part of a larger tensor.
        unknown = left[~self.are_guarded(left)]
        for tensor in living.tensors_at(unknown) if unknown.size and not self._leads_elsewhere else ():
            name = f"the tensor of shape {list(tensor.shape)} that an integer points to"
            owners.append(extent := Extent.dense(name, tensor.data_ptr(), tensor.element_size(), tensor.numel()))
            self._storages.append(extent)
            if self._storages is not self.extents:
                self.extents.append(extent)
            left = left[~living.lie_in(tensor.untyped_storage(), left)]
        self._leads_elsewhere |= bool(left.size)
        return None if left.size else owners

    def note_integers(self, owners: list[Extent]) -> None:
        """A kernel that has the addresses of two tensors may subtract them, and so step from one into the other."""
        self._addresses_taken.update(extent.address for extent in owners)
        self.keeps_to_owners &= len(self._addresses_taken) < 2

    def are_stray(self, addresses: Any, size: int, near: list[Extent], owners: list[Extent] | None) -> Any:
        """For each address. `near` has at least the extents that lie among them."""
        is_stray = np.ones(addresses.shape, bool)
        for extent in owners if owners and self.keeps_to_owners else near:
            is_stray &= ~extent.holds(addresses, size)
        if self._leads_elsewhere and not owners and is_stray.any():
            is_stray &= self.are_guarded(addresses) | ~self.are_mapped(addresses, size)
        return is_stray

    def finding_for(self, stray: Any, size: int, kind: Kind, owners: list[Extent] | None, locate: Locate) -> Finding:
        """Of the access that the kernel is making."""
        frame = kernel_frame()
        at = locate(frame.f_code.co_filename, frame.f_lineno)
        has_lost_its_owners = owners is None and self.extents and not self._leads_elsewhere
        if owners or has_lost_its_owners or self.are_guarded(stray[:1]).any():
            return stray_finding(self.extents, owners or [], stray, size, kind, at)
        return wild_finding(int(stray[0]), kind, at)

    def are_guarded(self, addresses: Any) -> Any:
        is_guarded = np.zeros(addresses.shape, bool)
        for extent in self._storages:
            is_guarded |= extent.guards(addresses)
        return is_guarded

    def are_mapped(self, addresses: Any, size: int) -> Any:
        starts, ends = self._mappings
        nearest = np.searchsorted(starts, addresses, side="right") - 1
        return (nearest >= 0) & (addresses <= ends[nearest] - size)

    @cached_property
    def _mappings(self) -> Any:
        """The starts and the ends of what the process may both read and write."""
        lines = (line.split() for line in Path("/proc/self/maps").read_bytes().splitlines())
        spans = [[int(end, 16) for end in span.split(b"-")] for span, rights, *_ in lines if rights.startswith(b"rw")]
        return np.array(spans, np.int64).T


current: LaunchBounds | None = None  # of the launch that is under way


@contextmanager
def holding(bounds: LaunchBounds | None) -> Iterator[None]:
    global current
    current = bounds
    try:
        yield
    finally:
        current = None


def owners_of(pointers: Any) -> list[Extent] | None:
    owners: list[Extent] | None = pointers.attr.get(_OWNERS)
    return owners


def lanes_of(pointers: Any, mask: Any) -> tuple[Any, Any]:
    """The addresses that a mask leaves, and that mask in the shape of the pointers; None if it leaves them all."""
    addresses = np.asarray(pointers.data, np.uint64).view(np.int64)
    if mask is None or np.count_nonzero(chosen := np.asarray(mask.data)) == chosen.size:
        return addresses.ravel(), None
    lanes = spread(chosen, addresses.shape).astype(bool, copy=False)
    return addresses[lanes], lanes


def size_of(pointers: Any) -> int:
    """Of what each points to, in bytes."""
    return max(1, int(pointers.get_element_ty().primitive_bitwidth) // 8)


def spread(block: Any, shape: tuple[int, ...]) -> Any:
    return block if block.shape == shape else np.broadcast_to(block, shape)  # which is slow


def kernel_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_KERNEL):
        frame = frame.f_back
    return frame


def own_argument(original: Callable[[Any], Any], value: Any) -> Any:
    converted = original(value)
    if current and hasattr(value, "data_ptr"):
        for tensor in nested.tensors_in(value):
            converted.handle.attr[_OWNERS] = current.extents_of(tensor)
    return converted


def pass_on(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    result = original(builder, *args)
    source = args[0] if hasattr(args[0], "attr") else args[1]  # a splat has its type first
    if _OWNERS in source.attr and result.dtype.is_ptr():
        result.attr[_OWNERS] = source.attr[_OWNERS]
    return result


def pass_on_from_base(original: Callable[..., Any], block: Any, *args: Any) -> Any:
    """Of a descriptor or a block pointer."""
    pointers, mask = original(block, *args)
    pointers.attr[_OWNERS] = owners_of(block.base)
    return pointers, mask


def own_integers(original: Callable[..., Any], builder: Any, *args: Any) -> Any:
    pointers = original(builder, *args)
    if current:
        with own_work():
            pointers.attr[_OWNERS] = current.follow(lanes_of(pointers, None)[0])
    return pointers


def take_address(original: Callable[..., Any], builder: Any, pointers: Any, to: Any) -> Any:
    if current:
        current.note_integers(owners_of(pointers) or [])
    return original(builder, pointers, to)
