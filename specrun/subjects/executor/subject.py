"""A subject that the executor runs. A spec's case and a function are such subjects."""

import copy
import gc
import warnings
from abc import abstractmethod
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from specrun.backends.launch import observing
from specrun.backends.protocol import Backend, Depth, Launches
from specrun.checks import active_checks
from specrun.compare.tolerance import Tolerance
from specrun.conditions.rules import waivers
from specrun.engine.exceptions import unexpected, with_remark
from specrun.engine.leeway import leeway
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Case
from specrun.model.change import Change, Fill, Filling, Probe
from specrun.model.location import Location
from specrun.model.outcome import Outcome, Verdict
from specrun.model.signals import DeviceFault, Unsupported
from specrun.model.sizes import Workload
from specrun.subjects.context import Context
from specrun.subjects.executor.definition import Definition
from specrun.subjects.executor.executor import Executor
from specrun.subjects.executor.handover import Handover
from specrun.subjects.executor.origins import Origins
from specrun.subjects.executor.probing import launch_allowance, require_same_frame, under_probe
from specrun.subjects.executor.reference import EvaluatedReference
from specrun.subjects.isolation import recompiling_freely
from specrun.util.progress import on_the_clock

PROBES_SHARE_OF_TIMEOUT = 0.5  # the rest wait for `search/overtime.py`, so that no case times out for their sake
MUCH_MEMORY = 2**24  # bytes


