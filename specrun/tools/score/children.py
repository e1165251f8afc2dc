"""What a child process does for a score: a case's instrumented run, and its run with a mutant."""

import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from specrun.model.case import Case, WaiveRule
from specrun.model.change import Change
from specrun.model.checks import CHECKS, Level
from specrun.model.location import Location
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import Unsupported
from specrun.model.target import Mode
from specrun.search.sightings import CaseSurvey
from specrun.subjects.context import Context
from specrun.tools.dependencies import may_keep_state
from specrun.tools.score.cache import digest
from specrun.tools.score.model import Covered, Rendering, Saw, Tried
from specrun.tools.score.sites import Watched, bounded, sites_of
from specrun.util.tracebacks import chain

# The caller's process names these tools, and must import neither torch nor Triton.
if TYPE_CHECKING:
    from specrun.backends.triton.swap.functions import Written
    from specrun.backends.triton.swap.swapping import NotedLaunch
    from specrun.subjects.spec.subject import SpecSubject

Judge = Callable[["SpecSubject"], Outcome]

_ABOUT_THE_BINARY = ("ir", "resources")  # which a count of loops changes
_ABOUT_ADDRESSES = ("other-device", *(check.name for check in CHECKS if check.file.startswith("traced.")))
_WAITS_IN_ASSEMBLY = re.compile(r"inline_asm.*\b(bra|mbarrier|bar|barrier|s_cbranch\w*)\b", re.DOTALL)

_first_sites: dict[str, int] = {}  # by text; this process numbers all sites in one row
_ends = [0]
_readers: list[set[str]] = []


def by_the_checks(subject: "SpecSubject") -> Outcome:
    """Without the reruns that would explain a failure."""
    from specrun.engine.verdict import verdict

    return verdict(subject, lambda subject, run, findings: findings)


def cover(case: Case, context: Context) -> Outcome:
    from specrun.backends.triton.swap import calls
    from specrun.backends.triton.swap.swapping import Swap, swapped
    from specrun.subjects.spec.front import judge_case
    from specrun.subjects.spec.module import CaseModule
    from specrun.tools.explore.in_child import survey_of

    on_gpu, launches = context.runs_on.mode is Mode.GPU, list["NotedLaunch"]()
    calls.Trips.allowed = float("inf")
    swap = Swap(_instrumented, f"covered {calls.start(on_gpu=on_gpu)}", on_launch=launches.append)
    sizes: list[int] = []
    data: list[object] = []
    surveys: list[CaseSurvey] = []

    def judge(subject: "SpecSubject") -> Outcome:
        sizes.extend(tensor.geometry.count for tensor in subject.tensors.values())
        outcome = by_the_checks(subject)
        if outcome.verdict is Verdict.PASSED and not outcome.spoils_process:
            surveys.append(survey_of(subject))
            data.extend(() if subject.raises else _data_of(subject))
        return outcome

    with swapped(swap), _files_read() as files:
        outcome = judge_case(_waiving(case, *_ABOUT_ADDRESSES) if on_gpu else case, context, judge)
    if outcome.verdict is not Verdict.PASSED or outcome.spoils_process:
        return replace(outcome, spoils_process=outcome.spoils_process or may_keep_state(case))
    seen, locate = calls.seen(on_gpu=on_gpu), CaseModule(case, context).locate
    named = {source.text for source in swap.met}
    # A helper that no name leads to, such as a method, shows by having been reached.
    unnamed = [source for text, source in calls.functions.items() if text not in named and _was_called(text, seen)]
    functions = {source: _located(source, locate) for source in (*swap.met, *(unnamed if launches else ()))}
    arguments: dict[Rendering, dict[str, frozenset[object]]] = defaultdict(dict)
    for source, given in launches:
        known = arguments[functions[source]]
        known.update({name: known.get(name, frozenset()) | {value} for name, value in given.items()})
    by_function = {function: _seen_in(function.text, seen) for function in functions.values()}
    return Covered(
        **vars(outcome),
        seen=by_function,
        arguments=dict(arguments),
        trips=calls.Trips.most,
        elements=sum(sizes),
        data=digest(data),
        survey=surveys[0],
        files=frozenset(files),
    )


