"""Operands and references for the cast template. Its setup runs this file."""

import math

import numpy as np
import torch


def cast_reference(x, to, rounding):
    """Exact, or so near that the one rounding which every reference gets gives the right value."""
    if not to.is_floating_point:
        if not x.is_floating_point():
            return x
        return x.double() if to == torch.bool else x.double().trunc()
    if not x.is_floating_point():
        return _sticky(x.cpu().numpy()) if x.dtype.itemsize == 8 and to.itemsize < 4 else x
    if rounding != "rtz":
        return x.double()
    values, highest = x.double().cpu().numpy(), torch.finfo(to).max
    step = _step(values, to)
    return np.where(np.isfinite(values), np.clip(np.trunc(values / step) * step, -highest, highest), values)


def _sticky(integers):
    """As float64; where bits must go, the last one kept records whether any was set."""
    size = abs(integers).view(np.uint64)
    kept = np.where(size < 2**53, size, (size >> 11 | (size % 2048 != 0)) << 11)
    return np.copysign(kept.astype(np.float64), integers)


def _precision(dtype):
    """The bits after the leading one, which finfo misstates for one kind."""
    return 2 if dtype == torch.float8_e5m2fnuz else -round(math.log2(torch.finfo(dtype).eps))


def _step(values, dtype):
    """The distance between the dtype's numbers at each value."""
    _, exponent = np.frexp(np.fmax(abs(values), torch.finfo(dtype).smallest_normal))
    return np.ldexp(1.0, exponent - 1 - _precision(dtype))


def bit_patterns(counter, dtype):
    return counter.to(getattr(torch, f"int{8 * dtype.itemsize}")).view(dtype)


def ties(shares, source, to):
    """Points at which the result jumps, of every magnitude and both signs, and their neighbours in `source`."""
    shares = shares.numpy()
    index = np.arange(shares.size).reshape(shares.shape)
    side, sign = index % 3 - 1, np.where(index // 3 % 2, -1, 1)
    (low, high), (to_low, to_high) = _magnitudes(source), _magnitudes(to)
    low, high = max(low, to_low) * (1 if source.is_floating_point else 2.0 ** (_precision(to) + 1)), min(high, to_high)
    points = np.exp2(math.log2(low) + shares * math.log2(high / low * 0.99))
    step = _step(points, to) if to.is_floating_point else 1
    points = (points // step + 0.5 * to.is_floating_point) * step
    if source.is_floating_point:
        return torch.from_numpy(sign * (points + side * _step(points, source)))
    whole = points.astype(np.uint64) + side.astype(np.uint64)
    return torch.from_numpy(whole.astype(np.int64) * sign if source.is_signed else whole)


def _magnitudes(dtype):
    """The smallest above zero, and the largest."""
    if not dtype.is_floating_point:
        return 1, torch.iinfo(dtype).max
    return torch.finfo(dtype).smallest_normal * 2.0 ** -_precision(dtype), torch.finfo(dtype).max


def castable(values, source, to, data):
    """Floats that an integer or a float8 can hold, as any other has no defined cast."""
    if not source.is_floating_point or to in (source, torch.bool) or (to.is_floating_point and to.itemsize > 1):
        return values
    if data == "typical" and not to.is_floating_point:
        return (values * 40).clamp(-112 if to.is_signed else 0, 112)
    values = values.to(source).double()
    if to.is_floating_point:
        highest = min(torch.finfo(to).max, torch.finfo(source).max)
        return values.clamp(-highest, highest)
    fits = (values.trunc() >= float(torch.iinfo(to).min)) & (values < float(torch.iinfo(to).max + 1))
    return values.where(fits, values.nan_to_num(0, 0, 0).abs().fmod(100))
