"""A failure as text: a first line that stands alone, then the figures, then what to do next."""

from collections.abc import Iterator, Mapping

from specrun.model.case import Case
from specrun.model.checks import CHECKS, Level
from specrun.model.location import Location, display_path, place
from specrun.model.notes import COMPILE, RUN, SubjectKind
from specrun.model.outcome import OWN_FAILURE, Finding, Outcome, Verdict
from specrun.report.advice import sentences, worded

MOST_FINDINGS = 6
_BASIC_CHECKS = {check.name for check in CHECKS if check.level is Level.BASIC} | {RUN, COMPILE}


def describe_failure(case: Case, outcome: Outcome, rerun: str | None, kind: SubjectKind = SubjectKind.SPEC) -> str:
    first, *others = outcome.findings
    headline, *rest = describe_finding(first, kind, case.at)
    if outcome.verdict is Verdict.ERROR:
        headline = f"error in {'specrun' if first.code == OWN_FAILURE else 'the spec'}: {headline}"
    lines = [headline]
    origin = (place(case.at), case.entry, describe_axes(case.axes), f"on {outcome.target}")
    lines += ["  " + "  ".join(filter(None, origin)), *rest]
    for finding in others[: MOST_FINDINGS - 1]:
        lines += describe_finding(finding, kind, case.at)
    if len(outcome.findings) > MOST_FINDINGS:
        lines.append(f"and {len(outcome.findings) - MOST_FINDINGS} more findings")
    if first.check and first.check not in _BASIC_CHECKS:  # the one that a reader may not expect, and wants to look up
        lines.append(_labelled("check", first.check))
    lines += [_labelled("not checked", check) for check in sentences(outcome.unchecked, kind)]
    files = {"kernel": outcome.kernel_file, "generated": outcome.generated_file}
    lines += [_labelled(label, display_path(file)) for label, file in files.items() if file]
    if rerun:
        lines.append(_labelled("rerun", rerun))
    return "\n".join(lines)


def describe_finding(
    finding: Finding, kind: SubjectKind = SubjectKind.SPEC, entry: Location | None = None
) -> list[str]:
    at = [_labelled("at", place(finding.at))] if finding.at and finding.at != entry else []
    details = [f"  {line}" for line in finding.details]
    hints = [_labelled("hint", text) for hint in finding.hints if (text := worded(hint, kind))]
    return [finding.message, *at, *_table(finding), *details, *hints]


def describe_axes(axes: Mapping[str, object]) -> str:
    return " ".join(f"{name}={_value(value)}" for name, value in axes.items())


def _value(value: object) -> str:
    return f"[{','.join(map(_value, value))}]" if isinstance(value, tuple) else str(value)


def _table(finding: Finding) -> Iterator[str]:
    if not finding.samples:
        return
    rows = [("index", "got", "want"), *((str(list(each.position)), each.got, each.want) for each in finding.samples)]
    widths = [max(len(row[column]) for row in rows) + 3 for column in range(2)]
    for index, got, want in rows:
        yield f"  {index:{widths[0] + 1}}{got:{widths[1]}}{want}".rstrip()


def _labelled(label: str, text: str) -> str:
    return f"  {label + ':':8} {text}"
