"""Compiles kernels of every kind of access for cuda:90, assembles their traced twins, and prints what each records.

It needs Triton alone, so it runs under any version of it: `python assemble_twins.py`.
"""

import json
import re
import sys
from collections import Counter

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from specrun.backends.protocol import Launches
from specrun.backends.triton.trace.twins import Twin
from specrun.model.target import compile_only

TYPES = {"x": "*fp32", "out": "*fp32", "half": "*fp16", "small": "*i8", "lock": "*i32", "wide": "*i64"}
TYPES |= {"double": "*fp64", "n": "i32"}


@triton.jit
def widths(x, half, small, wide):
    i = tl.arange(0, 512)
    tl.store(half + i, tl.load(x + i, mask=i < 256, other=1.0, eviction_policy="evict_last").to(tl.float16))
    tl.store(small + 3 * tl.arange(0, 128), tl.load(wide + 2 * tl.arange(0, 128)).to(tl.int8))


@triton.jit
def locked(lock, out):
    i = tl.arange(0, 32)
    while tl.atomic_cas(lock, 0, 1, sem="acquire") == 1:
        pass
    tl.store(out + i, tl.load(out + i, volatile=True) + 1)
    tl.inline_asm_elementwise("fence.acq_rel.gpu; mov.b32 $0, 0;", "=r", [], tl.int32, False, 1)
    tl.atomic_xchg(lock, 0, sem="relaxed", scope="cta")


@triton.jit
def vector_atomics(half, out):
    i = tl.arange(0, 512)
    tl.atomic_add(half + i, tl.atomic_add(out + i, 1.0).to(tl.float16), sem="release")


@triton.jit
def pipelined(half, out, n):
    i = tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for k in range(n):
        tile = tl.load(half + k * 32 + i[:, None] * 32 + i[None, :], mask=i[:, None] < n)
        total = tl.dot(tile, tile, total)
    tl.store(out + i, tl.sum(total, 0))


@triton.jit
def descriptors(x, given, n):
    made = tl.make_tensor_descriptor(x, [n, 32], [32, 1], [32, 32])
    tile = given.load([tl.program_id(0) * 32, 0])
    made.store([0, 0], tile)
    made.atomic_add([32, 0], tile)


@triton.jit
def foreign(double, lock):
    tl.store(double, tl.sin(tl.load(double)))  # a function of libdevice's, with a table and a stack
    tl.inline_asm_elementwise("ld.acquire.gpu.b32 $0, [$1];", "=r,l", [lock], tl.int32, False, 1)


@triton.jit(noinline=True)
def put(where, value):
    tl.store(where, value)


@triton.jit
def calling(x, out):
    put(out, tl.load(x))


@triton.jit
def unrolled(x, out):
    i = tl.arange(0, 128)
    for row in tl.static_range(210):
        tl.store(out + row * 128 + i, tl.load(x + row * 128 + i))


@triton.jit
def unrolled_with_wgmma(x, half, out):
    unrolled(x, out)
    i = tl.arange(0, 64)
    tile = tl.load(half + i[:, None] * 64 + i[None, :])
    tl.store(x + i, tl.sum(tl.dot(tile, tile), 0))


def compile_for_hopper(kernel):
    signature = {name: TYPES.get(name, "tensordesc<fp32[32,32]>") for name in kernel.arg_names}
    aligned = {(n,): [["tt.divisibility", 16]] for n, kind in enumerate(signature.values()) if kind.startswith("*")}
    return triton.compile(ASTSource(kernel, signature, {}, aligned), target=GPUTarget("cuda", 90, 32))


def assembles(compiled):
    return Twin(compiled).binary(Launches(compile_only("cuda:90"))).startswith(b"\x7fELF")


def stamped_for_a_newer_ptxas(kernel):
    """As the cache holds a kernel that was compiled after Inductor had switched to torch's ptxas."""
    compiled = compile_for_hopper(kernel)
    compiled.asm["ptx"] = re.sub(r"\.version \S+", ".version 99.0", compiled.asm["ptx"])
    compiled.hash += "newer"
    return compiled


def recorded(kernel):
    compiled = compile_for_hopper(kernel)
    assert assembles(compiled)
    twin = Twin(compiled)  # as the process has it that runs what another has assembled
    return {
        "accesses": Counter(described(spot) for spot in twin.accesses()),
        "by_call": b"specrun_record" in twin.binary(Launches(compile_only("cuda:90"))),
        "has_warps": not twin.survey.no_warps,
        "unseen": sorted(twin.survey.unseen),
        "conflicts_alone": twin.may_conflict(programs=1),
    }


def described(spot):
    site = spot.site
    traits = [name for name in ("is_volatile", "acquires", "releases", "is_local", "polls") if getattr(site, name)]
    return " ".join(map(str, [spot.role.name, site.op.name, site.size, "of", spot.owner, *traits])).lower()


if __name__ == "__main__":
    if "--newer-ptx" in sys.argv:
        print(json.dumps(assembles(stamped_for_a_newer_ptxas(widths))))
    else:
        kernels = (
            widths,
            locked,
            vector_atomics,
            pipelined,
            descriptors,
            foreign,
            calling,
            unrolled,
            unrolled_with_wgmma,
        )
        print(json.dumps({kernel.__name__: recorded(kernel) for kernel in kernels}))
