"""In a child: one round of timing for one case and its baseline, forward and backward apart."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from numbers import Real
from types import SimpleNamespace
from typing import Any

import torch

from specrun.backends.protocol import Launches
from specrun.backends.triton.timing import chosen_configs
from specrun.engine import exceptions, outputs
from specrun.engine.run import Run
from specrun.model.case import Case
from specrun.model.change import Change
from specrun.model.checks import Level
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import SpecError
from specrun.model.target import Mode
from specrun.subjects.context import Context
from specrun.subjects.device import device_fault
from specrun.subjects.replacements import replacements_in_force
from specrun.subjects.spec.binding import bind
from specrun.subjects.spec.front import judge_case
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors import nested
from specrun.tools.bench.inputs import TimedInputs
from specrun.tools.bench.rounds import BACKWARD, FORWARD, Round
from specrun.tools.bench.sampling import Clock, Samples, sample
from specrun.tools.bench.streams import AllStreamsClock
from specrun.util.python import free_names
from specrun.util.tracebacks import spec_error
from specrun.util.wording import shorten

_RESULTS_OF_THE_RUN = {"after", "result", "stdout", "cotangent"}

Work = Callable[[], Any]


def time_case(case: Case, context: Context, clock: Clock | None, with_baseline: bool) -> Outcome:
    def timed(subject: SpecSubject) -> Outcome:
        return _Timer(subject, clock or AllStreamsClock()).round(with_baseline)

    return judge_case(replace(case, level=Level.BASIC), context, timed)


class _Timer:
    def __init__(self, subject: SpecSubject, clock: Clock) -> None:
        self.subject, self.clock, self.case, self.scope = subject, clock, subject.case, subject.scope
        with replacements_in_force():
            self.inputs = TimedInputs(subject)

    def round(self, with_baseline: bool) -> Outcome:
        work = {key: self._amount(*key) for key in self.case.work}
        change = Change(configs=self.case.configs)
        launches = replace(self.subject.executor.new_launches(change, None), timed=True)
        with self.subject.backend.watch(launches):
            try:
                with replacements_in_force():
                    own = self._passes(self._under_test(launches), self._compared)
            except Exception as error:
                return exceptions.unexpected(self.subject, Run(change, self.subject.tensors, launches, error))
            configs = tuple(chosen_configs())
            baseline, remark = self._baseline() if with_baseline else ({}, "")
        timed = Round(Verdict.PASSED, own=own, baseline=baseline, no_baseline=remark, work=work, configs=configs)
        # A fault of the reference is none of the kernel's.
        return replace(timed, spoils_process=bool(remark and self.subject.runs_on.mode is Mode.GPU and device_fault()))

    def _amount(self, key: str, direction: str) -> float:
        layers = self.inputs.tensors, self.inputs.args
        return self.scope.evaluate(key, self.case.work[key, direction], *layers, into=_as_amount)

    def _under_test(self, launches: Launches) -> Callable[[], Work]:
        inputs, backend, call = self.inputs, self.subject.backend, self.case.call

        def prepare() -> Work:
            if call:
                return partial(self.scope.evaluate_as_is, call, inputs.args, inputs.tensors)
            bound = bind(self.scope, backend, inputs.args, inputs.tensors)
            kernel = self.scope.module.kernel
            return partial(backend.launch, kernel, bound.arguments, bound.grid, bound.options, launches)

        return prepare

    def _compared(self, result: Any) -> Any:
        """The outputs that have a reference; if none has, all that the call returned."""
        return [outputs.select(key, result, self.inputs.tensors) for key in self._references()] or result

    def _references(self) -> list[str]:
        return [key for key in self.case.expect if not outputs.is_gradient(key, self.inputs.tensors)]

    def _passes(self, prepare: Callable[[], Work], outputs_of: Callable[[Any], Any]) -> dict[str, Samples]:
        def forward() -> Work:
            self.inputs.reset()
            return prepare()

        def roots() -> list[torch.Tensor]:
            """Those of a new forward pass, since a backward pass may overwrite what it saved."""
            tensors = nested.tensors_in(outputs_of(forward()()))
            return [each for each in tensors if each.requires_grad]

        def backward() -> Work:
            ends = roots()
            cotangents = [torch.randn(each.shape, device=each.device).to(each.dtype) for each in ends]
            return partial(torch.autograd.backward, ends, cotangents)

        passes = {FORWARD: sample(forward, self.clock)}
        gradients = self.inputs.leaves.gradients().values()
        # A call that leaves gradients has run its own backward pass.
        if gradients and all(each is None for each in gradients) and roots():
            passes[BACKWARD] = sample(backward, self.clock)
        return passes

    def _baseline(self) -> tuple[dict[str, Samples], str]:
        """Its samples, or why there are none."""
        if named := self.case.baseline:
            try:
                return self._passes(lambda: self._named_baseline, lambda result: result), ""
            except RuntimeError as error:
                raise spec_error("baseline, run backward", error, named.at, self.scope.module.locate) from error
        texts = [self.case.expect[key].text for key in self._references()]
        own_names = {*self.case.axes, *self.inputs.args, *self.inputs.tensors, *self.scope.module.names}
        if not texts:
            return {}, "there is no reference"
        if any(free_names(text) & _RESULTS_OF_THE_RUN - own_names for text in texts):
            return {}, "the reference reads the kernel's results"
        try:
            self.inputs.reset()
            if all(map(self.inputs.owns, nested.tensors_in(self._reference()))):
                return {}, "the reference computes no tensor"
            return self._passes(lambda: self._reference, lambda result: result), ""
        except (SpecError, RuntimeError) as error:  # it was written for wider dtypes, or for the host
            return {}, f"the reference fails on the case's own tensors: {shorten(str(error), 120)}"

    def _named_baseline(self) -> Any:
        assert self.case.baseline
        return self.scope.evaluate("baseline", self.case.baseline, self.inputs.tensors, self.inputs.args)

    def _reference(self) -> list[Any]:
        tensors, device = self.inputs.tensors, self.subject.context.device
        layers = tensors, self.inputs.args, {"before": SimpleNamespace(**tensors)}
        with nullcontext() if device.type == "cpu" else device:
            return [self.scope.evaluate(f"expect.{key}", self.case.expect[key], *layers) for key in self._references()]


def _as_amount(value: Any) -> float:
    number = value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value
    if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
        raise ValueError(f"it must be one number, 0 or more; got {shorten(repr(value))}")
    return float(number)
