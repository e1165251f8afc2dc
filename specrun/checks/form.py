"""What a call returns has the dtype and the shape that were declared, or else the dtype of its reference."""

from collections.abc import Iterator

import torch

from specrun.engine import outputs
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice, Weak
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught
from specrun.tensors import nested
from specrun.tensors.convert import name_of


def check(subject: Subject, run: Run) -> Iterator[Note]:
    for path, got in nested.tensors_by_path("result", run.result).items():
        dtype, shape = subject.declared(path, run)
        if dtype and got.dtype != dtype:
            yield Finding(Kind.DTYPE, f"{path}: has dtype {name_of(got.dtype)}, not {name_of(dtype)}", path)
        if shape is not None and got.shape != shape:
            yield Finding(Kind.SHAPE, f"{path}: has shape {list(got.shape)}, not {list(shape)}", path)
    if not subject.has_reference:
        return
    for key in subject.reference(run).stated:
        for path, got in _returned(key, run).items():
            if not subject.declared(path, run).dtype:
                yield from _against_reference(subject, run, path, got.dtype)


def _returned(key: str, run: Run) -> dict[str, torch.Tensor]:
    """Nothing for a part that is missing, which the check of values reports."""
    if key in run.after or not outputs.is_result(key):
        return {}
    try:
        return nested.tensors_by_path(key, outputs.select(key, run.result, run.after))
    except Caught:
        return {}


def _against_reference(subject: Subject, run: Run, path: str, dtype: torch.dtype) -> Iterator[Note]:
    reference = subject.reference(run)
    if reference.narrow is None:
        text = f"the dtype of {path} is unchecked, as its reference fails without upcasting"
        yield Weak("unknown-dtype", text, Advice("declare-result"))
    elif (right := reference.dtype_of(path)) and right != dtype:
        message = f"{path}: has dtype {name_of(dtype)}, but its reference has {name_of(right)}"
        hint = Advice("declare-dtype", facts={"output": path, "dtype": name_of(dtype)})
        yield Finding(Kind.DTYPE, message, path, hints=(hint,))
