"""Cuts an outcome's texts to what a person can read. It comes last: `raises`, `assert` and `match` see all."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from specrun.model.notes import Advice, Caveat
from specrun.model.outcome import CaughtWarning, Finding, Outcome
from specrun.util.wording import cut

MOST_IN_A_LINE = 1_000  # characters
MOST_PRINTED = 16_000  # characters of each stream
MOST_LINES = 100
MOST_WARNINGS = 100
Worded = TypeVar("Worded", Advice, Caveat)


def abridged(outcome: Outcome) -> Outcome:
    return replace(
        outcome,
        findings=tuple(map(_abridged_finding, outcome.findings)),
        reason=_line(outcome.reason),
        weaknesses=tuple(map(_short, outcome.weaknesses)),
        unchecked=tuple(map(_short, outcome.unchecked)),
        stdout=cut(outcome.stdout, MOST_PRINTED, between="\n"),
        stderr=cut(outcome.stderr, MOST_PRINTED, between="\n"),
        warnings=_abridged_warnings(outcome.warnings),
    )


def _abridged_finding(finding: Finding) -> Finding:
    return replace(
        finding,
        message=_line(finding.message),
        details=_lines(finding.details),
        hints=tuple(map(_short, finding.hints)),
    )


def _abridged_warnings(warnings: Sequence[CaughtWarning]) -> tuple[CaughtWarning, ...]:
    """Counted for each class, so that a flood of one cannot hide another that a filter makes an error."""
    seen: Counter[tuple[str, ...]] = Counter()
    kept = []
    for warning in warnings:
        seen[warning.category] += 1
        if seen[warning.category] <= MOST_WARNINGS:
            kept.append(warning._replace(message=_line(warning.message)))
    return tuple(kept)


def _short(note: Worded) -> Worded:
    return replace(note, text=_line(note.text))


def _line(text: str) -> str:
    return cut(text, MOST_IN_A_LINE)


def _lines(lines: Sequence[str]) -> tuple[str, ...]:
    if len(lines) > MOST_LINES:
        half = MOST_LINES // 2
        lines = [*lines[:half], f"[{len(lines) - MOST_LINES:,} lines are left out]", *lines[-half:]]
    return tuple(map(_line, lines))
