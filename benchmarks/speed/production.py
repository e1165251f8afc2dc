"""Times specrun at the sizes of real models, beside a plain test of the same work. It needs a GPU with 80 GB.

python benchmarks/speed/production.py [PART ...]
"""

import argparse
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.nn import functional
from triton.tools.tensor_descriptor import TensorDescriptor

import specrun

HERE = Path(__file__).resolve().parent


@triton.jit
def rms_norm(x, w, out, N: tl.constexpr):
    i = tl.arange(0, N)
    row = tl.load(x + tl.program_id(0) * N + i).to(tl.float32)
    tl.store(out + tl.program_id(0) * N + i, row * tl.rsqrt(tl.sum(row * row) / N + 1e-6) * tl.load(w + i))


@triton.jit
def matmul(a, b, out, N: tl.constexpr):
    m, n = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 128 + tl.arange(0, 128)
    total = tl.zeros([128, 128], tl.float32)
    for start in range(0, N, 64):
        k = start + tl.arange(0, 64)
        total += tl.dot(tl.load(a + m[:, None] * N + k[None, :]), tl.load(b + k[:, None] * N + n[None, :]))
    tl.store(out + m[:, None] * N + n[None, :], total)


@triton.autotune(
    [
        triton.Config({"ROWS": rows, "COLUMNS": columns, "STEP": step}, num_warps=warps, num_stages=stages)
        for rows, columns in itertools.product((16, 32, 64, 128), repeat=2)
        for step, warps, stages in itertools.product((16, 32, 64), (2, 4, 8), (2, 3))
    ],
    key=["size"],
)
@triton.jit
def tuned_matmul(a, b, out, size, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr):
    m, n = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, size, STEP):
        k = start + tl.arange(0, STEP)
        total += tl.dot(tl.load(a + m[:, None] * size + k[None, :]), tl.load(b + k[:, None] * size + n[None, :]))
    tl.store(out + m[:, None] * size + n[None, :], total)


@triton.jit
def layer_norm_kernel(x, w, b, out, N: tl.constexpr):
    i = tl.arange(0, N)
    row = tl.load(x + tl.program_id(0) * N + i)
    centred = row - tl.sum(row) / N
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / N + 1e-5)
    tl.store(out + tl.program_id(0) * N + i, scaled * tl.load(w + i) + tl.load(b + i))


