"""A score as text, JSON, LCOV and one HTML page."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from specrun.model.location import display_path
from specrun.tools.score.coverage import gaps_of, lines_of, points_of
from specrun.tools.score.judging import NOT_REACHED
from specrun.tools.score.marks import mark_text
from specrun.tools.score.model import Gap, Mutant, Saw, Score, ScoredKernel, Status, Suggestion, tally
from specrun.tools.score.sites import Watched
from specrun.util.wording import counted, printable

JSON_MARK, LCOV_MARK = '"specrun_score"', "TN:specrun"
PAGE_MARK = '<meta name="generator" content="specrun score">'


def as_text(score: Score) -> str:
    return "".join(f"{printable(line)}\n" for line in _lines(score))


def _lines(score: Score) -> Iterator[str]:
    for kernel in score.kernels:
        yield from _kernel(kernel)
    for number, advice in enumerate(score.advice, 1):
        yield from (advice_heading(number, advice), *_block(advice.text))
    left = [(kernel, each) for kernel in score.kernels for each in _survivors(kernel) if each.advice is None]
    if hopeless := [(kernel, each) for kernel, each in left if each.remark != NOT_REACHED]:
        yield "A survivor that can do no harm is marked at the top of its spec, with a reason:"
        yield from _block(mark_text(*hopeless[0]))
    yield from (f"note: {note}" for note in (*score.notes, *unjudged(score)))
    if uncounted := not_counted(score.mutants):
        yield uncounted
    yield speed(score)
    yield score_line(score)


def score_line(score: Score) -> str:
    partial = (
        f"; {score.left_over} of {counted(len(score.mutants), 'mutant')} still to be judged" if score.left_over else ""
    )
    return f"score: {tally(score.mutants)} at the level {score.level}, on {score.target}{partial}"


def _block(text: str) -> Iterator[str]:
    yield from ("", *(f"    {line}" for line in text.splitlines()), "")


def _survivors(kernel: ScoredKernel) -> list[Mutant]:
    return [mutant for mutant in kernel.mutants if mutant.status is Status.SURVIVED]


def _kernel(kernel: ScoredKernel) -> Iterator[str]:
    file = display_path(kernel.file)
    yield f"{kernel.name}  {file}:{kernel.line}  {summary(kernel)}"
    yield from (f"  {file}:{gap.line}: {gap.message}" for gap in gaps_of(kernel))
    for (line, before), mutants in groupby(_survivors(kernel), key=lambda each: (each.line, each.edit.before)):
        yield f"  {file}:{line}: survived"
        yield f"    - {before}"
        yield from (f"    + {mutant.edit.after}  # {about(mutant)}" for mutant in mutants)
    yield ""


def summary(kernel: ScoredKernel) -> str:
    lines = lines_of(kernel)
    reached = f"{sum(map(bool, lines.values()))} of {counted(len(lines), 'line')}"
    return f"{tally(kernel.mutants)}; {reached} reached by {counted(len(kernel.samples), 'case')}"


def about(mutant: Mutant) -> str:
    advice = f"advice {mutant.advice}" if mutant.advice else ""
    return "; ".join(filter(None, (mutant.edit.fault, mutant.remark, advice)))


def advice_heading(number: int, advice: Suggestion) -> str:
    cleared = len(advice.fates) - advice.kills
    more = f", and shows that {cleared} more {'does' if cleared == 1 else 'do'} not count" if cleared else ""
    return f"Advice {number} was run. It kills {counted(advice.kills, 'survivor')}{more}. {advice.what}:"


def unjudged(score: Score) -> list[str]:
    reasons = Counter(mutant.remark for mutant in score.mutants if mutant.status is Status.UNJUDGED)
    return [f"{counted(count, 'mutant')} not judged: {reason}" for reason, count in reasons.items()]


def not_counted(mutants: list[Mutant]) -> str:
    counts = Counter(mutant.status for mutant in mutants)
    del counts[Status.KILLED], counts[Status.SURVIVED]
    listed = ", ".join(f"{counts[status]} ({status})" for status in Status if counts[status])
    return listed and f"mutants that do not count: {listed}"


def speed(score: Score) -> str:
    count = len(score.mutants) - score.left_over
    runs = counted(score.runs, "run") + (f", and {score.reused} reused" if score.reused else "")
    return (
        f"{counted(count, 'mutant')} in {score.seconds:.1f} s ({count / max(score.seconds, 0.01):.1f} a second; {runs})"
    )


def as_json(score: Score) -> str:
    data = {
        "specrun_score": 1,
        "target": score.target,
        "level": score.level,
        **_figures(score.mutants),
        "seconds": round(score.seconds, 3),
        "left_over": score.left_over,
        "runs": score.runs,
        "reused": score.reused,
        "kernels": [_kernel_data(kernel) for kernel in score.kernels],
        "advice": [{"what": each.what, "text": each.text, "kills": each.kills} for each in score.advice],
        "notes": score.notes,
    }
    return json.dumps(data, indent=1) + "\n"


def _figures(mutants: list[Mutant]) -> dict[str, Any]:
    figures = tally(mutants)
    return {"score": figures.percent, "killed": figures.killed, "counted": figures.counted}


def _kernel_data(kernel: ScoredKernel) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "file": display_path(kernel.file),
        "line": kernel.line,
        "cases": len(kernel.samples),
        **_figures(kernel.mutants),
        "lines": lines_of(kernel),
        "gaps": [gap._asdict() for gap in gaps_of(kernel)],
        "mutants": [_mutant_data(mutant) for mutant in kernel.mutants],
    }


def _mutant_data(mutant: Mutant) -> dict[str, Any]:
    return {
        "line": mutant.line,
        "fault": mutant.edit.fault,
        "before": mutant.edit.before,
        "after": mutant.edit.after,
        "status": mutant.status,
        "remark": mutant.remark,
        "killed_by": mutant.killer or None,
        "advice": mutant.advice,
    }


def as_lcov(score: Score) -> str:
    files = groupby(score.kernels, key=lambda kernel: kernel.file)
    return "".join(f"{line}\n" for file, kernels in files for line in _lcov_record(file, list(kernels)))


def _lcov_record(file: str, kernels: list[ScoredKernel]) -> Iterator[str]:
    """A count is the number of cases. A loop's branches are its first and its later trips; a mask's, its two values."""
    yield from (LCOV_MARK, f"SF:{printable(display_path(file))}")
    lines, branches, calls = dict[int, int](), [], {}
    for kernel in kernels:
        lines |= lines_of(kernel)
        name = f"{kernel.name}@{kernel.line}" if kernel.name in calls else kernel.name
        calls[name] = max(lines_of(kernel).values(), default=0)
        yield f"FN:{kernel.line},{name}"
        branches += [point for point in points_of(kernel) if point.kind is not Watched.PROGRAM]
    yield from (f"FNDA:{count},{name}" for name, count in calls.items())
    yield from (f"FNF:{len(calls)}", f"FNH:{sum(map(bool, calls.values()))}")
    taken = 0
    for block, point in enumerate(branches):
        lines.setdefault(point.line, point.reached)  # a later line of a long statement
        for branch, what in enumerate((Saw.TRUE, Saw.FALSE)):
            yield f"BRDA:{point.line},{block},{branch},{point.counts[what] if point.reached else '-'}"
            taken += bool(point.counts[what])
    yield from (f"BRF:{2 * len(branches)}", f"BRH:{taken}")
    yield from (f"DA:{line},{count}" for line, count in sorted(lines.items()))
    yield from (f"LF:{len(lines)}", f"LH:{sum(map(bool, lines.values()))}", "end_of_record")


class PageLine(NamedTuple):
    number: int
    text: str
    cases: int | None  # that reach it; None where no statement starts
    gaps: list[Gap]
    mutants: list[Mutant]


def as_page(score: Score) -> str:
    """One page with no script. Jinja escapes all that comes from specs and kernels."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8"))
    words = (speed, not_counted, unjudged, advice_heading, summary, about)
    helpers: dict[str, Any] = {
        each.__name__: each for each in (display_path, tally, mark_text, rows_of, difference, *words)
    }
    return template.render(score=score, Status=Status, **helpers)


def rows_of(kernel: ScoredKernel) -> list[PageLine]:
    """The lines of all its renderings. What is said of a line stands beside its first text."""
    numbered = (
        pair for each in kernel.functions for pair in zip(each.lines, each.text.rstrip("\n").split("\n"), strict=False)
    )
    cases, gaps, rows = lines_of(kernel), gaps_of(kernel), list[PageLine]()
    for number, line in sorted(dict.fromkeys(numbered), key=lambda pair: pair[0]):
        is_first = not rows or rows[-1].number != number
        own_gaps = [gap for gap in gaps if is_first and gap.line == number]
        mutants = [mutant for mutant in kernel.mutants if is_first and mutant.line == number]
        rows.append(PageLine(number, line, cases.get(number), own_gaps, mutants))
    return rows


def difference(mutant: Mutant) -> Iterator[tuple[str, str]]:
    """Pieces of the statement before and after; equal where it stays."""
    before, after = (re.findall(r"\w+|[-+*/<>=!]=|//|.", each) for each in (mutant.edit.before, mutant.edit.after))
    if mutant.edit.after == "pass":
        yield mutant.edit.before, ""
        return
    for _, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        yield "".join(before[start:end]), "".join(after[new_start:new_end])
