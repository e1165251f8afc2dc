"""The roundings that a run's kernels ask for, as far as the backend can see them."""

from dataclasses import dataclass, field


@dataclass
class Roundings:
    """Each set holds formats: `float16`, `bfloat16`, `float8` and, for dots, `tf32`."""

    results: set[str] = field(default_factory=set)  # of casts and of arithmetic
    dots: set[str] = field(default_factory=set)  # of their operands
    totals: set[str] = field(default_factory=set)  # of values that are rounded again in each turn of a loop
    atomics: set[str] = field(default_factory=set)  # of additions
    assembly: set[str] = field(default_factory=set)  # of the floats that inline assembly takes or gives, `float32` too
    integer_dots: bool = False
    truncates: bool = False  # a cast rounds toward zero
    leans: bool = False  # it asks for the GPU's coarse tanh or exp2, whose errors all lean toward zero
    on_bits: bool = False  # a float is made from bits or by assembly, so it may be an approximation or rounded by hand
    unseen: bool = False  # some kernel could not be read
    float8_widened: bool = False  # a value that has just been rounded to float8 is cast up again
    float8_operand: bool = False  # such a value goes into a dot
    # These three only of a run without rounding.
    narrow_tensors: set[int] = field(default_factory=set)  # the sizes of those that the code reads; no input is one
    by_torch: bool = False  # a step of the call still gave a narrow float
    may_differ: bool = False  # a kernel asked whether a dtype is the wide one, and so may have taken another path

    @property
    def any(self) -> bool:
        return bool(self.results or self.dots or self.atomics or self.unseen or self.by_torch)

    def add(self, more: "Roundings") -> None:
        for name, value in vars(more).items():
            setattr(self, name, getattr(self, name) | value)
