"""From a case and its outcome to their record."""

import ast
import os
import platform
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING

from specrun.model.case import Case, Kernel
from specrun.model.checks import Level
from specrun.model.notes import RUN, Advice, Caveat, SubjectKind, Weak
from specrun.model.outcome import STRAYS, ErrorMap, Finding, Outcome, Verdict
from specrun.model.target import Target
from specrun.report.advice import sentences, worded
from specrun.report.records import (
    AdviceRecord,
    CaseRecord,
    FindingRecord,
    MapRecord,
    MeasurementRecord,
    NoteRecord,
    RunRecord,
    SampleRecord,
    TargetRecord,
    figure,
    stored_axis,
)

if TYPE_CHECKING:
    from specrun.spec import CaseRef


def run_record(seed: int, level: Level, command: str = "pytest") -> RunRecord:
    """Of a run that starts now."""
    try:
        own = version("specrun")
    except PackageNotFoundError:  # run from a checkout
        own = "unknown"
    versions = {"specrun": own, "python": platform.python_version()}
    started = datetime.now(UTC).isoformat(timespec="seconds")
    return RunRecord(started, 0.0, False, seed, None, versions, platform.platform(), level.value, command=command)


def case_record(ref: "CaseRef", file: str) -> CaseRecord:
    """Of a case that has no outcome yet."""
    axes = {name: stored_axis(value) for name, value in ref.axes.items()}
    return CaseRecord(f"{file}::{ref.name}", file, ref.at.line, ref.entry, axes, Verdict.ERROR)


def file_in_id(file: str | Path, root: Path) -> str:
    return Path(os.path.relpath(file, root)).as_posix()


def with_outcome(record: CaseRecord, outcome: Outcome, root: Path, kind: SubjectKind = SubjectKind.SPEC) -> CaseRecord:
    return replace(
        record,
        verdict=outcome.verdict,
        reason="" if outcome.verdict.is_failure else outcome.reason,
        findings=[_finding(finding, root, kind) for finding in outcome.findings],
        measurements=[
            MeasurementRecord(each.output, figure(each.max_error), figure(each.bound_used))
            for each in outcome.measurements
        ],
        binaries=list(outcome.binaries),
        timings=list(outcome.timings),
        untimed=list(outcome.untimed),
        weaknesses=sentences(outcome.weaknesses, kind),
        unchecked=sentences(outcome.unchecked, kind),
        notes=[note_record(each, kind) for each in (*outcome.weaknesses, *outcome.unchecked)],
        torch_share=outcome.torch_share,
        waived=dict(outcome.waived),
        seconds=round(outcome.seconds, 6),
        compile_seconds=round(outcome.compile_seconds, 6),
    )


def target_record(target: Target) -> TargetRecord:
    return TargetRecord(target.mode.value, target.kind, target.arch, target.device, target.triton, target.torch)


def note_record(caveat: Caveat, kind: SubjectKind = SubjectKind.LAUNCH) -> NoteRecord:
    advice = _advice([caveat.advice] if caveat.advice else [], kind)
    return NoteRecord(
        "weak" if isinstance(caveat, Weak) else "not-checked", caveat.check, caveat.code, caveat.text, advice
    )


def _advice(hints: Iterable[Advice], kind: SubjectKind) -> list[AdviceRecord]:
    return [AdviceRecord(hint.code, text) for hint in hints if (text := worded(hint, kind))]


def _finding(finding: Finding, root: Path, kind: SubjectKind) -> FindingRecord:
    advice = _advice(finding.hints, kind)
    return FindingRecord(
        finding.kind.value,
        finding.message,
        finding.output,
        f"{_shown(finding.at.file, root)}:{finding.at.line}" if finding.at else None,
        [SampleRecord(list(each.position), each.got, each.want) for each in finding.samples],
        list(finding.details),
        [each.text for each in advice],
        _map(finding.error_map) if finding.error_map else None,
        finding.check or ("bounds" if finding.kind in STRAYS else RUN),
        finding.code or finding.kind.value,
        advice,
    )


def _map(error_map: ErrorMap) -> MapRecord:
    return MapRecord(list(error_map.shape), [[round(100 * share) for share in row] for row in error_map.cells])


def _shown(file: str, root: Path) -> str:
    return file_in_id(file, root) if Path(file).is_relative_to(root) else file


def kernel_text(case: Case, root: Path) -> str:
    """What was under test, for a reader who does not have the checkout."""
    pieces = [_comment(f"setup: {_shown(each.file, root)}") if each.file else each.text for each in case.sources]
    if (kernel := case.kernel) and (place := _shown(kernel.file, root) if kernel.file else kernel.module):
        pieces.append(_comment(f"kernel: {place}:{kernel.name}") + _definition(kernel))
    if case.call:
        pieces.append(_comment(f"call: {case.call.text}"))
    return "\n\n".join(piece.strip("\n") for piece in pieces if piece.strip())


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in text.splitlines())


def _definition(kernel: Kernel) -> str:
    try:
        text = Path(kernel.file).read_text(encoding="utf-8") if kernel.file else ""
        statements = ast.parse(text).body
    except (OSError, SyntaxError, ValueError):
        return ""
    for node in reversed(statements):
        if isinstance(node, ast.FunctionDef) and node.name == kernel.name:
            first = (node.decorator_list[0] if node.decorator_list else node).lineno
            return "\n".join(text.split("\n")[first - 1 : node.end_lineno])
    return ""
