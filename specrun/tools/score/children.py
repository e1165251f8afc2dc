"""What a child process does for a score: a case's instrumented run, and its run with a mutant."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from specrun.model.case import Case, WaiveRule
from specrun.model.checks import CHECKS
from specrun.model.location import Location
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import Unsupported
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.tools.score.model import Covered, Function, Saw, Tried
from specrun.tools.score.sites import bounded, sites_of

# The caller's process names these tools, and must import neither torch nor Triton.
if TYPE_CHECKING:
    from specrun.backends.triton.swap.functions import Written
    from specrun.backends.triton.swap.swapping import Launch
    from specrun.subjects.spec.subject import SpecSubject

Judge = Callable[["SpecSubject"], Outcome]

_ABOUT_THE_BINARY = ("ir", "resources")  # which a count of loops changes
_ABOUT_ADDRESSES = ("other-device", *(check.name for check in CHECKS if check.file.startswith("traced.")))
_WAITS_IN_ASSEMBLY = re.compile(r"inline_asm.*\b(bra|mbarrier|bar|barrier|s_cbranch\w*)\b", re.DOTALL)

_first_sites: dict[str, int] = {}  # by text; this process numbers all sites in one row
_ends = [0]


def by_the_checks(subject: "SpecSubject") -> Outcome:
    """Without the reruns that would explain a failure."""
    from specrun.engine.verdict import verdict

    return verdict(subject, lambda subject, run, findings: findings)


def cover(case: Case, context: Context) -> Outcome:
    from specrun.backends.triton.swap import calls
    from specrun.backends.triton.swap.swapping import Swap, swapped
    from specrun.subjects.spec.front import judge_case
    from specrun.subjects.spec.module import CaseModule

    on_gpu, launches = context.runs_on.mode is Mode.GPU, list["Launch"]()
    calls.Trips.allowed = float("inf")
    swap = Swap(_instrumented, f"covered {calls.start(on_gpu=on_gpu)}", on_launch=launches.append)
    sizes: list[int] = []

    def judge(subject: "SpecSubject") -> Outcome:
        sizes.extend(tensor.geometry.count for tensor in subject.tensors.values())
        return by_the_checks(subject)

    with swapped(swap, interprets=not on_gpu):
        outcome = judge_case(_waiving(case, *_ABOUT_ADDRESSES) if on_gpu else case, context, judge)
    if outcome.verdict is not Verdict.PASSED or outcome.spoils_process:
        return outcome
    seen, locate = calls.seen(on_gpu=on_gpu), CaseModule(case, context).locate
    named = {source.text for source in swap.met}
    # A helper that no name leads to, such as a method, shows by having been reached.
    unnamed = [source for text, source in calls.functions.items() if text not in named and _was_called(text, seen)]
    functions = {source: _located(source, locate) for source in (*swap.met, *(unnamed if launches else ()))}
    arguments: dict[Function, dict[str, frozenset[object]]] = defaultdict(dict)
    for source, given in launches:
        known = arguments[functions[source]]
        known.update({name: known.get(name, frozenset()) | {value} for name, value in given.items()})
    by_function = {function: _seen_in(function.text, seen) for function in functions.values()}
    return Covered(
        **vars(outcome), seen=by_function, arguments=dict(arguments), trips=calls.Trips.most, elements=sum(sizes)
    )


def _instrumented(text: str) -> str:
    from specrun.backends.triton.swap.calls import MOST_SITES

    if text not in _first_sites:
        if (end := _ends[-1] + len(sites_of(text).all)) > MOST_SITES:
            raise Unsupported("one run cannot cover so many kernels; score fewer specs at a time")
        _first_sites[text] = _ends[-1]
        _ends.append(end)
    return sites_of(text).instrumented(_first_sites[text])


def _was_called(text: str, seen: set[tuple[int, int]]) -> bool:
    from specrun.backends.triton.swap.calls import is_assumed

    return text in _first_sites and (_first_sites[text], Saw.TRUE.value) in seen and not is_assumed(_first_sites[text])


def _seen_in(text: str, seen: set[tuple[int, int]]) -> frozenset[tuple[int, Saw]]:
    if (first := _first_sites.get(text)) is None:
        return frozenset()
    sites = range(len(sites_of(text).all))
    return frozenset((site, what) for site in sites for what in Saw if (first + site, what.value) in seen)


def _located(source: "Written", locate: Callable[[str, int], Location]) -> Function:
    places = [locate(source.file, source.line + offset) for offset in range(source.text.count("\n") + 1)]
    lines = [places[0].line]
    for place in places[1:]:  # a line that a template includes stands where it is included
        lines.append(place.line if place.file == places[0].file else lines[-1])
    may_wait = source.is_gluon or bool(_WAITS_IN_ASSEMBLY.search(source.text))
    return Function(source.name, source.text, places[0].file, tuple(lines), may_wait)


def _waiving(case: Case, *checks: str) -> Case:
    rule = WaiveRule(at=case.at, checks=(*_ABOUT_THE_BINARY, *checks), reason="the kernel is instrumented")
    return replace(case, waive=(*case.waive, rule))


@dataclass(frozen=True)
class Mutate:
    """In the child that compiles behind the interpreter, nothing is run."""

    original: str
    mutated: str
    passed: Outcome  # of the case without the mutant
    trips: int  # that the interpreter allows in one run
    vary_constants: bool = False
    judge: Judge = by_the_checks

    def __call__(self, case: Case, context: Context) -> Outcome:
        from specrun.backends.triton.errors import is_compile_error
        from specrun.backends.triton.swap import calls
        from specrun.backends.triton.swap.swapping import Swap, swapped
        from specrun.subjects.spec.front import confirm_case, judge_case

        mode, errors = context.runs_on.mode, list[BaseException]()
        context = replace(context, keep_error=errors.append)
        calls.Trips.allowed = self.trips
        instrument, key = (str, "plain") if mode is Mode.COMPILE else (bounded, "bounded")
        swap = Swap(instrument, key, self.original, self.mutated, self.vary_constants)
        with swapped(swap, interprets=mode is Mode.INTERPRETER):
            if mode is Mode.COMPILE:
                outcome = confirm_case(case, context, self.passed)
            else:
                outcome = judge_case(_waiving(case) if mode is Mode.GPU else case, context, self.judge)
        is_refused = outcome.verdict.is_failure and bool(errors) and is_compile_error(errors[-1])
        comparison = swap.comparison
        return Tried(**vars(outcome), compiles=not (is_refused or comparison.is_refused), is_same=comparison.is_same)
