"""Whether a time changed, given its noise; and times as text."""

from collections.abc import Iterator, Sequence
from enum import Enum

from specrun.model.timing import Duration, Timing
from specrun.report.records import CaseRecord

TOLERANCE = 0.05  # a smaller change is not called one, however sure
FEWEST_ROUNDS = 3  # fewer say too little of the noise
GRAIN = 0.25e-6  # seconds by which a GPU's own timing shifts, even where rounds happen to agree
HEADINGS = ("pass", "time", "spread", "baseline", "speed-up", "GB/s", "TFLOP/s")
HOST_MARK = "*"
HOST_NOTE = f"{HOST_MARK} includes the host's time, because the code waits for the GPU, as .item() does"


class Speed(Enum):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "the same"
    UNCLEAR = "unclear"


def noise(old: Duration, new: Duration) -> float:
    """How many seconds the two medians may lie apart by chance."""
    return sum(max(each.rounds) - min(each.rounds) for each in (old, new)) + GRAIN


def compare(old: Duration, new: Duration, tolerance: float = TOLERANCE) -> Speed:
    if min(len(old.rounds), len(new.rounds)) < FEWEST_ROUNDS:
        return Speed.UNCLEAR
    change, allowed, doubt = new.median - old.median, tolerance * old.median, noise(old, new)
    if abs(change) > max(allowed, doubt):
        return Speed.SLOWER if change > 0 else Speed.FASTER
    # It is the same only if a change of twice the tolerance could not hide in the noise.
    return Speed.SAME if abs(change) <= allowed and doubt <= 2 * allowed else Speed.UNCLEAR


def describe_change(old: Timing, new: Timing) -> str:
    before, after = old.time, new.time
    shares = f"{after.median / before.median - 1:+.1%}, noise {noise(before, after) / before.median:.1%}"
    text = f"{new.direction}: {_time(before)} -> {_time(after)} ({shares})"
    if set(old.configs) != set(new.configs) and new.configs:
        text += f"; the autotuner now chose {', '.join(new.configs)}"
    return text


def cells(timing: Timing) -> list[str]:
    """Under `HEADINGS`."""
    spread = (timing.time.high - timing.time.low) / 2 / timing.time.median
    return [
        timing.direction,
        _time(timing.time),
        f"±{spread:.1%}",
        _time(timing.baseline) if timing.baseline else "",
        "" if timing.speedup is None else f"{_digits(timing.speedup)}x",
        *("" if rate is None else _digits(rate) for rate in (timing.gb_per_second, timing.tflop_per_second)),
    ]


def table(cases: Sequence[CaseRecord]) -> Iterator[str]:
    """Without the columns that no case fills."""
    rows = [[case.name, *cells(timing)] for case in cases for timing in case.timings]
    columns = [column for column in zip(["case", *HEADINGS], *rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        padded = (cell.ljust(widths[at]) if at < 2 else cell.rjust(widths[at]) for at, cell in enumerate(row))
        yield "  ".join(padded).rstrip()
    if any(cell.endswith(HOST_MARK) for row in rows for cell in row[1:]):
        yield HOST_NOTE


def _time(duration: Duration) -> str:
    seconds = duration.median
    factor, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{_digits(seconds * factor)} {unit}{HOST_MARK if duration.includes_host else ''}"


def _digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"
