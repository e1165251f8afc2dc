"""How a neighbour is judged, in the process that runs kernels.

The reference goes first, and on the host: what it refuses is never launched. Then come the ordinary checks. But a
tolerance was chosen for the listed inputs, so a wrong value counts only if it is gross, as on a probe's inputs.
"""

import copy
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from specrun.backends.compiler_rounding import without_blame_for_the_compiler
from specrun.backends.launch import observing
from specrun.checks.explain import explain
from specrun.checks.probes.layouts import turn_for_gigabytes
from specrun.checks.probes.trial import mismatches
from specrun.engine import exceptions, outputs
from specrun.engine.check import RefusedOnTheDevice
from specrun.engine.counted import counted, defined
from specrun.engine.run import Run
from specrun.engine.verdict import verdict
from specrun.model.change import Change, Counting, Probe
from specrun.model.checks import CHECKS, Level
from specrun.model.exploring import Move
from specrun.model.outcome import Kind, Outcome, Verdict
from specrun.model.signals import SpecError
from specrun.model.target import Mode
from specrun.search.explorer import Visit
from specrun.search.sightings import CaseSurvey, Clues, Sighting
from specrun.subjects.executor.reference import EvaluatedReference
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.tensors import nested
from specrun.tensors.convert import name_of
from specrun.tools.explore.watching import Indexing, LaunchNotes
from specrun.tools.score.children import reached

# These judge the spec, or say what holds for its own inputs.
_FOR_THE_LISTED_CASE = {"assert", "ir", "resources", "vacuous", "upcast", "bypass", "finite"}
_COSTLY = {"logic", *(each.name for each in CHECKS if each.file.startswith("probes."))}
_MAY_REACH_NEW_CODE = (Move.SIZE, Move.ARGUMENT, Move.VALUES, Move.SHAPE)
_AS_A_PROBE = Change(probe=Probe(""))