def reached(run: Callable[[], Outcome], *, on_gpu: bool) -> tuple[Outcome, frozenset[object]]:
    """With the sides of branches, masks and loops that the kernels take within `run`."""
    from specrun.backends.triton.swap import calls
    from specrun.backends.triton.swap.swapping import Swap, swapped

    calls.Trips.allowed = float("inf")
    swap = Swap(_instrumented, f"covered {calls.start(on_gpu=on_gpu)}", on_launch=lambda launch: None)
    with swapped(swap):
        outcome = run()
    seen = set() if outcome.spoils_process else calls.seen(on_gpu=on_gpu)
    return outcome, frozenset(
        (source.name, site, what.value)
        for source in swap.met
        for site, what in _seen_in(source.text, seen)
        if what is not Saw.CONSTANT and sites_of(source.text).all[site].kind is not Watched.BLOCK
    )


def _data_of(subject: "SpecSubject") -> Iterator[object]:
    """All that goes into a plain run and comes out of it, from whichever file or variable it stems."""
    import torch

    run = subject.run(Change())
    inputs = [(name, tensor.content) for name, tensor in run.tensors.items()]
    for name, tensor in (*inputs, *run.produced.items()):
        flat = tensor.detach().to_dense().cpu().flatten().clone(memory_format=torch.contiguous_format)
        yield name, tensor.dtype, tensor.shape, hashlib.sha256(flat.view(torch.uint8).numpy().data).hexdigest()


@contextmanager
def _files_read() -> Iterator[set[str]]:
    """Gives the files that Python code opens for reading meanwhile."""
    _listen_for_files()
    _readers.append(set())
    try:
        yield _readers[-1]
    finally:
        _readers.pop()


@cache  # an audit hook cannot be removed
def _listen_for_files() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _readers and not isinstance(arguments[0], int) and not arguments[2] & os.O_ACCMODE:
            _readers[-1].add(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(hook)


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


def _located(source: "Written", locate: Callable[[str, int], Location]) -> Rendering:
    places = [locate(source.file, source.line + offset) for offset in range(source.text.count("\n") + 1)]
    lines = [places[0].line]
    for place in places[1:]:  # a line that a template includes stands where it is included
        lines.append(place.line if place.file == places[0].file else lines[-1])
    may_wait = source.is_gluon or bool(_WAITS_IN_ASSEMBLY.search(source.text))
    return Rendering(source.name, source.text, places[0].file, tuple(lines), may_wait)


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
        with swapped(swap):
            if mode is Mode.COMPILE:
                outcome = confirm_case(case, context, self.passed)
            else:
                outcome = judge_case(_waiving(case) if mode is Mode.GPU else case, context, self.judge)
        is_refused = outcome.verdict.is_failure and bool(errors) and is_compile_error(errors[-1])
        causes = chain(errors[-1]) if errors and outcome.verdict.is_failure else []
        accident = next((f"{type(each).__name__}: {each}" for each in causes if isinstance(each, OSError)), "")
        if mode is not Mode.COMPILE and not outcome.spoils_process and may_keep_state(case):
            # The next mutant must not die of what this one has left behind, such as a counter that it did not clear.
            with swapped(Swap(instrument, key)):
                control = judge_case(replace(_waiving(case), level=Level.BASIC), context, self.judge)
            outcome = replace(outcome, spoils_process=control.verdict.is_failure or control.spoils_process)
        comparison = swap.comparison
        return Tried(
            **vars(outcome),
            compiles=not (is_refused or comparison.is_refused),
            is_same=comparison.is_same,
            accident=accident,
        )
