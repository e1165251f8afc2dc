"""The decisions about one launch on a GPU: whether to trace it, which accesses to leave out, and when to try again.

Nothing here calls the device; `compiled` does. So all of it is tested on buffers that a GPU once wrote.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent, extents_of
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.analysis import KernelCall, trace_of, watches_loads
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.ptx.rewriting import MOST_WARPS, WINDOW_BYTES, WINDOWS_START, BufferLayout
from specrun.backends.triton.trace.reading import Recorded, analyse, sorted_log
from specrun.backends.triton.trace.records import EVERY_PAGE, RECORD, Array, Op
from specrun.model.checks import Level
from specrun.tensors import nested

MOST_SITES = 2**15
_FILLED = 0.7  # of the buffer, by a sample; pages differ in how often they are touched


class TracedLaunch:
    def __init__(self, binary: TracedBinary, launches: Launches, grid: Sequence[int], values: Sequence[Any]) -> None:
        """`values` has one for each of the kernel's parameters."""
        self.binary, self.launches, self._values = binary, launches, tuple(values)
        self._grid, self._trace = tuple(map(int, grid)), trace_of(launches)

    def is_called_for(self) -> bool:
        """Whether a trace of it could show anything that the level asks for."""
        programs = math.prod(self._grid)
        if self.launches.level is Level.THOROUGH:
            return True
        if not programs or self.binary.may_conflict(programs):
            return programs > 0
        loaded = (spot.owner for spot in self.binary.accesses() if spot.site.op is Op.LOAD)
        suspects = [each for owner in loaded for each in (self._extents if owner is None else [self._owners[owner]])]
        is_watched = any(extent and watches_loads(self._trace, extent) for extent in suspects)
        return is_watched or self.binary.may_conflict(programs, self._owners)

    def obstacle(self) -> str | None:
        """Why it cannot be traced, as far as that is known without the device."""
        return "its kernel is too long" if len(self.binary.survey.spots) > MOST_SITES else None

    def may_wait(self) -> bool:
        """Whether its programs may wait for each other."""
        return self.binary.survey.has_loop and any(spot.site.polls for spot in self.binary.survey.spots)

    def crowding(self, room: int, room_if_traced: int) -> str | None:
        """For a launch that `may_wait`, given how many programs the GPU holds. Traced, each needs more registers."""
        if room_if_traced < math.prod(self._grid) <= room:
            return "its programs may wait for each other, and traced they would not all run at once"
        return None

    def give_up(self, reason: str) -> None:
        self._trace.not_checked("untraceable", f"the trace of a launch: {reason}")

    @property
    def buffer_size(self) -> int:
        return self._layout.records + limits.MOST_RECORDS * RECORD.itemsize

    def head(self) -> Array:
        """The bytes with which the buffer must begin."""
        layout = self._layout
        head = np.zeros(layout.records // 8, np.int64)
        head[layout.room // 8] = limits.MOST_RECORDS
        head[WINDOWS_START // 8 : layout.marks // 8].reshape(-1, WINDOW_BYTES // 8)[:, :3] = list(self._windows())
        return head.view(np.uint8)

    def read(self, buffer: Any) -> None:
        """Analyses what the kernel wrote to this tensor of bytes, or asks for another run with a smaller sample."""
        layout, survey = self._layout, self.binary.survey
        for name in sorted(survey.unseen):
            self._trace.not_checked("unknown-instruction", f"accesses by {name}: the trace cannot follow them")
        if survey.mixes_programs:
            text = "races between programs that one block runs in turn: the trace cannot tell where each begins"
            self._trace.not_checked("programs-share-a-block", text, "races")
        head = buffer[: layout.records].cpu().numpy()
        count = int(head.view(np.int64)[0])
        if count > limits.MOST_RECORDS:
            self.binary.counts[self._grid] = count / self._share
            self._trace.needs_run = True
            return
        recorded = Recorded(
            sorted_log(buffer[layout.records : layout.records + count * RECORD.itemsize]),
            head[layout.marks :].reshape(-1, MOST_WARPS).astype(bool),
            KernelCall(self.binary.function, dict(zip(self.binary.signature, self._values, strict=False)), self._grid),
            self._extents,
            self._owners,
            self._given,
            is_whole=self._share == 1.0,
        )
        analyse(recorded, self.binary, self.launches)

    def _windows(self) -> Iterator[tuple[int, int, int]]:
        """Loads that stay inside a tensor which nothing writes are most of all accesses, and need no record."""
        writers = {spot.owner for spot in self.binary.accesses() if spot.site.writes}
        written = {None if owner is None else self._owners[owner] for owner in writers}
        may_write_anywhere = None in written or self.binary.forges_pointers
        threshold, anywhere = int(EVERY_PAGE * self._share), (0, 2**62)
        for extent in self._owners:
            if extent is None or self.binary.forges_pointers:
                yield *anywhere, threshold
            elif may_write_anywhere or extent in written or extent.has_gaps or watches_loads(self._trace, extent):
                yield extent.address, extent.end, threshold
            else:
                yield extent.address, extent.end, 0
        yield *anywhere, threshold

    @cached_property
    def _share(self) -> float:
        """Of the addresses, to be recorded."""
        count = self.binary.counts.get(self._grid)
        return _FILLED * limits.MOST_RECORDS / count if count else 1.0

    @cached_property
    def _layout(self) -> BufferLayout:
        return BufferLayout.of(self.binary.survey)

    @cached_property
    def _extents(self) -> list[Extent]:
        return extents_of(self.launches, self._values)

    @cached_property
    def _given(self) -> list[Any]:
        """The argument for each parameter that leads to memory; None if they cannot be matched."""
        count = len(self.binary.survey.parameters)
        given = list(leading_to_memory(tuple(self.binary.signature.values()), self._values))
        return given if len(given) == count else [None] * count

    @cached_property
    def _owners(self) -> list[Extent | None]:
        by_address = {extent.address: extent for extent in self._extents}
        tensors = (next(iter(nested.tensors_in(argument)), None) for argument in self._given)
        return [None if each is None else by_address[each.untyped_storage().data_ptr()] for each in tensors]


def leading_to_memory(kinds: Any, values: Any) -> Iterator[Any]:
    """The values for those kinds of a binary's signature that are pointers or descriptors."""
    if isinstance(kinds, tuple):
        for kind, value in zip(kinds, values, strict=True) if len(kinds) == len(values) else ():
            yield from leading_to_memory(kind, value)
    elif str(kinds).startswith(("*", "tensordesc")):
        yield values
