"""From a neighbour that fails to a finding, or to the reason why it is none.

Most neighbours that fail show no fault. The test was written for its listed parameters: its reference may refuse
others, its tolerance may be just wide enough, its answer may be written out. So a failure is only a suspicion, and
further runs of the same test decide on it:

- **Any exception refuses the input**, whoever raises it and whatever a kernel did before. If a crash kept the test from
  its end, it runs again without its launches, which gives the reference its say.
- **An assertion is a comparison only if the test had put two tensors side by side** that agree in the unchanged test.
  Any other assertion refuses the input.
- **A comparison fails grossly** if its sides differ by far more than the dtype, the unchanged test's own error and the
  tolerance explain. That must hold on other random data too, and in float32 if the test takes a dtype.
- **Both sides must have followed the change.** If one did not, the parameter may be the answer itself, or the answer
  may be written for the listed value. `_is_answer_fixed` has the exceptions. If any parameter turns out to be the
  answer, no mismatch in that test counts.
- **The sizes must fit each other.** `ties.py` keeps the evident relations, and runs decide on the doubtful ones.

Each step is a generator that yields the run that it needs and is sent the result, so that one loop can keep many
workers busy.
"""

import math
import re
from collections.abc import Generator
from dataclasses import dataclass, replace
from enum import Enum
from typing import TypeVar

from specrun.audit.audited import Audited
from specrun.model.location import Location
from specrun.model.outcome import STRAYS, Finding, Kind, Outcome, Verdict
from specrun.parametrised.choices import Neighbourhood
from specrun.parametrised.parameters import Values
from specrun.parametrised.runs import TWO_READS, Compared, End, ListedSet, RunRequest, RunResult, Side
from specrun.parametrised.ties import is_lengths, sequence_of, words_of

_T = TypeVar("_T")
Steps = Generator[RunRequest, RunResult, _T]

_OF_MEMORY = (*STRAYS, Kind.RACE, Kind.BARRIER, Kind.UNINITIALISED, Kind.FAULT)
_AGREEMENT = 0.1  # the most distance between the sides of a comparison that passes
_NONSENSE = 0.25  # an error that no rounding explains, unless the unchanged test comes near it
_SENTINELS, _NO_ID = {"ignore", "ignored"}, 2**30
_LEAST_BLOCK = 8
OTHER_DRAWS, RECURRENCES = 6, 2
_OUTRIGHT = ("isclose", "allclose", "equal", "read")
_NARROW = ("float16", "bfloat16")
_LOOP = re.compile(r"(?m)^\s*(for|while)\b")


class Dismissal(Enum):
    """Why a neighbour is no finding, in the summary's words."""

    PASSED = "passed"
    REFUSED = "refused"
    ROUNDING = "failed by too little to tell from rounding"
    FIXED_ANSWER = "failed against an answer that does not follow the parameters"
    BY_CHANCE = "failed only on some random data"
    MISFIT = "failed with sizes that do not fit each other"
    UNDEFINED = "had no defined answer"
    NOT_OF_MEMORY = "had a finding that is not about memory"
    UNJUDGED = "could not be audited"
    TIMED_OUT = "timed out"
    KILLED = "killed, perhaps for lack of memory"


@dataclass(frozen=True)
class Discovery:
    """A neighbour with a finding."""

    changes: Values
    audited: Audited

    @property
    def place(self) -> tuple[str, Location]:
        """Findings with the same kernel and line are taken for one fault."""
        return self.audited.kernel, self.audited.outcome.findings[0].at or self.audited.at


