"""A spec's case as a subject: what its keys say, in the engine's terms."""

import copy
import re
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import torch

from specrun.backends.protocol import Backend, Depth, Launches
from specrun.checks import active_checks
from specrun.compare.tolerance import Tolerance
from specrun.conditions.rules import applying, first_applying, rests_on_ir, rests_on_resources, waivers
from specrun.engine.leeway import leeway
from specrun.engine.run import Run
from specrun.engine.subject import Assertion, Form, Freedom, Subject
from specrun.model.case import Case, is_within
from specrun.model.change import Change, Fill, Filling, Probe
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.signals import SpecError, Unsupported
from specrun.subjects.context import Context
from specrun.subjects.spec.assertions import evaluate_assertions
from specrun.subjects.spec.declared import as_dtype, as_shape
from specrun.subjects.spec.freedom import freedom_of, names_16_bits
from specrun.subjects.spec.handover import Handover
from specrun.subjects.spec.idle import idle_parts
from specrun.subjects.spec.launcher import Launcher
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.names import ExpressionNames
from specrun.subjects.spec.origins import Origins
from specrun.subjects.spec.probing import launch_allowance, require_same_frame, under_probe
from specrun.subjects.spec.reference import SpecReference
from specrun.subjects.spec.scope import Names
from specrun.util.python import free_names

_NAMED_OUTPUT = re.compile(r"\w+(?:\.grad\b|\[-?\d+\]|\['[^']*'\])*")
_SPECIAL_VALUES = re.compile(r"nan|inf\b|finite")
PROBES_SHARE_OF_TIMEOUT = 0.5  # a slow case goes without its last probes, and does not time out for their sake