@triton.jit
def hardsigmoid_kernel(x, out, count, RACES: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if RACES and tl.program_id(0) == 0:  # the element's own program mostly stores later, and then all values are right
        tl.store(out + count - 5, 0.0)
    tl.store(out + i, tl.clamp(tl.load(x + i, mask=i < count) + 3, 0, 6) / 6, mask=i < count)


@triton.jit
def locked_sum_kernel(x, parts, locks, N: tl.constexpr):
    i, group = tl.arange(0, N), tl.program_id(0) % 64
    row = tl.load(x + tl.program_id(0) * N + i)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    tl.debug_barrier()
    tl.store(parts + group * N + i, tl.load(parts + group * N + i) + row)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


@triton.jit
def histogram_kernel(x, counts):
    tl.atomic_add(counts + tl.load(x + tl.program_id(0) * 1024 + tl.arange(0, 1024)), 1, sem="relaxed")


@triton.jit
def double_kernel(x, out):
    corner = [tl.program_id(0) * 64, tl.program_id(1) * 128]
    out.store(corner, 2 * x.load(corner))


def locked_sum(x):
    parts, locks = x.new_zeros(64, x.shape[1]), x.new_zeros(64, dtype=torch.int32)
    locked_sum_kernel[(len(x),)](x, parts, locks, x.shape[1], num_warps=8)
    return parts.sum(0)


def histogram(x):
    histogram_kernel[(len(x) // 1024,)](x, counts := x.new_zeros(256, dtype=torch.int64))
    return counts


def double(x):
    out = torch.empty_like(x)
    double_kernel[len(x) // 64, x.shape[1] // 128](*(TensorDescriptor.from_tensor(t, [64, 128]) for t in (x, out)))
    return out


def layer_norm(x, w, b):
    layer_norm_kernel[(len(x),)](x, w, b, out := torch.empty_like(x), x.shape[1], num_warps=8)
    return out


def hardsigmoid(x, races=False):
    hardsigmoid_kernel[(triton.cdiv(x.numel(), 1024),)](x, out := torch.empty_like(x), x.numel(), races)
    return out


def gated_linear_attention(q, k, v, g):
    """The tensors have the shape [batch, tokens, heads, width]."""
    q, k, v, total = (each.transpose(1, 2) for each in (q, k, v, g.cumsum(1)))
    is_later = torch.ones(q.shape[2], q.shape[2], dtype=torch.bool, device=q.device).triu(1)
    decay = (total[:, :, :, None] - total[:, :, None]).masked_fill(is_later[:, :, None], -torch.inf).exp()
    scores = (q[:, :, :, None] * k[:, :, None] * decay).sum(-1)
    return (scores @ v).transpose(1, 2) * q.shape[-1] ** -0.5


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device="cuda")


def timed(work):
    """The seconds, and the most memory in GiB."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started, torch.cuda.max_memory_allocated() / 2**30


def warm(work):
    work()
    return timed(work)


def seconds_of_the_case(entry, runs=2, **environment):
    """In the last of so many runs of pytest: those of the case, and of the whole process."""
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            report, started = Path(folder, "report.json"), time.perf_counter()
            words = [sys.executable, "-m", "pytest", "-q", "production.yaml", "-k", entry, f"--spec-json={report}"]
            words.append("-Wdefault::specrun.WeakCheck")  # fla-core loads unwritten memory, and discards it
            subprocess.run(words, cwd=HERE, env=os.environ | environment, stdout=sys.stderr, check=True)
            [case] = json.loads(report.read_text())["cases"]
    return case["seconds"], time.perf_counter() - started


def row(work, ours, plain, memory=None):
    print(f"| {work} | {ours:.2f} s | {plain:.3f} s | {f'{memory:.1f} GiB' if memory else ''} |", flush=True)


def specs():
    def plain_rms_norm():
        x, w = normal(16384, 8192, dtype=torch.bfloat16), normal(8192, dtype=torch.bfloat16)
        rms_norm[(16384,)](x, w, out := torch.empty_like(x), 8192, num_warps=8)
        torch.testing.assert_close(out, functional.rms_norm(x, [8192], w, 1e-6))

    def plain_matmul():
        a, b = normal(2, 4096, 4096, dtype=torch.float16)
        matmul[32, 32](a, b, out := torch.empty_like(a), 4096, num_warps=8)
        torch.testing.assert_close(out, a @ b, rtol=1e-2, atol=1e-2)

    row("A spec of an RMS norm, 16384 x 8192, bfloat16", seconds_of_the_case("rms_norm")[0], warm(plain_rms_norm)[0])
    row("A spec of a matmul, 4096 x 4096 x 4096, float16", seconds_of_the_case("matmul")[0], warm(plain_matmul)[0])


def function_row(work, function, reference, inputs_of, **plain_tolerance):
    """The inputs are made for each test anew, as part of it. A smaller check comes first, and compiles."""

    def plain():
        inputs = inputs_of(1)
        torch.testing.assert_close(function(*inputs), reference(*inputs), **plain_tolerance)

    specrun.check(function, reference, *inputs_of(1 / 64))
    ours, memory = timed(lambda: specrun.check(function, reference, *inputs_of(1)))
    row(work, ours, warm(plain)[0], memory)


def functions():
    function_row(
        "`specrun.check` of a layer norm, 64 million float32",
        layer_norm,
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        lambda share: (normal(int(8192 * share), 8192), normal(8192), normal(8192)),
    )
    for rows, millions in ((410, "160 million"), (4096, "1.6 billion")):
        function_row(
            f"`specrun.check` of a hardsigmoid, {millions} float32",
            hardsigmoid,
            functional.hardsigmoid,
            lambda share, rows=rows: (normal(int(rows * share), 393216),),
        )


def shared():
    """Kernels whose accesses the trace cannot rule out by their addresses alone."""
    function_row(
        "`specrun.check` of a sum under locks, 64 million float32",
        locked_sum,
        lambda x: x.sum(0),
        lambda share: (normal(int(16384 * share), 4096),),
        rtol=1e-4,
        atol=1e-2,
    )
    function_row(
        "`specrun.check` of a histogram, 268 million int32",
        histogram,
        lambda x: torch.bincount(x, minlength=256),
        lambda share: (torch.randint(256, [int(2**28 * share)], dtype=torch.int32, device="cuda"),),
    )
    function_row(
        "`specrun.check` of a product by descriptors, 268 million bfloat16",
        double,
        lambda x: 2 * x,
        lambda share: (normal(int(32768 * share), 8192, dtype=torch.bfloat16),),
    )


def race():
    def wrong(x):
        return hardsigmoid(x, races=True)

    def ours():
        try:
            specrun.check(wrong, functional.hardsigmoid, normal(10**9))
        except AssertionError as error:
            assert str(error).startswith("element [999999995] of") and "nothing orders them" in str(error), error
        else:
            sys.exit("The race was missed.")

    def plain():
        torch.testing.assert_close(wrong(x := normal(10**9)), functional.hardsigmoid(x))

    plain_seconds, _ = warm(plain)
    seconds, memory = timed(ours)
    row("Finding a race on one element of a billion; the plain test passes", seconds, plain_seconds, memory)


def plain_chunk_gla():
    from fla.ops.gla import chunk_gla

    q, k, v, g = normal(4, 2, 512, 4, 64, dtype=torch.float16)
    inputs = [each.clone().requires_grad_() for each in (q, k, v, functional.logsigmoid(g))]
    results = chunk_gla(*inputs)[0].float(), gated_linear_attention(*(each.float() for each in inputs))
    cotangent = torch.randn_like(results[0])
    got, want = ([result, *torch.autograd.grad(result, inputs, cotangent)] for result in results)
    for one, other in zip(got, want, strict=True):
        assert (one - other).float().norm() < 0.005 * other.float().norm()


def tuned():
    if not importlib.util.find_spec("fla"):
        sys.exit("This part needs fla-core.")
    with tempfile.TemporaryDirectory() as ours_cache, tempfile.TemporaryDirectory() as plain_cache:
        _, ours = seconds_of_the_case("chunk_gla", runs=1, TRITON_CACHE_DIR=ours_cache)
        words = [sys.executable, "-c", "import production; production.plain_chunk_gla()"]
        environment = os.environ | {"TRITON_CACHE_DIR": plain_cache}
        plain, _ = timed(lambda: subprocess.run(words, cwd=HERE, env=environment, check=True))
    row("A spec of fla-core's `chunk_gla`, forward and backward: whole processes, empty cache", ours, plain)


def configs():
    """What it saves to make the reruns of autotune configs side by side."""
    side_by_side, _ = seconds_of_the_case("many_configs")
    in_turn, _ = seconds_of_the_case("many_configs", runs=1, PYTEST_ADDOPTS="--spec-runners=1")
    print(f"| A spec of a matmul with 288 configs | {side_by_side:.2f} s; with one runner {in_turn:.2f} s | | |")


PARTS = {part.__name__: part for part in (specs, functions, shared, race, configs, tuned)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - PARTS.keys():
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    print("| Work | specrun | A plain test | Most GPU memory |\n|---|---|---|---|")
    for name in names:
        PARTS[name]()


if __name__ == "__main__":
    main()
