"""Which elements each tensor of a launch may reach. Nothing here reads or copies them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from specrun.backends.triton.extents import Extent
from specrun.subjects.launch import quiet
from specrun.subjects.launch.marks import MOST_BYTES
from specrun.tensors import nested
from specrun.tensors.layouts import Geometry
from specrun.tensors.living import whole_storage
from specrun.tensors.strides import are_nested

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


class Region:
    """One tensor, or several that share elements."""

    def __init__(self, tensors: Mapping[str, torch.Tensor], *, is_whole: bool = False) -> None:
        """`is_whole`: they may reach all of their storage."""
        self.first = next(iter(tensors.values()))
        self.members = {name: View.of(tensor) for name, tensor in tensors.items()}
        whole = [View.of(whole_storage(self.first.untyped_storage(), self.first.dtype))] if is_whole else []
        self.view, self._is_whole = _union([*whole, *self.members.values()]), is_whole

    def apart(self) -> dict[str, View]:
        """What each member may reach alone. Empty unless one is smaller than their union, and can stray in it."""
        views = {name: _union([view]) for name, view in self.members.items()}
        is_uneven = any(_steps(view) != _steps(self.view) for view in views.values())
        # Integers may be indices, which the kernel may need to read back.
        are_floats = all(view.dtype == self.view.dtype and view.dtype in FLOATS for view in views.values())
        return views if is_uneven and are_floats and not self._is_whole else {}


def regions_of(tensors: Mapping[str, torch.Tensor], arguments: Any) -> list[Region]:
    """Views of one storage that share no element are kept apart, so that straying from one into the other shows."""
    by_storage: dict[int, list[dict[str, torch.Tensor]]] = {}
    for name, tensor in tensors.items():
        if tensor.numel():
            groups = by_storage.setdefault(tensor.untyped_storage().data_ptr(), [])
            met = [group for group in groups if any(_share_elements(tensor, other) for other in group.values())]
            groups[:] = [group for group in groups if not any(group is each for each in met)]
            groups.append({key: value for group in met for key, value in group.items()} | {name: tensor})
    regions = []
    for groups in by_storage.values():
        together = {name: tensor for group in groups for name, tensor in group.items()}
        if any(_is_restrided(each, arguments) for each in together.values()):
            regions.append(Region(together, is_whole=True))
        else:
            regions += map(Region, groups)
    return regions


def _is_restrided(tensor: torch.Tensor, arguments: Any) -> bool:
    """A gather gives its input a stride of 0 in one dimension, and adds the index along that dimension itself.

    Unlike a tensor that is merely expanded, it leaves some of its storage out, and the kernel is told of each stride.
    """
    if 0 not in tensor.stride() or View.of(tensor).geometry.span * tensor.itemsize >= tensor.untyped_storage().nbytes():
        return False
    has_indices = any(each.dtype in (torch.int32, torch.int64) for each in nested.tensors_in(arguments))
    numbers = Counter(leaf for _, leaf in nested.leaves("", arguments) if type(leaf) is int)
    return has_indices and Counter(tensor.stride()) <= numbers


def own_elements(tensors: Mapping[str, torch.Tensor], arguments: Any) -> dict[str, Extent]:
    """What a replay would let each tensor reach."""
    with quiet.unobserved():
        views = {name: View.of(tensor) for name, tensor in tensors.items()}
        for region in regions_of(tensors, arguments):
            views |= region.apart() or dict.fromkeys(region.members, region.view)
        extents = {}
        for name, (dtype, start, geometry) in views.items():
            extent = Extent.laid_out(name, tensors[name].untyped_storage().data_ptr() + start, dtype.itemsize, geometry)
            extents[name] = extent.as_passed(tensors[name], arguments)
        return extents


def whole_storages(tensors: Mapping[str, torch.Tensor], arguments: Any) -> dict[str, Extent]:
    """For a kernel that is known to reach beyond a view, and may be meant to."""
    with quiet.unobserved():
        return {name: Extent.of_storage(name, tensor).as_passed(tensor, arguments) for name, tensor in tensors.items()}


def _share_elements(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Of two tensors with one storage."""
    first, second = View.of(one), View.of(other)
    if first.end <= second.start or second.end <= first.start:
        return False
    start, end = min(first.start, second.start), max(first.end, second.end)
    if first.start == second.start or end - start > MOST_BYTES:
        return True
    taken = torch.zeros(end - start, dtype=torch.bool, device=one.device)

    def bytes_of(view: View) -> torch.Tensor:
        size, geometry = view.dtype.itemsize, view.geometry.stored
        strides = (*(size * each for each in geometry.strides), 1)
        return taken.as_strided((*geometry.shape, size), strides, view.start - start)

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
