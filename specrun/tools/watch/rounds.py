"""Runs a round of cases in children that have never run any of the user's code."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from specrun.model.case import Case, Expression, Kernel, Role, Source, TensorSpec
from specrun.model.location import Location
from specrun.model.outcome import Outcome
from specrun.model.target import Target
from specrun.pool.backlog import Job
from specrun.pool.fork_servers import ForkServers, in_background
from specrun.pool.pool import Pool, weight_of
from specrun.pool.processes import Meanwhile

FEW_CASES = 12  # for more, starting further children pays


class Stale(Exception):
    """Raised from `meanwhile` to end a round, and with it the children that are still at work."""


class Rounds:
    """Between rounds a fresh child stands by, with the GPU open and Triton's first-launch costs paid."""

    def __init__(self, servers: ForkServers) -> None:
        self._servers = servers
        self._stand_by()

    def _stand_by(self) -> None:
        self._pool = Pool(self._servers, 1)
        self._warm = in_background(self._pool.outcome, Job(_warm_up_case))

    def target(self) -> Target:
        return self._pool.target()

    def run(self, jobs: Sequence[Job], meanwhile: Meanwhile) -> Iterator[Outcome]:
        """The outcome of each job, in order, up to where the round goes stale."""
        if weight_of(jobs) > FEW_CASES:
            self._pool.close()
            self._pool = Pool(self._servers, weight_of(jobs))
        else:
            self._warm.result()
        try:
            with suppress(Stale):
                yield from self._pool.run(jobs, meanwhile)
        finally:
            self._pool.close()
        self._stand_by()


def _warm_up_case() -> Case:
    at = Location("/warm_up.yaml", 1)
    text = partial(Expression, at=at)
    return Case(
        name="warm_up",
        entry="warm_up",
        at=at,
        axes={},
        seed=0,
        sources=(Source("@triton.jit\ndef warm_up(out):\n    tl.store(out, 1.0)\n"),),
        kernel=Kernel(at),
        tensors=(TensorSpec("out", at, text("()"), text("float32"), text("'contiguous'"), Role.OUT),),
        expect={"out": text("1")},
    )
