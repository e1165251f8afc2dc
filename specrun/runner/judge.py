"""Holds one run against everything that the case asks of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from specrun.checks.compare import compare
from specrun.checks.ir import check_ir
from specrun.checks.memory import unwritten
from specrun.checks.tolerance import Tolerance
from specrun.model.case import DeclaredResult, IrRule, is_within
from specrun.model.outcome import Finding, Kind, Measurement
from specrun.model.python import free_names
from specrun.model.rules import applying
from specrun.model.signals import Caught, SpecError
from specrun.model.target import Mode
from specrun.runner import outputs
from specrun.runner.assertions import check_assertions
from specrun.runner.declared import as_dtype, as_shape
from specrun.runner.experiment import Experiment
from specrun.runner.reference import Reference
from specrun.runner.scope import Names
from specrun.runner.trial import Trial
from specrun.runner.viewpoint import Viewpoint
from specrun.tensors.convert import as_tensor, bits_of, name_of, rounded


@dataclass
class Judgement:
    findings: list[Finding] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    weaknesses: list[str] = field(default_factory=list)
    absent_stages: dict[str, str] = field(default_factory=dict)  # of `ir` rules, each with what the report says

    @property
    def unchecked(self) -> tuple[str, ...]:
        return tuple(self.absent_stages.values())

    def left_unjudged(self, rules: list[IrRule]) -> bool:
        return all(rule.stage in self.absent_stages for rule in rules)


class Judge:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.case, self.target = experiment, experiment.case, experiment.host.target
        self._reference: Reference | None = None
        read = (free_names(expression.text) for expression in self.case.expect.values())
        self._reference_follows_run = any(names & {"after", "result", "stdout"} for names in read)

    def judge(self, trial: Trial) -> Judgement:
        judgement = Judgement(list(trial.findings))
        if self._reference is None or self._reference_follows_run:
            self._reference = Reference(self.experiment, trial)
        try:
            compared = self._compare_outputs(trial, self._reference, judgement)
        except Caught as missing:
            return Judgement([missing.finding])
        judgement.findings += [unwritten(path, trial.poisoned[path], None) for path in trial.poisoned.keys() - compared]
        judgement.findings += self._declared_forms(trial)
        judgement.findings += self._missing_gradients(trial, self._reference)
        if not trial.poisoned:
            judgement.findings += check_assertions(self.experiment, trial)
        if self.target.mode is not Mode.INTERPRETER:
            judge_ir(self.experiment, trial, judgement)
        return judgement

    def _compare_outputs(self, trial: Trial, reference: Reference, judgement: Judgement) -> set[str]:
        compared = set()
        for pair in reference.pairs(trial):
            if isinstance(pair, Finding):
                judgement.findings.append(pair)
                continue
            path, got, want = pair
            compared.add(path)
            if isinstance(got, str) or isinstance(want, str):
                judgement.findings += [] if got == want else [Finding(Kind.VALUES, f"{path}: is {got!r}, not {want!r}")]
            elif path not in trial.after and (finding := self._dtype_finding(path, got, reference, judgement)):
                judgement.findings.append(finding)
            else:
                self._compare(path, *self._as_tensors(path, got, want, reference), trial, reference, judgement)
        return compared

    def _as_tensors(self, path: str, got: Any, want: Any, reference: Reference) -> tuple[torch.Tensor, torch.Tensor]:
        at = next((each.at for key, each in self.case.expect.items() if is_within(path, key)), self.case.at)
        try:
            want = as_tensor(want)
        except (TypeError, ValueError, RuntimeError) as error:
            raise SpecError(f"expect.{path}: {error}", at) from error
        if isinstance(got, float):  # it has lost its dtype, and was most likely computed in the reference's
            dtype = (reference.dtypes or {}).get(path, torch.float32)
            return rounded(as_tensor(got), dtype if dtype.is_floating_point else torch.float64), want
        try:
            return as_tensor(got), want
        except (TypeError, ValueError) as error:
            raise Caught(Finding(Kind.MISSING, f"{path}: is a {type(got).__name__}, not a tensor", path)) from error

    def _compare(
        self, path: str, got: torch.Tensor, want: torch.Tensor, trial: Trial, reference: Reference, judgement: Judgement
    ) -> None:
        if (poisoned := trial.poisoned.get(path)) is not None and want.shape in ((), got.shape):
            right = rounded(want.to(got.device), got.dtype).expand(got.shape)
            judgement.findings.append(unwritten(path, poisoned, right))
            got = torch.where(poisoned, bits_of(right), bits_of(got)).view(got.dtype)
        sensitivity = lambda: reference.sensitivities.get(path)  # noqa: E731
        tolerance = self._tolerance(path, trial)
        comparison = compare(path, got, want, tolerance, sensitivity, may_be_tf32=trial.launches.uses_tf32)
        judgement.findings += [comparison.finding] if comparison.finding else []
        judgement.measurements += [comparison.measurement] if comparison.measurement else []
        judgement.weaknesses += [comparison.weakness] if comparison.weakness else []

    def _tolerance(self, path: str, trial: Trial) -> Tolerance:
        rules = applying(self.case.tolerance, self.case, self.target)
        rule = next((rule for rule in rules if rule.output is None or is_within(path, rule.output)), None)
        if rule is None:
            return Tolerance()
        evaluate, layers = self.experiment.scope.evaluate, self._layers(trial) if rule.numbers else ()
        numbers = {
            name: evaluate(f"tolerance.{name}", each, *layers, into=float) for name, each in rule.numbers.items()
        }
        try:
            return Tolerance(exact=rule.exact, **numbers)
        except ValueError as error:
            raise SpecError(f"tolerance: {error}", rule.at) from error

    def _layers(self, trial: Trial) -> tuple[Names, ...]:
        view = Viewpoint(self.experiment, trial, torch.device("cpu"), upcast=False)
        return view.layers(view.before)

    def _declared(self, path: str) -> DeclaredResult:
        keys = [key for key in self.case.results if is_within(path, key)]
        return self.case.results[max(keys, key=len)] if keys else DeclaredResult()

    def _dtype_finding(self, path: str, got: Any, reference: Reference, judgement: Judgement) -> Finding | None:
        if not isinstance(got, torch.Tensor) or not outputs.is_result(path) or self._declared(path).dtype:
            return None
        if reference.dtypes is None:
            judgement.weaknesses.append(
                f"the dtype of {path} is unchecked, as its reference fails without upcasting; declare it in `tensors`"
            )
        right = (reference.dtypes or {}).get(path, got.dtype)
        if right == got.dtype:
            return None
        message = f"{path}: has dtype {name_of(got.dtype)}, but its reference has {name_of(right)}"
        hint = f"if that is meant, declare it: tensors: {{{path}: {{dtype: {name_of(got.dtype)}}}}}"
        return Finding(Kind.DTYPE, message, path, hints=(hint,))

    def _declared_forms(self, trial: Trial) -> Iterator[Finding]:
        for path, got in outputs.tensors_in("result", trial.result).items() if self.case.results else ():
            declared = self._declared(path)
            evaluate = partial(self.experiment.scope.evaluate, f"tensors.{path}")
            if declared.dtype and got.dtype != (dtype := evaluate(declared.dtype, *self._layers(trial), into=as_dtype)):
                yield Finding(Kind.DTYPE, f"{path}: has dtype {name_of(got.dtype)}, not {name_of(dtype)}", path)
            if declared.shape and got.shape != (shape := evaluate(declared.shape, *self._layers(trial), into=as_shape)):
                yield Finding(Kind.SHAPE, f"{path}: has shape {list(got.shape)}, not {list(shape)}", path)

    def _missing_gradients(self, trial: Trial, reference: Reference) -> Iterator[Finding]:
        for name, got in trial.gradients.items():
            key = f"{name}.grad"
            if got is None and reference.values.get(key, 0) is not None:
                cause = "the backward pass gave it none" if trial.cotangents else "no output of the call requires grad"
                yield Finding(Kind.MISSING, f"{key}: the gradient is missing; {cause}", key)
        unjudged = [
            name for name, got in trial.gradients.items() if got is not None and f"{name}.grad" not in reference.values
        ]
        if not unjudged or not self.case.expect:
            return
        forward_is_comparable = not any(
            isinstance(pair, Finding) or _shapes_differ(*pair[1:]) for pair in reference.pairs(trial)
        )
        if forward_is_comparable:
            message = (
                f"expect: autograd finds no gradient of the reference for {unjudged[0]}; give `{unjudged[0]}.grad`"
            )
            raise SpecError(message, next(iter(self.case.expect.values())).at)


def _shapes_differ(got: Any, want: Any) -> bool:
    return isinstance(got, torch.Tensor) and isinstance(want, torch.Tensor) and got.shape != want.shape


def judge_ir(experiment: Experiment, trial: Trial, judgement: Judgement) -> None:
    """A rule for a stage that this target does not have, such as `ptx` on AMD, is named as not checked."""
    rules = applying(experiment.case.ir, experiment.case, experiment.host.target)
    kernels = trial.launches.ir
    absent = [rule for rule in rules if kernels and not any(rule.stage in kernel for kernel in kernels)]
    for rule in absent:
        judgement.absent_stages[rule.stage] = f"ir: there is no stage {rule.stage} on {trial.launches.target.kind}"
    if rules and not kernels:
        judgement.findings.append(Finding(Kind.IR, "ir: no kernel was launched", at=rules[0].at))
        return
    findings = check_ir([rule for rule in rules if rule not in absent], kernels)
    judgement.findings += findings
