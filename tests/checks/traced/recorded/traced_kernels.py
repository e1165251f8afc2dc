"""The launches whose trace buffers are kept beside this file. Each has a right and a wrong form, by `WRONG`.

The buffers name lines of this file, so any change to it needs a new recording: see `record_traces.py`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


class Scenario(NamedTuple):
    kernel: Any
    programs: int
    arguments: Callable[..., list[Any]]  # of `new(name, shape, dtype, values, layout)` and of `wrong`
    options: dict[str, Any]


SCENARIOS = {}


def scenario(programs, arguments, **options):
    def register(kernel):
        SCENARIOS[kernel.fn.__name__] = Scenario(kernel, programs, arguments, options)
        return kernel

    return register


def tensors(dtype=torch.int32, **shapes):
    return lambda new, wrong: [new(name, shape, dtype) for name, shape in shapes.items()]


@triton.jit
def ptx(code: tl.constexpr):
    tl.inline_asm_elementwise(code, "=r", [], tl.int32, False, 1)


FENCE = tl.constexpr("fence.acq_rel.gpu; mov.b32 $0, 0;")
WAIT_IN_FULL = tl.constexpr("cp.async.bulk.wait_group 0; mov.b32 $0, 0;")


@triton.jit
def wait_for(flag):
    tries = 0
    while (tl.load(flag, volatile=True) == 0) & (tries < 100000):
        tries += 1


@scenario(4, tensors(x=(2560,), out=(2560,)))
@triton.jit
def spill(x, out, WRONG: tl.constexpr):
    i = tl.program_id(0) * (384 if WRONG else 512) + tl.arange(0, 512)
    tl.store(out + i, tl.load(x + i) + tl.program_id(0))


@scenario(2, tensors(x=(200,), out=(200,)))
@triton.jit
def load_past_the_end(x, out, WRONG: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, tl.load(x + i, mask=i < 200 + WRONG), mask=i < 200)


@scenario(2, lambda new, wrong: [new("x", (2, 100), layout="padded"), new("out", (2, 100))])
@triton.jit
def load_between_rows(x, out, WRONG: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, 128)
    tl.store(out + row * 100 + i, tl.load(x + row * 116 + i, mask=i < 100 + WRONG * (1 - row)), mask=i < 100)


@scenario(2, lambda new, wrong: [x := new("x", (384,)), x if wrong else new("out", (384,))])
@triton.jit
def one_tensor_twice(x, out, WRONG: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, tl.load(x + i + 128))


@scenario(2, tensors(x=(384,), out=(384,), spare=(384,)))
@triton.jit
def chosen_pointer(x, out, spare, WRONG: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(tl.where(tl.program_id(0) == 1, x if WRONG else spare, out) + i, tl.load(x + i + 128))


def table_and_tensors(new, wrong):
    x, out = new("x", (384,)), new("out", (384,))
    return [x, new("table", (1,), torch.int64, (x if wrong else out).data_ptr())]


@scenario(2, table_and_tensors)
@triton.jit
def forged_pointer(x, table, WRONG: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(tl.load(table).to(tl.pointer_type(tl.int32)) + i, tl.load(x + i + 128))


@scenario(1, lambda new, wrong: [new("work", (128,), values=None if wrong else 0), new("out", (128,))])
@triton.jit
def unwritten(work, out, WRONG: tl.constexpr):
    i = tl.arange(0, 128)
    tl.store(out + i, tl.load(work + i))


@scenario(1, tensors(work=(128,), out=(128,)))
@triton.jit
def reload(work, out, WRONG: tl.constexpr):
    i = tl.arange(0, 128)
    tl.store(work + i, i)
    if not WRONG:
        tl.debug_barrier()
    tl.store(out + i, tl.load(work + 127 - i))


@scenario(1, tensors(work=(8,), out=(128,)))
@triton.jit
def spare_warps(work, out, WRONG: tl.constexpr):
    tl.store(work + tl.arange(0, 8), 1)
    i = tl.arange(0, 128 if WRONG else 8)
    tl.store(out + i, tl.load(work + i % 8, volatile=True))


@scenario(3, tensors(lock=(1,), out=(1024,)))
@triton.jit
def locked(lock, out, WRONG: tl.constexpr):
    i = tl.arange(0, 1024)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out + i, tl.load(out + i) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem="relaxed" if WRONG else "release")


@scenario(4, tensors(out=(32,)))
@triton.jit
def scope(out, WRONG: tl.constexpr):
    tl.atomic_add(out + tl.arange(0, 32), 1, scope="cta" if WRONG else "gpu")


@scenario(4, tensors(count=(1,), best=(1,), slots=(5,)), num_warps=1)
@triton.jit
def slot(count, best, slots, WRONG: tl.constexpr):
    if WRONG:
        mine = tl.load(count)
        tl.atomic_add(count, 1)
    else:
        mine = tl.atomic_add(count, 1)
    tl.atomic_max(best + 0 * mine, mine + 1, mask=mine + 1 > tl.load(best))
    tl.store(slots + mine, 1)


@scenario(4, tensors(torch.bfloat16, out=(3,)), arch="sm80")
@triton.jit
def bfloat16_bins(out, WRONG: tl.constexpr):
    i = tl.arange(0, 128)
    tl.atomic_add(out + i % (3 + WRONG), 1.0, mask=i < 100, sem="relaxed")


@scenario(4, tensors(torch.bfloat16, out=(4,)), arch="sm80")
@triton.jit
def bfloat16_own_element(out, WRONG: tl.constexpr):
    me = tl.program_id(0)
    tl.store(out + me, 0.0)
    tl.debug_barrier()
    tl.atomic_add(out + (me ^ WRONG), 1.0)


@triton.jit
def publish_late(data, flags):
    """Program 1 comes last, so that the lanes which wait for the two flags see them at different times."""
    me = tl.program_id(0)
    for _ in range(100 * me):
        ptx("nanosleep.u32 1000; mov.b32 $0, 0;")
    tl.store(data + me, 1)
    tl.debug_barrier()
    tl.atomic_xchg(flags + me, 1, sem="release")
    tl.debug_barrier()


@scenario(2, tensors(flags=(2,), data=(2,), out=(2,)), num_warps=1)
@triton.jit
def flags_in_ptx(flags, data, out, WRONG: tl.constexpr):
    publish_late(data, flags)
    look: tl.constexpr = "ld.relaxed.gpu.global.b32 $0, [$1];" + ("" if WRONG else "fence.acq_rel.gpu;")
    least = 0
    while least == 0:
        least = tl.min(tl.inline_asm_elementwise(look, "=r,l", [flags + tl.arange(0, 2)], tl.int32, False, 1))
    tl.debug_barrier()
    tl.store(out + tl.program_id(0), tl.load(data + 1 - tl.program_id(0)))


@scenario(2, tensors(flags=(2,), data=(2,), out=(2,)))
@triton.jit
def flags_by_atomic_load(flags, data, out, WRONG: tl.constexpr):
    publish_late(data, flags)
    while tl.min(tl.atomic_load(flags + tl.arange(0, 2), sem="relaxed" if WRONG else "acquire")) == 0:
        pass
    tl.store(out + tl.program_id(0), tl.load(data + 1 - tl.program_id(0)))


@scenario(2, tensors(flags=(2,), data=(2,), out=(2,)))
@triton.jit
def flags_by_atomic_poll(flags, data, out, WRONG: tl.constexpr):
    publish_late(data, flags)
    tl.atomic_poll(flags + tl.arange(0, 2), 1, sem="relaxed" if WRONG else "acquire")
    tl.store(out + tl.program_id(0), tl.load(data + 1 - tl.program_id(0)))


@scenario(2, tensors(flag=(1,), data=(1,), out=(1,)), num_warps=1)
@triton.jit
def volatile_flag(flag, data, out, WRONG: tl.constexpr):
    if tl.program_id(0) == 0:
        tl.store(data, 7)
        if not WRONG:
            ptx(FENCE)
        tl.inline_asm_elementwise("st.volatile.global.b32 [$1], 1; mov.b32 $0, 0;", "=r,l", [flag], tl.int32, False, 1)
    else:
        wait_for(flag)
        ptx(FENCE)
        tl.store(out, tl.load(data))


def described(new, wrong):
    data = new("data", (16, 32))
    return [TensorDescriptor.from_tensor(data, [8, 32]), data, new("flag", (1,)), new("out", (256,))]


@scenario(2, described)
@triton.jit
def descriptor_and_flag(tiles, data, flag, out, WRONG: tl.constexpr):
    i = tl.arange(0, 256)
    if tl.program_id(0) == 0:
        tiles.store([0, 0], tl.full((8, 32), 1, tl.int32))
        if not WRONG:
            ptx(WAIT_IN_FULL)
        tl.debug_barrier()
        tl.atomic_xchg(flag, 1, sem="release")
    else:
        wait_for(flag)
        ptx(FENCE)
        tl.store(out + i, tl.load(data + i))


@scenario(2, described)
@triton.jit
def descriptor_sum(tiles, data, flag, out, WRONG: tl.constexpr):
    i = tl.arange(0, 256)
    tiles.atomic_add([0, 0], tl.full((8, 32), 1, tl.int32))
    if not WRONG:
        ptx(WAIT_IN_FULL)
    tl.debug_barrier()
    if tl.atomic_add(flag, 1) == 1:
        tl.store(out + i, tl.load(data + i))


@scenario(1, described)
@triton.jit
def descriptor_and_reload(tiles, data, flag, out, WRONG: tl.constexpr):
    i = tl.arange(0, 256)
    tiles.store([0, 0], tl.full((8, 32), 1, tl.int32))
    if not WRONG:
        ptx(WAIT_IN_FULL)
    tl.debug_barrier()
    tl.store(out + i, tl.load(data + i))


@scenario(4, tensors(out=(512,)), arch="sm100", clc=True)
@triton.jit
def taken_over(out, WRONG: tl.constexpr):
    i = tl.program_id(0) * (64 if WRONG else 128) + tl.arange(0, 128)
    tl.store(out + i, tl.program_id(0))
