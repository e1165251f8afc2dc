"""Numbers of 4 bits, several to an element. `specrun repro` copies this source, so it imports nothing of specrun."""

from collections.abc import Sequence

import torch

_E2M1_SIZES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)  # by the low three bits; the fourth is the sign


def pack4(
    values: torch.Tensor, dtype: torch.dtype | None = None, dim: int = -1, order: Sequence[int] | None = None
) -> torch.Tensor:
    """Packs neighbours along `dim`, the first into the lowest bits. Place `i` holds neighbour `order[i]`, if given."""
    dtype = dtype or torch.uint8
    order = _order_of_nibbles(dtype, order)
    if not values.ndim or values.shape[dim] % len(order):
        raise ValueError(f"pack4 needs a multiple of {len(order)} along dim={dim}, not the shape {list(values.shape)}")
    is_float = dtype == torch.float4_e2m1fn_x2
    codes = _e2m1_codes(values) if is_float else _int4_codes(values)
    groups = torch.unflatten(codes.movedim(dim, -1), -1, (values.shape[dim] // len(order), len(order)))
    packed = torch.zeros_like(groups[..., 0])
    for place, neighbour in enumerate(order):
        packed |= groups[..., neighbour] << 4 * place
    packed = packed.movedim(-1, dim).contiguous()
    return packed.to(torch.uint8).view(dtype) if is_float else packed.to(dtype)


def unpack4(
    packed: torch.Tensor,
    dtype: torch.dtype | None = None,
    dim: int = -1,
    order: Sequence[int] | None = None,
    signed: bool = False,
) -> torch.Tensor:
    """Undoes `pack4`. An upcast tensor no longer tells the `dtype` that it was packed into."""
    if packed.dtype == torch.float4_e2m1fn_x2:
        packed, dtype = packed.view(torch.uint8), packed.dtype
    order = _order_of_nibbles(dtype or torch.uint8, order)
    words = packed.to(torch.int64).movedim(dim, -1)
    nibbles = [words >> 4 * order.index(neighbour) & 15 for neighbour in range(len(order))]
    codes = torch.stack(nibbles, -1).flatten(-2).movedim(-1, dim)
    if dtype == torch.float4_e2m1fn_x2:
        sizes = torch.tensor(_E2M1_SIZES, dtype=torch.float64, device=codes.device)[codes & 7]
        return torch.where(codes < 8, sizes, -sizes)
    return (codes ^ 8) - 8 if signed else codes


def _order_of_nibbles(dtype: torch.dtype, order: Sequence[int] | None) -> list[int]:
    is_integer = isinstance(dtype, torch.dtype) and not dtype.is_floating_point and dtype != torch.bool
    if not is_integer and dtype != torch.float4_e2m1fn_x2:
        raise ValueError(f"4 bits are packed into an integer dtype or float4_e2m1fn_x2, not into {dtype}")
    plain = list(range(2 * dtype.itemsize))
    if order is not None and sorted(order) != plain:
        raise ValueError(f"for {dtype}, order must hold each of 0 to {plain[-1]} once; got {list(order)}")
    return plain if order is None else list(order)


def _int4_codes(values: torch.Tensor) -> torch.Tensor:
    wide = values.double()
    if not ((wide >= -8) & (wide <= 15) & (wide.frac() == 0)).all():
        raise ValueError("pack4 needs whole numbers from -8 to 7 or from 0 to 15, such as integers(-8, 8)")
    return values.to(torch.int64) & 15


def _e2m1_codes(values: torch.Tensor) -> torch.Tensor:
    """To the nearest, ties to even, and no further than 6."""
    wide = values.double()
    if wide.isnan().any():
        raise ValueError("float4_e2m1fn_x2 has no NaN")
    size = wide.abs().clamp_max(6)
    binade = (size >= 2).to(torch.int64) + (size >= 4).to(torch.int64)  # the step there is 0.5, 1 or 2
    steps = (2 * size / (1 << binade)).round().to(torch.int64)
    return steps + 2 * binade + 8 * wide.signbit().to(torch.int64)