class SpecSubject(Subject):
    launcher_type = Launcher

    def __init__(self, case: Case, context: Context, module: CaseModule, backend: Backend, depth: Depth) -> None:
        self.case, self.context, self.backend = case, context, backend
        self.target, self.runs_on, self.level = context.target, context.runs_on, context.settings.level
        waived = waivers(case, self.target, self.level)
        self.checks = active_checks(self.level, waived)
        self.is_call, self.has_reference = case.call is not None, bool(case.expect)
        self.raises = first_applying(case.raises, case, self.target)
        self.ir_rules = applying(case.ir, case, self.target)
        self.rests_on_ir = rests_on_ir(case, self.target)
        self.resource_rules = applying(case.resources, case, self.target)
        self.rests_on_resources = rests_on_resources(case, self.target)
        self.launcher = self.launcher_type(case, context, module, backend, depth, frozenset(waived))
        self.scope, self.seed, self.tensors = self.launcher.scope, self.launcher.seed, self.launcher.tensors
        self.launches: list[Launches] = []  # of every run so far
        self.names_16_bits = self.level is Level.THOROUGH and names_16_bits(case, module.text)
        self._reference: SpecReference | None = None
        self._probes_reference: SpecReference | None = None  # of the latest probe, like the next
        self._probing: tuple[Probe, Launcher] | None = None
        self._started, self._last_seconds = time.monotonic(), 0.0
        read = {
            name for expression in (*case.expect.values(), *case.masks.values()) for name in free_names(expression.text)
        }
        self.reference_follows_run = bool(read & {"after", "result", "stdout"})

    def run(self, change: Change, limit: int | None = None) -> Run:
        capture, is_first, started = self.context.capture, not self.launches, time.monotonic()
        mark = capture.mark()
        if change.probe and change.probe.second_call:
            run = self._second_call(change)
        else:
            run = self._launch(self.launcher_of(change), change, limit)
        if is_first:
            self.launcher.most_launches = launch_allowance(run.launches.count)
        elif run.error is None:  # what it printed would only repeat the first run's
            capture.forget_since(mark)
        self._last_seconds = time.monotonic() - started - run.launches.compile_seconds
        return run

    def _launch(self, launcher: Launcher, change: Change, limit: int | None, handover: Handover | None = None) -> Run:
        self.launches.append(launches := launcher.new_launches(change, limit))
        return launcher.run(change, launches, handover)

    def _second_call(self, change: Change) -> Run:
        handover = Handover()
        earlier = self._launch(self.launcher, replace(change, probe=None), None, handover)
        if earlier.error:
            return replace(earlier, change=change)
        run = self._launch(self.launcher_of(change), change, None, handover)
        run.earlier = earlier
        return run

    def launcher_of(self, change: Change) -> Launcher:
        """It has the tensors and the names of that run."""
        if change.probe is None:
            return self.launcher
        if self._probing is None or self._probing[0] != change.probe:
            self._probing = change.probe, under_probe(self.launcher, change.probe)
        return self._probing[1]

    @cached_property
    def freedom(self) -> Freedom:
        return freedom_of(self.case, self.tensors, self.reference_follows_run)

    def foresee(self, change: Change, like: Run) -> Run:
        run = self.launcher_of(change).foresee(change, like)
        require_same_frame(run, like)
        return run

    def followed(self, like: Run, *, with_kernels: bool) -> Run:
        if self.case.backend != "triton":
            raise Unsupported("only Triton's launches can be left out")
        from specrun.backends.triton.following import following

        launcher, change = copy.copy(self.launcher), Change(Filling(poison=Fill.ZERO), config=self.case.config)
        answers = {path: pair.got for path, pair in self.reference(like).comparable(like).items()}
        launcher.origins = Origins(answers, launch_allowance(like.launches.count))
        mark = self.context.capture.mark()
        with (
            following(launcher.origins.around_launch, leave_out=not with_kernels),
            warnings.catch_warnings(action="ignore"),
        ):
            run = launcher.run(change, launcher.new_launches(change, None))
        self.context.capture.forget_since(mark)
        if not launcher.origins.launches:
            raise Unsupported("a later call launches no kernel in a way that can be left out")
        return run

    def has_time_for_a_run(self) -> bool:
        spent = time.monotonic() - self._started
        return spent + 2 * self._last_seconds < PROBES_SHARE_OF_TIMEOUT * self.case.timeout

    def reference(self, run: Run) -> SpecReference:
        if run.change.probe:
            if self._probes_reference is None or self._probes_reference.run is not run:
                self._probes_reference = SpecReference(self.launcher_of(run.change), run)
            return self._probes_reference
        if self._reference is None or (self.reference_follows_run and self._reference.run is not run):
            self._reference = SpecReference(self.launcher, run)
        return self._reference

    def tolerance(self, output: str, run: Run) -> Tolerance:
        stated, probe = self._stated_tolerance(output, run), run.change.probe
        if probe is None or (probe.twin and not probe.values):
            return stated
        first = self._reference or self.reference(self.launcher.foresee(Change(), run))
        return leeway(stated, output, run, self.reference(run), first)

    def _stated_tolerance(self, output: str, run: Run) -> Tolerance:
        launcher = self.launcher_of(run.change)
        rules = applying(self.case.tolerance, launcher.case, self.target)
        rule = next((rule for rule in rules if rule.output is None or is_within(output, rule.output)), None)
        if rule is None:
            return Tolerance()
        reads_names = any(free_names(each.text) for each in rule.numbers.values())
        evaluate, layers = launcher.scope.evaluate, self._layers(run) if reads_names else ()
        numbers = {key: evaluate(f"tolerance.{key}", each, *layers, into=float) for key, each in rule.numbers.items()}
        try:
            return Tolerance(exact=rule.exact, **numbers)
        except ValueError as error:
            raise SpecError(f"tolerance: {error}", rule.at) from error

    def locate(self, file: str, line: int) -> Location:
        return self.scope.module.locate(file, line)

    def declared(self, output: str, run: Run) -> Form:
        keys = [key for key in self.case.results if is_within(output, key)]
        if not keys or (run.change.probe and run.change.probe.twin):
            return Form()
        written, evaluate = self.case.results[max(keys, key=len)], partial(self.scope.evaluate, f"tensors.{output}")
        dtype = evaluate(written.dtype, *self._layers(run), into=as_dtype) if written.dtype else None
        shape = evaluate(written.shape, *self._layers(run), into=as_shape) if written.shape else None
        return Form(dtype, shape)

    def assertions(self, run: Run) -> Iterator[Assertion]:
        return evaluate_assertions(self.launcher, run)

    def expects_special_values(self, output: str) -> bool:
        # `result` speaks of all its parts, but `result[0]` not of `result[1]`, nor `x` of `x.grad`.
        texts = [each.text.replace('"', "'") for each in self.case.asserts if _SPECIAL_VALUES.search(each.text)]
        return any(is_within(output, named) for text in texts for named in _NAMED_OUTPUT.findall(text))

    def idle_parts(self, run: Run) -> Iterator[str]:
        return idle_parts(self.case, self.target, run, self.reference(run) if self.has_reference else None)

    def _layers(self, run: Run) -> tuple[Names, ...]:
        names = ExpressionNames(self.launcher_of(run.change), run, torch.device("cpu"), upcast=False)
        return names.layers(names.before)
