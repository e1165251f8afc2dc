"""Finds the gross errors that a probe's leeway hides.

In 16 bits, one rounding of a large value may exceed a whole output that does not grow with it, such as a tanh. So
the leeway admits even zeros there. Only a run without rounding can tell whether such an error is a fault.
"""

from dataclasses import dataclass, replace

import torch

from specrun.checks import logic
from specrun.compare.errors import is_well_within
from specrun.engine.counted import defined
from specrun.engine.leeway import gross_error
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe, Widening
from specrun.model.signals import Unsupported


@dataclass(frozen=True)
class Hidden:
    """The elements of one output that are far off."""

    path: str
    where: torch.Tensor
    got: torch.Tensor
    error: torch.Tensor

    def stays_in(self, subject: Subject, wide: Run) -> bool:
        pair = subject.reference(wide).comparable(wide).get(self.path)
        if pair is None or pair.got.shape != self.where.shape:
            return False
        moved = pair.got.detach().to(self.where.device)[self.where].double() - self.got
        return bool((moved.abs() < self.error / 2).any())


def hidden_errors(subject: Subject, first: Run, run: Run) -> list[Hidden]:
    """For a probe's run that has passed."""
    assert run.change.probe
    if run.change.probe.growth <= 1:
        return []
    found = []
    masks: dict[str, torch.Tensor] = {}  # made only if an output needs them
    for path, pair in subject.reference(run).comparable(run).items():
        if not pair.got.is_floating_point() or pair.want.is_complex():
            continue
        tolerance = subject.tolerance(path, run)
        gross = gross_error(pair, run, subject.reference(first))
        if gross >= (tolerance.atol or 0):
            continue
        masks = masks or defined(subject, run)
        among = masks[path]
        if is_well_within(pair.got, pair.want, replace(tolerance, atol=gross), among):
            continue
        got, want = pair.got.detach(), pair.want.to(pair.got.device)
        error = (got.double() - want).abs_()
        where = among & (error > gross + (tolerance.rtol or 0) * want.abs())
        if where.any():
            found.append(Hidden(path, where, got[where].double(), error[where]))
    return found


def without_rounding(subject: Subject, first: Run, probe: Probe, hidden: list[Hidden]) -> Probe:
    """Raises `Unsupported` if its run could not settle the matter."""
    # Either may stand for a rounding to integers, which no wider run takes out.
    if not all(subject.tolerance(each.path, first).is_default for each in hidden):
        raise Unsupported("an error is gross, but within the stated tolerance scaled to these values", "stated-bound")
    if first.launches.roundings.integer_dots or not subject.makes("logic"):
        raise Unsupported("an error is gross, but may be the rounding of these values", "still-rounds")
    widening = Widening(32, disguise=logic.disguise_of(first, 32))
    return replace(probe, words=f"{probe.words}, and all rounding taken out", widening=widening)
