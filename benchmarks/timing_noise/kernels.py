"""The kernels of noise.yaml."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, N, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < N) + tl.load(y + i, i < N), i < N)


@triton.jit(do_not_specialize=["steps"])
def settle(x, out, steps, BLOCK: tl.constexpr):
    """Its time grows with `steps`, and its result stays 2 * x."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    goal = tl.load(x + i)
    value = goal * 0
    for _ in range(steps):
        value = value * 0.5 + goal
    tl.store(out + i, value)
