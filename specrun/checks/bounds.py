"""Nothing was written before, after or between the elements of a tensor."""

from collections.abc import Iterator

from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind


def check(subject: Subject, run: Run) -> Iterator[Finding]:
    for name, geometry, damage in run.overwritten:
        count = "1 element was" if damage.count == 1 else f"{damage.count} elements were"
        if damage.reaches_edge:
            count = f"at least {count}"
        sides = dict.fromkeys(geometry.side_of(offset) for offset in (damage.first, damage.last))
        message = f"{name}: {count} written out of bounds, {' and '.join(sides)}"
        detail = (
            f"the guard zone changed from offset {damage.first} to {damage.last}; "
            f"the tensor has shape {list(geometry.shape)} and strides {list(geometry.strides)}"
        )
        hint = Advice("check-mask", "check the mask of each store, and the grid")
        if any(0 <= offset < geometry.span for offset in (damage.first, damage.last)):
            hint = Advice("check-strides", "check the strides and the mask of each store")
        yield Finding(Kind.STRAY_WRITE, message, name, details=(detail,), hints=(hint,))
