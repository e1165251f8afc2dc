"""Time and memory of one traced launch, with its analysis, at a usual size and at ten times that.

    python benchmarks/memory_faults/scaling.py

With TRITON_INTERPRET=1 it measures the interpreter. Times are the best of several; memory is NumPy's peak.
`plain` is Triton before specrun has touched it. `untraced` is a launch in a case, with no address check or recorder.
"""

import os
import time
import tracemalloc
from contextlib import nullcontext

import torch
import triton
import triton.language as tl

from specrun.backends.protocol import Launches
from specrun.backends.registry import backend_named
from specrun.model.change import Filling
from specrun.model.checks import Level
from specrun.model.target import GPU, INTERPRETER
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory

TARGET = INTERPRETER if os.environ.get("TRITON_INTERPRET") else GPU
DEVICE = torch.device("cpu" if TARGET is INTERPRETER else "cuda")
REPEATS = 5


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n), mask=i < n)


@triton.jit
def softmax_in_place(x, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    powers = tl.exp(values - tl.max(values))
    tl.store(x + i, powers / tl.sum(powers))


@triton.jit
def matmul(a, b, out, K: tl.constexpr):
    i = tl.arange(0, 64)
    rows, cols = tl.program_id(0) * 64 + i[:, None], tl.program_id(1) * 64 + i[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        total += tl.dot(tl.load(a + rows * K + k + i[None, :]), tl.load(b + (k + i[:, None]) * K + cols))
    tl.store(out + rows * K + cols, total)


@triton.jit
def sum_under_lock(x, lock, out):
    cols = tl.arange(0, 128)
    row = tl.load(x + tl.program_id(0) * 128 + cols)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out + cols, tl.load(out + cols, volatile=True) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def workloads(scale):
    """Each with its tensors (a shape for an output) and its launch. A lock serves one program at a time anywhere."""
    rows, programs = scale * (128 if TARGET is INTERPRETER else 1024), scale * 128
    n = rows * 1024
    x, square = torch.randn(n), torch.randn(256, 256)
    yield f"add, {n} elements", [x, x, (n,)], lambda *given: add[(n // 1024,)](*given, n, 1024)
    yield f"softmax in place, {rows} x 1024", [x], lambda *given: softmax_in_place[(rows,)](*given, 1024)
    tensors = [torch.randn(2 * rows, 256), square, (2 * rows, 256)]
    yield f"matmul, {2 * rows} x 256 x 256", tensors, lambda *given: matmul[(rows // 32, 4)](*given, 256)
    tensors = [torch.randn(programs, 128), torch.zeros(1, dtype=torch.int32), torch.zeros(128)]
    yield f"sum under a lock, {programs} programs", tensors, lambda *given: sum_under_lock[(programs,)](*given)


def placed(memory, number, content):
    shape, values = (content, None) if isinstance(content, tuple) else (tuple(content.shape), content)
    dtype = torch.float32 if values is None else values.dtype
    return memory.place(f"tensor{number}", dtype, geometry(shape, "contiguous"), DEVICE, values).tensor


def measure(backend, tensors, launch, traced):
    """Seconds, and the trace. With no backend, Triton runs as it comes."""
    memory = Memory(Filling())
    given = [placed(memory, *each) for each in enumerate(tensors)]
    launches = Launches(TARGET, memory=memory, level=Level.THOROUGH, traced=True) if traced else Launches(TARGET)
    clock = time.process_time if TARGET is INTERPRETER else time.perf_counter
    started = clock()
    with backend.watch(launches) if backend else nullcontext():
        launch(*given)
    if TARGET is GPU:
        torch.cuda.synchronize()
    return clock() - started, launches.trace


def best_seconds(backend, work, traced):
    measure(backend, *work, traced)  # compiles
    return min(measure(backend, *work, traced)[0] for _ in range(REPEATS))


def main():
    torch.set_num_threads(1)
    works = {name: work for scale in (1, 10) for name, *work in workloads(scale)}
    plain = {name: best_seconds(None, work, traced=False) for name, work in works.items()}
    backend = backend_named("triton")
    backend.begin_case(TARGET)
    print(f"{'launch':38}{'plain ms':>10}{'untraced ms':>13}{'traced ms':>11}{'over plain':>12}{'MB':>7}")
    for name, work in works.items():
        untraced, traced = (best_seconds(backend, work, traced) for traced in (False, True))
        tracemalloc.start()
        trace = measure(backend, *work, traced=True)[1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert trace.is_whole and not (trace.races or trace.missing_barriers or trace.strays), trace
        remark = "".join(f"  not checked: {gap}" for gap in trace.unchecked if gap.check != "barriers")
        times = f"{1000 * plain[name]:10.2f}{1000 * untraced:13.2f}{1000 * traced:11.1f}"
        print(f"{name:38}{times}{traced / plain[name]:12.2f}{peak / 1e6:7.0f}{remark}", flush=True)


if __name__ == "__main__":
    main()
