"""An output that has no reference holds no NaN, and such a gradient no infinity either, unless something explains it.

An infinite output is only weak: the log-sum-exp of an empty row is one.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch

from specrun.compare import pattern
from specrun.engine import outputs
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.change import Fill
from specrun.model.notes import Advice, Weak, waiver
from specrun.model.outcome import Finding, Kind
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes
from specrun.tensors.convert import as_tensor, bits_of
from specrun.tensors.dead import without_dead_slots


def check(subject: Subject, run: Run) -> Iterator[Note]:
    judged = _paths_with_a_reference(subject, run)
    for path, got in _floats(run).items():
        if path in judged or not (special := _special(run, path, got)).any() or subject.expects_special_values(path):
            continue
        is_gradient = outputs.is_gradient(path, run.tensors)
        wrong = special if is_gradient else special & _wide(got).isnan()
        if wrong.any() and not _has_a_source_of_nan(subject, run):
            wrong &= _without_poison(subject, run, path, wrong)
            if wrong.any():
                yield _finding(path, wrong, "NaN or infinity" if is_gradient else "NaN")
                continue
        count = f"{int(special.sum())} of its {got.numel()} elements"
        yield Weak("unexplained-nan", f"{path} has NaN or infinity in {count}, and no reference says that it should")


def _finding(path: str, wrong: torch.Tensor, what: str) -> Finding:
    count = f"{int(wrong.sum())} of its {wrong.numel()} elements{pattern.describe(wrong)}"
    message = f"{path}: has {what} in {count}, and nothing says that it should"
    hints = (Advice("expect-nan", facts={"output": path}), waiver("finite"))
    return Finding(Kind.VALUES, message, path, hints=hints, error_map=pattern.error_map(wrong), code="unexplained-nan")


def _floats(run: Run) -> dict[str, torch.Tensor]:
    numbers = {path: as_tensor(leaf) for path, leaf in nested.leaves("result", run.result) if isinstance(leaf, float)}
    not_outputs = [name for name, tensor in run.tensors.items() if tensor.role in (Role.IN, Role.SCRATCH)]
    produced = (run.produced | numbers).items()
    return {path: got for path, got in produced if got.is_floating_point() and path not in not_outputs}


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    """torch can do little with float8."""
    return tensor.float() if tensor.itemsize == 1 else tensor


def _special(run: Run, path: str, got: torch.Tensor) -> torch.Tensor:
    """The elements that the run has made NaN or infinite."""
    special, tensor = ~_wide(got).isfinite(), run.tensors.get(path)
    if tensor and tensor.role is Role.INOUT:
        special &= bits_of(got) != bits_of(tensor.content.to(got.device))
    if path in run.poisoned:
        special &= ~run.poisoned[path]
    return special


def _has_a_source_of_nan(subject: Subject, run: Run) -> bool:
    """An input that holds NaN or is empty, or a reference that gives NaN for another output."""
    inputs = [without_dead_slots(each) for each in run.tensors.values() if each.role in (Role.IN, Role.INOUT)]
    if any(not tensor.numel() for tensor in inputs):
        return True
    others = nested.tensors_by_path("", (run.args, subject.reference(run).values if subject.has_reference else None))
    floats = (
        each
        for each in (*inputs, *map(as_bytes, others.values()))
        if each.is_floating_point() and each.layout == torch.strided
    )
    return any(_wide(each).isnan().any() for each in floats)


def _without_poison(subject: Subject, run: Run, path: str, wrong: torch.Tensor) -> torch.Tensor:
    """Where buffers may stay unwritten, a copy of one holds NaN that is specrun's own."""
    if subject.makes("unwritten"):
        return wrong
    again = subject.run(replace(run.change, filling=replace(run.change.filling, poison=Fill.ZERO)))
    got = None if again.error else _floats(again).get(path)
    if got is None or got.shape != wrong.shape or not any(again.guarded.values()):
        return torch.zeros_like(wrong)
    return ~_wide(got).isfinite().to(wrong.device)


def _paths_with_a_reference(subject: Subject, run: Run) -> set[str]:
    """By identity too, since `result[-1]` and `result.lse` are other names for a part of the result."""
    pairs = subject.reference(run).comparable(run) if subject.has_reference else {}
    compared = {id(pair.got) for pair in pairs.values()}
    return {*pairs, *(path for path, got in run.produced.items() if id(got) in compared)}
