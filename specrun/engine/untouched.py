"""Which elements of an `inout` tensor the reference leaves alone."""

from functools import partial

import torch

from specrun.engine import outputs
from specrun.engine.counted import nudged
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.tensors.convert import bits_of, rounded
from specrun.tensors.large import generators_for

STEP = 2.0**-4  # large enough to move a bfloat16
SCALES = (2.0**-12, -(2.0**-12), 64.0, -64.0)  # a small update shows in small values, and a clamp in large ones


def pair_of(reference: Reference, run: Run, name: str) -> Pair | None:
    """The tensor's own, or that of a result which is the same tensor again."""
    pairs, after = reference.comparable(run), run.after[name]
    alike = (pair for pair in pairs.values() if outputs.is_result(pair.path) and pair.got.dtype == after.dtype)
    same = (pair for pair in alike if torch.equal(bits_of(pair.got), bits_of(after.to(pair.got.device))))
    return pairs.get(name) or next(same, None)


def left_alone(reference: Reference, run: Run, name: str) -> torch.Tensor:
    """A computed value may equal the old one by chance. These elements pass through whatever the inputs hold."""
    content = run.tensors[name].content
    if not (pair := pair_of(reference, run, name)):
        return torch.zeros_like(bits_of(content), dtype=torch.bool)
    found = same_values(pair.want, content) & run.masks.get(name, torch.tensor(True)).to(content.device)
    for draw, scale in enumerate(SCALES):
        if not found.any():
            break
        other = _other_values(content, name, draw // 2, scale)
        varied = reference.varied(partial(nudged, draw // 2, STEP * (-1) ** draw), replaced={name: other}) or {}
        found &= same_values(varied.get(pair.path), other)
    return found


def same_values(values: object, content: torch.Tensor) -> torch.Tensor:
    """Zeros of both signs are alike, and so are all NaNs: adding a zero changes no more than that."""
    if not isinstance(values, torch.Tensor) or values.shape != content.shape or values.is_complex():
        return torch.zeros_like(bits_of(content), dtype=torch.bool)
    values = values.detach().to(content.device)
    if not content.is_floating_point():
        return (bits_of(values.to(content.dtype)) == bits_of(content)) & (values.double() == content.double())
    one, other = values.double(), content.double()
    return (one == other) | (one.isnan() & other.isnan())


def _other_values(content: torch.Tensor, name: str, draw: int, scale: float) -> torch.Tensor:
    if not content.is_floating_point():  # they may be indices, so they stay near
        return (bits_of(content) ^ 1).view(content.dtype)
    sizes = generators_for(name, tuple(content.shape), content.dtype, draw, content.device).uniform(1, 2)
    return rounded(sizes * scale, content.dtype).to(content.device)
