"""NVIDIA's libdevice in the interpreter.

Triton itself picks a symbol by the operands' dtypes, and refuses those that the compiler refuses. Each symbol is
computed here in float64 and rounded once, where a GPU may be a few last places off, or more for the `fast_` ones.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
from triton.runtime import interpreter

from specrun.backends.triton.state import state
from specrun.model.signals import Unsupported

_CONVERSION = re.compile(r"(?:float|double)2(u?)(?:int|ll)_r([nzdu])")
_ROUNDINGS = {"n": np.rint, "z": np.trunc, "d": np.floor, "u": np.ceil}


def _each(function: Callable[..., float]) -> Callable[..., Any]:
    return np.vectorize(function, [np.float64])


def _half_away_from_zero(x: Any) -> Any:
    whole = np.trunc(x)
    return np.copysign(np.abs(whole) + (np.abs(x - whole) >= 0.5), x)


def _normcdfinv(p: float) -> float:
    if not 0 < p < 1:
        return {0: -math.inf, 1: math.inf}.get(p, math.nan)  # type: ignore[call-overload,no-any-return]
    return NormalDist().inv_cdf(p)


def _erfinv(y: float) -> float:
    x = -_normcdfinv((1 - abs(y)) / 2) / math.sqrt(2)
    if x < 1:  # a step of Newton's brings back the digits that a small y has lost in the difference
        x -= (math.erf(x) - abs(y)) * math.exp(x * x) * math.sqrt(math.pi) / 2
    return math.copysign(x, y)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or too large
        return math.inf


def _tgamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x < 0 and (math.isinf(x) or x == int(x)) else math.copysign(math.inf, x)


def _remainder(x: float, y: float) -> float:
    return math.remainder(x, y) if y and not math.isinf(x) else math.nan


def _sinpi(x: Any) -> Any:
    """Folded into a quarter turn first, so that it is exactly zero at the integers."""
    nearest = np.rint(x)
    return np.sin(np.pi * (x - nearest)) * np.where(nearest % 2, -1, 1)


_NUMPYS_OWN = "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt floor ceil trunc rint hypot"
# By symbol, without its prefix and without the `f` of float32.
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in f"{_NUMPYS_OWN} fabs fmod copysign".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **dict.fromkeys(("pow", "powi"), np.power),
    **dict.fromkeys(("nearbyint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _half_away_from_zero),
    **dict.fromkeys(("ldexp", "scalbn"), lambda x, power: np.ldexp(x, power.astype(np.int32))),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(("isnan", "isnand"), np.isnan),
    **dict.fromkeys(("isinf", "isinfd"), np.isinf),
    **dict.fromkeys(("finite", "isfinited"), np.isfinite),
    **dict.fromkeys(("signbit", "signbitd"), np.signbit),
    **{
        f"{width}{name}_rn": function
        for width in "fd"
        for name, function in {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}.items()
    },
    **dict.fromkeys(("fsqrt_rn", "dsqrt_rn"), np.sqrt),
    **dict.fromkeys(("frcp_rn", "drcp_rn"), np.reciprocal),
    "fdivide": np.divide,
    "exp10": partial(np.power, 10.0),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "rhypot": lambda x, y: 1 / np.hypot(x, y),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "logb": lambda x: np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x))),
    "sinpi": _sinpi,
    "cospi": lambda x: _sinpi(0.5 - np.abs(np.fmod(x, 2))),
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "erfinv": _each(_erfinv),
    "erfcinv": _each(lambda y: -_normcdfinv(y / 2) / math.sqrt(2)),
    "normcdf": _each(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    "normcdfinv": _each(_normcdfinv),
    "lgamma": _each(_lgamma),
    "tgamma": _each(_tgamma),
    "remainder": _each(_remainder),
}


def _of_bits(function: Callable[[int, int], int]) -> Callable[[Any], Any]:
    """`function` gets the bits as a number that is not negative, and how many they are."""
    return lambda x: np.vectorize(function, [np.uint64])(x.view(f"u{x.itemsize}").astype(object), 8 * x.itemsize)


# These get the operands in their own dtypes.
_OF_OPERANDS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("abs", "llabs"), np.abs),
    **dict.fromkeys(("popc", "popcll"), _of_bits(lambda bits, width: bits.bit_count())),
    **dict.fromkeys(("clz", "clzll"), _of_bits(lambda bits, width: width - bits.bit_length())),
    **dict.fromkeys(("ffs", "ffsll"), _of_bits(lambda bits, width: (bits & -bits).bit_length())),
    **dict.fromkeys(("brev", "brevll"), _of_bits(lambda bits, width: int(f"{bits:0{width}b}"[::-1], 2))),
    **dict.fromkeys(("nextafter", "nextafterf"), np.nextafter),
    **{
        f"{given}2{to}_rn": np.asarray for given in ("int", "uint", "ll", "ull", "double") for to in ("float", "double")
    },
}


def external_function(builder: Any, library: str, path: str, symbol: str, operands: Any, to: Any, is_pure: bool) -> Any:
    name, dtype = symbol.removeprefix("__nv_").removeprefix("fast_"), interpreter._get_np_dtype(to.scalar)
    state.stood_in_for = "libdevice"
    data = np.broadcast_arrays(*(each.data for each in operands))
    if name in ("fma", "fmaf", "fma_rn", "fmaf_rn"):
        return builder.create_fma(*operands)
    if "_as_" in name and symbol.startswith("__nv_"):
        result = data[0].view(dtype)
    elif name in _OF_OPERANDS:
        result = _OF_OPERANDS[name](*data)
    elif conversion := _CONVERSION.fullmatch(name):
        made = np.dtype(f"{conversion[1] or 'i'}{dtype.itemsize}")  # Triton gives even the unsigned ones a signed type
        result = _saturated(_ROUNDINGS[conversion[2]](data[0].astype(np.float64)), made)
    elif function := _OF_NUMBERS.get(name) or _OF_NUMBERS.get(name.removesuffix("f")):
        result = function(*(each.astype(np.float64) for each in data))
        result = _saturated(result, dtype) if name.startswith("ll") else result
    else:
        raise Unsupported(f"the interpreter cannot run the external function {symbol}")
    return interpreter.TensorHandle(np.asarray(result).astype(dtype), to.scalar)


def _saturated(whole: Any, dtype: Any) -> Any:
    if np.isnan(whole).any():
        raise Unsupported("the interpreter cannot tell what integer a GPU makes of NaN")
    limits = np.iinfo(dtype)
    inside = (whole > limits.min) & (whole < limits.max)
    return np.where(
        inside,
        np.where(inside, whole, 0).astype(dtype),
        np.where(whole > 0, *map(dtype.type, (limits.max, limits.min))),
    )
