"""A score for the terminal."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from specrun.model.location import display_path
from specrun.tools.score.coverage import gaps_of, lines_of
from specrun.tools.score.judging import NOT_REACHED
from specrun.tools.score.marks import mark_text
from specrun.tools.score.model import Advice, Kernel, Mutant, Score, Status, tally
from specrun.util.wording import counted, printable


def text(score: Score) -> str:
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
    yield f"score: {tally(score.mutants)} at the level {score.level}, on {score.target}"


def _block(text: str) -> Iterator[str]:
    yield from ("", *(f"    {line}" for line in text.splitlines()), "")


def _survivors(kernel: Kernel) -> list[Mutant]:
    return [mutant for mutant in kernel.mutants if mutant.status is Status.SURVIVED]


def _kernel(kernel: Kernel) -> Iterator[str]:
    file = display_path(kernel.file)
    yield f"{kernel.name}  {file}:{kernel.line}  {summary(kernel)}"
    yield from (f"  {file}:{gap.line}: {gap.message}" for gap in gaps_of(kernel))
    for (line, before), mutants in groupby(_survivors(kernel), key=lambda each: (each.line, each.edit.before)):
        yield f"  {file}:{line}: survived"
        yield f"    - {before}"
        yield from (f"    + {mutant.edit.after}  # {about(mutant)}" for mutant in mutants)
    yield ""


def summary(kernel: Kernel) -> str:
    lines = lines_of(kernel)
    reached = f"{sum(map(bool, lines.values()))} of {counted(len(lines), 'line')}"
    return f"{tally(kernel.mutants)}; {reached} reached by {counted(len(kernel.samples), 'case')}"


def about(mutant: Mutant) -> str:
    advice = f"advice {mutant.advice}" if mutant.advice else ""
    return "; ".join(filter(None, (mutant.edit.fault, mutant.remark, advice)))


def advice_heading(number: int, advice: Advice) -> str:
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
    count = len(score.mutants)
    runs = counted(score.runs, "run") + (f", and {score.reused} reused" if score.reused else "")
    return (
        f"{counted(count, 'mutant')} in {score.seconds:.1f} s ({count / max(score.seconds, 0.01):.1f} a second; {runs})"
    )
