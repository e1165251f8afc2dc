"""A launch's tensors as they were before it, and guarded copies of them with the same strides and aliasing."""

import copy
from collections.abc import Mapping

import torch

from specrun.model.change import Fill
from specrun.model.notes import Advice
from specrun.model.signals import SpecError, Unsupported
from specrun.subjects.launch import marks
from specrun.subjects.launch.marks import MOST_BYTES
from specrun.subjects.launch.regions import FLOATS, Region, regions_of
from specrun.tensors.convert import bits_of, integer_like
from specrun.tensors.fills import guard_bits, poison_bits
from specrun.tensors.guarded import Guarded
from specrun.tensors.living import free_on_the_gpu

_ROOM_NEEDED = 4  # times the tensors: on a GPU they are copied up to three times, and the trace needs room too
_ALIGNMENT = 256
_LEAST_MARGIN, _MOST_MARGIN = 2**16, 2**22  # bytes on each side of what is kept of a storage


class Original:
    """The values of a region before the launch."""

    def __init__(self, region: Region, number: int, gpu: torch.device | None, *, keeps_storage: bool) -> None:
        """With `keeps_storage`, a stray access that is made finds in a copy what it would in the launch itself."""
        device = gpu or torch.device("cpu")
        self.name, self.number, self._apart = " and ".join(region.members), number, region.apart()
        self.members, self.view = region.members, region.view
        first, view = region.first, region.view
        storage, itemsize = first.untyped_storage(), view.dtype.itemsize
        self.is_part_of_more = view.geometry.count * itemsize < storage.nbytes()
        step = max(view.geometry.strides, default=0) * itemsize
        self.margin = min(_MOST_MARGIN, _LEAST_MARGIN * (1 + step // _LEAST_MARGIN))
        if gpu is None:  # the interpreter stops at a stray access before it is made
            self.margin = _ALIGNMENT
        start, end = 0, storage.nbytes()
        if not keeps_storage:
            start, end = view.start - view.start % _ALIGNMENT, min(view.end, end)
        self.left_out = start, storage.nbytes() - end  # bytes of the storage, before what is kept and after it
        lead = self.margin + storage.data_ptr() % _ALIGNMENT  # the compiler specialises on alignment
        self.shift = lead - start  # from a place in the storage to the same in the buffer
        count = -(-(lead + end - start + self.margin) // itemsize)
        # An integer that is read out of bounds may be used as an index, where only zero is harmless.
        guard = guard_bits(view.dtype, Fill.MARKED, number + 7) if view.dtype in FLOATS else 0
        self.buffer = torch.full((count,), guard, dtype=integer_like(view.dtype), device=device)
        self.buffer.untyped_storage()[lead : lead + end - start].copy_(storage[start:end])
        self.allocation = marks.allocation_of(first)
        self.is_followed = marks.is_followed(first) and first.dtype == view.dtype
        unwritten = marks.unwritten(view.within(storage)) if self.is_followed else None
        self.unwritten = None if unwritten is None else unwritten.to(device)

    @property
    def values(self) -> torch.Tensor:
        return self.view.within(self.buffer.untyped_storage(), self.shift)

    def parted(self) -> list["Original"]:
        """Each member on memory of its own, if one can stray within their union."""
        parts = []
        for name, view in self._apart.items():
            parts.append(part := copy.copy(self))
            part.name, part.members, part.view, part.unwritten = name, {name: self.members[name]}, view, None
            part.is_part_of_more = True
        return parts or [self]

    def fresh_buffer(self) -> torch.Tensor:
        """Untraced, a GPU makes a stray access. So the rest of the storage gets memory too, if enough is free."""
        buffer, (before, after) = self.buffer, self.left_out
        if not buffer.is_cuda or not 0 < before + after <= free_on_the_gpu() // 4:
            return buffer.clone()
        room = torch.empty(before + buffer.nbytes + after, dtype=torch.uint8, device=buffer.device)
        part = room.untyped_storage()[before : before + buffer.nbytes]
        return buffer.new_empty(0).set_(part, 0, buffer.shape, (1,)).copy_(buffer)

    def poison(self, fill: Fill) -> int:
        """Each tensor has its own, so that a copy of unwritten memory does not look unwritten."""
        if fill is Fill.MARKED:
            return guard_bits(self.view.dtype, fill, self.number)
        toward_zero = 1 if fill is Fill.LOW and not self.view.dtype.is_floating_point else -1
        return poison_bits(self.view.dtype, fill) + toward_zero * self.number


class Copy(Guarded):
    """All around its elements counts as a guard zone: the rest of its storage too."""

    may_be_an_input = False  # a launch's tensors have no roles

    def __init__(self, original: Original, fill: Fill) -> None:
        self.original, view = original, original.view
        self.name, self.dtype, self.geometry = original.name, view.dtype, view.geometry
        self._guard = original.buffer
        self._on_host, self.margin = False, original.margin // view.dtype.itemsize
        self._start = (original.shift + view.start) // view.dtype.itemsize
        self.buffer = original.fresh_buffer()
        # Cut to fit: the trace knows a tensor by the address of its storage.
        self._storage = self.buffer.untyped_storage()[original.shift + view.start : original.shift + view.end]
        self.address, self.tensor = self._storage.data_ptr(), view.within(self._storage, -view.start)
        self.poison = None if original.unwritten is None else original.poison(fill)
        if original.unwritten is not None:
            bits_of(self.tensor).masked_fill_(original.unwritten, original.poison(fill))

    def member(self, name: str) -> torch.Tensor:
        return self.original.members[name].within(self._storage, -self.original.view.start)


def require_room(tensors: Mapping[str, torch.Tensor], arguments: object, *, is_interpreted: bool) -> None:
    """Raises `SpecError` if this process leaves no room for their copies, and `Unsupported` if others leave none."""
    if sum(each.untyped_storage().nbytes() for each in tensors.values()) <= MOST_BYTES:
        return
    size = sum(region.view.end - region.view.start for region in regions_of(tensors, arguments))
    if size <= MOST_BYTES:
        return
    if is_interpreted:
        raise Unsupported(f"too large; its tensors span over {MOST_BYTES // 2**30} GiB", "too-large")
    memory, held = torch.cuda.mem_get_info()[1], max(size, torch.cuda.memory_allocated())
    if held + _ROOM_NEEDED * size > memory:
        message = (
            f"a launch is too large to be checked: its tensors span {size / 2**30:.1f} GiB, and their copies need "
            f"{_ROOM_NEEDED} times that, but the GPU has {memory / 2**30:.1f} GiB, of which this process holds "
            f"{held / 2**30:.1f}"
        )
        hint = Advice("check-smaller", "check it at a smaller size, or skip the kernel in a file of known failures")
        raise SpecError(message, None, hints=(hint,), code="too-large")
    if _ROOM_NEEDED * size > free_on_the_gpu():  # others may hold it, and that is no fault of this test
        raise Unsupported("too large; its tensors span over a quarter of the GPU's free memory", "too-large")


def originals_of(tensors: Mapping[str, torch.Tensor], arguments: object, gpu: torch.device | None) -> list[Original]:
    """Without a GPU they are for the interpreter."""
    regions = regions_of(tensors, arguments)
    all_fit = sum(region.first.untyped_storage().nbytes() for region in regions) <= MOST_BYTES
    keeps_storage = all_fit and gpu is not None
    return [Original(region, number, gpu, keeps_storage=keeps_storage) for number, region in enumerate(regions)]
