import triton
import triton.language as tl


@triton.heuristics({"BLOCK": lambda args: 8})
@triton.jit
def copy(x, out, row, column, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0) * BLOCK + i, tl.load(x + tl.program_id(0) * row + i * column))
