"""Where the tensors of a launch lie, and the words for an access that misses them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from specrun.backends.protocol import Launches
from specrun.model.location import Location
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind
from specrun.tensors import nested
from specrun.tensors.layouts import Geometry, row_major
from specrun.util.wording import counted


@dataclass(frozen=True, eq=False)
class Extent:
    name: str
    address: int
    itemsize: int
    geometry: Geometry
    end: int
    has_gaps: bool = False
    block: Any = None  # the guarded tensor, if it is one
    poison: int | None = None
    passed: Geometry | None = None  # of the argument, with the dimensions that it repeats, if it is not contiguous
    lacks_strides: bool = False  # not all its unusual strides are among the launch's arguments
    storage: Any = None  # if it is the whole of one

    @classmethod
    def laid_out(cls, name: str, address: int, itemsize: int, geometry: Geometry) -> Extent:
        return cls(name, address, itemsize, geometry, address + geometry.span * itemsize, geometry.has_gaps)

    @classmethod
    def of_storage(cls, name: str, tensor: Any) -> Extent:
        storage, itemsize = tensor.untyped_storage(), tensor.element_size()
        return replace(cls.dense(name, storage.data_ptr(), itemsize, storage.nbytes() // itemsize), storage=storage)

    @classmethod
    def dense(cls, name: str, address: int, itemsize: int, count: int) -> Extent:
        return cls.laid_out(name, address, itemsize, Geometry((count,), (1,)))

    def as_passed(self, tensor: Any, arguments: object) -> Extent:
        """With the layout of `tensor`, if that is this extent among a launch's arguments, and is not contiguous."""
        if not hasattr(tensor, "is_contiguous") or tensor.is_contiguous():
            return self
        passed = Geometry(tuple(tensor.shape), tuple(tensor.stride()))
        if (tensor.data_ptr(), tensor.element_size(), passed.span) != (self.address, self.itemsize, self.geometry.span):
            return self
        dimensions = zip(passed.shape, passed.strides, row_major(passed.shape), strict=True)
        needed = Counter(stride for size, stride, usual in dimensions if size > 1 and stride != usual)
        given = Counter(leaf for _, leaf in nested.leaves("", arguments) if type(leaf) is int)
        return replace(self, passed=passed, lacks_strides=not needed <= given)

    def memory(self) -> Any:
        """Its bits, as a tensor of integers of which autograd knows nothing. Only of one from `extents_of`."""
        import torch

        from specrun.tensors.living import whole_storage

        if self.block:
            return self.block.memory()
        return whole_storage(self.storage, torch.uint8)

    def holds(self, addresses: Any, size: Any) -> Any:
        if not self.has_gaps:
            return (addresses >= self.address) & (addresses <= self.end - size)
        first, last = ((addresses + byte - self.address) // self.itemsize for byte in (0, size - 1))
        return self.geometry.holds(first) & self.geometry.holds(last)

    def guards(self, addresses: Any) -> Any:
        """Whether an address lies where no other tensor can: in this one, or in its guard zones."""
        margin = self.block.margin * self.itemsize if self.block else 0
        return (addresses >= self.address - margin) & (addresses < self.end + margin)

    def distance(self, address: int) -> int:
        return max(self.address - address, address - self.end, 0)


def extents_of(launches: Launches, arguments: object) -> list[Extent]:
    """Every guarded tensor of the run, and the whole storage of each other argument."""
    extents = {}
    for block in launches.memory.blocks if launches.memory else ():
        extent = Extent.laid_out(block.name, block.address, block.dtype.itemsize, block.geometry)
        extents[block.address] = replace(extent, block=block, poison=block.poison)
    for tensor in nested.tensors_in(arguments):
        address = tensor.untyped_storage().data_ptr()
        extent = extents.get(address) or Extent.of_storage(f"an argument of shape {list(tensor.shape)}", tensor)
        extents[address] = extent.as_passed(tensor, arguments)
    return list(extents.values())


def stray_finding(
    extents: list[Extent], suspects: list[Extent], stray: Any, size: int, kind: Kind, at: Location
) -> Finding:
    """`stray` holds the address of each element; `suspects` are the tensors that were probably meant."""
    address = int(stray[0])
    wrapped = [extent for extent in extents if extent.holds(address + 2**32 * size, size)]
    extent = min(wrapped or suspects or extents, key=lambda extent: extent.distance(address))
    offset, geometry = (address - extent.address) // extent.itemsize, extent.passed or extent.geometry
    verb, operation = ("read", "load") if kind is Kind.STRAY_READ else ("written", "store")
    count = "1 element is" if stray.size == 1 else f"{stray.size} elements are"
    message = f"{extent.name}: {count} {verb} out of bounds, {extent.geometry.side_of(offset)}"
    detail = (
        f"the {operation} reaches address {address % 2**64:#x}, at offset {offset}; "
        f"the tensor has shape {list(geometry.shape)} and strides {list(geometry.strides)}"
    )
    if extent.has_gaps or extent.passed:
        hints = [Advice("check-strides", f"check the mask and the strides of this {operation}")]
    else:
        hints = [Advice("check-mask", f"check the mask of this {operation}")]
    details = [detail]
    if wrapped:
        message += "; its offset overflowed int32"
        hints = [Advice("index-in-int64", "cast the index to tl.int64 before multiplying it by the stride")]
    elif extent.passed and 0 <= offset < geometry.count:  # where a contiguous tensor of its shape has an element
        is_expanded = geometry.stored != geometry
        layout = "expanded" if is_expanded else "not contiguous"
        if is_expanded:
            stored = counted(geometry.stored.count, "value")
            details.append(f"it is expanded: its {geometry.count} elements share {stored}, as in the gradient of a sum")
        # One element in a gap is as likely the fault of a mask, in a kernel that computes the strides itself.
        if extent.lacks_strides and (is_expanded or stray.size > 1):
            message += f"; it is {layout}, and the kernel is not given its strides"
            hints = []
        hints.append(_contiguity_hint(extent.name, kind))
    return Finding(kind, message, extent.name, at, (), tuple(details), tuple(hints))


def wild_finding(address: int, kind: Kind, at: Location) -> Finding:
    verb = "read" if kind is Kind.STRAY_READ else "written"
    hint = Advice("check-address", "check the integer that this pointer is made from, and that its tensor is alive")
    return Finding(kind, f"address {address % 2**64:#x} is {verb}, and lies in no tensor", at=at, hints=(hint,))


def _contiguity_hint(name: str, kind: Kind) -> Advice:
    """It ends on "the launch", so that whoever knows the launch's line can add it."""
    # A store to the result of `.contiguous()` would stay in that copy.
    remedy = (
        f"call .contiguous() on {name}" if kind is Kind.STRAY_READ else f"put a contiguous tensor in place of {name}"
    )
    return Advice("make-contiguous", f"if the kernel takes it for contiguous, {remedy} before the launch")
