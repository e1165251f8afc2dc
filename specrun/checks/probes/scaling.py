"""Scales a probe's values down until its results fit their dtype. Else a long float16 sum would lose the probe."""

import math
from dataclasses import replace

import torch

from specrun.engine.counted import largest_counted
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change, Probe

LARGEST_STEP = 16  # a result may fall far faster than the values do, as an exponential's does
LARGEST_DIVISOR = 2**24  # which leaves nothing of a float16
_NARROW_RANGE = 2**16  # that of float16 and float8; no sum is long enough for a wider one
_SAMPLE = 4096


def scaled_to_fit(subject: Subject, first: Run, run: Run) -> Probe | None:
    """None if the results of this probe's run fit already, or smaller values would not make them."""
    probe = run.change.probe
    assert probe
    if not probe.values or not all(subject.tensors[name].dtype.is_floating_point for name, _ in probe.values):
        return None
    excess, divisor = _excess(subject, run), 1
    if excess <= 1:
        return None
    while divisor < LARGEST_DIVISOR:
        divisor *= min(LARGEST_STEP, 2 ** math.ceil(math.log2(2 * excess)))
        smaller = _divided(probe, divisor)
        before, excess = excess, _excess(subject, subject.foresee(Change(probe=smaller), first))
        if excess >= before:
            return None
        if excess <= 1 / 2:
            return smaller
    return None


def _divided(probe: Probe, divisor: int) -> Probe:
    """A power of two keeps signs, ties and all digits."""
    values = tuple((name, f"({expression}) / {divisor}") for name, expression in probe.values)
    words = f"{probe.words}, divided by {divisor} for the results to fit"
    return replace(probe, words=words, values=values, growth=max(1.0, probe.growth / divisor))


def _excess(subject: Subject, run: Run) -> float:
    """In the worst output, a typical element of the reference as a multiple of the largest that counts."""
    assert run.change.probe
    worst = 0.0
    for pair in subject.reference(run).comparable(run).values():
        if not pair.got.is_floating_point() or torch.finfo(pair.got.dtype).max > _NARROW_RANGE:
            continue
        step = math.ceil(pair.want.numel() / _SAMPLE) | 1
        sizes = pair.want.reshape(-1)[::step].cpu().double().abs()
        sizes = sizes[sizes.isfinite() & (sizes > 0)]
        if len(sizes):
            worst = max(worst, float(sizes.median()) / largest_counted(pair.got.dtype, run.change.probe))
    return worst
