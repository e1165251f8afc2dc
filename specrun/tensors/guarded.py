"""A tensor with guard zones around and between its elements."""

import math
from dataclasses import dataclass

import torch

from specrun.tensors.convert import bits_of, integer_like
from specrun.tensors.layouts import Geometry, row_major
from specrun.tensors.strides import are_nested

MIN_GUARD, MAX_GUARD = 1024, 2**20  # elements on each side
# Up to here a tensor is prepared and checked on the host, where one copy is cheaper than many small GPU kernels.
HOST_ELEMENTS = 2**17
HOST = torch.device("cpu")


def home_of(shape: tuple[int, ...], device: torch.device) -> torch.device:
    """Where the values of a tensor for that device are made and kept."""
    return device if math.prod(shape) > HOST_ELEMENTS else HOST


@dataclass(frozen=True)
class Damage:
    """Guard elements that were overwritten, as offsets from the tensor's first element."""

    count: int
    first: int
    last: int
    reaches_edge: bool  # the writes may go on beyond the guard zone


class Guarded:
    """`tensor` is for the code under test. Its storage is cut to fit, so it looks like any other tensor."""

    may_be_an_input = True  # then the trace notes every store to it

    def __init__(
        self,
        name: str,
        dtype: torch.dtype,
        geometry: Geometry,
        device: torch.device,
        guard: int,
        content: torch.Tensor | int,
    ) -> None:
        """`guard` is a bit pattern; `content` holds the values, or is the bit pattern of the poison.

        On a GPU it is filled by work on the current stream, which may not have been done yet.
        """
        self.name, self.dtype, self.geometry = name, dtype, geometry
        self._guard: torch.Tensor | int = guard  # a tensor as long as the buffer, where guard elements differ
        self.poison = content if isinstance(content, int) else None
        self.margin = _margin(geometry)
        self._start = self.margin + geometry.misalignment
        size = self._start + geometry.span + self.margin
        self._on_host = size <= HOST_ELEMENTS and (isinstance(content, int) or content.device.type == "cpu")
        self.buffer = torch.empty(size, dtype=integer_like(dtype), device="cpu" if self._on_host else device)
        self._watched(self.buffer).fill_(guard)
        elements = self._elements(self.buffer)
        elements.fill_(content) if isinstance(content, int) else elements.copy_(bits_of(content))
        self.buffer = self.buffer.to(device, non_blocking=True)
        first, end = (offset * dtype.itemsize for offset in (self._start, self._start + geometry.span))
        storage = self.buffer.untyped_storage()[first:end]
        self.address = self.buffer.data_ptr() + first
        self.tensor = torch.empty(0, dtype=dtype, device=device).set_(storage, 0, geometry.shape, geometry.strides)

    def inspect(self) -> tuple[torch.Tensor, Damage | None]:
        """The elements as they are now (a view, unless they were copied to the host), and what befell the guards."""
        buffer = self.buffer.cpu() if self._on_host else self.buffer
        return self._elements(buffer).view(self.dtype), self._damage(buffer)

    def memory(self) -> torch.Tensor:
        """The bits from its first element to its last, where they lie. Of rows that lie far apart, only the rows."""
        shape, strides = self.geometry[:2] if self._sparse else ((self.geometry.span,), (1,))
        return self.buffer.new_empty(0).set_(self.buffer.untyped_storage(), self._start, shape, strides)

    def _elements(self, buffer: torch.Tensor) -> torch.Tensor:
        return buffer.as_strided(self.geometry.shape, self.geometry.strides, self._start)

    @property
    def _sparse(self) -> bool:
        """Gigabytes lie between the rows of `far`: only the memory next to each row is filled and watched."""
        return bool(self.geometry.far_pitch) and self.geometry.far_pitch > self.geometry.shape[-1] + 2 * self.margin

    def _watched(self, buffer: torch.Tensor) -> torch.Tensor:
        if not self._sparse:
            return buffer.unsqueeze(0)
        *outer, columns = self.geometry.shape
        return buffer.as_strided((math.prod(outer), columns + 2 * self.margin), (self.geometry.far_pitch, 1))

    @property
    def _is_dense(self) -> bool:
        return not self.geometry.has_gaps and are_nested(self.geometry.shape, self.geometry.strides)

    def _are_margins_intact(self, buffer: torch.Tensor) -> bool:
        def margins(whole: torch.Tensor) -> torch.Tensor:
            return torch.cat([whole[: self._start], whole[self._start + self.geometry.span :]])

        guard = margins(self._guard) if isinstance(self._guard, torch.Tensor) else self._guard
        return not (margins(buffer) != guard).any()

    def _damage(self, buffer: torch.Tensor) -> Damage | None:
        if self._is_dense and self._are_margins_intact(buffer):
            return None
        changed = self._watched(buffer) != self._guard
        width, shape = changed.shape[1], self.geometry.shape
        strides = row_major(shape, pitch=width) if self._sparse else self.geometry.strides
        changed.as_strided(shape, strides, self._start).fill_(False)
        if not changed.any():
            return None
        row, column = changed.nonzero(as_tuple=True)
        offsets = row * self.geometry.far_pitch + column - self._start
        reaches_edge = bool(changed[:, 0].any() or changed[:, -1].any())
        return Damage(len(offsets), int(offsets[0]), int(offsets[-1]), reaches_edge)


def _margin(geometry: Geometry) -> int:
    """Room for one more step along any dimension, in whole multiples that keep the allocator's alignment."""
    if geometry.far_pitch:
        return MIN_GUARD
    steps = [stride for size, stride in zip(geometry.shape, geometry.strides, strict=True) if size > 1]
    return min(MAX_GUARD, MIN_GUARD * (1 + max(steps, default=0) // MIN_GUARD))
