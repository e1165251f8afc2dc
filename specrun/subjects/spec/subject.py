"""A spec's case as a subject: what its keys say, in the engine's terms."""

import re
from collections.abc import Iterator
from functools import cached_property, partial

import torch

from specrun.backends.protocol import Backend, Depth
from specrun.backends.workload import Tally, counting
from specrun.compare.tolerance import Tolerance
from specrun.conditions.rules import applying, first_applying, rests_on_ir, rests_on_resources
from specrun.engine.run import Run
from specrun.engine.subject import Assertion, Form, Freedom
from specrun.model.case import Case, is_within
from specrun.model.change import Change
from specrun.model.notes import Weak
from specrun.model.outcome import Finding
from specrun.model.signals import SpecError
from specrun.subjects.context import Context
from specrun.subjects.executor.copies import Copies
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.subjects.spec.assertions import NAMED_OUTPUT, evaluate_assertions
from specrun.subjects.spec.declared import as_dtype, as_shape
from specrun.subjects.spec.definition import SpecDefinition
from specrun.subjects.spec.freedom import freedom_of, kept_between_calls
from specrun.subjects.spec.idle import idle_parts, why_its_own_reference
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.names import layers
from specrun.subjects.spec.scope import Scope
from specrun.util.python import Names, free_names

_SPECIAL_VALUES = re.compile(r"nan|inf\b|finite")


class SpecSubject(ExecutedSubject):
    def __init__(self, case: Case, context: Context, module: CaseModule, backend: Backend, depth: Depth) -> None:
        self.scope = Scope(case, module, context.target)
        super().__init__(case, SpecDefinition(self.scope, context, backend, depth), context, backend, depth)
        self.raises = first_applying(case.raises, case, self.target)
        self.ir_rules = applying(case.ir, case, self.target)
        self.rests_on_ir = rests_on_ir(case, self.target)
        self.resource_rules = applying(case.resources, case, self.target)
        self.rests_on_resources = rests_on_resources(case, self.target)
        read = {
            name for expression in (*case.expect.values(), *case.masks.values()) for name in free_names(expression.text)
        }
        self.reference_follows_run = bool(read & {"after", "result", "stdout"})

    def run(self, change: Change, limit: int | None = None) -> Run:
        if not self.case.vary or self.workload:
            return super().run(change, limit)
        with counting(tally := Tally()):
            run = super().run(change, limit)
        self.workload = tally.workload(tensor.geometry.shape for tensor in self.tensors.values())
        return run

    @cached_property
    def freedom(self) -> Freedom:
        return freedom_of(self.case, self.tensors, self.reference_follows_run)

    def stated_tolerance(self, output: str, run: Run) -> Tolerance:
        scope = self.scope_of(run.change)
        rules = applying(self.case.tolerance, scope.case, self.target)
        rule = next((rule for rule in rules if rule.output is None or is_within(output, rule.output)), None)
        if rule is None:
            return Tolerance()
        reads_names = any(free_names(each.text) for each in rule.numbers.values())
        names = self._layers(run) if reads_names else ()
        numbers = {
            key: scope.evaluate(f"tolerance.{key}", each, *names, into=float) for key, each in rule.numbers.items()
        }
        try:
            return Tolerance(exact=rule.exact, precision=rule.precision, **numbers)
        except ValueError as error:
            raise SpecError(f"tolerance: {error}", rule.at) from error

    def declared(self, output: str, run: Run) -> Form:
        keys = [key for key in self.case.results if is_within(output, key)]
        if not keys or run.change.widening:
            return Form()
        written, evaluate = self.case.results[max(keys, key=len)], partial(self.scope.evaluate, f"tensors.{output}")
        dtype = evaluate(written.dtype, *self._layers(run), into=as_dtype) if written.dtype else None
        shape = evaluate(written.shape, *self._layers(run), into=as_shape) if written.shape else None
        return Form(dtype, shape)

    def assertions(self, run: Run) -> Iterator[Assertion]:
        return evaluate_assertions(self.scope, self.executor, run)

    def expects_special_values(self, output: str) -> bool:
        # `result` speaks of all its parts, but `result[0]` not of `result[1]`, nor `x` of `x.grad`.
        texts = [each.text.replace('"', "'") for each in self.case.asserts if _SPECIAL_VALUES.search(each.text)]
        return any(is_within(output, named) for text in texts for named in NAMED_OUTPUT.findall(text))

    def why_its_own_reference(self, output: str) -> str | None:
        return why_its_own_reference(self.case, output, self.tensors)

    def kept_between_calls(self, run: Run) -> tuple[str, ...]:
        return kept_between_calls(self.case, run)

    def idle_parts(self, run: Run) -> Iterator[Weak | Finding]:
        return idle_parts(self.case, self.target, run, self.reference(run) if self.has_reference else None)

    def scope_of(self, change: Change) -> Scope:
        """A probe may have changed its dtypes."""
        definition = self.executor_of(change).definition
        assert isinstance(definition, SpecDefinition)
        return definition.scope

    def _layers(self, run: Run) -> tuple[Names, ...]:
        copies = Copies(run, torch.device("cpu"), upcast=False)
        return layers(self.scope_of(run.change), copies, copies.before)
