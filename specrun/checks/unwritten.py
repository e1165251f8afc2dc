"""Every element of an output was written: none still holds its poison."""

from collections.abc import Iterator

from specrun.compare.mismatch import mismatch
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind
from specrun.tensors.convert import rounded


def check(subject: Subject, run: Run) -> Iterator[Finding]:
    can_tell_the_right_values = run.poisoned and subject.has_reference and not subject.reference_follows_run
    pairs = subject.reference(run).comparable(run) if can_tell_the_right_values else {}
    for path, poisoned in run.poisoned.items():
        want = None
        if pair := pairs.get(path):
            want = rounded(pair.want.to(pair.got.device), pair.got.dtype).expand(pair.got.shape)
        hints = (Advice("check-mask", "check the grid and the mask of each store"),)
        yield mismatch(Kind.UNWRITTEN, path, "never written", poisoned, None, want, hints=hints, verbs=("was", "were"))
