"""The list of checks. It drives the runs, `waive`, the summary and the table in docs/checks.md.

It is plain data, so that validating a spec needs no torch. Each check's code is a file in `specrun/checks`.
"""

from enum import Enum, Flag, StrEnum, auto
from typing import NamedTuple


class Level(StrEnum):
    BASIC = "basic"
    STANDARD = "standard"
    THOROUGH = "thorough"

    def includes(self, other: "Level") -> bool:
        return _RANKS[self] >= _RANKS[other]


_RANKS = {level: rank for rank, level in enumerate(Level)}  # each case asks a hundred times


def level_named(level: str) -> Level:
    if level not in list(Level):
        raise ValueError(f"unknown level {level!r}; use {', '.join(Level)}")
    return Level(level)


class Stage(Enum):
    """Which runs a check is shown."""

    EVERY_RUN = auto()
    EACH_CONFIG = auto()  # each autotune config alone, or the first run if nothing is tuned; once that run is right
    ONCE = auto()  # the first run, once it is right


class Need(Flag):
    """These alone decide whether a spec's case, a function or an audited launch gets a check."""

    NOTHING = 0
    MEMORY = auto()  # the kernels ran, and the tensors can still be read
    OUTPUTS = auto()  # also, nothing was raised or expected to be
    REFERENCE = auto()  # also, the right values are known
    CALL = auto()  # the subject is Python that launches kernels
    COMPILER = auto()  # the kernels were compiled, not interpreted
    ROLES = auto()  # it is known which tensors are inputs and which are outputs, as of a spec or a function
    REPLAY = auto()  # the subject is one launch, repeated on copies of its tensors, as under the audit


class Check(NamedTuple):
    name: str  # as `waive` takes it; a released name never changes
    level: Level
    stage: Stage
    needs: Need
    file: str = ""  # its module in `specrun.checks`, where that is not its name

    @property
    def module(self) -> str:
        return f"specrun.checks.{self.file or self.name.replace('-', '_')}"


def _probe(name: str, level: Level, needs: Need = Need.NOTHING) -> Check:
    return Check(name, level, Stage.ONCE, Need.OUTPUTS | Need.ROLES | needs, file=f"probes.{name.replace('-', '_')}")


# Within a stage they run, and their findings are shown, in this order.
CHECKS = (
    Check("raises", Level.BASIC, Stage.EVERY_RUN, Need.NOTHING),
    Check("bounds", Level.BASIC, Stage.EVERY_RUN, Need.MEMORY),
    Check("inputs", Level.BASIC, Stage.EVERY_RUN, Need.MEMORY | Need.ROLES),
    Check("form", Level.BASIC, Stage.EVERY_RUN, Need.OUTPUTS | Need.CALL),
    Check("unwritten", Level.BASIC, Stage.EVERY_RUN, Need.OUTPUTS | Need.ROLES),
    Check("values", Level.BASIC, Stage.EVERY_RUN, Need.REFERENCE),
    Check("untouched", Level.BASIC, Stage.EVERY_RUN, Need.REFERENCE),
    Check("gradients", Level.BASIC, Stage.EVERY_RUN, Need.OUTPUTS | Need.CALL),
    Check("assert", Level.BASIC, Stage.EVERY_RUN, Need.OUTPUTS, file="assertions"),
    Check("ir", Level.BASIC, Stage.EVERY_RUN, Need.COMPILER),
    Check("finite", Level.BASIC, Stage.EACH_CONFIG, Need.OUTPUTS | Need.ROLES),
    Check("extremes", Level.BASIC, Stage.EACH_CONFIG, Need.OUTPUTS | Need.ROLES),
    Check("bounds", Level.STANDARD, Stage.EACH_CONFIG, Need.OUTPUTS, file="traced.bounds"),
    Check("inputs", Level.STANDARD, Stage.EACH_CONFIG, Need.OUTPUTS | Need.ROLES, file="traced.inputs"),
    Check("races", Level.STANDARD, Stage.EACH_CONFIG, Need.OUTPUTS, file="traced.races"),
    Check("barriers", Level.STANDARD, Stage.EACH_CONFIG, Need.OUTPUTS, file="traced.barriers"),
    Check("uninitialised", Level.STANDARD, Stage.EACH_CONFIG, Need.OUTPUTS, file="traced.uninitialised"),
    Check("uninitialised", Level.STANDARD, Stage.EACH_CONFIG, Need.OUTPUTS | Need.REPLAY, file="replayed.leftovers"),
    Check("autotune", Level.BASIC, Stage.EACH_CONFIG, Need.OUTPUTS | Need.REPLAY, file="replayed.agreement"),
    Check("bounds", Level.BASIC, Stage.EACH_CONFIG, Need.OUTPUTS | Need.REPLAY, file="replayed.overlaps"),
    Check("logic", Level.STANDARD, Stage.EACH_CONFIG, Need.REFERENCE),
    Check("autotune", Level.BASIC, Stage.ONCE, Need.OUTPUTS),
    Check("bypass", Level.BASIC, Stage.ONCE, Need.CALL, file="fallback"),
    Check("upcast", Level.BASIC, Stage.ONCE, Need.REFERENCE),
    Check("vacuous", Level.BASIC, Stage.ONCE, Need.OUTPUTS | Need.ROLES),
    Check("resources", Level.BASIC, Stage.ONCE, Need.COMPILER),
    Check("vacuous", Level.BASIC, Stage.ONCE, Need.OUTPUTS | Need.CALL, file="no_kernel"),
    # The second call leads the probes: a stale result would fail whichever of them came first.
    _probe("second-call", Level.STANDARD, Need.CALL),
    _probe("large-values", Level.STANDARD),
    _probe("small-values", Level.STANDARD),
    _probe("one-sign", Level.STANDARD),
    _probe("zero-rows", Level.STANDARD),
    _probe("unused-elements", Level.STANDARD),
    Check("layouts", Level.STANDARD, Stage.ONCE, Need.OUTPUTS | Need.CALL, file="probes.summed_cotangent"),
    _probe("cotangents", Level.THOROUGH, Need.CALL),
    _probe("earlier-results", Level.THOROUGH, Need.CALL),
    _probe("large-mean", Level.THOROUGH),
    _probe("ties", Level.THOROUGH),
    _probe("large-integers", Level.THOROUGH),
    _probe("infinities", Level.THOROUGH),
    _probe("nan-values", Level.THOROUGH),
    _probe("layouts", Level.THOROUGH, Need.CALL),
    _probe("other-device", Level.THOROUGH, Need.CALL),
    # Last, since whatever a call keeps from a run without its kernels is wrong.
    Check("bypass", Level.BASIC, Stage.ONCE, Need.OUTPUTS | Need.CALL),
)
CHECK_NAMES = tuple(dict.fromkeys(check.name for check in CHECKS))
FORMER_NAMES = {"float32-twin": "logic"}  # `waive` takes these too
