"""PTX's instructions that only compute, for many threads at once. A register holds the bits of a value as uint64."""

import operator
import re
from functools import cache

import numpy as np

TYPE = re.compile(r"pred|[busf](?:8|16|32|64)|bf16|(?:b?f|[su])16x2")
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_COMPARISONS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}
_TO_INTEGERS = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
SIMPLE = LOGIC | {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "not": operator.invert,
    "neg": operator.neg,
    "abs": np.abs,
    "min": np.fmin,
    "max": np.fmax,
    "mad": lambda a, b, c: a * b + c,
    "fma": lambda a, b, c: a * b + c,
    "ex2": np.exp2,
    "lg2": np.log2,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "rcp": lambda a: 1 / a,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "copysign": lambda sign, size: np.copysign(size, sign),
}


@cache
def width(kind):
    return 32 if kind.endswith("x2") else int(kind.lstrip("busf"))


def is_float(kind):
    return "f" in kind


def decoded(bits, kind):
    """Floats come as float64, and are rounded once by `encoded`."""
    if kind == "pred":
        return bits != 0
    if kind == "bf16":
        return decoded(bits << np.uint64(16), "f32")
    narrow = bits.astype(f"u{width(kind) // 8}", copy=False)
    if is_float(kind):
        return narrow.view(f"f{narrow.itemsize}").astype(np.float64)
    return narrow.view(f"i{narrow.itemsize}") if kind[0] == "s" else narrow


def encoded(values, kind):
    if kind == "bf16":
        bits = encoded(values, "f32")
        nearest = (bits + np.uint64(0x7FFF) + (bits >> np.uint64(16) & np.uint64(1))) >> np.uint64(16)
        return np.where(np.isnan(values), np.uint64(0x7FFF), nearest)
    if is_float(kind):
        size = width(kind) // 8
        return values.astype(f"f{size}").view(f"u{size}").astype(np.uint64)
    if kind != "pred":
        values = values.astype(f"{'i' if kind[0] == 's' else 'u'}{width(kind) // 8}", copy=False)
    return values.astype(np.uint64, copy=False)


@cache
def _kinds(words):
    return [word for word in words if TYPE.fullmatch(word)]


def computed(words, sources):
    """The bits of the result. `words` are those of the instruction's name."""
    name, kinds = words[0], _kinds(tuple(words))
    kind = kinds[0]
    if kind.endswith("x2"):
        return _on_halves(words, kind, sources)
    if name == "cvt" and len(kinds) == 2:
        return _converted(words, *kinds, sources[0])
    if name == "setp":
        return _compared(words, kind, sources).astype(np.uint64)
    if name == "selp":
        return np.where(sources[2] != 0, sources[0], sources[1])
    if name in _ON_BITS:
        return _ON_BITS[name](kind, *sources)
    if "wide" in words or "hi" in words:
        return _long_product(words, kind, sources)
    values = [decoded(each, kind) for each in sources]
    if name in ("div", "rem") and not is_float(kind):
        rest = np.fmod(*values)
        return encoded(rest if name == "rem" else (values[0] - rest) // values[1], kind)
    if name == "div":
        return encoded(values[0] / values[1], kind)
    if "NaN" in words:
        return encoded({"min": np.minimum, "max": np.maximum}[name](*values), kind)
    if name not in SIMPLE:
        raise NotImplementedError(".".join(words))
    return encoded(SIMPLE[name](*values), kind)


def _on_halves(words, kind, sources):
    half = np.uint64(16)
    words = [kind.removesuffix("x2") if word == kind else word for word in words]
    if words[0] == "cvt":
        high, low = (computed(words, [each]) for each in sources)
    else:
        high, low = computed(words, [each >> half for each in sources]), computed(words, sources)
    return high << half | low & np.uint64(0xFFFF)


def _converted(words, to, source, bits):
    values = decoded(bits, source)
    for word in _TO_INTEGERS.keys() & set(words):
        values = _TO_INTEGERS[word](values)
    if is_float(source) and not is_float(to):
        limits = np.iinfo(decoded(bits, to).dtype)
        values = np.nan_to_num(values).clip(limits.min, np.nextafter(limits.max + 1.0, 0))
    if is_float(to) and "sat" in words:
        values = np.nan_to_num(values).clip(0, 1)
    return encoded(values, to)


def _compared(words, kind, sources):
    a, b = (decoded(each, kind) for each in sources[:2])
    relation, is_unordered = words[1], (a != a) | (b != b)
    if not is_float(kind):
        holds = _COMPARISONS[relation](a, b)
    elif relation in ("nan", "num"):
        holds = is_unordered == (relation == "nan")
    else:
        holds = np.where(is_unordered, relation.endswith("u"), _COMPARISONS[relation[:2]](a, b))
    return LOGIC[words[2]](holds, sources[2] != 0) if words[2] in LOGIC else holds


def _long_product(words, kind, sources):
    a, b = (decoded(each, kind).astype(object if width(kind) == 64 else np.int64) for each in sources[:2])
    product = a * b >> width(kind) if "hi" in words else a * b
    bits = (product % 2**64 if product.dtype == object else product).astype(np.uint64)
    return bits + sources[2] if words[0] == "mad" else bits


def _low_bits(count):
    return np.where(count >= 64, ~np.uint64(0), (np.uint64(1) << count) - np.uint64(1))


def _amount(bits):
    return decoded(bits, "u32").astype(np.uint64)


def _shifted_right(kind, value, count):
    value = decoded(value, kind).astype(np.int64 if kind[0] == "s" else np.uint64)
    return (value >> _amount(count).clip(max=64).astype(value.dtype)).astype(np.uint64)


def _field(kind, value, start, length):
    field = value >> _amount(start) & _low_bits(_amount(length))
    if kind[0] != "s":
        return field
    sign = np.uint64(1) << _amount(length) >> np.uint64(1)
    return (field ^ sign) - sign


def _with_field(kind, field, value, start, length):
    mask = _low_bits(_amount(length)) << _amount(start)
    return value & ~mask | field << _amount(start) & mask


def _permuted(kind, low, high, choice):
    both, result = (high << np.uint64(32) | _amount(low)).view(np.int64), 0
    for byte in range(4):
        selector = (choice >> np.uint64(4 * byte)).view(np.int64)
        chosen = both >> 8 * (selector & 7) & 255
        result = result | np.where(selector & 8, (chosen >> 7) * 255, chosen) << 8 * byte
    return result.astype(np.uint64)


_ON_BITS = {
    "shl": lambda kind, value, count: value << _amount(count),
    "shr": _shifted_right,
    "bfe": _field,
    "bfi": _with_field,
    "prmt": _permuted,
    "popc": lambda kind, value: np.bitwise_count(decoded(value, kind)).astype(np.uint64),
}