class NeighbourJudge:
    """Of the neighbours of one test. `unchanged` is a run of it that passed."""

    def __init__(self, test: ListedSet, unchanged: RunResult, neighbourhood: Neighbourhood) -> None:
        self._test, self._unchanged, self.neighbourhood = test, unchanged, neighbourhood

    def verdict(self, moves: Values) -> Steps[Discovery | Dismissal]:
        if not (changes := self.neighbourhood.changes(moves)):
            return Dismissal.REFUSED
        request = self._request(changes)
        run = yield request
        if run.end in (End.TIMED_OUT, End.KILLED):
            return Dismissal[run.end.name]
        if run.end is End.RAISED or self._has_one_block_too_few(changes, run):
            return Dismissal.REFUSED
        if run.end is End.CRASHED or _memory_fault(run):
            found = yield from self._stray(request, run)
        elif run.end is End.ASSERTED:
            found = yield from self._mismatch(request, run)
            if len(moves) > 1 and not isinstance(found, Dismissal):
                found = (yield from self._why_one_fails_alone(moves)) or found
        else:
            found = Dismissal.REFUSED if run.end is End.CUT_SHORT else _as_a_pass(run)
        if isinstance(found, Dismissal):
            return found
        return Dismissal.MISFIT if (yield from self._breaks_a_tie(moves)) else Discovery(changes, found)

    def _breaks_a_tie(self, moves: Values) -> Steps[bool]:
        """Two sizes are tied if the test fails with one of them doubled, and passes with both."""
        own, workload, ties = self._test.values, self._unchanged.workload, self.neighbourhood.ties
        blocks = [each for each in workload.blocks | workload.constants if each >= _LEAST_BLOCK]
        for name in (name for name, value in moves.items() if type(value) is int):
            for other in ties.in_proportion_to(name, blocks):
                ahead = name if moves[name] > own[name] else other
                alone = yield self._request(ties.completed({ahead: 2 * own[ahead]}))
                if _memory_fault(alone) or (yield from self._gross(alone)):
                    both = yield self._request(ties.completed({name: 2 * own[name], other: 2 * own[other]}))
                    if both.end is End.PASSED and not _memory_fault(both):
                        return True
        return False

    def _request(self, changes: Values | None) -> RunRequest:
        return RunRequest(self._test.node, tuple((changes or {}).items()))

    def _why_one_fails_alone(self, moves: Values) -> Steps[Dismissal | None]:
        """If one move changes the input and another the answer, both sides follow, and yet there is no fault."""
        for name, value in moves.items():
            verdict = yield from self.verdict({name: value})
            if isinstance(verdict, Dismissal) and verdict in (Dismissal.FIXED_ANSWER, Dismissal.UNDEFINED):
                return verdict
        return None

    def _has_one_block_too_few(self, changes: Values, run: RunResult) -> bool:
        """The test gives a block to a kernel that takes one: neither the grid nor a loop can make up for it."""
        if run.end is End.PASSED or not self.neighbourhood.ties.outgrows_a_block(changes):
            return False
        return run.grids == self._unchanged.grids and not any(_LOOP.search(each.source) for each in run.audited)

    def _stray(self, request: RunRequest, run: RunResult) -> Steps[Audited | Dismissal]:
        if run.end is End.ASSERTED and not (yield from self._has_checked_values(run)):
            return Dismissal.REFUSED
        if run.end in (End.CRASHED, End.CUT_SHORT):
            dry = yield replace(request, without_launches=True)
            if not (yield from self._accepts(dry)):
                return Dismissal.REFUSED
        if fault := _memory_fault(run):
            return fault
        # An earlier neighbour may have damaged the process.
        again = yield replace(request, draw=1)
        if again.end is not End.CRASHED:
            return Dismissal.BY_CHANCE
        return self._blamed(run, Verdict.CRASHED, Finding(Kind.FAULT, f"the process crashed: it {run.said}"))

    def _accepts(self, dry: RunResult) -> Steps[bool]:
        """Whether a run without launches got as far as such a run of the unchanged test does."""
        if dry.end in (End.PASSED, End.CRASHED):
            return True
        if dry.end is End.ASSERTED and (yield from self._has_checked_values(dry)):
            return True
        control = yield RunRequest(self._test.node, without_launches=True)
        return dry.end is control.end and dry.at == control.at and dry.said == control.said

    def _has_checked_values(self, run: RunResult) -> Steps[bool]:
        return run.asserts_on_a_tensor or bool((yield from self._comparisons(run)))

    def _comparisons(self, run: RunResult) -> Steps[list[tuple[Compared, Compared]]]:
        """What the test compared last, each with the same one of the unchanged test."""
        if run.end is not End.ASSERTED or not run.compared:
            return []
        control = yield RunRequest(self._test.node, watched=frozenset(each.meeting for each in run.compared))
        pairs = [(each, _counterpart(each, control)) for each in run.compared]
        agreeing = [(now, was) for now, was in pairs if was and _agrees(was)]
        # Two errors that a line reads may agree by chance. Tensors have then met before, to give them.
        agreeing = [pair for pair in agreeing if pair[0].meeting.operation != TWO_READS] or agreeing
        last = [pair for pair in agreeing if pair[0].meeting.lines[:1] == agreeing[-1][0].meeting.lines[:1]]
        # That line may call a helper with several comparisons. One in which nothing differs has not failed.
        differing = [now.meeting.lines for now, _ in last if now.share]
        return [pair for pair in last if not differing or pair[0].meeting.lines == differing[-1]]

    def _gross(self, run: RunResult) -> Steps[tuple[Compared, Compared] | None]:
        return next((pair for pair in (yield from self._comparisons(run)) if is_gross(*pair)), None)

    def _mismatch(self, request: RunRequest, run: RunResult) -> Steps[Audited | Dismissal]:
        changes = dict(request.changes)
        if not (comparisons := (yield from self._comparisons(run))):
            return Dismissal.REFUSED
        if not (gross := (yield from self._gross(run))):
            is_finite = not any(side.is_alone_not_finite for now, _ in comparisons for side in now.sides)
            return Dismissal.ROUNDING if is_finite else Dismissal.UNDEFINED
        now, before = gross
        if any(value == 0 and self._is_undefined_at_zero(name, now) for name, value in changes.items()):
            return Dismissal.UNDEFINED
        if (yield from self._is_answer_fixed(changes, now, before)) or (
            yield from self._lacks_a_sentinel(changes, now)
        ):
            return Dismissal.FIXED_ANSWER
        if (yield from self._is_rounding(request, now, before)):
            return Dismissal.ROUNDING
        if not (yield from self._recurs(request)):
            return Dismissal.BY_CHANCE
        return self._blamed(run, Verdict.FAILED, _mismatch_finding(run, now, before))

    def _is_undefined_at_zero(self, name: str, now: Compared) -> bool:
        """A float may be a divisor, and libraries differ on an empty tensor. An empty sequence among others counts."""
        if type(self._test.values[name]) is float:
            return any(side.is_alone_not_finite for side in now.sides)
        return type(self._test.values[name]) is int and not is_lengths(sequence_of(name) or "")

    def _lacks_a_sentinel(self, changes: Values, now: Compared) -> Steps[bool]:
        """A test may give an id to ignore to the code alone, and pass as long as its data are unlikely to hold it."""
        for name, value in self._test.values.items():
            if type(value) is int and words_of(name) & _SENTINELS:
                without = self._request({**changes, name: _NO_ID})
                seen = yield replace(without, watched=frozenset([now.meeting]))
                same = _counterpart(now, seen) if seen.end is End.PASSED else None
                if same and (unmoved := _unmoved(now, same)) is not None and not now.sides[unmoved].is_from_a_kernel:
                    return True
        return False

    def _is_answer_fixed(self, changes: Values, now: Compared, before: Compared) -> Steps[bool]:
        others = [self.neighbourhood.changes({name: near[0]}) for name, near in self.neighbourhood.near.items()]
        probes = [self._request(other) for other in others if other and other.keys() != changes.keys()]
        for probe in (self._request(changes), *probes):
            if (yield from self._changes_the_answer_alone((yield probe))):
                return True
        if (unmoved := _unmoved(now, before)) is None:
            return False
        stayed, moved = now.sides[unmoved], now.sides[1 - unmoved]
        if stayed.is_from_a_kernel and not moved.is_from_a_kernel:  # the code ignores what it was given
            return any(value in moved.figures[:2] for value in changes.values())
        # The reference stayed. That is right only for a way to divide the work, such as a number of chunks, and only if
        # the reference is computed: it then moves with other data or other sizes.
        if any(type(value) is not int for value in changes.values()):
            return True
        for probe in (RunRequest(self._test.node, draw=1), *probes):
            seen = yield replace(probe, watched=frozenset([now.meeting]))
            same = _counterpart(now, seen) if seen.end is End.PASSED else None
            if same and _has_moved(same.sides[unmoved], before.sides[unmoved]):
                return False
        return True

    def _changes_the_answer_alone(self, run: RunResult) -> Steps[bool]:
        """The code under test never got the parameter, and yet the test fails."""
        gross = (yield from self._gross(run)) if run.inputs == self._unchanged.inputs else None
        return gross is not None and _unmoved(*gross) is not None

    def _is_rounding(self, request: RunRequest, now: Compared, before: Compared) -> Steps[bool]:
        """A narrow dtype may overflow, underflow or make ties, and at a size of 1 only its rounding may be left."""
        changes = dict(request.changes)
        if before.is_beneath_float16 and "float16" in changes.values():
            return True
        if any(value in _NARROW for value in changes.values()):
            has_overflowed = any(side.is_alone_not_finite for side in now.sides)
            return now.are_integers or has_overflowed or _error(now, before.typical) < _NONSENSE
        widened = {name: "float32" for name, value in {**self._test.values, **changes}.items() if value in _NARROW}
        if not widened:
            return False
        wide = yield replace(request, changes=tuple((changes | widened).items()))
        return wide.end is End.PASSED or bool(
            (yield from self._comparisons(wide)) and not (yield from self._gross(wide))
        )

    def _recurs(self, request: RunRequest) -> Steps[bool]:
        draws, count = range(1, OTHER_DRAWS + 1), 0
        for draw in draws:
            count += bool((yield from self._gross((yield replace(request, draw=draw)))))
            if count == RECURRENCES:
                break
        else:
            return False
        for draw in draws:
            if (yield from self._gross((yield RunRequest(self._test.node, draw=draw)))):
                return False
        return True

    def _blamed(self, run: RunResult, verdict: Verdict, finding: Finding) -> Audited:
        """On the kernel that was launched last."""
        known = (*run.audited, *self._unchanged.audited)
        name, at = run.kernel or (known[0].kernel, known[0].at)
        like = next((each for each in known if each.at == at), replace(known[0], text=""))
        return replace(like, kernel=name, at=at, outcome=Outcome(verdict, (finding,)))


