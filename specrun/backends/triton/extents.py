"""Where the tensors of a launch lie, and the words for an access that misses them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from specrun.backends.protocol import Launches
from specrun.model.location import Location
from specrun.model.outcome import Finding, Kind
from specrun.tensors.layouts import Geometry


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

    @classmethod
    def dense(cls, name: str, address: int, itemsize: int, count: int) -> Extent:
        return cls(name, address, itemsize, Geometry((count,), (1,)), address + count * itemsize)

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
        itemsize, geometry = block.dtype.itemsize, block.geometry
        end = block.address + geometry.span * itemsize
        extents[block.address] = Extent(
            block.name, block.address, itemsize, geometry, end, geometry.has_gaps, block, block.poison
        )
    for tensor in tensors_in(arguments):
        storage, itemsize = tensor.untyped_storage(), tensor.element_size()
        if storage.data_ptr() not in extents:
            name = f"an argument of shape {list(tensor.shape)}"
            extents[storage.data_ptr()] = Extent.dense(name, storage.data_ptr(), itemsize, storage.nbytes() // itemsize)
    return list(extents.values())


def tensors_in(value: Any) -> Iterator[Any]:
    if hasattr(value, "untyped_storage"):
        yield value
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)
    elif hasattr(value, "block_shape") or hasattr(value, "data_ptr"):  # a descriptor, or a reinterpreted tensor
        yield from tensors_in(getattr(value, "base", None))


def stray_finding(
    extents: list[Extent], suspects: list[Extent], stray: Any, size: int, kind: Kind, at: Location
) -> Finding:
    """`stray` holds the address of each element; `suspects` are the tensors that were probably meant."""
    address = int(stray[0])
    wrapped = [extent for extent in extents if extent.holds(address + 2**32 * size, size)]
    extent = min(wrapped or suspects or extents, key=lambda extent: extent.distance(address))
    offset, geometry = (address - extent.address) // extent.itemsize, extent.geometry
    verb, operation = ("read", "load") if kind is Kind.STRAY_READ else ("written", "store")
    count = "1 element is" if stray.size == 1 else f"{stray.size} elements are"
    cause = "; its offset overflowed int32" if wrapped else ""
    message = f"{extent.name}: {count} {verb} out of bounds, {geometry.side_of(offset)}{cause}"
    detail = (
        f"the {operation} reaches address {address % 2**64:#x}, at offset {offset}; "
        f"the tensor has shape {list(geometry.shape)} and strides {list(geometry.strides)}"
    )
    if wrapped:
        hint = "cast the index to tl.int64 before multiplying it by the stride"
    elif geometry.has_gaps:
        hint = f"check the mask and the strides of this {operation}"
    else:
        hint = f"check the mask of this {operation}"
    return Finding(kind, message, extent.name, at, (), (detail,), (hint,))
