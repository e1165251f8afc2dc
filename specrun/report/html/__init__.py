"""A report as one page. All that comes from specs and kernels travels as JSON, and the script shows it as text."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import Any

from specrun.model.timing import Timing
from specrun.report import timings
from specrun.report.html.sizes import Layout, layout_of
from specrun.report.merge import gaps
from specrun.report.records import CaseRecord, FindingRecord, Report, describe_target, restored_axis

HTML_MARK = '<meta name="generator" content="specrun">'
_RERUN: dict[str, list[str]] = {"bench": ["specrun bench"], "audit": [], "grade": []}  # what takes the id of a case


def page(report: Report) -> str:
    frame, style, plots, main = (
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "plots.js", "page.js")
    )
    script = plots + main
    # With no `<` in it, the data can neither end its element nor open a comment.
    data = json.dumps(_data(report), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    return Template(frame).substitute(mark=HTML_MARK, policy=policy, style=style, script=script, data=data)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


class _Texts:
    """Kernels, reasons and pictures repeat from case to case; each is stored once."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {"": 0}

    def __call__(self, text: str | None) -> int:
        return self.numbers.setdefault(text or "", len(self.numbers))


def _data(report: Report) -> dict[str, Any]:
    grouped: dict[tuple[str, str], list[CaseRecord]] = defaultdict(list)
    for case in report.cases:
        grouped[case.file, case.entry].append(case)
    texts = _Texts()
    entries = [
        _entry(cases, texts) for cases in sorted(grouped.values(), key=lambda each: (each[0].file, each[0].line))
    ]
    return {
        "targets": [describe_target(target) for target in report.targets],
        "started": min((run.started for run in report.runs), default=""),
        "seeds": sorted({str(run.seed) for run in report.runs if run.seed}),
        "gaps": [] if report.complete else list(gaps(report.runs)) or ["the run did not finish"],
        "problems": [vars(problem) for problem in report.problems],
        "commands": _RERUN.get(report.runs[0].command if report.runs else "", ["pytest", "specrun repro"]),
        "unchecked": [note.text for run in report.runs for note in run.notes],
        "timingHeadings": timings.HEADINGS,
        "entries": entries,
        "texts": list(texts.numbers),
    }


def _entry(cases: list[CaseRecord], texts: _Texts) -> dict[str, Any]:
    axes, first = list(dict.fromkeys(name for case in cases for name in case.axes)), cases[0]
    layout = layout_of([case for case in cases if case.timings])
    listed = [_case(case, axes, texts) | _plotted(case, layout) for case in cases]
    sizes = " × ".join(f"elements of {name}" if name == "shape" else name for name in layout.size_axes)  # noqa: RUF001
    return {
        "file": first.file,
        "line": first.line,
        "name": first.entry,
        "axes": axes,
        "cases": listed,
        "sizeAxes": sizes,
    }


def _plotted(case: CaseRecord, layout: Layout) -> dict[str, Any]:
    if not case.timings:
        return {}
    line = " ".join(
        f"{name}={_shown(restored_axis(case.axes[name]))}" for name in layout.line_axes if name in case.axes
    )
    return {"size": layout.size(case), "plotLine": line, "timings": list(map(_timing, case.timings))}


def _timing(timing: Timing) -> dict[str, Any]:
    time, baseline = timing.time, timing.baseline and timing.baseline.median
    return {
        "median": time.median,
        "low": time.low,
        "high": time.high,
        "baseline": baseline,
        "cells": timings.cells(timing),
    }


def _timing_notes(case: CaseRecord) -> Iterator[str]:
    for timing in case.timings:
        if timing.baseline_name:
            yield f"baseline: {timing.baseline_name}"
        if timing.time.includes_host or (timing.baseline and timing.baseline.includes_host):
            yield timings.HOST_NOTE
        yield from (f"the autotuner chose {config}" for config in timing.configs)
    yield from (f"not timed: {each}" for each in case.untimed)


def _case(case: CaseRecord, axes: list[str], texts: _Texts) -> dict[str, Any]:
    optional = {
        "reason": texts(case.reason),
        "kernel": texts(case.kernel),
        "findings": [_finding(finding, texts) for finding in case.findings],
        "errors": [
            [each.output, f"{float(each.max_error):.3g}", f"{float(each.bound_used):.3g}"] for each in case.measurements
        ],
        "binaries": [[texts(each.label), each.registers, each.spills, each.shared] for each in case.binaries],
        "notes": [texts(each) for each in dict.fromkeys(_timing_notes(case))]
        + [texts(f"torch does {share:.0%} of the work") for share in [case.torch_share] if share is not None]
        + [texts(f"weak check: {each}") for each in case.weaknesses]
        + [texts(f"not checked: {each}") for each in case.unchecked]
        + [texts(f"waived {check}: {reason}") for check, reason in case.waived.items()],
    }
    return {
        "name": case.name,
        "verdict": case.verdict,
        "target": case.target,
        "values": [_shown(restored_axis(case.axes[name])) if name in case.axes else None for name in axes],
        "seconds": f"{case.seconds:.3g}",
    } | {key: value for key, value in optional.items() if value}


def _finding(finding: FindingRecord, texts: _Texts) -> dict[str, Any]:
    shown = {
        "message": texts(finding.message),
        "at": texts(finding.at),
        "samples": [[str(each.index), each.got, each.want] for each in finding.samples],
        "details": texts("\n".join(finding.details)),
        "hints": [texts(hint) for hint in finding.hints],
    }
    if picture := finding.error_map:
        # A digit for each cell, rounded up: 0 only where nothing is wrong.
        rows = ("".join(str(min(9, (max(0, share) + 9) // 10)) for share in row) for row in picture.percent_wrong)
        shown |= {"shape": picture.shape, "picture": texts(" ".join(rows))}
    return shown


def _shown(value: object) -> str:
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, tuple) else str(value)
