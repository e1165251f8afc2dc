"""A score as one page with no script. Jinja escapes all that comes from specs and kernels."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from specrun.model.location import display_path
from specrun.tools.score.coverage import gaps_of, lines_of
from specrun.tools.score.marks import mark_text
from specrun.tools.score.model import Gap, Kernel, Mutant, Score, Status, tally
from specrun.tools.score.output import text

PAGE_MARK = '<meta name="generator" content="specrun score">'


class Row(NamedTuple):
    number: int
    text: str
    cases: int | None  # that reach it; None where no statement starts
    gaps: list[Gap]
    mutants: list[Mutant]


def page(score: Score) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8"))
    helpers: dict[str, Any] = {each.__name__: each for each in (display_path, tally, mark_text, rows_of, difference)}
    return template.render(score=score, words=text, Status=Status, **helpers)


def rows_of(kernel: Kernel) -> list[Row]:
    """The lines of all its renderings. What is said of a line stands beside its first text."""
    numbered = (
        pair for each in kernel.functions for pair in zip(each.lines, each.text.rstrip("\n").split("\n"), strict=False)
    )
    cases, gaps, rows = lines_of(kernel), gaps_of(kernel), list[Row]()
    for number, line in sorted(dict.fromkeys(numbered), key=lambda pair: pair[0]):
        is_first = not rows or rows[-1].number != number
        own_gaps = [gap for gap in gaps if is_first and gap.line == number]
        mutants = [mutant for mutant in kernel.mutants if is_first and mutant.line == number]
        rows.append(Row(number, line, cases.get(number), own_gaps, mutants))
    return rows


def difference(mutant: Mutant) -> Iterator[tuple[str, str]]:
    """Pieces of the statement before and after; equal where it stays."""
    before, after = (re.findall(r"\w+|[-+*/<>=!]=|//|.", each) for each in (mutant.edit.before, mutant.edit.after))
    if mutant.edit.after == "pass":
        yield mutant.edit.before, ""
        return
    for _, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        yield "".join(before[start:end]), "".join(after[new_start:new_end])
