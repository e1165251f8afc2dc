"""Runs one launch on a GPU as its traced twin, and hands the records to the analysis."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes
from triton.errors import TritonError

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent, extents_of, tensors_in
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.analysis import trace_of
from specrun.backends.triton.trace.parts import sorted_log
from specrun.backends.triton.trace.ptx.rewriting import MOST_WARPS, WINDOW_BYTES, WINDOWS_START, Layout
from specrun.backends.triton.trace.reading import Recorded, analyse
from specrun.backends.triton.trace.records import EVERY_PAGE, RECORD, Op
from specrun.backends.triton.trace.twins import Twin

# Positions among a launcher's arguments, which begin with the grid.
_FUNCTION, _FIRST_ARGUMENT = 4, 9
MOST_SITES = 2**15


class Launch:
    def __init__(self, kernel: Any, twin: Twin, launches: Launches, arguments: tuple[Any, ...]) -> None:
        self._kernel, self._twin, self._launches, self._arguments = kernel, twin, launches, arguments
        self._grid = tuple(map(int, arguments[:3]))

    @cached_property
    def _extents(self) -> list[Extent]:
        return extents_of(self._launches, self._arguments[_FIRST_ARGUMENT:])

    @cached_property
    def _given(self) -> list[Any]:
        """The argument for each parameter that leads to memory; None if they cannot be matched."""
        kinds, count = tuple(self._kernel.src.signature.values()), len(self._twin.survey.parameters)
        given = list(_leading_to_memory(kinds, self._arguments[_FIRST_ARGUMENT:]))
        return given if len(given) == count else [None] * count

    @cached_property
    def _owners(self) -> list[Extent | None]:
        by_address = {extent.address: extent for extent in self._extents}
        tensors = (next(tensors_in(argument), None) for argument in self._given)
        return [None if each is None else by_address[each.untyped_storage().data_ptr()] for each in tensors]

    def may_conflict(self) -> bool:
        programs = math.prod(self._grid)
        if not programs or self._twin.may_conflict(programs):
            return programs > 0
        loaded = (spot.owner for spot in self._twin.accesses() if spot.site.op is Op.LOAD)
        suspects = [each for owner in loaded for each in (self._extents if owner is None else [self._owners[owner]])]
        may_load_poison = any(extent and extent.poison is not None for extent in suspects)
        return may_load_poison or self._twin.may_conflict(programs, self._owners)

    def trace(self, launcher: Callable[..., None]) -> None:
        trace, survey = trace_of(self._launches), self._twin.survey
        for name in sorted(survey.unseen):
            trace.unchecked[f"accesses by {name}: the trace cannot follow them"] = None
        with _disable_current_modes():
            ready = self._prepare()
            if isinstance(ready, str):
                trace.unchecked[f"the trace of a launch: {ready}"] = None
                return launcher(*self._arguments)
        log, function = ready
        launcher(*self._arguments[:_FUNCTION], function, *self._arguments[_FUNCTION + 1 :])
        with _disable_current_modes():
            torch.cuda.synchronize()
            self._read(log)

    def _prepare(self) -> tuple[torch.Tensor, Any] | str:
        """The buffer and the function to launch, or why there are none."""
        if torch.cuda.is_current_stream_capturing():
            return "it is captured in a CUDA graph"
        if len(self._twin.survey.spots) > MOST_SITES:
            return "its kernel is too long"
        layout = Layout.of(self._twin.survey)
        head = np.zeros(layout.records // 8, np.int64)
        head[layout.room // 8] = limits.MOST_RECORDS
        head[WINDOWS_START // 8 : layout.marks // 8].reshape(-1, WINDOW_BYTES // 8)[:, :3] = list(self._windows())
        try:
            log = torch.empty(layout.records + limits.MOST_RECORDS * RECORD.itemsize, dtype=torch.uint8, device="cuda")
            function = self._twin.function(self._launches, log.data_ptr())
        except (TritonError, torch.OutOfMemoryError) as error:
            return f"its traced kernel could not be made ({type(error).__name__})"
        if self._twin.crowds_out(
            math.prod(self._grid), torch.cuda.get_device_properties(log.device).multi_processor_count
        ):
            return "its programs may wait for each other, and traced they would not all run at once"
        log[: layout.records] = torch.from_numpy(head.view(np.uint8))
        torch.cuda.synchronize()
        return log, function

    @cached_property
    def _share(self) -> float:
        """Of the addresses, with room to spare."""
        count = self._twin.counts.get(self._grid)
        return 0.7 * limits.MOST_RECORDS / count if count else 1.0

    def _windows(self) -> Iterator[tuple[int, int, int]]:
        """Loads that stay inside a tensor which nothing writes are most of all accesses, and need no record."""
        writers = {spot.owner for spot in self._twin.accesses() if spot.site.writes}
        written = {None if owner is None else self._owners[owner] for owner in writers}
        may_write_anywhere = None in written or self._twin.forges_pointers
        threshold, anywhere = int(EVERY_PAGE * self._share), (0, 2**62)
        for extent in self._owners:
            if extent is None or self._twin.forges_pointers:
                yield *anywhere, threshold
            elif may_write_anywhere or extent in written or extent.has_gaps or extent.poison is not None:
                yield extent.address, extent.end, threshold
            else:
                yield extent.address, extent.end, 0
        yield *anywhere, threshold

    def _read(self, log: torch.Tensor) -> None:
        trace, layout = trace_of(self._launches), Layout.of(self._twin.survey)
        head = log[: layout.records].cpu().numpy()
        count = int(head.view(np.int64)[0])
        if count > limits.MOST_RECORDS:
            self._twin.counts[self._grid] = count / self._share
            trace.needs_run = True
            return
        recorded = Recorded(
            sorted_log(log[layout.records : layout.records + count * RECORD.itemsize]),
            head[layout.marks :].reshape(-1, MOST_WARPS).astype(bool),
            self._grid,
            self._extents,
            self._owners,
            self._given,
            is_whole=self._share == 1.0,
        )
        analyse(recorded, self._twin, self._kernel.metadata, self._launches)


def _leading_to_memory(kinds: Any, values: Any) -> Iterator[Any]:
    if isinstance(kinds, tuple):
        for kind, value in zip(kinds, values, strict=True) if len(kinds) == len(values) else ():
            yield from _leading_to_memory(kind, value)
    elif str(kinds).startswith(("*", "tensordesc")):
        yield values
