"""The case could have failed: it compared something, with something other than itself."""

from collections.abc import Iterator

from specrun.engine.check import Weak
from specrun.engine.run import Run
from specrun.engine.subject import Subject


def check(subject: Subject, run: Run) -> Iterator[Weak]:
    yield from map(Weak, subject.idle_parts(run))
    if subject.is_call and not run.launches.count:
        yield Weak("the call launched no kernel")
    is_empty_by_design = any(not tensor.geometry.count for tensor in run.tensors.values())
    if run.masks and not is_empty_by_design and not _counts_anything(subject, run):
        yield Weak(f"the mask of {next(iter(run.masks))} is false everywhere, so no element was compared")
    if not subject.has_reference:
        return
    reference = subject.reference(run)
    if reference.launched and reference.launched == run.launched:
        yield Weak("the reference launches the same kernels on the same sizes, so it is compared with itself")
    for path, got, want in reference.comparable(run).values():
        if not got.numel() and not want.ndim and not is_empty_by_design:
            yield Weak(f"{path} is empty, so nothing was compared with its scalar reference")


def _counts_anything(subject: Subject, run: Run) -> bool:
    """An empty mask is right where a count that is compared too says that nothing was found."""
    compared = subject.reference(run).comparable(run) if subject.has_reference else {}
    return any(mask.any() for mask in run.masks.values()) or any(path not in run.masks for path in compared)
