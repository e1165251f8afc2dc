"""What one round of timing gives for a case, and the figures that several give together."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from specrun.model.case import Case
from specrun.model.outcome import Outcome
from specrun.model.timing import Duration, Timing
from specrun.tools.bench.sampling import Samples

FORWARD, BACKWARD = "forward", "backward"


@dataclass(frozen=True)
class Round(Outcome):
    own: Mapping[str, Samples] = field(default_factory=dict)  # by direction
    baseline: Mapping[str, Samples] = field(default_factory=dict)
    no_baseline: str = ""  # why
    work: Mapping[tuple[str, str], float] = field(default_factory=dict)  # by the keys of `Case.work`
    configs: tuple[str, ...] = ()  # those that the autotuners chose


def with_timings(checked: Outcome, case: Case, rounds: Sequence[Round]) -> Outcome:
    """The first round alone has timed the baseline."""
    first = rounds[0]
    timings = tuple(_timing(direction, case, rounds) for direction in first.own)
    untimed = (f"a baseline: {first.no_baseline}",) if first.no_baseline else ()
    return replace(checked, timings=timings, untimed=untimed, target=first.target)


def _timing(direction: str, case: Case, rounds: Sequence[Round]) -> Timing:
    first, time = rounds[0], duration_of([each.own[direction] for each in rounds])

    def rate(key: str, unit: float) -> float | None:
        amount = first.work.get((key, direction))
        return None if amount is None else amount / time.median / unit

    configs = list(dict.fromkeys(config for each in rounds for config in each.configs))
    timing = Timing(
        direction, time, gb_per_second=rate("bytes", 1e9), tflop_per_second=rate("flops", 1e12), configs=configs
    )
    if direction not in first.baseline:
        return timing
    baseline, name = duration_of([first.baseline[direction]]), case.baseline.text if case.baseline else "the reference"
    return replace(timing, baseline=baseline, baseline_name=name, speedup=baseline.median / time.median)


def duration_of(rounds: Sequence[Samples]) -> Duration:
    seconds = [each for samples in rounds for each in samples.seconds]
    low, *_, high = statistics.quantiles(seconds, n=5, method="inclusive")
    medians = [_rounded(statistics.median(samples.seconds)) for samples in rounds]
    includes_host = any(samples.includes_host for samples in rounds)
    return Duration(_rounded(statistics.median(seconds)), _rounded(low), _rounded(high), medians, includes_host)


def _rounded(seconds: float) -> float:
    """To a nanosecond, and never 0: figures are divided by it."""
    return max(round(seconds, 9), 1e-9)