@dataclass
class VisitJudge:
    """`describe` adds to a sighting what only a spec or only a function can tell."""

    visit: Visit
    describe: Callable[[Any, Sighting, Run | None], Sighting]

    def outcome(self, judged: Callable[[Callable[[Any], Outcome]], Outcome]) -> Outcome:
        """`judged` loads the neighbour anew, and hands it to a judge."""
        self._seen, self._on_gpu = Sighting(), False
        outcome = without_blame_for_the_compiler(lambda: judged(self._judge))
        visit, seen = self.visit, self._seen
        may_be_new = not visit.path or any(step.move in _MAY_REACH_NEW_CODE for step in visit.path)
        if outcome.verdict is Verdict.PASSED and not outcome.spoils_process and may_be_new and not visit.is_close:
            rerun, coverage = reached(lambda: judged(_run_once), on_gpu=self._on_gpu)
            seen, outcome = replace(seen, coverage=coverage), replace(outcome, spoils_process=rerun.spoils_process)
        # With no launches, the compiler is not asked about what was refused.
        launches = 0 if outcome.verdict is Verdict.SKIPPED else outcome.launches
        return replace(outcome, workload=seen, launches=launches, warnings=(), weaknesses=(), unchecked=())

    def _judge(self, subject: ExecutedSubject) -> Outcome:
        visit, self._on_gpu = self.visit, subject.runs_on.mode is Mode.GPU
        moves = {step.move for step in visit.path}
        if not subject.has_reference:
            return Outcome(Verdict.SKIPPED, reason="no reference says what is right for other inputs")
        left_out = _FOR_THE_LISTED_CASE | (set() if visit.is_close else _COSTLY)
        left_out |= {"form"} if Move.DTYPE in moves else set()
        subject.checks = [each for each in subject.checks if each.listed.name not in left_out]
        if Move.FAR in moves:  # the reference has taken these values already
            with turn_for_gigabytes(subject, subject.blank_run().launches):
                return self._verdict(subject, None)
        inputs = subject.executor.foresee(_AS_A_PROBE, subject.blank_run())
        try:
            if visit.start and not self._reference_accepts(subject, inputs, visit.start):
                return Outcome(Verdict.SKIPPED)
        except RefusedOnTheDevice:
            return Outcome(Verdict.SKIPPED, spoils_process=True)
        outcome = self._verdict(subject, inputs)
        if not visit.start and outcome.verdict is Verdict.PASSED and not subject.reference_follows_run:
            self._find_the_references_device(subject, inputs)
        return outcome

    def _verdict(self, subject: ExecutedSubject, inputs: Run | None) -> Outcome:
        notes = LaunchNotes(subject)
        try:
            with observing(notes.note):
                outcome = self._withheld_strays(subject) or verdict(subject, explain)
        finally:  # a device fault may cut it short, and is held against the same preconditions
            self._seen = self.describe(subject, notes.sighting(self._seen), inputs)
        if not self._is_within_rounding(subject, outcome):
            return outcome
        # The failure has kept the later checks from their turn.
        subject.checks = [each for each in subject.checks if each.listed.name not in ("values", "logic")]
        return verdict(subject, explain)

    def _withheld_strays(self, subject: ExecutedSubject) -> Outcome | None:
        """On a GPU a neighbour is traced first. Made for real, a stray access could cost the process its device."""
        if self._on_gpu and self.visit.path and subject.makes("bounds"):
            return subject.failure_by_strays(Change())
        return None

    def _find_the_references_device(self, subject: ExecutedSubject, inputs: Run) -> None:
        for device in dict.fromkeys((torch.device("cpu"), subject.executor.device)):
            with suppress(SpecError):
                with Indexing((), Clues()) as indexing:
                    reference = _reference_on(device, subject, inputs)
                self._note(reference, indexing)
                self._seen = replace(self._seen, reference_device=device.type)
                return

    def _note(self, reference: EvaluatedReference, indexing: Indexing) -> None:
        results = [value for key, value in reference.values.items() if outputs.is_result(key)]
        self._seen = replace(
            self._seen,
            results=tuple(tuple(each.shape) for each in nested.tensors_in(results)),
            trims=indexing.trims,
            overwrites=indexing.overwrites,
            broadcasts=frozenset(indexing.broadcasts),
            overshoots=frozenset(indexing.overshoots),
        )

    def _reference_accepts(self, subject: ExecutedSubject, inputs: Run, start: Sighting) -> bool:
        assert start.survey
        if not start.reference_device:
            return True
        device = torch.device("cpu") if start.reference_device == "cpu" else subject.executor.device
        try:
            with Indexing(self.visit.path, start.survey.clues) as indexing:
                reference = _reference_on(device, subject, inputs)
        except SpecError:
            return False
        for key, want in reference.values.items():
            is_whole = key in subject.tensors and key not in subject.executor.definition.masked
            if is_whole and getattr(want, "shape", ()) not in ((), subject.tensors[key].geometry.shape):
                return False
        self._note(reference, indexing)
        return not indexing.has_wrapped and not reference.casts_out_of_range

    def _is_within_rounding(self, subject: ExecutedSubject, outcome: Outcome) -> bool:
        if outcome.verdict is not Verdict.FAILED or any(each.kind is not Kind.VALUES for each in outcome.findings):
            return False
        change = outcome.findings[0].change or Change()
        if change.probe and not change.widening:  # a probe has been lenient already
            return False
        countings = {step.counting for step in self.visit.path}
        counting = Counting.TIES if countings & {None, Counting.TIES} else Counting.STEADY
        run = subject.run(replace(change, traced=False, probe=Probe("", counting=counting)))
        if run.error:
            return exceptions.met_a_limit(subject, run)
        # Where the author's own values may tie or be zero, the reference says which side of a step is right.
        counts_steps = None in countings and not subject.reference(run).leaves_ties_open
        return not any(mismatches(subject, run, (defined if counts_steps else counted)(subject, run)))


def _run_once(subject: ExecutedSubject) -> Outcome:
    subject.run(Change())
    return Outcome(Verdict.PASSED)


def surveyed(subject: ExecutedSubject, clues: Clues, scalars: Mapping[str, object]) -> CaseSurvey:
    """As far as a spec and a function are alike."""
    return CaseSurvey(
        shapes={name: each.geometry.shape for name, each in subject.tensors.items()},
        dtypes={name: name_of(each.coded or each.dtype) for name, each in subject.tensors.items()},
        scalars=scalars,
        open_values=frozenset(subject.freedom.values),
        open_layouts=frozenset(subject.freedom.layouts),
        clues=clues,
        configs=tuple(label for first in subject.launches[:1] for label in first.configs[:1]),
        follows_run=subject.reference_follows_run,
    )


def _reference_on(device: torch.device, subject: ExecutedSubject, inputs: Run) -> EvaluatedReference:
    """Before any run, and on no other device."""
    executor = copy.copy(subject.executor)
    executor.reference_device = device
    with warnings.catch_warnings(action="ignore"):
        return EvaluatedReference(executor, inputs)


def level_for(visit: Visit, level: Level) -> Level:
    return level if visit.is_close or level is Level.BASIC else Level.STANDARD
