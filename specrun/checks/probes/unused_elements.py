"""NaN in the elements that no output depends on, such as slots past a length, reaches no result.

Most references multiply such slots by zero, and so would give NaN themselves. There the slots are found with zeros that
absorb NaN, and the reference is given zeros in them. Since ordinary data is multiplied by zero too, only what looks
like padding counts then: no triangle, nothing scattered, and nothing that a mask among the inputs switches off.

Neither does the first or last step of a scan or a recurrence count, unless a length says that it is padding. It has no
effect only because nothing comes before or after it, and right kernels treat it like any other step.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from specrun.checks.probes.trial import trials
from specrun.engine import outputs
from specrun.engine.check import Note
from specrun.engine.reference import Reference
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Probe
from specrun.tensors.absorbing import AbsorbingZeros
from specrun.tensors.convert import paired_pieces

# NaN alone does not show that an element is unused: a comparison or a maximum may drop it.
_FINITE_FILLS = (1e4, -1e4, 0.0, None)  # None: other ordinary values
_FILLS = (math.nan, math.inf, -math.inf, *_FINITE_FILLS)


def check(subject: Subject, run: Run) -> Iterator[Note]:
    names = [name for name in subject.freedom.unused if subject.tensors[name].dtype.is_floating_point]
    if names and subject.has_reference:
        yield from trials(subject, run, "unused-elements", _probes(subject.reference(run), run, names))


def _probes(reference: Reference, run: Run, names: list[str]) -> Iterator[Probe]:
    usual = {path: pair.want for path, pair in reference.comparable(run).items()}
    has_floats = any(want.is_floating_point() for want in usual.values())
    for name, candidates in reference.without_slope(names, lambda name, tensor: tensor).items():
        if not candidates.any() or _is_an_end_of_a_sequence(run, candidates):
            continue
        unused = _unused(reference, usual, name, candidates)
        # The argmax of one element is 0 whatever that holds, and yet no kernel need take a NaN there.
        if unused is not None and not _is_scattered(unused) and (has_floats or not unused.all()):
            yield _probe(name, unused, stale=False)
        if (unused is None or not torch.equal(unused, candidates)) and _is_stale(reference, run, name, candidates):
            yield _probe(name, candidates, stale=True)


def _probe(name: str, unused: torch.Tensor, *, stale: bool) -> Probe:
    values = ((name, f"torch.where({_condition(unused)}, nan, normal())"),)
    return Probe(f"NaN in the elements of {name} that no output depends on", values, stale=stale)


def _is_an_end_of_a_sequence(run: Run, marked: torch.Tensor) -> bool:
    pattern = _only_varying_dimensions(marked)
    if pattern.ndim != 1 or pattern.sum() != 1:
        return False
    if not pattern[-1]:
        return bool(pattern[0])
    length = len(pattern) - 1
    integers = (each.content for each in run.tensors.values() if each.dtype in (torch.int32, torch.int64))
    return not any(length in kernel.integers for kernel in run.kernels) and not any(length in each for each in integers)


def _is_stale(reference: Reference, run: Run, name: str, marked: torch.Tensor) -> bool:
    """Whether the marked elements are padding that the reference multiplies by zero."""
    pattern = _only_varying_dimensions(marked)
    if marked.all() or _is_scattered(pattern) or _is_banded(pattern):
        return False
    usual = {path: pair.want for path, pair in reference.comparable(run).items()}
    # The softmax of one score has no slope either, but no zero keeps a NaN out of it.
    with sdpa_kernel(SDPBackend.MATH), AbsorbingZeros():
        amid_nans = reference.varied(partial(_filled, name, marked, math.nan)) or {}
    for path, want in usual.items():
        if outputs.is_gradient(path, run.tensors):  # torch's fused backward passes take no notice of the mode
            continue
        if path not in amid_nans or amid_nans[path].isnan().sum() > want.isnan().sum():
            return False
    is_unused = all(
        _is_same(usual, reference.varied(partial(_filled, name, marked, fill)) or {}) for fill in _FINITE_FILLS
    )
    return is_unused and not _is_switched_off_by_data(reference, run, name, marked)


def _is_switched_off_by_data(reference: Reference, run: Run, name: str, marked: torch.Tensor) -> bool:
    """By a gate, a weight, a mask or a label. A length or a table of pages makes padding instead."""
    inputs = {each: tensor.content for each, tensor in run.tensors.items()} | run.args
    pattern, replaced = _only_varying_dimensions(marked).flatten().cpu(), {}
    for each, tensor in inputs.items():
        if not isinstance(tensor, torch.Tensor) or tensor.is_floating_point() or tensor.is_complex():
            continue
        values = tensor.cpu().flatten().long()
        if torch.unique(values).tolist() == [0, 1]:
            replaced[each] = (1 - values).view(tensor.shape).to(tensor.dtype)
        elif len(values) == len(pattern):  # a label for each row, and now all have one that counts
            replaced[each] = values[~pattern][0].expand(tensor.shape).to(tensor.dtype)

    def with_other_data(fill: float, given: str, tensor: torch.Tensor) -> torch.Tensor:
        if given == name:
            return _filled(name, marked, fill, given, tensor)
        return (tensor.double().nan_to_num(0, 0, 0).abs().clamp(max=1) + 0.5).to(tensor.dtype)

    one, other = (reference.varied(partial(with_other_data, fill), replaced=replaced) for fill in (1.0, -2.0))
    return one is None or other is None or not _is_same(one, other)


def _only_varying_dimensions(marked: torch.Tensor) -> torch.Tensor:
    """Without the dimensions along which nothing changes, such as heads and the width of a row."""
    for dimension in reversed(range(marked.ndim)):
        if (marked == marked.narrow(dimension, 0, 1)).all():
            marked = marked.select(dimension, 0)
    return marked


def _is_banded(pattern: torch.Tensor) -> bool:
    """As the triangle is that a causal mask takes out of a matrix of scores."""
    return (
        pattern.ndim > 1 and min(pattern.shape[-2:]) > 2 and torch.equal(pattern[..., 1:, 1:], pattern[..., :-1, :-1])
    )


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
    tails = torch.zeros_like(candidates)
    for dimension, size in enumerate(candidates.shape):
        position = torch.arange(size, device=tails.device).view(-1, *[1] * (candidates.ndim - dimension - 1))
        if size > 1 and is_unused(position == size - 1):
            starts = range(1, size)
            start = starts[bisect_left(starts, True, key=lambda start: is_unused(position >= start))]
            tails |= position >= start
    return tails if tails.any() and is_unused(tails) else None


def _is_unused(reference: Reference, usual: dict[str, torch.Tensor], name: str, marked: torch.Tensor) -> bool:
    return all(_is_same(usual, reference.varied(partial(_filled, name, marked, fill)) or {}) for fill in _FILLS)


def _filled(name: str, marked: torch.Tensor, fill: float | None, given: str, tensor: torch.Tensor) -> torch.Tensor:
    if given != name:
        return tensor
    wide = tensor.double()
    return torch.where(marked.to(tensor.device), 1 - 3 * wide if fill is None else fill, wide).to(tensor.dtype)


def _is_same(usual: dict[str, torch.Tensor], varied: dict[str, torch.Tensor]) -> bool:
    for path, want in usual.items():
        if path not in varied or varied[path].shape != want.shape:
            return False
        wide = torch.complex128 if want.is_complex() else torch.float64
        for one, other in paired_pieces(want, varied[path]):
            if not torch.allclose(one.to(wide), other.to(want.device, wide), rtol=1e-12, atol=0, equal_nan=True):
                return False
    return True


def _is_scattered(unused: torch.Tensor) -> bool:
    """As by a dropout mask. Those are ordinary data, which torch too multiplies by zero; padding comes in runs."""
    share = int(unused.count_nonzero()) / unused.numel()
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
    edges = torch.diff(flat, prepend=flat.new_zeros(1)).nonzero()[:, 0].tolist()
    if len(edges) == 1:
        return f"{index} >= {edges[0]}"
    return f"torch.bucketize({index}, torch.tensor({edges}), right=True) % 2 == 1"
