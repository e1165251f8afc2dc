"""Each output is built like its reference, and agrees with it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch

from specrun.compare.mismatch import Comparison
from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.engine.check import Note, Weak
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.outcome import Finding
from specrun.tensors.convert import bits_of, rounded
from specrun.tensors.guarded import HOST_ELEMENTS


class _Compared(NamedTuple):
    bits: torch.Tensor
    want: torch.Tensor
    terms: tuple[object, ...]
    comparison: Comparison


_latest: WeakKeyDictionary[Reference, dict[str, _Compared]] = WeakKeyDictionary()  # by output


def check(subject: Subject, run: Run) -> Iterator[Note]:
    reference = subject.reference(run)
    has_floats = any(tensor.dtype.is_floating_point for tensor in run.tensors.values())
    for pair in reference.pairs(run):
        if isinstance(pair, Finding):
            yield pair
            continue
        path, got, want = pair
        if path in run.poisoned and pair.fits:
            got = _without_poison(pair, run.poisoned[path])
            if run.poisoned[path].all():
                yield Weak(f"no element of {path} was written, so none was compared")
        if has_floats and _is_a_plain_cast(pair, run):
            want = want.double().trunc()
        comparison = _compared(Pair(path, got, want), reference, subject.tolerance(path, run), run, has_floats)
        yield from filter(None, (comparison.finding, comparison.measurement))
        if comparison.weakness:
            yield Weak(comparison.weakness)


def _compared(pair: Pair, reference: Reference, tolerance: Tolerance, run: Run, has_floats: bool) -> Comparison:
    """A rerun mostly gives the very bits that the run before it gave, and then the same answer holds."""
    path, got, want = pair
    mask, latest = run.masks.get(path), _latest.setdefault(reference, {})
    terms = (tolerance, run.launches.uses_tf32, has_floats, got.dtype, got.device)
    is_kept = mask is None and got.is_floating_point() and got.numel() <= HOST_ELEMENTS
    last = latest.get(path) if is_kept else None
    if last and last.want is want and last.terms == terms and torch.equal(last.bits, bits_of(got)):
        return last.comparison
    sensitivity, may_be_tf32 = partial(_sensitivity, reference, path), run.launches.uses_tf32
    comparison = compare(*pair, tolerance, sensitivity, may_be_tf32=may_be_tf32, may_truncate=has_floats, among=mask)
    if is_kept:
        latest[path] = _Compared(bits_of(got).clone(), want, terms, comparison)
    return comparison


def _is_a_plain_cast(pair: Pair, run: Run) -> bool:
    """An integer output whose reference is a float input itself: cutting off the fractions is all that can be meant."""
    if pair.got.is_floating_point() or pair.got.dtype == torch.bool or not pair.want.is_floating_point():
        return False
    inputs = (tensor.content for tensor in run.tensors.values() if tensor.dtype.is_floating_point)
    return any(torch.equal(each.double(), pair.want.double().cpu()) for each in inputs)


def _without_poison(pair: Pair, poisoned: torch.Tensor) -> torch.Tensor:
    """Elements that were never written are another check's to report."""
    right = rounded(pair.want.to(pair.got.device), pair.got.dtype).expand(pair.got.shape)
    return torch.where(poisoned, bits_of(right), bits_of(pair.got)).view(pair.got.dtype)


def _sensitivity(reference: Reference, path: str) -> torch.Tensor | None:
    return reference.sensitivities.get(path)
