"""Holds one run against everything that the case asks of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from specrun.compare.ir import check_ir
from specrun.compare.memory import unwritten
from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.conditions.rules import applying
from specrun.engine import outputs
from specrun.engine.run import Run
from specrun.model.case import DeclaredResult, IrRule, is_within
from specrun.model.outcome import Finding, Kind, Measurement
from specrun.model.signals import Caught, SpecError
from specrun.model.target import Mode
from specrun.subjects.spec.assertions import check_assertions
from specrun.subjects.spec.declared import as_dtype, as_shape
from specrun.subjects.spec.names import ExpressionNames
from specrun.subjects.spec.reference import Reference
from specrun.subjects.spec.scope import Names
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors.convert import as_tensor, bits_of, name_of, rounded
from specrun.util.python import free_names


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
    def __init__(self, subject: SpecSubject) -> None:
        self.subject, self.case, self.target = subject, subject.case, subject.context.target
        self._reference: Reference | None = None
        read = (free_names(expression.text) for expression in self.case.expect.values())
        self._reference_follows_run = any(names & {"after", "result", "stdout"} for names in read)

    def judge(self, run: Run) -> Judgement:
        judgement = Judgement(list(run.findings))
        if self._reference is None or self._reference_follows_run:
            self._reference = Reference(self.subject, run)
        try:
            compared = self._compare_outputs(run, self._reference, judgement)
        except Caught as missing:
            return Judgement([missing.finding])
        judgement.findings += [unwritten(path, run.poisoned[path], None) for path in run.poisoned.keys() - compared]
        judgement.findings += self._declared_forms(run)
        judgement.findings += self._missing_gradients(run, self._reference)
        if not run.poisoned:
            judgement.findings += check_assertions(self.subject, run)
        if self.target.mode is not Mode.INTERPRETER:
            judge_ir(self.subject, run, judgement)
        return judgement

    def _compare_outputs(self, run: Run, reference: Reference, judgement: Judgement) -> set[str]:
        compared = set()
        for pair in reference.pairs(run):
            if isinstance(pair, Finding):
                judgement.findings.append(pair)
                continue
            path, got, want = pair
            compared.add(path)
            if isinstance(got, str) or isinstance(want, str):
                judgement.findings += [] if got == want else [Finding(Kind.VALUES, f"{path}: is {got!r}, not {want!r}")]
            elif path not in run.after and (finding := self._dtype_finding(path, got, reference, judgement)):
                judgement.findings.append(finding)
            else:
                self._compare(path, *self._as_tensors(path, got, want, reference), run, reference, judgement)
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
        self, path: str, got: torch.Tensor, want: torch.Tensor, run: Run, reference: Reference, judgement: Judgement
    ) -> None:
        if (poisoned := run.poisoned.get(path)) is not None and want.shape in ((), got.shape):
            right = rounded(want.to(got.device), got.dtype).expand(got.shape)
            judgement.findings.append(unwritten(path, poisoned, right))
            got = torch.where(poisoned, bits_of(right), bits_of(got)).view(got.dtype)
        sensitivity = lambda: reference.sensitivities.get(path)  # noqa: E731
        tolerance = self._tolerance(path, run)
        comparison = compare(path, got, want, tolerance, sensitivity, may_be_tf32=run.launches.uses_tf32)
        judgement.findings += [comparison.finding] if comparison.finding else []
        judgement.measurements += [comparison.measurement] if comparison.measurement else []
        judgement.weaknesses += [comparison.weakness] if comparison.weakness else []

    def _tolerance(self, path: str, run: Run) -> Tolerance:
        rules = applying(self.case.tolerance, self.case, self.target)
        rule = next((rule for rule in rules if rule.output is None or is_within(path, rule.output)), None)
        if rule is None:
            return Tolerance()
        evaluate, layers = self.subject.scope.evaluate, self._layers(run) if rule.numbers else ()
        numbers = {
            name: evaluate(f"tolerance.{name}", each, *layers, into=float) for name, each in rule.numbers.items()
        }
        try:
            return Tolerance(exact=rule.exact, **numbers)
        except ValueError as error:
            raise SpecError(f"tolerance: {error}", rule.at) from error

    def _layers(self, run: Run) -> tuple[Names, ...]:
        view = ExpressionNames(self.subject, run, torch.device("cpu"), upcast=False)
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

    def _declared_forms(self, run: Run) -> Iterator[Finding]:
        for path, got in outputs.tensors_in("result", run.result).items() if self.case.results else ():
            declared = self._declared(path)
            evaluate = partial(self.subject.scope.evaluate, f"tensors.{path}")
            if declared.dtype and got.dtype != (dtype := evaluate(declared.dtype, *self._layers(run), into=as_dtype)):
                yield Finding(Kind.DTYPE, f"{path}: has dtype {name_of(got.dtype)}, not {name_of(dtype)}", path)
            if declared.shape and got.shape != (shape := evaluate(declared.shape, *self._layers(run), into=as_shape)):
                yield Finding(Kind.SHAPE, f"{path}: has shape {list(got.shape)}, not {list(shape)}", path)

    def _missing_gradients(self, run: Run, reference: Reference) -> Iterator[Finding]:
        for name, got in run.gradients.items():
            key = f"{name}.grad"
            if got is None and reference.values.get(key, 0) is not None:
                cause = "the backward pass gave it none" if run.cotangents else "no output of the call requires grad"
                yield Finding(Kind.MISSING, f"{key}: the gradient is missing; {cause}", key)
        unjudged = [
            name for name, got in run.gradients.items() if got is not None and f"{name}.grad" not in reference.values
        ]
        if not unjudged or not self.case.expect:
            return
        forward_is_comparable = not any(
            isinstance(pair, Finding) or _shapes_differ(*pair[1:]) for pair in reference.pairs(run)
        )
        if forward_is_comparable:
            message = (
                f"expect: autograd finds no gradient of the reference for {unjudged[0]}; give `{unjudged[0]}.grad`"
            )
            raise SpecError(message, next(iter(self.case.expect.values())).at)


def _shapes_differ(got: Any, want: Any) -> bool:
    return isinstance(got, torch.Tensor) and isinstance(want, torch.Tensor) and got.shape != want.shape


def judge_ir(subject: SpecSubject, run: Run, judgement: Judgement) -> None:
    """A rule for a stage that this target does not have, such as `ptx` on AMD, is named as not checked."""
    rules = applying(subject.case.ir, subject.case, subject.context.target)
    kernels = run.launches.ir
    absent = [rule for rule in rules if kernels and not any(rule.stage in kernel for kernel in kernels)]
    for rule in absent:
        judgement.absent_stages[rule.stage] = f"ir: there is no stage {rule.stage} on {run.launches.target.kind}"
    if rules and not kernels:
        judgement.findings.append(Finding(Kind.IR, "ir: no kernel was launched", at=rules[0].at))
        return
    findings = check_ir([rule for rule in rules if rule not in absent], kernels)
    judgement.findings += findings
