"""Gated linear attention as a library would ship it: ten autotuned kernels of 12 to 36 configs, 240 in all.

y = sigmoid(g) * (q @ state), where state = rms_norm(k).T @ v / tokens
"""

import itertools

import torch
import triton
import triton.language as tl

EPS = tl.constexpr(1e-6)


def tuned(key, warps, stages=(2,), **blocks):
    configs = [
        triton.Config(dict(zip(blocks, sizes, strict=True)), num_warps=warp_count, num_stages=stage_count)
        for *sizes, warp_count, stage_count in itertools.product(*blocks.values(), warps, stages)
    ]
    return triton.autotune(configs, key=key)


by_rows = tuned(["rows"], (1, 2, 4, 8), ROWS=(2, 4, 8))  # 12 configs
by_elements = tuned(["count"], (2, 4, 8), BLOCK=(256, 512, 1024, 2048))  # 12
by_small_tiles = tuned(["M", "N", "K"], (2, 4), (2, 3, 4), BM=(32, 64), BN=(32, 64), BK=(32,))  # 24
by_large_tiles = tuned(["M", "N", "K"], (4, 8), (2, 3, 4), BM=(32, 64, 128), BN=(64,), BK=(32, 64))  # 36


@triton.jit
def product(a, b, c, M, N, K, scale, A_T: tl.constexpr, B_T: tl.constexpr, BM, BN, BK):
    """One tile of c = scale * a @ b, where either operand may be stored transposed."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        across, down = start + tl.arange(0, BK)[None, :], start + tl.arange(0, BK)[:, None]
        left = tl.load(a + (across * M + m if A_T else m * K + across), mask=(m < M) & (across < K), other=0)
        right = tl.load(b + (n * K + down if B_T else down * N + n), mask=(down < K) & (n < N), other=0)
        total = tl.dot(left, right, total)
    tl.store(c + m * N + n, total * scale, mask=(m < M) & (n < N))


@by_rows
@triton.jit
def norm(x, out, rows, D: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = row * D + tl.arange(0, D)[None, :]
    values = tl.load(x + at, mask=row < rows, other=0).to(tl.float32)
    tl.store(out + at, values * tl.rsqrt(tl.sum(values * values, 1)[:, None] / D + EPS), mask=row < rows)


@by_large_tiles
@triton.jit
def write_state(k, v, state, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    product(k, v, state, M, N, K, 1 / K, True, False, BM, BN, BK)


@by_large_tiles
@triton.jit
def read_state(q, state, o, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    product(q, state, o, M, N, K, 1.0, False, False, BM, BN, BK)


@by_elements
@triton.jit
def gate(o, g, y, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    opening = tl.sigmoid(tl.load(g + i, mask=i < count).to(tl.float32))
    tl.store(y + i, opening * tl.load(o + i, mask=i < count), mask=i < count)


@by_elements
@triton.jit
def gate_backward(o, g, dy, do, dg, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    opening = tl.sigmoid(tl.load(g + i, mask=i < count).to(tl.float32))
    through = opening * tl.load(dy + i, mask=i < count)
    tl.store(do + i, through, mask=i < count)
    tl.store(dg + i, through * (1 - opening) * tl.load(o + i, mask=i < count), mask=i < count)


@by_large_tiles
@triton.jit
def q_backward(do, state, dq, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    product(do, state, dq, M, N, K, 1.0, False, True, BM, BN, BK)


@by_large_tiles
@triton.jit
def state_backward(q, do, dstate, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    product(q, do, dstate, M, N, K, 1 / K, True, False, BM, BN, BK)


@by_small_tiles
@triton.jit
def k_backward(v, dstate, dk, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    product(v, dstate, dk, M, N, K, 1.0, False, True, BM, BN, BK)


@by_small_tiles
@triton.jit
def v_backward(k, dstate, dv, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    product(k, dstate, dv, M, N, K, 1.0, False, False, BM, BN, BK)


@by_rows
@triton.jit
def norm_backward(x, dy, dx, rows, D: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    at = row * D + tl.arange(0, D)[None, :]
    values = tl.load(x + at, mask=row < rows, other=0).to(tl.float32)
    given = tl.load(dy + at, mask=row < rows, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 1)[:, None] / D + EPS)
    normed = values * scale
    tl.store(dx + at, scale * (given - normed * tl.sum(given * normed, 1)[:, None] / D), mask=row < rows)


def multiply(kernel, a, b, M, N, K):
    c = a.new_empty(M, N)
    kernel[lambda meta: (triton.cdiv(M, meta["BM"]), triton.cdiv(N, meta["BN"]))](a, b, c, M, N, K)
    return c


def over_rows(kernel, *tensors):
    rows, width = tensors[0].shape
    kernel[lambda meta: (triton.cdiv(rows, meta["ROWS"]),)](*tensors, rows, width)


def over_elements(kernel, *tensors):
    count = tensors[0].numel()
    kernel[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](*tensors, count)


class GatedLinearAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, g):
        q, k, v, g = (each.contiguous() for each in (q, k, v, g))
        (T, D), normed, y = q.shape, torch.empty_like(k), torch.empty_like(q)
        over_rows(norm, k, normed)
        state = multiply(write_state, normed, v, D, D, T)
        o = multiply(read_state, q, state, T, D, D)
        over_elements(gate, o, g, y)
        ctx.save_for_backward(q, k, v, g, normed, state, o)
        return y

    @staticmethod
    def backward(ctx, dy):
        q, k, v, g, normed, state, o = ctx.saved_tensors
        (T, D), (do, dg, dk) = q.shape, (torch.empty_like(q) for _ in range(3))
        over_elements(gate_backward, o, g, dy.contiguous(), do, dg)
        dq = multiply(q_backward, do, state, T, D, D)
        dstate = multiply(state_backward, q, do, D, D, T)
        over_rows(norm_backward, k, multiply(k_backward, v, dstate, T, D, D), dk)
        return dq, dk, multiply(v_backward, normed, dstate, T, D, D), dg


def reference(q, k, v, g):
    normed = k * (k.square().mean(1, keepdim=True) + EPS.value).rsqrt()
    return g.sigmoid() * (q @ (normed.T @ v / len(q)))
