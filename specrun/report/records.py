"""What a report holds. The fields are the keys of schema/report.schema.json; a new one needs a default."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from specrun.model.dtypes import DTYPES
from specrun.model.outcome import Binary, Kind, Verdict
from specrun.model.timing import Timing

VERSION = 1
Figure = float | str  # JSON has no infinity and no NaN, so those are the text that `float` reads


@dataclass
class AdviceRecord:
    code: str
    text: str


@dataclass
class NoteRecord:
    kind: str  # "weak" or "not-checked"
    check: str
    code: str
    text: str
    advice: list[AdviceRecord] = field(default_factory=list)


@dataclass
class RunRecord:
    """One session of pytest, or of a command that runs cases."""

    started: str
    seconds: float
    complete: bool
    seed: int
    shard: list[int] | None
    versions: dict[str, str]
    platform: str
    level: str = "basic"  # a report without it was written before there were levels
    interrupted: list[str] = field(default_factory=list)  # the ids of the cases that were running at Ctrl-C
    command: str = "pytest"  # or "bench", "audit" or "grade"
    notes: list[NoteRecord] = field(default_factory=list)  # the processes that an audit did not check


@dataclass(frozen=True)
class TargetRecord:
    mode: str
    kind: str
    arch: str
    device: str
    triton: str
    torch: str


@dataclass(frozen=True)
class ProblemRecord:
    """A spec file that gave no cases because it is broken."""

    file: str
    message: str


@dataclass
class SampleRecord:
    index: list[int]
    got: str
    want: str


@dataclass
class MapRecord:
    shape: list[int]
    percent_wrong: list[list[int]]


@dataclass
class FindingRecord:
    kind: str
    message: str
    output: str | None = None
    at: str | None = None
    samples: list[SampleRecord] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    error_map: MapRecord | None = None
    check: str | None = None
    code: str | None = None
    advice: list[AdviceRecord] = field(default_factory=list)  # `hints`, with their codes


@dataclass
class MeasurementRecord:
    output: str
    max_error: Figure
    bound_used: Figure


@dataclass
class CaseRecord:
    id: str
    file: str
    line: int
    entry: str
    axes: dict[str, Any]
    verdict: Verdict
    target: int | None = None  # an index into the report's targets; None if the case never reached one
    reason: str = ""
    known: str | None = None  # "strict" or "lenient", if a rule of --spec-known had a say in the verdict
    findings: list[FindingRecord] = field(default_factory=list)
    measurements: list[MeasurementRecord] = field(default_factory=list)
    weaknesses: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    seconds: float = 0.0
    compile_seconds: float = 0.0
    kernel: str | None = None  # only where there are findings
    waived: dict[str, str] = field(default_factory=dict)  # check to reason
    binaries: list[Binary] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    untimed: list[str] = field(default_factory=list)
    notes: list[NoteRecord] = field(default_factory=list)  # `weaknesses` and `unchecked`, with their codes
    torch_share: float | None = None  # only from `specrun grade`

    @property
    def name(self) -> str:
        return self.id.removeprefix(f"{self.file}::")

    @property
    def headline(self) -> str:
        return self.findings[0].message if self.findings else self.reason

    @property
    def passed_unexpectedly(self) -> bool:
        return any(finding.kind == Kind.UNEXPECTED_PASS for finding in self.findings)


@dataclass
class Report:
    specrun_report: int
    complete: bool
    runs: list[RunRecord]
    targets: list[TargetRecord]
    problems: list[ProblemRecord]
    cases: list[CaseRecord]

    def number_of(self, target: TargetRecord) -> int:
        if target not in self.targets:
            self.targets.append(target)
        return self.targets.index(target)


def by_id(cases: Iterable[CaseRecord]) -> dict[str, CaseRecord]:
    """Of a case that ran more than once, a failure counts."""
    return {case.id: case for case in sorted(cases, key=lambda case: case.verdict.is_failure)}


def figure(number: float) -> Figure:
    return number if math.isfinite(number) else str(number)


def stored_axis(value: object) -> Any:
    """A mapping is stored as its label, which is what it equals in a condition."""
    if isinstance(value, tuple):
        return [stored_axis(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return str(value) if isinstance(value, str) else value


def restored_axis(value: Any) -> object:
    """As a condition sees it."""
    if isinstance(value, list):
        return tuple(map(restored_axis, value))
    if isinstance(value, dict):
        return {"inf": math.inf, "-inf": -math.inf}.get(str(value.get("float")), math.nan)
    return DTYPES.get(value, value) if isinstance(value, str) else value


def describe_target(target: TargetRecord) -> str:
    where = {"gpu": target.device, "interpreter": "the interpreter"}.get(target.mode, f"{target.mode} {target.arch}")
    return f"{where}, Triton {target.triton}, torch {target.torch}"
