"""Compiles kernels with every kind of access, assembles their traced binaries, and prints what each records.

It needs Triton alone, so it runs under any version of it: `python assemble_binaries.py`.
"""

import json
import linecache
import re
import sys
from collections import Counter

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDAOptions
from triton.compiler import ASTSource

from specrun.backends.protocol import Launches
from specrun.backends.triton.trace.binary import TracedBinary
from specrun.backends.triton.trace.ptx.survey import SpotKind
from specrun.model.target import compile_only

TYPES = {"x": "*fp32", "out": "*fp32", "half": "*fp16", "small": "*i8", "lock": "*i32", "wide": "*i64"}
TYPES |= {"double": "*fp64", "n": "i32", "brain": "*bf16", "rows": "tensordesc<fp32[1,32]>"}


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
def binned(lock, wide, out):
    """A change of layout sends the pointers through shared memory, first into one tensor and then into another."""
    bins = tl.load(lock + tl.arange(0, 1024))
    tl.atomic_add(wide + bins, 1, sem="relaxed")
    tl.store(out + bins, 1.0)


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
def with_wgmma(x, half):
    i = tl.arange(0, 64)
    tile = tl.load(half + i[:, None] * 64 + i[None, :])
    tl.store(x + i, tl.sum(tl.dot(tile, tile), 0))


@triton.jit
def bfloat16_sums(brain, out):
    i = tl.arange(0, 128)
    tl.atomic_add(brain + i % 4, 1.0, mask=i < 100, sem="relaxed")
    tl.store(out + i, tl.atomic_add(brain + 4 + i, 1.0, sem="relaxed"))


@triton.jit
def volatile_flag(lock):
    tl.inline_asm_elementwise("st.volatile.global.b32 [$1], 1; mov.b32 $0, 0;", "=r,l", [lock], tl.int32, False, 1)


@triton.jit
def local_sum(out):
    tl.atomic_add(out, 1.0, sem="relaxed", scope="cta")


@triton.jit
def scattered(rows):
    rows.scatter(tl.full((32, 32), 1, tl.float32), tl.arange(0, 32) * 2, 0)


@triton.jit
def taken_over(x, out):
    tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(1)))


@triton.jit
def specialised_and_taken_over(x, out):
    taken_over(x, out)
    tl.inline_asm_elementwise("bar.sync 1, 128; mov.b32 $0, 0;", "=r", [], tl.int32, False, 1)


def compile_for(kernel, sm=90, **options):
    signature = {name: TYPES.get(name, "tensordesc<fp32[32,32]>") for name in kernel.arg_names}
    aligned = {(n,): [["tt.divisibility", 16]] for n, kind in enumerate(signature.values()) if kind.startswith("*")}
    return triton.compile(ASTSource(kernel, signature, {}, aligned), target=GPUTarget("cuda", sm, 32), options=options)


def assembles(compiled):
    return TracedBinary(compiled).cubin(Launches(compile_only("cuda:90"))).startswith(b"\x7fELF")


def stamped_for_a_newer_ptxas(kernel):
    """As the cache holds a kernel that was compiled after Inductor had switched to torch's ptxas."""
    compiled = compile_for(kernel)
    compiled.asm["ptx"] = re.sub(r"\.version \S+", ".version 99.0", compiled.asm["ptx"])
    compiled.hash += "newer"
    return compiled


def recorded(kernel, sm=90, **options):
    compiled = compile_for(kernel, sm, **options)
    assert assembles(compiled)
    binary = TracedBinary(compiled)  # as the process has it that runs what another has assembled
    return {
        "accesses": Counter(described(spot) for spot in binary.accesses()),
        "lines": [linecache.getline(spot.site.file, spot.site.line) for spot in binary.accesses()],
        "by_call": b"specrun_record" in binary.cubin(Launches(compile_only("cuda:90"))),
        "has_warps": not binary.survey.no_warps,
        "unseen": sorted(binary.survey.unseen),
        "conflicts_alone": binary.may_conflict(programs=1),
        "conflicts_with_others": binary.may_conflict(programs=2),
        "handovers": len(binary.survey.handovers),
        "mixes_programs": binary.survey.mixes_programs,
        "waits_in_full": any(spot.kind is SpotKind.WAIT for spot in binary.survey.spots),
    }


def described(spot):
    site = spot.site
    traits = [name for name in ("is_volatile", "acquires", "releases", "is_local", "polls") if getattr(site, name)]
    return " ".join(map(str, [spot.kind.name, site.op.name, site.size, "of", spot.owner, *traits])).lower()


if __name__ == "__main__":
    if "--newer-ptx" in sys.argv:
        print(json.dumps(assembles(stamped_for_a_newer_ptxas(widths))))
    else:
        kernels = (
            widths,
            locked,
            vector_atomics,
            binned,
            pipelined,
            descriptors,
            foreign,
            calling,
            with_wgmma,
            volatile_flag,
            local_sum,
        )
        found = {kernel.__name__: recorded(kernel) for kernel in kernels}
        found |= {f"bfloat16_sums on {sm}": recorded(bfloat16_sums, sm) for sm in (75, 80, 89, 90)}
        found["few_registers"] = recorded(widths, maxnreg=64)
        found["scattered"] = recorded(scattered, 100)
        if hasattr(CUDAOptions, "clc"):
            found |= {each.__name__: recorded(each, 100, clc=True) for each in (taken_over, specialised_and_taken_over)}
        print(json.dumps(found))
