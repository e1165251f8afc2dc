"""Findings about memory: guard zones, inputs and poison."""

import torch

from specrun.compare.values import mismatch
from specrun.model.outcome import Finding, Kind
from specrun.tensors.convert import bits_of
from specrun.tensors.guarded import Damage
from specrun.tensors.layouts import Geometry


def stray_write(name: str, geometry: Geometry, damage: Damage) -> Finding:
    count = f"{'at least ' * damage.reaches_edge}{_elements(damage.count)}"
    sides = dict.fromkeys(side_of(offset, geometry) for offset in (damage.first, damage.last))
    message = f"{name}: {count} {'was' if damage.count == 1 else 'were'} written out of bounds, {' and '.join(sides)}"
    detail = (
        f"the guard zone changed from offset {damage.first} to {damage.last}; "
        f"the tensor has shape {list(geometry.shape)} and strides {list(geometry.strides)}"
    )
    between = any(0 <= offset < geometry.span for offset in (damage.first, damage.last))
    hint = "check the strides and the mask of each store" if between else "check the mask of each store, and the grid"
    return Finding(Kind.STRAY_WRITE, message, name, details=(detail,), hints=(hint,))


def side_of(offset: int, geometry: Geometry) -> str:
    if offset < 0:
        return "before its start"
    return "past its end" if offset >= geometry.span else "between its elements"


def changed_input(name: str, after: torch.Tensor, before: torch.Tensor) -> Finding | None:
    before = before.to(after.device)
    if torch.equal(bits_of(after), bits_of(before)):
        return None
    changed = bits_of(after) != bits_of(before)
    hint = f"if that is meant, name {name} in `expect`, or give it `role: scratch`"
    state = "changed, though it is an input"
    return mismatch(Kind.INPUT_CHANGED, name, state, changed, after, before, hints=(hint,), verbs=("was", "were"))


def unwritten(name: str, poisoned: torch.Tensor, want: torch.Tensor | None) -> Finding:
    hint = "check the grid and the mask of each store"
    return mismatch(Kind.UNWRITTEN, name, "never written", poisoned, None, want, hints=(hint,), verbs=("was", "were"))


def _elements(count: int) -> str:
    return f"{count} element{'s' * (count != 1)}"
