"""On sm_90 the tensor cores keep about 14 bits while they add up float8 products, even into a float32 result."""

import re
from dataclasses import replace

import torch

from specrun.compare.errors import measure
from specrun.compare.tolerance import Tolerance
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.outcome import Finding
from specrun.tensors.convert import rounded

_INSTRUCTION = re.compile(r"wgmma\.mma_async\S*\.f32\.(?:e4m3|e5m2)")
# The RMS error over the RMS value. The lost bits are cut off, so a long sum of one sign comes out too small throughout.
_LEAST, _MOST, _MOST_IF_TOO_SMALL = 2.0**-17, 2.0**-8, 2.0**-4
_OUTLIER = 30  # times the RMS error: an element that is so far off has another cause
_CAUSE = (
    "the error looks like imprecise accumulation: an H100 or H200 adds up a float8 tl.dot with about 14 bits; "
    "max_num_imprecise_acc=0 avoids it, at some cost in speed"
)


def imprecise_accumulation(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    first, *rest = findings
    if first.check != "values" or not any(_INSTRUCTION.search(kernel.get("ptx", "")) for kernel in run.launches.ir):
        return None
    pair = subject.reference(run).comparable(run).get(first.output or "")
    hints = hints_on_accumulation(pair.got, pair.want) if pair and pair.got.is_floating_point() else ()
    return [replace(first, hints=hints), *rest] if hints else None


def hints_on_accumulation(got: torch.Tensor, reference: torch.Tensor) -> tuple[str, ...]:
    """None unless the error has that size and form."""
    got, exact = got.detach().flatten(), reference.detach().to(got.device).expand(got.shape).flatten()
    want = rounded(exact, got.dtype)
    errors = measure(got, want, exact, Tolerance())
    is_too_small = (got.float().abs() < want.float().abs()).count_nonzero() > 0.9 * errors.nonzero_count
    if not _LEAST < errors.relative_rms < (_MOST_IF_TOO_SMALL if is_too_small else _MOST):
        return ()
    if errors.special_count or errors.max_error > _OUTLIER * errors.relative_rms * errors.scale.rms:
        return ()
    return _CAUSE, f"if the case passes with that, and the error is acceptable, give rms={2 * errors.relative_rms:.2g}"
