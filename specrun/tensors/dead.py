"""The dead slots of a tensor: those that hold no data, and on which no output may depend.

The code under test finds NaN there. A reference finds ones, since it may well multiply them by zero.
"""

from typing import Any

import torch

from specrun.model.change import Fill
from specrun.tensors.convert import bits_of, is_coded
from specrun.tensors.fills import poison_bits
from specrun.tensors.operand import Operand


def with_dead_slots(content: torch.Tensor, dead: torch.Tensor) -> torch.Tensor:
    """NaN, or the highest value of a dtype that has none. It is not the poison, since it may be copied to an output."""
    if content.is_floating_point() and not is_coded(content.dtype):
        return _filled(content, dead, _bits(torch.nan, content.dtype))
    return _filled(content, dead, poison_bits(content.dtype, Fill.HIGH))


def without_dead_slots(tensor: Operand) -> torch.Tensor:
    """Its content, with ones in them."""
    content: torch.Tensor = tensor.content
    return content if tensor.dead is None else _filled(content, tensor.dead, _bits(1, content.dtype))


def still_dead(tensor: Operand, after: torch.Tensor | None, got: Any, want: torch.Tensor) -> torch.Tensor:
    """If `got` is that tensor after the run, `want` with NaN in the dead slots that both sides have left alone."""
    if tensor.dead is None or after is None or not isinstance(got, torch.Tensor) or want.is_complex():
        return want
    if (got.dtype, got.shape, want.shape) != (after.dtype, after.shape, after.shape):
        return want
    bits, content = bits_of(got).to(want.device), tensor.content.to(want.device)
    if not torch.equal(bits, bits_of(after).to(want.device)):
        return want
    is_left = tensor.dead.to(want.device) & (bits == bits_of(content)) & (want.double() == 1)
    return torch.where(is_left, bits_of(content.to(want.dtype)), bits_of(want)).view(want.dtype)


def _bits(value: float, dtype: torch.dtype) -> int:
    return int(bits_of(torch.tensor(value, device="cpu").to(dtype)))


def _filled(content: torch.Tensor, dead: torch.Tensor, bits: int) -> torch.Tensor:
    return bits_of(content).masked_fill(dead, bits).view(content.dtype)
