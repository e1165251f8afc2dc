"""A spec's `harmless`: survivors that its author accepts. A mark names text, so no edit elsewhere moves it."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from specrun.model.location import Location, place
from specrun.spec.problems import Problems
from specrun.spec.yaml.document import read_document
from specrun.spec.yaml.writer import Block, yaml_text
from specrun.tools.score.model import Mutant, ScoredKernel, Status
from specrun.tools.score.syntax import heading


class HarmlessMark(NamedTuple):
    at: Location
    kernels: tuple[str, ...]
    line: str
    becomes: str
    reason: str


def marks_in(spec: Path) -> Iterator[HarmlessMark]:
    for written in read_document(spec, Problems()).maps("harmless"):
        kernels, line = tuple(each.text for each in written.scalars("kernel")), _plain(written.text("line") or "")
        for becomes in written.scalars("becomes"):
            yield HarmlessMark(becomes.at, kernels, line, _plain(becomes.text), written.text("reason") or "")


def _plain(statement: str) -> str:
    """As mutants spell it, whatever its spaces, quotes and comments."""
    for ending in ("", "\n pass"):
        with suppress(SyntaxError, ValueError, IndexError):
            return heading(ast.parse(re.sub(r"^elif\b", "if", statement.strip()) + ending).body[0])
    return statement.strip()


def apply_marks(marks: list[HarmlessMark], kernels: list[ScoredKernel], *, is_whole: bool) -> Iterator[str]:
    """Yields a note for each mark that has outlived its mutant. `is_whole`: every case of the specs was scored."""
    for mark in marks:
        reached = [each for each in kernels if any(sample.case.at.file == mark.at.file for sample in each.samples)]
        named = [kernel for kernel in reached if not mark.kernels or kernel.name in mark.kernels]
        mutants = [each for kernel in named for each in kernel.mutants if _is_marked(each, mark)]
        for mutant in mutants:
            if mutant.status is Status.SURVIVED:
                mutant.status, mutant.remark = Status.HARMLESS, mark.reason
        if not mutants and (is_whole or (mark.kernels and named)):
            yield f"{place(mark.at)}: this mark fits no mutant; has its line or its kernel changed?"
        elif mutants and all(mutant.status is Status.KILLED for mutant in mutants):
            yield f"{place(mark.at)}: this mutant is marked harmless, but {mutants[0].killer} kills it"


def _is_marked(mutant: Mutant, mark: HarmlessMark) -> bool:
    return (mutant.edit.before, mutant.edit.after) == (mark.line, mark.becomes)


def mark_text(kernel: ScoredKernel, mutant: Mutant) -> str:
    """Without a reason, so that it is refused until it has one."""
    mark = Block(kernel=kernel.name, line=mutant.edit.before, becomes=mutant.edit.after, reason="")
    return yaml_text(Block(harmless=[mark]))
