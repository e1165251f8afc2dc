"""Tensors of which only some elements count."""

import torch

from specrun.tensors.convert import bits_of


def zeros_outside(tensor: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    outside = ~mask.to(tensor.device)
    if tensor.is_complex() or tensor.requires_grad:
        return tensor.masked_fill(outside, 0)
    return bits_of(tensor).masked_fill(outside, 0).view(tensor.dtype)


def selected(tensor: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The elements that count, as a flat tensor."""
    return bits_of(tensor.to(mask.device).expand(mask.shape))[mask].view(tensor.dtype)


def in_full(want: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """A reference with zeros where the mask is false. It may have given only the elements or the rows that count."""
    mask = mask.to(want.device)
    if want.shape in ((), mask.shape):
        return zeros_outside(want.expand(mask.shape), mask)
    are_rows = want.shape[1:] == mask.shape[mask.ndim - want.ndim + 1 :]
    if not are_rows or want.numel() != int(mask.sum()):
        return want  # whoever compares it reports its shape
    if want.is_complex() or want.requires_grad:
        return want.new_zeros(mask.shape).masked_scatter(mask, want)
    return bits_of(want).new_zeros(mask.shape).masked_scatter(mask, bits_of(want)).view(want.dtype)
