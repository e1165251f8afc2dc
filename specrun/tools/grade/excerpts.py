"""The part of each output that the caller's process compares, and how far from its reference that may lie."""

import random
from collections.abc import Iterator

import torch

from specrun.engine import outputs
from specrun.engine.granted import rms_of
from specrun.engine.run import Run
from specrun.model.outcome import Excerpt
from specrun.subjects.executor.subject import ExecutedSubject
from specrun.tensors.convert import is_coded, rounded

ELEMENTS = 512
GROSS = 1 / 4  # of the reference's RMS
NUDGE, NUDGES_EXCUSED = 2.0**-7, 4  # a step of bfloat16, and so many times what that does to the reference
NOISE = 1e-6  # around a reference of zero


def of_outputs(subject: ExecutedSubject, run: Run) -> tuple[Excerpt, ...]:
    pairs = subject.reference(run).comparable(run).values() if subject.has_reference else ()
    return tuple(
        Excerpt(path, tuple(got.shape), tuple(_some_of(got).tolist())) for path, got, _ in pairs if _is_real(got)
    )


def of_answers(subject: ExecutedSubject, run: Run) -> Iterator[Excerpt]:
    """`run` has the inputs, and no outputs. So an output is left out whose reference, or mask, needs those."""
    if not subject.has_reference or subject.reference_follows_run or subject.raises or not subject.makes("values"):
        return
    reference, definition = subject.reference(run), subject.executor.definition
    nudged = reference.tensors_for(_nudged)
    for path, want in reference.tensors_for(None).items():
        tolerance = subject.stated_tolerance(path, run)
        is_partial = definition.masked or tolerance.max_mismatched_ratio or not subject.makes("unwritten")
        if is_partial or not _is_real(want) or outputs.is_gradient(path, run.tensors):
            continue
        dtype = run.tensors[path].dtype if path in run.tensors else reference.dtype_of(path) or want.dtype
        if dtype.is_floating_point != want.is_floating_point() or (path in run.tensors and run.tensors[path].coded):
            continue  # the checks have rules of their own for what such a reference means
        values = _some_of(rounded(want, dtype) if dtype.is_floating_point else want)
        moved = _some_of(nudged[path]) - _some_of(want) if path in nudged else values
        share = GROSS + (tolerance.rtol or 0) + (tolerance.rms or 0)
        share += tolerance.ulp * torch.finfo(dtype).eps if tolerance.ulp and dtype.is_floating_point else 0
        slack = share * rms_of(values) + NUDGES_EXCUSED * rms_of(moved) + (tolerance.atol or 0) + NOISE
        yield Excerpt(path, tuple(want.shape), tuple(values.tolist()), float(slack))


def _nudged(name: str, tensor: torch.Tensor) -> torch.Tensor:
    return tensor * (1 + NUDGE * torch.randn_like(tensor, dtype=torch.float32)).to(tensor.dtype)


def _is_real(tensor: torch.Tensor) -> bool:
    return bool(tensor.numel()) and not tensor.is_complex() and not is_coded(tensor.dtype)


def _some_of(tensor: torch.Tensor) -> torch.Tensor:
    count = tensor.numel()
    places = torch.tensor(random.Random(count).sample(range(count), min(count, ELEMENTS)), device=tensor.device)
    wide = tensor.detach().float() if tensor.itemsize == 1 else tensor.detach()  # float8 cannot be indexed
    return wide.reshape(-1)[places].double().cpu()
