"""No bit of an input changed."""

from collections.abc import Iterator

import torch

from specrun.compare.mismatch import mismatch
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.notes import Advice, Weak
from specrun.model.outcome import Finding, Kind
from specrun.tensors.coded import as_bytes
from specrun.tensors.convert import bits_of


def check(subject: Subject, run: Run) -> Iterator[Note]:
    for name, tensor in run.tensors.items():
        if tensor.role is Role.IN and (finding := _change_of(name, tensor.content, run.after[name])):
            yield finding
    for path, before, after, is_read_by_reference in run.arg_tensors:
        finding = _change_of(path, before, after)
        if finding and is_read_by_reference:
            yield finding
        elif finding:  # it may be a workspace, which only its author can say
            yield Weak("arg-changed", f"the arg {path} was changed, and nothing judges it", Advice("declare-arg"))


def _change_of(name: str, before: torch.Tensor, after: torch.Tensor) -> Finding | None:
    if after is before:
        return None
    before, after = as_bytes(before).to(after.device), as_bytes(after)
    if torch.equal(bits_of(after), bits_of(before)):
        return None
    changed = bits_of(after) != bits_of(before)
    hint = Advice("keep-input", facts={"name": name})
    state = "changed, though it is an input"
    return mismatch(Kind.INPUT_CHANGED, name, state, changed, after, before, hints=(hint,), verbs=("was", "were"))
