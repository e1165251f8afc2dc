"""The kernel whose arguments make most faults of the self-test. It needs no torch, so it is compiled as torch loads."""

import triton.language as tl
from triton.runtime.jit import JITFunction, MockTensor

PROGRAMS, BLOCK = 2, 128  # with four warps, each thread has one element
RIGHT = {"reads": 0, "writes": 0, "pitch": BLOCK, "mirror": 0, "early": 0, "error": 0}


# The compiler evaluates a kernel's annotations, and knows only Triton's own.
def _copy(x, out, back, reads, writes, pitch, mirror, early, error):  # type: ignore[no-untyped-def]
    lanes, program = tl.arange(0, 128), tl.program_id(0)
    values = tl.load(x + program * 128 + lanes + reads) + error
    if early:
        values += tl.load(back + program * 128 + lanes)
    tl.store(out + program * pitch + lanes + writes, values)
    tl.store(back + program * 128 + lanes, tl.load(out + program * pitch + (lanes ^ mirror) + writes))


def new_kernel() -> JITFunction:
    return JITFunction(_copy, do_not_specialize=list(RIGHT))


def launch_on_stand_ins() -> None:
    """Only for a run that compiles ahead."""
    new_kernel()[(PROGRAMS,)](*[MockTensor(tl.int32)] * 3, **RIGHT)
