"""Triton's arithmetic, as references for the elementwise templates. Their setup runs this file."""

import math
import operator
from fractions import Fraction

import numpy as np
import torch

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
DIVISIONS = ("/", "//", "%", "cdiv")
SYNONYMS = {"add": "+", "sub": "-", "mul": "*", "fdiv": "/", "div_rn": "/"}


def _high_half(a, b):
    unsigned = f"u{a.itemsize}"
    product = a.view(unsigned).astype(object) * b.view(unsigned).astype(object)
    return np.array(product >> 8 * a.itemsize, unsigned).view(a.dtype)


ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": lambda a, b: (a - np.fmod(a, b)) // b,  # toward zero, as in C
    "%": np.fmod,  # with the sign of the dividend, as in C
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "minimum": np.fmin,  # NaN loses
    "maximum": np.fmax,
    "cdiv": lambda a, b: a // b + (a % b != 0),
    "umulhi": _high_half,
}


def op_kind(op):
    """The operator or function whose operands, dtype and reference an op has."""
    name = str(getattr(op, "like", op))
    return SYNONYMS.get(name, name)


def promoted(op, left, right):
    """The dtype to which Triton brings both operands."""
    pair = (left, right)
    for widest in (torch.float64, torch.float32):
        if widest in pair:
            return widest
    if torch.float16 in pair or left == right == torch.bfloat16:
        return torch.float32 if op in DIVISIONS else torch.float16 if torch.float16 in pair else torch.bfloat16
    if torch.bfloat16 in pair:
        return torch.float32
    if left.is_floating_point and right.is_floating_point:
        return left if left == right else torch.float16
    # As in C: the wider integer, and of two equally wide the unsigned one.
    return max(pair, key=lambda dtype: (dtype != torch.bool, dtype.itemsize, not dtype.is_signed))


def result_dtype(op, left, right):
    common = promoted(op, left, right)
    if op in COMPARISONS:
        return torch.bool
    return torch.float32 if op == "/" and not common.is_floating_point else common


def ternary_dtype(op, x, y, z):
    return promoted(op, x, y) if op == "where" else promoted(op, promoted(op, x, y), z)


def wide(tensor):
    """Floats as float64, in which one operation is exact or rounds harmlessly."""
    return tensor.double() if tensor.is_floating_point() else tensor


def operands(op, x, y):
    """Promoted, then wide."""
    common = promoted(op, x.dtype, y.dtype)
    pair = [tensor.to(common) for tensor in (x, y)]
    if op == "/" and not common.is_floating_point:
        pair = [tensor.float() for tensor in pair]
    return [wide(tensor) for tensor in pair]


def binary_reference(op, x, y):
    """In NumPy, because torch has almost no arithmetic on unsigned integers."""
    a, b = (tensor.cpu().numpy() for tensor in operands(op, x, y))
    with np.errstate(all="ignore"):
        if op in COMPARISONS:
            return COMPARISONS[op](a, b)
        if a.dtype == bool:  # an integer of one bit, which wraps around
            return ARITHMETIC[op](a.astype(np.uint8), b.astype(np.uint8)) & 1
        if op == ">>" and x.dtype.is_signed:  # as in C, the left operand's sign is shifted in, whatever the right is
            return (a.view(f"i{a.itemsize}") >> b.view(f"i{a.itemsize}")).view(a.dtype)
        return ARITHMETIC[op](a, b)


def unary_reference(op, x):
    values = wide(x).cpu().numpy()
    if op == "-" and values.dtype == bool:  # it wraps around
        return values
    with np.errstate(all="ignore"):
        return {"-": operator.neg, "+": operator.pos, "~": operator.invert, "abs": abs}[op](values)


def ternary_reference(op, x, y, z, got):
    """A clamp may turn NaN into either bound, so there the result that the kernel `got` is clamped in its place."""
    common = ternary_dtype(op, x.dtype, y.dtype, z.dtype)
    a, b, c = (wide(tensor.to(common)).cpu().numpy() for tensor in (x, y, z))
    with np.errstate(all="ignore"):
        if op == "where":
            return np.where(wide(z).cpu().numpy() != 0, a, b)
        if op == "clamp":
            return np.fmin(np.fmax(np.where(a == a, a, wide(got.to(common)).cpu().numpy()), b), c)
        return np.vectorize({"fma": _fused}[op], [np.float64])(a, b, c, common != torch.float64)


def _fused(x, y, z, is_rounded_again):
    """Rounded to odd if another rounding follows, which then gives what a single one would."""
    if not (math.isfinite(x) and math.isfinite(y) and x and y):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if is_rounded_again and nearest != exact and nearest / math.ulp(nearest) % 2 == 0:
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest


def left_operand(op, values, right_dtype, data, right):
    """`right` is the other operand's value, if it has only one."""
    if op == "%" and right_dtype.is_floating_point and not values.is_floating_point():
        return np.fmod(values.numpy(), 101)
    if op == "cdiv":
        return _small_and_positive(values.numpy())
    return _sometimes_equal(values, data, right) if op in COMPARISONS else values


def right_operand(op, values, dtype, left, data, left_value):
    """Keeps clear of what C leaves undefined: a divisor of zero, lowest / -1, and a shift by the width or more."""
    array = _small_and_positive(values.numpy()) if op == "cdiv" else values.numpy()
    if op in DIVISIONS and not dtype.is_floating_point:
        array = np.where((array == 0) | (array.astype(np.int64) == -1), np.ones_like(array), array)
    if op == "%" and data == "typical" and (dtype.is_floating_point or left.is_floating_point()):
        # A GPU takes a float remainder from the rounded quotient, which goes wrong where that is huge or nearly whole.
        quotient = torch.div(*operands(op, left, torch.as_tensor(array).to(dtype))).abs().numpy()
        return np.where(abs(quotient - quotient.round()) >= quotient * 2.0**-20, array, 127)
    if op in ("<<", ">>"):
        return array % (1 if left.dtype == torch.bool else 8 * left.dtype.itemsize)
    return _sometimes_equal(values, data, left_value) if op in COMPARISONS else array


def lower_bound(op, values):
    """A clamp is undefined with NaN for a bound, or with bounds in the wrong order."""
    return values.nan_to_num(0, math.inf, -math.inf) if op == "clamp" and values.is_floating_point() else values


def upper_bound(op, values, lower):
    return np.fmax(values.numpy(), wide(lower).numpy()) if op == "clamp" else values


def _small_and_positive(array):
    """So that the sum of two cannot overflow."""
    return np.where(array < 0, ~array, array) >> 1


def _sometimes_equal(values, data, other):
    array = np.array(values.numpy())
    every_third = array.reshape(-1)[::3]
    if other is not None:
        every_third[:] = other
    elif not data.endswith("edges"):  # which meet themselves anyway
        every_third[:] = np.arange(len(every_third)) % 2
    return array
