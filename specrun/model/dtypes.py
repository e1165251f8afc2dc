"""Dtype names, their aliases and their groups."""

from typing import Self

# torch's name: (bits, Triton's name)
_DTYPES = {
    "bool": (1, "int1"),
    **{f"{kind}{bits}": (bits, f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "float16": (16, "float16"),
    "bfloat16": (16, "bfloat16"),
    "float32": (32, "float32"),
    "float64": (64, "float64"),
    "float8_e4m3fn": (8, "float8e4nv"),
    "float8_e5m2": (8, "float8e5"),
    "float8_e4m3fnuz": (8, "float8e4b8"),
    "float8_e5m2fnuz": (8, "float8e5b16"),
}
# Triton has no such types, and a kernel gets their bytes. An element of float4 is one byte, with two numbers.
CODED = ("float8_e8m0fnu", "float4_e2m1fn_x2")
_SPELLINGS = {
    **{name: name for name in (*_DTYPES, *CODED)},
    **{in_triton: name for name, (_, in_triton) in _DTYPES.items()},
    **{in_triton.replace("float", "fp"): name for name, (_, in_triton) in _DTYPES.items() if name.startswith("float")},
    **{f"{short}{bits}": f"{kind}{bits}" for short, kind in (("i", "int"), ("u", "uint")) for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "i1": "bool",
}
# Ordinary words: they name a dtype only where nothing but a dtype may stand.
_WORDS = {"half": "float16", "float": "float32", "double": "float64", "short": "int16", "int": "int32", "long": "int64"}


def _canonical(text: str, words: bool) -> str | None:
    prefix, _, name = text.strip().lower().rpartition(".")
    if prefix not in ("", "torch", "tl", "triton.language"):
        return None
    return _SPELLINGS.get(name) or (_WORDS.get(name) if words or prefix else None)


class DType(str):
    """A dtype, spelled as torch spells it. It equals every alias of itself."""

    __slots__ = ()

    @classmethod
    def parse(cls, text: str, *, words: bool = True) -> Self | None:
        """The dtype that `text` names, if any. `words` admits `half`, `float`, `long` and their like."""
        name = _canonical(text, words)
        return cls(name) if name else None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, str):
            return NotImplemented
        return str.__eq__(self, other if isinstance(other, DType) else _canonical(str(other), True) or "")

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def bits(self) -> int:
        return 8 if self in CODED else _DTYPES[self][0]

    @property
    def itemsize(self) -> int:
        return max(1, self.bits // 8)

    @property
    def is_floating_point(self) -> bool:
        return "float" in self

    @property
    def is_signed(self) -> bool:
        return not self.startswith(("uint", "bool", "float8_e8m0fnu"))

    @property
    def in_triton(self) -> str:
        return "tl.uint8" if self in CODED else f"tl.{_DTYPES[self][1]}"


DTYPES = {name: DType(name) for name in (*_DTYPES, *CODED)}
GROUPS = {
    "ints": tuple(DTYPES[f"int{bits}"] for bits in (8, 16, 32, 64)),
    "uints": tuple(DTYPES[f"uint{bits}"] for bits in (8, 16, 32, 64)),
    "floats": tuple(DTYPES[f"float{bits}"] for bits in (16, 32, 64)),
    "float8s": (DTYPES["float8_e4m3fn"], DTYPES["float8_e5m2"]),
}
PRECISIONS = ("float64", "float32", "tf32", "float16", "bfloat16")  # what a tolerance may hold a kernel to
# What a condition, a template or an expression may write without quotes.
DTYPE_NAMES: dict[str, DType | tuple[DType, ...]] = {
    **{spelling: DTYPES[name] for spelling, name in _SPELLINGS.items()},
    **GROUPS,
}
