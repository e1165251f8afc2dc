"""NaN in the elements that no output depends on, such as slots past a length, reaches no result."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

import torch

from specrun.checks.probes.trial import trials
from specrun.engine.check import Note
from specrun.engine.reference import Reference
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe

# NaN alone does not show that an element is unused: a comparison or a maximum may drop it.
_FILLS = (math.nan, math.inf, -math.inf, 1e4, -1e4, 0.0, None)  # None: other ordinary values


def check(subject: Subject, run: Run) -> Iterator[Note]:
    names = [name for name in subject.freedom.unused if subject.tensors[name].dtype.is_floating_point]
    if names and subject.has_reference:
        yield from trials(subject, run, "unused-elements", _probes(subject.reference(run), run, names))


def _probes(reference: Reference, run: Run, names: list[str]) -> Iterator[Probe]:
    usual = {path: pair.want for path, pair in reference.comparable(run).items()}
    has_floats = any(want.is_floating_point() for want in usual.values())
    for name, candidates in reference.without_slope(names, lambda name, tensor: tensor).items():
        unused = _unused(reference, usual, name, candidates) if candidates.any() else None
        # The argmax of one element is 0 whatever that holds, and yet no kernel need take a NaN there.
        if unused is not None and not _is_scattered(unused) and (has_floats or not unused.all()):
            values = ((name, f"torch.where({_condition(unused)}, nan, normal())"),)
            yield Probe(f"NaN in the elements of {name} that no output depends on", values)


def _unused(
    reference: Reference, usual: dict[str, torch.Tensor], name: str, candidates: torch.Tensor
) -> torch.Tensor | None:
    is_unused = partial(_is_unused, reference, usual, name)
    # What only lost a maximum has no gradient either, but gets one among NaNs.
    amid_nans = reference.without_slope([name], lambda name, tensor: torch.full_like(tensor, math.nan))[name]
    candidates = candidates & amid_nans
    if not candidates.any():
        return None
    if is_unused(candidates):
        return candidates
    # Autograd could not tell, so look for the longest unused tail along each dimension.
    tails = torch.zeros(candidates.shape, dtype=torch.bool)
    for dimension, size in enumerate(candidates.shape):
        position = torch.arange(size).view(-1, *[1] * (candidates.ndim - dimension - 1)).expand(candidates.shape)
        if size > 1 and is_unused(position == size - 1):
            starts = range(1, size)
            start = starts[bisect_left(starts, True, key=lambda start: is_unused(position >= start))]
            tails |= position >= start
    return tails if tails.any() and is_unused(tails) else None


def _is_unused(reference: Reference, usual: dict[str, torch.Tensor], name: str, marked: torch.Tensor) -> bool:
    def filled(fill: float | None, given: str, tensor: torch.Tensor) -> torch.Tensor:
        if given != name:
            return tensor
        wide = tensor.double()
        return torch.where(marked.to(tensor.device), 1 - 3 * wide if fill is None else fill, wide).to(tensor.dtype)

    return all(_is_same(usual, reference.varied(partial(filled, fill)) or {}) for fill in _FILLS)


def _is_same(usual: dict[str, torch.Tensor], varied: dict[str, torch.Tensor]) -> bool:
    for path, want in usual.items():
        if path not in varied or varied[path].shape != want.shape:
            return False
        one, other = (
            each.cpu().to(torch.complex128 if each.is_complex() else torch.float64) for each in (want, varied[path])
        )
        if not torch.allclose(one, other, rtol=1e-12, atol=0, equal_nan=True):
            return False
    return True


def _is_scattered(unused: torch.Tensor) -> bool:
    """As by a dropout mask. Those are ordinary data, which torch too multiplies by zero; padding comes in runs."""
    share = float(unused.double().mean())
    for dimension, size in enumerate(unused.shape):
        lines = unused.numel() // size
        changes = torch.diff(unused, dim=dimension).sum(dimension)
        by_chance = 2 * share * (1 - share) * (size - 1) * lines
        is_a_tail = size > 3 and int(changes.max()) <= 1
        if size > 1 and (is_a_tail or int(changes.sum()) <= by_chance / 4):
            return False
    return not unused.all()


def _condition(unused: torch.Tensor) -> str:
    """An expression that is true just there."""
    index = "arange()"
    while unused.ndim > 1 and (unused == unused[..., :1]).all():
        index, unused = f"{index} // {unused.shape[-1]}", unused[..., 0]
    while unused.ndim > 1 and (unused == unused[:1]).all():
        unused = unused[0]
    index, flat = f"{index} % {unused.numel()}", unused.reshape(-1)
    edges = torch.diff(flat, prepend=torch.tensor([False])).nonzero()[:, 0].tolist()
    if len(edges) == 1:
        return f"{index} >= {edges[0]}"
    return f"torch.bucketize({index}, torch.tensor({edges}), right=True) % 2 == 1"
