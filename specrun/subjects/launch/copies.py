"""A launch's tensors as they were before it, and guarded copies of them with the same strides and aliasing."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import torch

from specrun.model.change import Fill
from specrun.model.signals import Unsupported
from specrun.subjects.launch import marks
from specrun.tensors.convert import bits_of, integer_like
from specrun.tensors.fills import guard_bits, poison_bits
from specrun.tensors.guarded import Guarded
from specrun.tensors.layouts import Geometry
from specrun.tensors.strides import are_nested

TOO_LARGE = f"too large; its tensors, and those that they are views of, take over {marks.MOST_BYTES // 2**30} GiB"
_ALIGNMENT = 256
_LEAST_MARGIN, _MOST_MARGIN = 2**16, 2**22  # bytes on each side of a storage
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class View(NamedTuple):
    """Some elements of a storage."""

    dtype: torch.dtype
    start: int  # in bytes
    geometry: Geometry

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "View":
        start = int(tensor.storage_offset()) * tensor.element_size()
        return cls(tensor.dtype, start, Geometry(tuple(tensor.shape), tensor.stride()))

    @property
    def end(self) -> int:
        return self.start + self.geometry.span * self.dtype.itemsize

    def within(self, storage: torch.UntypedStorage, shift: int = 0) -> torch.Tensor:
        offset, geometry = (self.start + shift) // self.dtype.itemsize, self.geometry
        tensor = torch.empty(0, dtype=self.dtype, device=storage.device)
        return tensor.set_(storage, offset, geometry.shape, geometry.strides)


class Original:
    """One tensor, or several that share elements. Its whole storage is kept, since a stray access may reach it."""

    def __init__(self, tensors: Mapping[str, torch.Tensor], number: int, device: torch.device) -> None:
        self.name, self.number = " and ".join(tensors), number
        self.members = {name: View.of(tensor) for name, tensor in tensors.items()}
        self.view = view = _union(list(self.members.values()))
        first = next(iter(tensors.values()))
        storage, itemsize = first.untyped_storage(), view.dtype.itemsize
        self.is_part_of_more = view.geometry.count * itemsize < storage.nbytes()
        step = max(view.geometry.strides, default=0) * itemsize
        self.margin = min(_MOST_MARGIN, _LEAST_MARGIN * (1 + step // _LEAST_MARGIN))
        if device.type == "cpu":  # the interpreter stops at a stray access before it is made
            self.margin = _ALIGNMENT
        self.shift = self.margin + storage.data_ptr() % _ALIGNMENT  # the compiler specialises on alignment
        count = -(-(self.shift + storage.nbytes() + self.margin) // itemsize)
        # An integer that is read out of bounds may be used as an index, where only zero is harmless.
        guard = guard_bits(view.dtype, Fill.MARKED, number + 7) if view.dtype in FLOATS else 0
        self.buffer = torch.full((count,), guard, dtype=integer_like(view.dtype), device=device)
        self.buffer.untyped_storage()[self.shift : self.shift + storage.nbytes()].copy_(storage)
        self.allocation = marks.allocation_of(first)
        self.is_followed = marks.is_followed(first) and first.dtype == view.dtype
        unwritten = marks.unwritten(view.within(storage)) if self.is_followed else None
        self.unwritten = None if unwritten is None else unwritten.to(device)

    @property
    def values(self) -> torch.Tensor:
        return self.view.within(self.buffer.untyped_storage(), self.shift)

    def parted(self) -> list["Original"]:
        """Each member on memory of its own, if one is smaller than their union and so can stray within it."""
        views = {name: _union([view]) for name, view in self.members.items()}
        is_uneven = any(_steps(view) != _steps(self.view) for view in views.values())
        # Integers may be indices, which the kernel may need to read back.
        if not is_uneven or any(view.dtype != self.view.dtype or view.dtype not in FLOATS for view in views.values()):
            return [self]
        parts = [copy.copy(self) for _ in views]
        for part, (name, view) in zip(parts, views.items(), strict=True):
            part.name, part.members, part.view, part.unwritten = name, {name: self.members[name]}, view, None
            part.is_part_of_more = True
        return parts

    def poison(self, fill: Fill) -> int:
        """Each tensor has its own, so that a copy of unwritten memory does not look unwritten."""
        if fill is Fill.MARKED:
            return guard_bits(self.view.dtype, fill, self.number)
        toward_zero = 1 if fill is Fill.LOW and not self.view.dtype.is_floating_point else -1
        return poison_bits(self.view.dtype, fill) + toward_zero * self.number


class Copy(Guarded):
    """All around its elements counts as a guard zone: the rest of its storage too."""

    def __init__(self, original: Original, fill: Fill) -> None:
        self.original, view = original, original.view
        self.name, self.dtype, self.geometry = original.name, view.dtype, view.geometry
        self._guard = original.buffer
        self._on_host, self.margin = False, original.margin // view.dtype.itemsize
        self._start = (original.shift + view.start) // view.dtype.itemsize
        self.buffer = original.buffer.clone()
        # Cut to fit: the trace knows a tensor by the address of its storage.
        self._storage = self.buffer.untyped_storage()[original.shift + view.start : original.shift + view.end]
        self.address, self.tensor = self._storage.data_ptr(), view.within(self._storage, -view.start)
        self.poison = None if original.unwritten is None else original.poison(fill)
        if original.unwritten is not None:
            bits_of(self.tensor).masked_fill_(original.unwritten, original.poison(fill))

    def member(self, name: str) -> torch.Tensor:
        return self.original.members[name].within(self._storage, -self.original.view.start)


def originals_of(tensors: Mapping[str, torch.Tensor], device: torch.device) -> list[Original]:
    """Views of one storage that share no element are kept apart, so that straying from one into the other shows."""
    groups: list[dict[str, torch.Tensor]] = []
    for name, tensor in tensors.items():
        if tensor.numel():
            met = [group for group in groups if any(_share_elements(tensor, other) for other in group.values())]
            groups = [group for group in groups if not any(group is each for each in met)]
            groups.append({key: value for group in met for key, value in group.items()} | {name: tensor})
    if sum(next(iter(group.values())).untyped_storage().nbytes() for group in groups) > marks.MOST_BYTES:
        raise Unsupported(TOO_LARGE)
    return [Original(group, number, device) for number, group in enumerate(groups)]


def _share_elements(one: torch.Tensor, other: torch.Tensor) -> bool:
    first, second = View.of(one), View.of(other)
    if one.untyped_storage().data_ptr() != other.untyped_storage().data_ptr():
        return False
    if first.end <= second.start or second.end <= first.start:
        return False
    if first.start == second.start or one.untyped_storage().nbytes() > marks.MOST_BYTES:
        return True
    taken = torch.zeros(max(first.end, second.end), dtype=torch.bool, device=one.device)

    def bytes_of(view: View) -> torch.Tensor:
        size, geometry = view.dtype.itemsize, view.geometry.stored
        return taken.as_strided((*geometry.shape, size), (*(size * each for each in geometry.strides), 1), view.start)

    bytes_of(first).fill_(True)
    return bool(bytes_of(second).any())


def _union(views: list[View]) -> View:
    """The elements that a kernel may touch. Where they form no regular pattern, all from the first to the last."""
    start, end = min(view.start for view in views), max(view.end for view in views)
    stored = [view._replace(geometry=view.geometry.stored) for view in views]
    for view in stored:
        is_whole = (view.start, view.end) == (start, end) and not view.geometry.has_gaps
        is_widest = view.dtype.itemsize == max(each.dtype.itemsize for each in views)
        if (
            are_nested(view.geometry.shape, view.geometry.strides)
            and is_widest
            and (is_whole or all(_steps(view) == _steps(e) for e in stored))
        ):
            return view
    dtype = max((view.dtype for view in views), key=lambda dtype: dtype.itemsize)
    start -= start % dtype.itemsize
    return View(dtype, start, Geometry((-(-(end - start) // dtype.itemsize),), (1,)))


def _steps(view: View) -> tuple[int, int, list[tuple[int, int]]]:
    """Equal for a tensor and its transpose."""
    pairs = zip(view.geometry.strides, view.geometry.shape, strict=True)
    return view.dtype.itemsize, view.start, sorted(pair for pair in pairs if pair[1] > 1)
