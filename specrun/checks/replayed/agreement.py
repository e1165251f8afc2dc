"""An autotune config leaves what the test's own config leaves, but for rounding."""

import math
from collections.abc import Iterator
from functools import cache

import torch

from specrun.checks.replayed.differences import apart, distance, draws_tickets, precision_of, rms, widened
from specrun.compare.mismatch import mismatch
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Replayed, Start
from specrun.model.change import Change, Nudge
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import Kind
from specrun.tensors.convert import are_identical, bits_of

_NUDGES = 3
_ROOM = 4  # times what nudging the inputs does to an element
_HINT = Advice(
    "check-mask", "one of the two is wrong: check each mask and the grid for a size that the block does not divide"
)
_UNLIKE = "whether autotune configs agree: "


def check(subject: Replayed, run: Run) -> Iterator[Note]:
    first = subject.first
    if run is first:
        return
    precision = precision_of(subject)
    nudged = cache(lambda: [subject.run(Change(nudge=Nudge(precision / 2, seed))) for seed in range(_NUDGES)])
    for start in subject.starts:
        name = start.name
        got, want = run.after[name], first.after[name]
        if are_identical(got, want) or not apart(got, want, precision).any():
            continue
        wrong = _beyond_rounding(got, want, precision, [each.after[name] for each in nudged() if not each.error])
        if start.unwritten is not None:
            left_by_one = run.still_unwritten[name] != first.still_unwritten[name]
            wrong |= left_by_one & (bits_of(got) != bits_of(want))
        if not wrong.any():
            continue
        if draws_tickets(subject):
            text = f"{_UNLIKE}the kernel uses the result of an atomic_add, which depends on the schedule"
            yield NotChecked("draws-tickets", text)
        elif _holds_parts(start, run, first, precision):
            yield NotChecked("partial-results", f"{_UNLIKE}{name} holds partial results, as many as the config makes")
        else:
            details = [f"`want` is from the {subject.first_config} that the test used"]
            if (left := run.still_unwritten.get(name)) is not None and (left & wrong).any():
                details.append(f"this config never writes {int((left & wrong).sum())} of them, shown as 0")
            state, verbs = "between two configs", ("differs", "differ")
            yield mismatch(Kind.VALUES, name, state, wrong, got, want, tuple(details), (_HINT,), verbs)


def _beyond_rounding(
    got: torch.Tensor, want: torch.Tensor, precision: float, nudged: list[torch.Tensor]
) -> torch.Tensor:
    """A sum that cancels, or a choice between near ties, moves further when its inputs are rounded otherwise."""
    if not nudged:
        return apart(got, want, precision)
    if not got.is_floating_point():
        wrong = apart(got, want, precision)
        most = max(int(apart(each, want, precision).sum()) for each in nudged)
        return wrong if int(wrong.sum()) > 2 * most else torch.zeros_like(wrong)
    noise = torch.stack([distance(each, want) for each in nudged]).amax(0)
    return apart(got, want, precision, _ROOM * noise.clamp_min(float(noise.mean())))


def _holds_parts(start: Start, run: Run, first: Run, precision: float) -> bool:
    """Whether the tensor is a workspace with a result for each block, or each split, to be combined later."""
    mine, theirs = _written(start, run), _written(start, first)
    got, want = run.after[start.name], first.after[start.name]
    counts, both = (int(mine.sum()), int(theirs.sum())), mine & theirs
    if counts[0] == counts[1] or 2 * int((apart(got, want, precision) & both).sum()) < max(1, int(both.sum())):
        return False
    grids = [run.grid, first.grid]
    sizes = [*zip(*grids, strict=True), tuple(map(math.prod, grids))]
    if any(counts[0] * other == counts[1] * own for own, other in sizes):
        return True
    sums = [float(widened(values).masked_fill(~kept, 0).sum()) for values, kept in ((got, mine), (want, theirs))]
    return abs(sums[0] - sums[1]) <= precision * rms(want) * math.sqrt(max(counts))


def _written(start: Start, run: Run) -> torch.Tensor:
    changed = bits_of(run.after[start.name]) != bits_of(start.values)
    return changed if start.unwritten is None else changed & ~run.still_unwritten[start.name]
