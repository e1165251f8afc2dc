"""Checks cases side by side, and then times those that passed, one after another.

Times differ more between processes, and between moments, than between the samples of one. So every case is timed in
several rounds, each in a new process, and how far the rounds disagree is the noise that `specrun diff` goes by.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from specrun.backends.registry import can
from specrun.conditions.rules import first_applying
from specrun.model.backends import Ability
from specrun.model.case import Case
from specrun.model.outcome import Outcome, Verdict
from specrun.pool.abridging import abridged
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers, briefing_as_of_now
from specrun.pool.messages import Request, Task
from specrun.pool.pool import Pool
from specrun.pool.slot import ChildSlot
from specrun.subjects.context import Context
from specrun.tools.bench.rounds import Round, with_timings
from specrun.tools.bench.sampling import Clock


def benchmark(
    cases: Sequence[Case], servers: ForkServers, rounds: int, say: Callable[[str], None], clock: Clock | None = None
) -> Iterator[tuple[int, Outcome]]:
    """A case's position and its outcome so far, each time that there is more to tell. `clock` replaces the GPU's."""
    passed: dict[int, Outcome] = {}
    pool = Pool(servers, len(cases))
    try:
        say(f"on {pool.target()}; checking the cases")
        for position, outcome in enumerate(pool.run([Job(partial(replace, case)) for case in cases])):
            if outcome.verdict is Verdict.PASSED and (why := _why_untimed(cases[position], outcome)):
                outcome = replace(outcome, untimed=(why,))
            elif outcome.verdict is Verdict.PASSED:
                passed[position] = outcome
            yield position, outcome
    finally:
        pool.close()
    done: dict[int, list[Round]] = {position: [] for position in passed}
    for number in range(1, rounds + 1):
        if done:
            say(f"timing, round {number} of {rounds}")
        tool = partial(_time_case, clock=clock, with_baseline=number == 1)
        requests = {each: Request(Task.RUN, _with_time_to_tune(cases[each]), tool=tool) for each in done}
        for position, outcome in _round(requests, servers):
            if isinstance(outcome, Round):
                done[position].append(outcome)
                yield position, with_timings(passed[position], cases[position], done[position])
            else:
                del done[position]
                yield position, abridged(failed_while_timed(outcome))


def _why_untimed(case: Case, outcome: Outcome) -> str | None:
    assert outcome.target
    if not can(case.backend, Ability.TIMED):
        return f"its backend is {case.backend}, which bench cannot time"
    return "it is expected to raise" if first_applying(case.raises, case, outcome.target) else None


def _with_time_to_tune(case: Case) -> Case:
    """A tight `timeout` was meant for the checks."""
    return replace(case, timeout=max(case.timeout, Case.timeout))


def _round(requests: dict[int, Request], servers: ForkServers) -> Iterator[tuple[int, Outcome]]:
    briefing = replace(briefing_as_of_now(servers.settings), runs_on=servers.machine.result().target)
    slot = ChildSlot(servers.full, briefing)
    try:
        yield from zip(requests, slot.perform(list(requests.values())), strict=True)
    finally:
        slot.close()


def _time_case(case: Case, context: Context, clock: Clock | None, with_baseline: bool) -> Outcome:
    from specrun.tools.bench.timing import time_case  # it imports torch, which only a child may

    return time_case(case, context, clock, with_baseline)


def failed_while_timed(outcome: Outcome) -> Outcome:
    findings = tuple(replace(each, message=f"{each.message}; while it was timed") for each in outcome.findings)
    return replace(outcome, findings=findings)
