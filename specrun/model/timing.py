"""What `specrun bench` measures. A report holds these as they are, so a new field needs a default."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Duration:
    """In seconds on the device."""

    median: float
    low: float  # a fifth of the samples lie below it
    high: float  # and a fifth above
    rounds: list[float]  # the median of each round; a round has a process of its own
    includes_host: bool = False  # the work waits for the device, so the host's time could not be left out


@dataclass(frozen=True)
class Timing:
    direction: str  # "forward" or "backward"
    time: Duration
    baseline: Duration | None = None
    baseline_name: str | None = None  # "the reference", or the entry's `baseline`
    speedup: float | None = None  # the baseline's median over this one
    gb_per_second: float | None = None
    tflop_per_second: float | None = None
    configs: list[str] = field(default_factory=list)  # that autotuners chose in any round
