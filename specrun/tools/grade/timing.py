"""Times the forward pass of a call, or of its reference. Each sample has values that the code has not seen before."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from specrun.checks.probes.trial import mismatches
from specrun.engine import exceptions, outputs
from specrun.engine.counted import counted, defined
from specrun.engine.run import Run
from specrun.model.case import Role
from specrun.model.change import Change, Filling, Probe
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import Caught
from specrun.model.timing import Timing
from specrun.subjects.executor.gradients import Leaves
from specrun.subjects.executor.masks import find_masks
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.subjects.function.definition import FunctionDefinition
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors import nested
from specrun.tensors.memory import Memory
from specrun.tools.bench.inputs import plain_tensor
from specrun.tools.bench.rounds import FORWARD, duration_of
from specrun.tools.bench.sampling import Clock, sample

FIRST_DRAW = 1 << 16


def time_of_the_call(subject: ExecutedSubject, clock: Clock) -> Outcome:
    if subject.raises or not subject.has_reference:
        return Outcome(Verdict.PASSED, untimed=("no reference could tell whether its results are right",))
    first = subject.run(Change())  # which shows how the kernels round
    if first.error:
        return exceptions.unexpected(subject, first)
    calls = _Calls(subject, first)
    try:
        with subject.backend.watch(calls.launches):  # once for all samples, or each would tune anew
            samples = sample(calls.of_the_candidate, clock)
        calls.require_the_last_is_right()
    except Caught as wrong:
        return Outcome(Verdict.FAILED, (wrong.finding,))
    except Exception as error:
        return exceptions.unexpected(subject, replace(first, error=error))
    return Outcome(Verdict.PASSED, timings=(Timing(FORWARD, duration_of([samples])),))


def time_of_the_reference(subject: ExecutedSubject, blank: Run, clock: Clock) -> Timing:
    return Timing(FORWARD, duration_of([sample(_Calls(subject, blank).of_the_reference, clock)]))


class _Calls:
    """Each method `of_...` readies the next call, on tensors as users have them: with no guard zones."""

    def __init__(self, subject: ExecutedSubject, first: Run) -> None:
        self._subject, self._first, self._draws = subject, first, itertools.count(FIRST_DRAW)
        self.launches = replace(subject.executor.new_launches(Change(), None), timed=True)
        self._last: tuple[Run, dict[str, torch.Tensor]] | None = None

    def _next(self) -> tuple[Run, dict[str, torch.Tensor], Any]:
        change = Change(probe=Probe("other values", draw=next(self._draws)))
        executor = self._subject.executor_of(change)
        run = Run(change, executor.tensors, self.launches)
        live = {
            name: each.in_own_dtype(plain_tensor(each, executor.device)).expand(each.geometry.shape)
            for name, each in run.tensors.items()
        }
        for name, each in run.tensors.items():
            if each.grad:
                live[name] = Leaves().track(name, live[name], may_change=each.role is not Role.IN)
        return run, live, executor.definition.args(live, Memory(Filling()), executor.device, run, {})

    def of_the_candidate(self) -> Callable[[], None]:
        self.require_the_last_is_right()
        run, live, args = self._next()
        invoke = self._subject.executor_of(run.change).definition.invocation(live, args, run)
        self._last = run, live

        def call() -> None:
            run.result = invoke()

        return call

    def require_the_last_is_right(self) -> None:
        if self._last is None:
            return
        (run, live), subject, self._last = self._last, self._subject, None
        run.result, run.after = nested.map_tensors(torch.Tensor.detach, (run.result, live))
        run.launches, run.inspected = self._first.launches, True
        find_masks(subject.executor_of(run.change), run, live, run.result)
        compared = subject.reference(run).comparable(run)
        for path in subject.reference(self._first).comparable(self._first).keys() - compared.keys():
            if not outputs.is_gradient(path, run.tensors):
                raise ValueError(f"{path} is not built like its reference")
        # Finding the elements that count takes many evaluations of the reference, and matters only after a mismatch.
        if any(mismatches(subject, run, defined(subject, run))):
            for finding in mismatches(subject, run, counted(subject, run)):
                raise Caught(finding)

    def of_the_reference(self) -> Callable[[], object]:
        _, live, args = self._next()
        subject, definition = self._subject, self._subject.executor.definition
        if isinstance(definition, FunctionDefinition):
            return partial(definition.job.reference, *definition.job.inputs.with_tensors(list(live.values())))
        assert isinstance(subject, SpecSubject)
        layers = live, args.values, {"before": SimpleNamespace(**live)}
        expressions = [each for key, each in subject.case.expect.items() if not outputs.is_gradient(key, live)]

        def evaluate() -> None:
            with subject.context.device:
                for each in expressions:
                    subject.scope.evaluate("expect", each, *layers)

        return evaluate
