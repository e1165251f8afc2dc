"""The elements of an `inout` tensor that the reference leaves alone keep their exact values, whatever the tolerance.

A cache is updated thousands of times, so damage that one step's tolerance hides adds up.
"""

from collections.abc import Iterator

from specrun.compare.mismatch import mismatch
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.untouched import left_alone, pair_of, same_values
from specrun.model.case import Role
from specrun.model.notes import Advice, waiver
from specrun.model.outcome import Finding, Kind

_HINTS = (
    Advice("check-mask", "mask the store, so that it reaches only the elements that are updated"),
    waiver("untouched"),
)


def check(subject: Subject, run: Run) -> Iterator[Finding]:
    reference = subject.reference(run)
    for name, tensor in run.tensors.items():
        if tensor.role is not Role.INOUT or not (pair := pair_of(reference, run, name)):
            continue
        after = run.after[name].to(tensor.content.device)
        changed = same_values(pair.want, tensor.content) & ~same_values(after, tensor.content)
        if changed.any():  # only then is it worth more evaluations of the reference
            changed &= left_alone(reference, run, name)
        if changed.any():
            state = "changed where the reference changes nothing"
            yield mismatch(Kind.VALUES, name, state, changed, after, tensor.content, (), _HINTS, ("was", "were"))
