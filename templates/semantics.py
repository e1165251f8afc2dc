"""Triton's arithmetic, as references for the built-in templates. Their setup runs this file."""

import operator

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
DIVISIONS = ("/", "//", "%")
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
}


def promoted(op, left, right):
    """The dtype to which Triton brings both operands."""
    pair = (left, right)
    for wide in (torch.float64, torch.float32):
        if wide in pair:
            return wide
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


def operands(op, x, y):
    """Promoted; floats then as float64, in which one operation is exact or rounds harmlessly."""
    common = promoted(op, x.dtype, y.dtype)
    pair = [tensor.to(common) for tensor in (x, y)]
    if op == "/" and not common.is_floating_point:
        pair = [tensor.float() for tensor in pair]
    return [tensor.double() if tensor.is_floating_point() else tensor for tensor in pair]


def binary_reference(op, x, y):
    """In NumPy, because torch has almost no arithmetic on unsigned integers."""
    a, b = (tensor.cpu().numpy() for tensor in operands(op, x, y))
    with np.errstate(all="ignore"):
        if op in COMPARISONS:
            return COMPARISONS[op](a, b)
        if a.dtype == bool:  # an integer of one bit, which wraps around
            return ARITHMETIC[op](a.astype(np.uint8), b.astype(np.uint8)) & 1
        return ARITHMETIC[op](a, b)


def unary_reference(op, x):
    values = x.double().cpu().numpy() if x.is_floating_point() else x.cpu().numpy()
    with np.errstate(all="ignore"):
        return {"-": operator.neg, "+": operator.pos, "~": operator.invert}[op](values)


def left_operand(op, values, right_dtype):
    if op == "%" and right_dtype.is_floating_point and not values.is_floating_point():
        return np.fmod(values.numpy(), 101)
    return _sometimes_equal(values) if op in COMPARISONS else values


def right_operand(op, values, dtype, left):
    """Keeps clear of what C leaves undefined: a divisor of zero, lowest / -1, and a shift by the width or more."""
    array = values.numpy()
    if op in DIVISIONS and not dtype.is_floating_point:
        array = np.where((array == 0) | (array.astype(np.int64) == -1), np.ones_like(array), array)
    if op == "%" and (dtype.is_floating_point or left.is_floating_point()):
        # A GPU takes a float remainder from the rounded quotient, which goes wrong where that is huge or nearly whole.
        quotient = torch.div(*operands(op, left, torch.as_tensor(array).to(dtype))).abs().numpy()
        return np.where(abs(quotient - quotient.round()) >= quotient * 2.0**-20, array, 127)
    if op in ("<<", ">>"):
        return array % (1 if left.dtype == torch.bool else 8 * left.dtype.itemsize)
    return _sometimes_equal(values) if op in COMPARISONS else array


def _sometimes_equal(values):
    array = np.array(values.numpy())
    every_third = array.reshape(-1)[::3]
    every_third[:] = np.arange(len(every_third)) % 2
    return array


def castable(values, source, to):
    """Floats that an integer can hold, as any other has no defined cast."""
    if not source.is_floating_point or to.is_floating_point or to == torch.bool:
        return values
    return (values * 40).clamp(-112 if to.is_signed else 0, 112)
