"""The neighbours of one plain value, the likeliest to show a fault first. No list holds the value itself.

`blocks` and `constants` are those of a `Workload`: the kernels' constexpr arguments, and the numbers in their code.
"""

from collections.abc import Collection, Iterable
from typing import TypeVar

from specrun.model.dtypes import DTYPES, DType

SPECIALISED = 16  # Triton compiles apart for its multiples, and for 1
LARGEST_THRESHOLD = 2**16
EPSILON = 1e-3  # a smaller float is taken for one
# The first of each differs in width, which most often matters.
_OTHER_DTYPES = {
    "float32": ("bfloat16", "float16"),
    "float16": ("float32", "bfloat16"),
    "bfloat16": ("float32", "float16"),
    "float64": ("float32",),
    "int32": ("int64",),
    "int64": ("int32",),
}

_Value = TypeVar("_Value")


def near(value: object, blocks: Collection[int] = (), constants: Collection[int] = ()) -> list[object]:
    """For a value of which only the type is known. A whole number above zero is taken for a size."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [*(sizes_near(value, blocks, constants) if value > 0 else integers_near(value, constants))]
    if isinstance(value, float):
        return [*floats_near(value)]
    return [*dtypes_near(value)] if isinstance(value, str) else []


def sizes_near(size: int, blocks: Collection[int] = (), constants: Collection[int] = ()) -> list[int]:
    """None is negative. 0 comes last, since most code was never meant for it."""
    largest_first = sorted((block for block in blocks if block > 1), reverse=True)
    # A block that is the power of two above the size has no second one beside it.
    tile = next((block for block in largest_first if block <= 4 * size), size)
    thresholds = sorted((each for each in constants if 2 < each <= LARGEST_THRESHOLD), reverse=True)
    sizes = [1, size + 1, 2 * size, 2 * max(size, tile) + 1, size - 1]
    sizes += [edge + 1 for edge in (*largest_first[:1], *thresholds[:2]) if edge >= size]
    sizes += [each * 7 // 4 + 1 for each in thresholds[:1] if each >= size]  # for a long tail
    sizes += [each for each in wrapping_around(thresholds[:2], largest_first[:1]) if size < each <= LARGEST_THRESHOLD]
    sizes += [3, size // 2, 3 * size, 2, *at_edges(largest_first), *at_thresholds(thresholds)]
    sizes += [size + SPECIALISED, 4 * size, 8 * size + 3]
    return _others(size, [*(each for each in sizes if each > 0), 0])


def at_edges(blocks: Iterable[int]) -> list[int]:
    """A mask that is partial and one that is full; a loop that runs never, once and twice."""
    return [block + offset for block in blocks for offset in (-1, 0, 1)]


def at_thresholds(constants: Iterable[int]) -> list[int]:
    return [constant + offset for constant in sorted(constants, reverse=True) for offset in (1, 0)]


def wrapping_around(lengths: Iterable[int], blocks: Collection[int]) -> list[int]:
    """Where a grid that is capped at one of these lengths gives a program its second block."""
    return [length * block + 1 for length in sorted(lengths, reverse=True) for block in blocks]


def literal_blocks(constants: Iterable[int]) -> set[int]:
    """A kernel without constexprs has its blocks in its code, as in `tl.arange(0, 128)`."""
    return {size for size in constants if size.bit_count() == 1 and size >= 4}


def integers_near(value: int, constants: Collection[int] = ()) -> list[int]:
    """For a number that is no size, such as an offset, a window or a mode. It keeps its sign, or becomes 0."""
    if value < 0:  # a dimension counted from the end, or a mark for "none": other negative numbers mean nothing
        return [0, 1]
    small = sorted(each for each in constants if 0 <= each <= SPECIALISED)
    return _others(value, [1, value + 1, 0, 2, 3, 2 * value + 1, value // 2, *small, SPECIALISED])


def floats_near(value: float) -> list[float]:
    """A factor of 1 and a term of 0 hide the code that uses them, and other values hide the code for 0 and 1."""
    if value == 0:
        return [0.25, 1.0]
    if abs(value) < EPSILON:  # an epsilon, which shows only where it is large, and which guards against 0
        return [0.25 if value > 0 else -0.25]
    return _others(value, [0.75 * value if value == 1 else value / 2, 1.0, 0.0, 2 * value])


def dtypes_near(name: str) -> list[DType]:
    """Of the same kind. Text that names no dtype has none, nor have the 8-bit ones, which code is written for."""
    dtype = DType.parse(name, words=False)
    return [DTYPES[other] for other in _OTHER_DTYPES.get(str(dtype), ())]


def _others(value: _Value, candidates: Iterable[_Value]) -> list[_Value]:
    return [each for each in dict.fromkeys(candidates) if each != value]
