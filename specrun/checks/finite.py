"""An output that has no reference holds no NaN and no infinity."""

from collections.abc import Iterator

from specrun.engine import outputs
from specrun.engine.check import Weak
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.tensors.convert import as_tensor, bits_of


def check(subject: Subject, run: Run) -> Iterator[Weak]:
    judged = _paths_with_a_reference(subject, run)
    numbers = {path: as_tensor(leaf) for path, leaf in outputs.leaves("result", run.result) if isinstance(leaf, float)}
    for path, got in (run.produced | numbers).items():
        tensor = run.tensors.get(path)
        if path in judged or not got.is_floating_point() or (tensor and tensor.role in (Role.IN, Role.SCRATCH)):
            continue
        special = ~got.double().isfinite()
        if tensor and tensor.role is Role.INOUT:
            special &= bits_of(got) != bits_of(tensor.content.to(got.device))
        if path in run.poisoned:
            special &= ~run.poisoned[path]
        if special.any() and not subject.expects_special_values(path):
            count = f"{int(special.sum())} of its {got.numel()} elements"
            yield Weak(f"{path} has NaN or infinity in {count}, and no reference says that it should")


def _paths_with_a_reference(subject: Subject, run: Run) -> set[str]:
    """By identity too, since `result[-1]` and `result.lse` are other names for a part of the result."""
    pairs = subject.reference(run).comparable(run) if subject.has_reference else {}
    compared = {id(pair.got) for pair in pairs.values()}
    return {*pairs, *(path for path, got in run.produced.items() if id(got) in compared)}