class ExecutedSubject(Subject):
    workload: Workload | None = None  # of the first run, if other sizes are to be tried
    gets_every_probe = False  # even if it then times out

    def __init__(self, case: Case, definition: Definition, context: Context, backend: Backend, depth: Depth) -> None:
        """`case` gives the seed, the waivers, the timeout and the configs to hold to."""
        self.case, self.context, self.backend = case, context, backend
        self.target, self.runs_on, self.level = context.target, context.runs_on, context.settings.level
        waived = waivers(case, self.target, self.level)
        self.checks = active_checks(self.level, waived)
        self.is_call, self.has_reference = definition.is_call, bool(definition.outputs)
        self.seed = case.seed_under(context.settings.seed)
        self.executor = Executor(definition, context, backend, depth, self.seed, frozenset(waived))
        self.tensors = self.executor.tensors
        self.launches: list[Launches] = []  # of every run so far
        self._reference: EvaluatedReference | None = None
        self._probes_reference: EvaluatedReference | None = None  # of the latest probe, like the next
        self._probing: tuple[Probe, Executor] | None = None
        self._traces_all = self._has_raised = False
        self._started, self._last_seconds = on_the_clock(), 0.0

    @property
    def size(self) -> int:
        """The bytes of its tensors, without their gaps."""
        return sum(each.geometry.count * each.dtype.itemsize for each in self.tensors.values())

    @property
    def is_large(self) -> bool:
        return self.size > MUCH_MEMORY

    def note_shortage(self, error: BaseException) -> None:
        self.executor.shortages.append(str(error))

    def shortage(self) -> str | None:
        """If a small one is refused memory, a probe's values or the machine are the cause, and not its size."""
        return self.executor.shortages[0] if self.executor.shortages and self.is_large else None

    @abstractmethod
    def stated_tolerance(self, output: str, run: Run) -> Tolerance:
        """The author's, which is meant for ordinary values."""

    def run(self, change: Change, limit: int | None = None) -> Run:
        """To the checks, a kernel that the case holds to one config is not tuned at all."""
        configs = tuple(dict.fromkeys((*self.case.configs, *change.configs)))
        run = self._run(replace(change, configs=configs), limit)
        if not change.configs:
            run.change = change
        return run

    def failure_by_strays(self, change: Change) -> Outcome | None:
        """Makes that run with all its launches traced, so that on a GPU a stray access is withheld."""
        self._traces_all = True
        try:
            run = self.run(replace(change, traced=True))
        finally:
            self._traces_all = False
        if run.launches.trace and run.launches.trace.strays:
            strays = tuple(replace(each, check="bounds", change=change) for each in run.launches.trace.strays)
            return with_remark(Outcome(Verdict.FAILED, strays))
        return unexpected(self, replace(run, change=change)) if isinstance(run.error, DeviceFault) else None

    def blank_run(self) -> Run:
        """The case's tensors, on which nothing has been launched."""
        return Run(Change(), self.tensors, self.executor.new_launches(Change(), None))

    def _run(self, change: Change, limit: int | None) -> Run:
        capture, is_first, started = self.context.capture, not self.launches, on_the_clock()
        mark = capture.mark()
        if change.probe and change.probe.second_call:
            run = self._second_call(change)
        else:
            run = self._launch(self.executor_of(change), change, limit)
        if is_first:
            self.executor.most_launches = launch_allowance(run.launches.count)
        elif run.error is None or change.widening:  # what it printed would only repeat the first run's
            capture.forget_since(mark)
        self._has_raised |= run.error is not None
        self._last_seconds = on_the_clock() - started - run.launches.compile_seconds
        return run

    def _launch(self, executor: Executor, change: Change, limit: int | None, handover: Handover | None = None) -> Run:
        is_first = not self.launches
        self.launches.append(launches := executor.new_launches(change, limit))
        launches.traces_all = self._traces_all
        with nullcontext() if is_first else recompiling_freely():
            return executor.run(change, launches, handover)

    def _second_call(self, change: Change) -> Run:
        handover = Handover(change.probe.kept if change.probe else ())
        earlier = self._launch(self.executor, replace(change, probe=None), None, handover)
        if earlier.error:
            return replace(earlier, change=change)
        run = self._launch(self.executor_of(change), change, None, handover)
        run.earlier = earlier
        return run

    def executor_of(self, change: Change) -> Executor:
        """It has the tensors and the names of that run."""
        if change.probe is None:
            return self.executor
        if self._probing is None or self._probing[0] != change.probe:
            self.forget_probe()
            if self._reference and self.is_large and not change.widening:
                self._reference.forget_narrow()
            self._probing = change.probe, under_probe(self.executor, change.probe)
        return self._probing[1]

    def forget_probe(self) -> None:
        self._probing = self._probes_reference = None
        if self._has_raised and self.is_large:  # an error's frames hold its run, which holds the error
            self._has_raised = False
            gc.collect()

    def foresee(self, change: Change, like: Run) -> Run:
        run = self.executor_of(change).foresee(change, like)
        require_same_frame(run, like)
        return run

    def followed(self, like: Run, *, with_kernels: bool) -> Run:
        if not self.backend.shows_launches:
            raise Unsupported("this backend cannot leave launches out", "backend")
        executor, change = copy.copy(self.executor), Change(Filling(poison=Fill.ZERO), configs=self.case.configs)
        answers = {path: pair.got for path, pair in self.reference(like).comparable(like).items()}
        executor.origins = Origins(answers, launch_allowance(like.launches.count))
        mark = self.context.capture.mark()
        with (
            observing(partial(executor.origins.around_launch, leave_out=not with_kernels)),
            warnings.catch_warnings(action="ignore"),
            recompiling_freely(),
        ):
            run = executor.run(change, executor.new_launches(change, None))
        self.context.capture.forget_since(mark)
        if not executor.origins.launches:
            raise Unsupported("a later call launches no kernel in a way that can be left out", "no-later-launch")
        return run

    def has_time_for_a_run(self) -> bool:
        spent = on_the_clock() - self._started
        return self.gets_every_probe or spent + 2 * self._last_seconds < PROBES_SHARE_OF_TIMEOUT * self.case.timeout

    def reference(self, run: Run) -> EvaluatedReference:
        if run.change.probe:
            if self._probes_reference is None or self._probes_reference.run is not run:
                self._probes_reference = None  # or two large references would be alive at once
                self._probes_reference = EvaluatedReference(self.executor_of(run.change), run)
                self.reference_reduces |= self._probes_reference.reduces
            return self._probes_reference
        if self._reference is None or (self.reference_follows_run and self._reference.run is not run):
            self._reference = EvaluatedReference(self.executor, run)
        return self._reference

    def tolerance(self, output: str, run: Run) -> Tolerance:
        stated, probe = self.stated_tolerance(output, run), run.change.probe
        if probe is None or (probe.widening and not probe.values):
            return stated
        first = self._reference or self.reference(self.executor.foresee(Change(), run))
        return leeway(stated, output, run, self.reference(run), first)

    def locate(self, file: str, line: int) -> Location:
        return self.executor.definition.locate(file, line)