def _memory_fault(run: RunResult) -> Audited | None:
    return next((each for each in run.audited if any(one.kind in _OF_MEMORY for one in each.outcome.findings)), None)


def _as_a_pass(run: RunResult) -> Dismissal:
    verdicts = {each.outcome.verdict for each in run.audited}
    if Verdict.FAILED in verdicts:
        return Dismissal.NOT_OF_MEMORY
    return Dismissal.UNJUDGED if Verdict.ERROR in verdicts or verdicts == {Verdict.SKIPPED} else Dismissal.PASSED


def _agrees(compared: Compared) -> bool:
    """Zeros agree by chance, so they count only as integers in an outright comparison."""
    if not compared.typical:
        return compared.are_integers and not compared.share and compared.meeting.operation in _OUTRIGHT
    return compared.distance <= _AGREEMENT


def _counterpart(compared: Compared, run: RunResult) -> Compared | None:
    there = [each for each in run.compared if each.meeting == compared.meeting]
    return min(there, key=lambda each: abs(each.turn - compared.turn), default=None)


def _unmoved(now: Compared, before: Compared) -> int | None:
    """Which side has the values that it has in the unchanged test."""
    return next((side for side in (0, 1) if not _has_moved(now.sides[side], before.sides[side])), None)


def _has_moved(now: Side, before: Side) -> bool:
    pairs = zip(now.figures, before.figures, strict=True)
    return not all(math.isclose(one, other, rel_tol=1e-6) or repr(one) == repr(other) for one, other in pairs)


