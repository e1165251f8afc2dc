"""The strides of each layout. It needs no torch, so kernels can be compiled before torch has loaded."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

INT32_LIMIT = 2**31
ROW_PADDING = 16  # keeps whatever alignment the rows had, so the kernel compiles as for a contiguous tensor
# Layouts that only probes give.
FARTHER = "farther"  # most rows start beyond element 2^31
EXPANDED = "expanded"  # the first stride is 0
CONSTANT = "constant"  # every stride is 0, as in the cotangent of a sum
NEAR_SHARE = 0.4  # of the rows of FARTHER; the fewer are near, the more memory it spans


class Geometry(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    misalignment: int = 0  # in elements
    far_pitch: int = 0  # the distance between rows, in the layout `far` alone

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape)

    @property
    def span(self) -> int:
        """Elements from the first to the last, gaps included."""
        if not self.count:
            return 0
        return 1 + sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))

    @property
    def has_gaps(self) -> bool:
        return self.span > self.count

    @property
    def stored(self) -> "Geometry":
        """Without the repeats that a stride of 0 makes."""
        return self._replace(
            shape=tuple(size if stride else min(size, 1) for size, stride in zip(self.shape, self.strides, strict=True))
        )

    def side_of(self, offset: int) -> str:
        """Where an offset that is no element's lies, in words."""
        if offset < 0:
            return "before its start"
        return "past its end" if offset >= self.span else "between its elements"

    def holds(self, offsets: Any) -> Any:
        """Whether an offset from the first element, or each in an array of them, is an element's."""
        inside = (offsets >= 0) & (offsets < self.span)
        if not self.has_gaps:
            return inside
        for stride, size in sorted(zip(self.strides, self.shape, strict=True), reverse=True):
            if size > 1 and stride:
                inside = inside & (offsets // stride < size)
                offsets = offsets % stride
        return inside & (offsets == 0)


def row_major(shape: Sequence[int], *, step: int = 1, pitch: int | None = None) -> tuple[int, ...]:
    strides: list[int] = []
    for size in reversed(shape):
        strides.append(step)
        step = pitch if pitch and len(strides) == 1 else step * max(size, 1)
    return tuple(reversed(strides))


def geometry(shape: tuple[int, ...], layout: str) -> Geometry:
    """A shape that cannot have the layout stays contiguous."""
    plain = Geometry(shape, row_major(shape))
    if not plain.count:
        return plain
    if layout == "misaligned":
        return plain._replace(misalignment=1)
    if layout == CONSTANT:
        return Geometry(shape, (0,) * len(shape))
    if layout == "strided":
        return Geometry(shape, row_major(shape, step=2))
    if len(shape) < 2:
        return plain
    if layout == "transposed":
        *outer, columns, rows = row_major((*shape[:-2], shape[-1], shape[-2]))
        return Geometry(shape, (*outer, rows, columns))
    if layout == "padded":
        return Geometry(shape, row_major(shape, pitch=shape[-1] + ROW_PADDING))
    if layout == EXPANDED:
        return Geometry(shape, (0, *plain.strides[1:]))
    if layout == FARTHER:
        return _farther(plain)
    return _far(plain) if layout == "far" else plain


def _far(plain: Geometry) -> Geometry:
    rows = math.prod(plain.shape[:-1])
    return plain if rows < 3 else _with_pitch(plain, INT32_LIMIT // (rows - 1) + 1)


def _farther(plain: Geometry) -> Geometry:
    rows = math.prod(plain.shape[:-1])
    if rows < 3:
        return plain
    near = max(2, round(NEAR_SHARE * rows))
    # Triton passes a stride that does not fit int32 as an int64, and then nothing overflows.
    rows_in_a_step = rows // next(size for size in plain.shape if size > 1)
    widest = (INT32_LIMIT - 1) // rows_in_a_step - ROW_PADDING
    placed = _with_pitch(plain, min(INT32_LIMIT // near + 1, widest))
    return placed if placed.span > INT32_LIMIT else plain


def _with_pitch(plain: Geometry, least: int) -> Geometry:
    shape = plain.shape
    pitch = max(least, shape[-1])
    pitch += -pitch % ROW_PADDING
    # The stride of a dimension of one is never multiplied by anything but zero, but is still passed as an int32.
    strides = tuple(
        pitch if size == 1 and stride >= INT32_LIMIT else stride
        for size, stride in zip(shape, row_major(shape, pitch=pitch), strict=True)
    )
    return Geometry(shape, strides, far_pitch=pitch) if max(strides) < INT32_LIMIT else plain
