"""Finds why values are wrong, by running again with one thing changed."""

from dataclasses import replace

from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.engine.judge import Judge
from specrun.engine.run import Change, Run
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import DeviceFault
from specrun.model.target import Mode
from specrun.subjects.spec.subject import SpecSubject
from specrun.tensors.fills import Fill, Filling
from specrun.tensors.layouts import geometry

MOST_SUSPECTS = 12


class Diagnosis:
    def __init__(self, subject: SpecSubject, judge: Judge, run: Run) -> None:
        self.subject, self.judge, self.run = subject, judge, run
        self.change, self.filling = run.change, run.change.filling

    def explain(self, findings: list[Finding]) -> list[Finding]:
        """The same findings, with the cause first if one is found."""
        first, *rest = findings
        if any(finding.kind not in (Kind.VALUES, Kind.ASSERT) for finding in findings):
            return findings
        if self._differs(self.change):
            hint = "another run gave other values: look for a race, or for state that is kept between calls"
            return [replace(first, hints=(hint, *first.hints)), *rest]
        if cause := self._uninitialised_read(first) or self._stray_read(first):
            return [cause, *(replace(finding, hints=()) for finding in findings)]
        if self.filling != Filling():  # so the first run passed, and the fills are not what made the difference
            hint = "the first run was right and a later one is not: is state kept between calls, outside `tensors`?"
            return [replace(first, hints=(hint, *first.hints)), *rest]
        if cause_in_words := self._layout():
            return [replace(first, message=f"{first.message}; {cause_in_words}", hints=()), *rest]
        return findings

    def _uninitialised_read(self, symptom: Finding) -> Finding | None:
        poisoned = [name for name, was_poisoned in self.run.guarded.items() if was_poisoned]
        if not poisoned or not self._differs(self._with(poison=Fill.ZERO)):
            return None
        output = symptom.output or "the result"
        source = f": {poisoned[0]}" if len(poisoned) == 1 and poisoned[0] != output else ""
        message = f"{output}: depends on uninitialised memory, which is read before it is written{source}"
        details = (f"these start uninitialised: {', '.join(poisoned)}",) if len(poisoned) > 1 else ()
        hint = "to add to a tensor, start it from `values` in the spec, or from torch.zeros in a call"
        return Finding(Kind.UNINITIALISED, message, symptom.output, details=details, hints=(hint,))

    def _stray_read(self, symptom: Finding) -> Finding | None:
        """The interpreter has seen every address already."""
        if self.subject.context.runs_on.mode is not Mode.GPU or not self._differs(self._with(guards=Fill.ZERO)):
            return None
        suspects = list(self.run.guarded)[:MOST_SUSPECTS]
        read = [name for name in suspects if self._differs(self._with(zero_around=frozenset({name})))]
        message = (
            f"{' and '.join(read) or 'a tensor'}: is read out of bounds; "
            f"{symptom.output or 'the result'} changes with what lies around its elements"
        )
        hint = "check the mask and the strides of each load; --spec-target interpreter gives the line and the address"
        return Finding(Kind.STRAY_READ, message, read[0] if read else None, hints=(hint,))

    def _layout(self) -> str | None:
        tensors = self.subject.tensors.values()
        laid_out = [each for each in tensors if each.geometry != geometry(each.geometry.shape, "contiguous")]
        if not laid_out:
            return None
        plain = self._run(replace(self.change, contiguous=True))
        if plain.error or self.judge.judge(plain).findings:
            return None
        if any(tensor.geometry.far_pitch for tensor in laid_out):
            return "right when the rows lie close, so an offset overflows int32"
        assumed = "alignment" if all(tensor.geometry.misalignment for tensor in laid_out) else "a stride"
        return f"right on contiguous tensors, so {assumed} is assumed"

    def _with(self, **changes: object) -> Change:
        return replace(self.change, filling=replace(self.filling, **changes))  # type: ignore[arg-type]

    def _run(self, change: Change) -> Run:
        run = self.subject.rerun(change)
        if isinstance(run.error, DeviceFault):
            raise run.error
        return run

    def _differs(self, change: Change) -> bool:
        """By more than rounding, which the order of atomics alone can change."""
        other = self._run(change)
        mine, theirs = self.run.produced, other.produced
        return other.error is None and any(
            compare(path, theirs[path], mine[path], Tolerance()).finding for path in mine.keys() & theirs.keys()
        )
