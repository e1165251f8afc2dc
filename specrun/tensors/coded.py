"""The dtypes `float8_e8m0fnu` and `float4_e2m1fn_x2`, which neither Triton nor torch computes with.

A kernel can take them only as bytes, and they are never widened or probed as floats are. So to the checks such a
tensor is one of uint8. It has its own dtype only where a spec's expression, a call or a reference sees it.
"""

from dataclasses import replace

import torch

from specrun.tensors.convert import is_coded, rounded
from specrun.tensors.operand import Operand
from specrun.tensors.packing import pack4

FLOAT4 = torch.float4_e2m1fn_x2


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A tensor of any other dtype stays as it is."""
    return tensor.view(torch.uint8) if is_coded(tensor.dtype) else tensor


def for_the_checks(tensors: dict[str, Operand]) -> dict[str, Operand]:
    return {
        name: replace(each, dtype=torch.uint8, coded=each.dtype, content=as_bytes(each.content))
        if is_coded(each.dtype)
        else each
        for name, each in tensors.items()
    }


def cast(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """To any dtype. For these two, uint8 gives the very bytes, and all else gives numbers: two for a byte of float4."""
    if is_coded(dtype) and values.dtype in (dtype, torch.uint8):
        return values.view(dtype)
    if dtype != FLOAT4:
        return rounded(values, dtype)
    return pack4(values, dtype) if values.ndim else pack4(values.expand(2), dtype)[0]


def comparable_bytes(got: torch.Tensor, want: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Of an output and its reference. A zero of float4 is right with either sign, so `want` takes that of `got`."""
    got, want = as_bytes(got), as_bytes(cast(want, dtype))
    if dtype == FLOAT4 and want.shape in ((), got.shape):
        want = want.to(got.device)
        for size, sign in ((0x07, 0x08), (0x70, 0x80)):
            want = torch.where((got | want) & size == 0, want ^ ((want ^ got) & sign), want)
    return got, want
