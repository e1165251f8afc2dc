"""The host's side of one run of a traced binary: what the buffer begins with, and what the kernel leaves in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.ptx.rewriting import WINDOW_BYTES, WINDOWS_START, BufferLayout, window_of
from specrun.backends.triton.trace.ptx.survey import Survey
from specrun.backends.triton.trace.reading import ALL_MEMORY, FEW_RECORDS, TraceBounds, by_address
from specrun.backends.triton.trace.records import MOST_WARPS, RECORD, Array, PageShare
from specrun.backends.triton.trace.screen import Screen

if TYPE_CHECKING:
    from specrun.backends.triton.trace.sifting import Log

PATIENCE = 2**16  # stray loads of one thread that are withheld; more than a long matrix product makes

# Makes the launch with a buffer that begins with these bytes and has so many in all. Gives that buffer.
Launcher = Callable[[Array, int], Any]


class Window(NamedTuple):
    start: int
    end: int
    is_watched: bool = False  # else only what leaves it is recorded
    screen: Screen = Screen()


class FilledBuffer(NamedTuple):
    """What one run of the launch left in the buffer."""

    log: Log
    wanted: int  # records; more than the log has, if they did not fit
    passed: Array  # by outlet and warp
    withheld: Array  # the records outside their windows, by address
    has_changed: bool  # a contested cell of a screen has


def run_within(
    binary: TracedBinary, bounds: TraceBounds, windows: list[Window], launcher: Launcher, share: PageShare, room: int
) -> FilledBuffer:
    """Makes a launch once."""
    from specrun.backends.triton.trace.sifting import Log  # which needs torch

    survey, layout = binary.survey, BufferLayout.of(binary.survey)
    head = np.zeros(layout.records // 8, np.int64)
    head[layout.room // 8], head[layout.patience // 8] = room, PATIENCE
    rows = [(start, end, share.first, share.width * is_watched, *screen) for start, end, is_watched, screen in windows]
    head[WINDOWS_START // 8 : layout.marks // 8].reshape(-1, WINDOW_BYTES // 8)[:] = rows
    buffer = launcher(head.view(np.uint8), layout.records + room * RECORD.itemsize)
    head = buffer[: layout.records].cpu().numpy()
    wanted = int(head.view(np.int64)[0])
    records = buffer[layout.records : layout.records + min(wanted, room) * RECORD.itemsize]
    log = Log(records.cpu() if 0 < wanted <= FEW_RECORDS else records, bounds.sites)
    withheld = _outside(windows, log, survey) if wanted else np.zeros(0, RECORD)
    passed = head[layout.marks :].reshape(-1, MOST_WARPS).astype(bool)
    return FilledBuffer(log, wanted, passed, withheld, has_changed=bool(head[layout.has_changed]))


def _outside(windows: list[Window], log: Log, survey: Survey) -> Array:
    lowest, highest = np.full((2, len(log.sites.all)), [[-(2**63)], [2**63 - 1]])
    for number, spot in enumerate(survey.spots):
        if (position := window_of(spot, survey)) is not None:
            lowest[number], highest[number] = windows[position].start, windows[position].end - spot.site.size
    return by_address(log.outside(lowest, highest)[: limits.MOST_RECORDS])


def widest_window(extents: list[Extent]) -> Window:
    """From the first to the last. Without any, it has all that can be an address."""
    extents = extents or [ALL_MEMORY]
    return Window(min(each.address for each in extents), max(each.end for each in extents), True)