def _error(compared: Compared, typical: float) -> float:
    """The worst difference as a share of the values there, plus a typical one: what cancels is no measure."""
    left, right = compared.worst
    return abs(left - right) / (max(abs(left), abs(right)) + max(compared.typical, typical) or 1)


def is_gross(now: Compared, before: Compared) -> bool:
    if any(side.is_alone_not_finite for side in now.sides):
        # A NaN of the reference's says that the input has no answer.
        return all(side.is_from_a_kernel for side in now.sides if side.is_alone_not_finite)
    difference = abs(now.worst[0] - now.worst[1])
    if difference <= 3 * now.allowed:
        return False
    if now.are_integers and not before.share:  # a few that are off by one may have been rounded the other way
        return difference > 1 or now.share >= 0.05
    usual = _error(before, 0)
    by_the_dtype = min(max(3e-3, 16 * now.step), 0.5)
    return _error(now, before.typical) > max(by_the_dtype, min(100 * usual, _NONSENSE), 5 * usual)


def _mismatch_finding(run: RunResult, now: Compared, before: Compared) -> Finding:
    if any(side.is_alone_not_finite for side in now.sides):
        how = "a kernel's result is NaN or infinite where the other side is finite"
    else:
        how = f"it compares {now.worst[0]:.6g} with {now.worst[1]:.6g}" + (f" at {list(now.index)}" * bool(now.index))
    details = (run.said, f"with the listed parameters the worst error is {_error(before, 0):.1g} of the values' size")
    return Finding(Kind.VALUES, f"the test's assertion fails grossly: {how}", at=run.at, details=details, code="gross")
