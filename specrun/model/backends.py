"""What each backend can do. For the built-in ones it stands here, where it can be read without loading a library."""

from enum import Flag, auto
from typing import NamedTuple


class Ability(Flag):
    NONE = 0
    SHOWS_LAUNCHES = auto()  # it makes each launch within `launch.shown`, and heeds `Launch.left_out`
    TIMED = auto()  # a launch only puts work on torch's GPU, and may be repeated, so `bench` can time it
    WIDENS = auto()  # it takes the rounding out of its kernels, as `Launches.widening` asks
    PLAIN_JIT = auto()  # a launch is `kernel[grid](...)` of a `@triton.jit` function, which lint, repro and score read


class BuiltIn(NamedTuple):
    entry_point: str
    names: tuple[str, ...]  # that its specs may use without an import
    abilities: Ability = Ability.NONE


BUILT_IN = {
    "triton": BuiltIn("specrun.backends.triton:TritonBackend", (), ~Ability.NONE),
    "jax": BuiltIn("specrun.backends.jax:JaxBackend", ("jax", "jnp")),
    "tilelang": BuiltIn("specrun.backends.tilelang:TileLangBackend", ("T", "tilelang")),
}
