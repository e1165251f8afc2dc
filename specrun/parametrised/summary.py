"""What the search of hand-written tests tried, what came of it, and what it left out. The audit lists the faults."""

from collections import Counter
from collections.abc import Mapping, Sequence

from specrun.parametrised.judging import Dismissal
from specrun.parametrised.ruling import Ruling
from specrun.parametrised.search import ExploredTest
from specrun.util.wording import counted

_MOST_HANGS = 5  # that are named without -v
_LEAST_VERBOSITY = {Dismissal.PASSED: 3, Dismissal.REFUSED: 2}  # at which each such neighbour is named; otherwise 1


def summary_lines(
    nodes: Sequence[str], tests: Mapping[str, ExploredTest], seconds: float, ruling: Ruling, verbosity: int
) -> list[str]:
    """`nodes` are the ids of all the tests that were to be explored."""
    dismissed: Counter[Dismissal] = Counter()
    named, tried = [], 0
    for explored in (tests[node] for node in nodes if node in tests):
        for changes, verdict in explored.judged:
            tried += 1
            if isinstance(verdict, Dismissal):
                dismissed[verdict] += 1
                is_an_early_hang = verdict is Dismissal.TIMED_OUT and dismissed[verdict] <= _MOST_HANGS
                if is_an_early_hang or verbosity >= _LEAST_VERBOSITY.get(verdict, 1):
                    named.append(f"  {verdict.value}: {ruling.command(explored, changes)}")
    counts = [f"{tried - dismissed.total()} with a finding"]
    counts += [f"{dismissed[why]} {why.value}" for why in Dismissal if dismissed[why]]
    around = counted(sum(bool(explored.verdicts) for explored in tests.values()), "test")
    headline = f"specrun: explore: {counted(tried, 'neighbour')} of {around} in {seconds:.1f} s: {', '.join(counts)}"
    left_out = Counter(filter(None, (_why_left_out(tests.get(node), bool(tests)) for node in nodes)))
    gaps = [f"specrun: not explored in {counted(count, 'test')}: {why}" for why, count in left_out.items()]
    return [headline, *named, *gaps]


def _why_left_out(explored: ExploredTest | None, has_begun: bool) -> str:
    if explored is None:
        return "it has another id in another process" if has_begun else "the run ended first"
    if explored.hangs_too_often:
        return "the neighbours after those that timed out"
    if explored.is_complete:
        return explored.why_not
    return "some neighbours, as the search ended first" if explored.verdicts else "the search ended first"
