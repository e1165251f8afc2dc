"""Right kernels of the usual kinds, and functions that launch them."""

import torch
import triton
import triton.language as tl
from tuning import imported_configs

WIDTH = tl.constexpr(64)
TILES = [
    triton.Config({"BM": 32, "BN": 16, "BK": 16, "GROUP": 2}),
    triton.Config({"BM": 16, "BN": 32, "BK": 32, "GROUP": 4}),
]


@triton.jit
def add(x_ptr, y_ptr, out_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets, mask=mask) + tl.load(y_ptr + offsets, mask=mask), mask=mask)


@triton.jit
def sigmoid(value):
    return 1 / (1 + tl.exp(-value))


@triton.jit
def silu_in_place(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n)
    tl.store(x + i, value * sigmoid(value), i < n)


@triton.jit
def unmasked_log(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.log(tl.load(x + i)))


@triton.jit
def softmax(out_ptr, in_ptr, in_row_stride, out_row_stride, n_cols, BLOCK_SIZE: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK_SIZE)
    values = tl.load(in_ptr + row * in_row_stride + cols, mask=cols < n_cols, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(out_ptr + row * out_row_stride + cols, powers / tl.sum(powers, axis=0), mask=cols < n_cols)


@triton.jit
def unmasked_softmax(x, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)
    powers = tl.exp(values - tl.max(values))
    tl.store(out + i, powers / tl.sum(powers))


@triton.jit
def persistent_row_max(x, out, stride, n_rows, n_cols, BLOCK: tl.constexpr):
    for row in tl.range(tl.program_id(0), n_rows, tl.num_programs(0)):
        cols = tl.arange(0, BLOCK)
        tl.store(out + row, tl.max(tl.load(x + row * stride + cols, mask=cols < n_cols, other=-float("inf"))))


@triton.jit
def rms_norm(X, W, Y, Rstd, stride, N, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    X += row * stride
    Y += row * stride
    squares = tl.zeros([BLOCK], dtype=tl.float32)
    for start in range(0, N, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(X + cols, mask=cols < N, other=0.0).to(tl.float32)
        squares += x * x
    rstd = 1 / tl.sqrt(tl.sum(squares) / N + eps)
    tl.store(Rstd + row, rstd)
    for start in range(0, N, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(X + cols, mask=cols < N).to(tl.float32)
        tl.store(Y + cols, x * rstd * tl.load(W + cols, mask=cols < N), mask=cols < N)


@triton.jit
def head_argmax(x, out, D: tl.constexpr):
    row = tl.program_id(0)
    tl.store(out + row, tl.argmax(tl.load(x + row * D + tl.arange(0, D)), 0))


@triton.jit
def short_row_sum(x, out, rows, n):
    row, cols = tl.program_id(0), tl.arange(0, WIDTH)
    if row >= rows:
        return
    tl.store(out + row, tl.sum(tl.load(x + row * n + cols, mask=cols < n, other=0).to(tl.float32)))


@triton.jit
def partial_sums(x, sums, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + i, mask=i < n, other=0)))


@triton.jit
def atomic_total(x, total, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + i, mask=i < n, other=0).to(tl.float32)))


@triton.jit
def count_values(values, counts, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(counts + tl.load(values + i, mask=i < n), 1, mask=i < n)


@triton.jit
def embedding(table, ids, out, D, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row * D + cols, tl.load(table + tl.load(ids + row) * D + cols, mask=cols < D), mask=cols < D)


@triton.jit
def scatter(x, places, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + tl.load(places + i, mask=i < n), tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def transpose(x, out, M, N, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = (rows[:, None] < M) & (cols[None, :] < N)
    tl.store(out + cols[None, :] * M + rows[:, None], tl.load(x + rows[:, None] * N + cols[None, :], inside), inside)


@triton.jit
def lower_triangle(x, out, N, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(out + row * N + cols, tl.load(x + row * N + cols, mask=cols < N), mask=(cols < N) & (cols <= row))


@triton.jit
def matmul(a, b, c, M, N, K, sam, sak, sbk, sbn, scm, scn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rm = tl.program_id(0) * BM + tl.arange(0, BM)
    rn = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        rk = k + tl.arange(0, BK)
        left = tl.load(a + rm[:, None] * sam + rk[None, :] * sak, (rm[:, None] < M) & (rk[None, :] < K), other=0)
        right = tl.load(b + rk[:, None] * sbk + rn[None, :] * sbn, (rk[:, None] < K) & (rn[None, :] < N), other=0)
        total += tl.dot(left, right)
    tl.store(c + rm[:, None] * scm + rn[None, :] * scn, total, (rm[:, None] < M) & (rn[None, :] < N))


@triton.autotune(TILES, key=["M", "N", "K"])
@triton.jit
def grouped_matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, GROUP: tl.constexpr):
    pid, per_group = tl.program_id(0), GROUP * tl.cdiv(N, BN)
    first = pid // per_group * GROUP
    height = min(tl.cdiv(M, BM) - first, GROUP)
    tile_m, tile_n = first + pid % per_group % height, pid % per_group // height
    tl.assume(tile_m >= 0)
    rm, rn, rk = tile_m * BM + tl.arange(0, BM), tile_n * BN + tl.arange(0, BN), tl.arange(0, BK)
    lefts = a + (rm % M)[:, None] * K + rk[None, :]
    rights = b + rk[:, None] * N + (rn % N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(K, BK)):
        left = tl.load(lefts, mask=rk[None, :] < K - k * BK, other=0)
        total = tl.dot(left, tl.load(rights, mask=rk[:, None] < K - k * BK, other=0), total)
        lefts += BK
        rights += BK * N
    tl.store(c + rm[:, None] * N + rn[None, :], total.to(tl.float16), (rm[:, None] < M) & (rn[None, :] < N))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (256, 512)], key=["n"], reset_to_zero=["total"])
@triton.jit
def tuned_total(x, total, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + i, mask=i < n, other=0)))


@triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["N"])})
@triton.heuristics({"EVEN": lambda args: args["N"] == triton.next_power_of_2(args["N"])})
@triton.jit
def running_sum(x, out, N, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    x += tl.program_id(0) * N
    if EVEN:  # noqa: SIM108
        values = tl.load(x + cols)
    else:
        values = tl.load(x + cols, mask=cols < N, other=0)
    tl.store(out + tl.program_id(0) * N + cols, tl.cumsum(values, 0), mask=cols < N)


@triton.jit
def described_negate(x, out, M, N, BM: tl.constexpr, BN: tl.constexpr):
    source = tl.make_tensor_descriptor(x, shape=[M, N], strides=[N, 1], block_shape=[BM, BN])
    target = tl.make_tensor_descriptor(out, [M, N], [N, 1], [BM, BN])
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    target.store([row, column], -source.load([row, column]))


@triton.jit
def host_described_copy(source, target, BLOCK: tl.constexpr):
    target.store([tl.program_id(0) * BLOCK, 0], source.load([tl.program_id(0) * BLOCK, 0]))


@triton.jit
def difference(x, out, x_stride, out_stride, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    step = tl.load(x + row * x_stride + i + 1, mask=i < n) - tl.load(x + row * x_stride + i, mask=i < n)
    tl.store(out + row * out_stride + i, step, mask=i < n)


@triton.autotune(
    imported_configs(), key=["n"], prune_configs_by={"early_config_prune": lambda configs, *_, **__: configs}
)
@triton.jit
def tuned_elsewhere(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.maximum(tl.load(x + i, mask=i < n), 0), mask=i < n)


@triton.jit
def variance(x, shift, out, N, HAS_SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    if HAS_SHIFT:
        shift += row
    values = tl.load(x + row * N + cols, mask=cols < N, other=0)
    spread = tl.where(cols < N, values - tl.sum(values) / N, 0)
    result = tl.sum(spread * spread) / (N - 1)
    if HAS_SHIFT:
        result += tl.load(shift)
    tl.store(out + row, result)


@triton.jit
def column_sums(x, out, M, N, BLOCK: tl.constexpr):
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], x.dtype.element_ty)
    for row in range(M):
        total += tl.load(x + row * N + cols, mask=cols < N, other=0)
    tl.store(out + cols, total, mask=cols < N)


@triton.jit
def integer_matmul(a, b, c, K, SIDE: tl.constexpr):
    i, total = tl.arange(0, SIDE), tl.zeros((SIDE, SIDE), tl.int32)
    for k in range(0, K, 32):
        rk = k + tl.arange(0, 32)
        total += tl.dot(tl.load(a + i[:, None] * K + rk[None, :]), tl.load(b + rk[:, None] * SIDE + i[None, :]))
    tl.store(c + i[:, None] * SIDE + i[None, :], total)


@triton.jit
def aligned_copy(x, out, n, BLOCK: tl.constexpr):
    tl.assume(n % 8 == 0)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def padded_copy(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, mask=i < n, other=0))


def vector_add(x: torch.Tensor, y: torch.Tensor):
    assert x.shape == y.shape and x.is_contiguous()
    out = torch.empty_like(x)
    n = out.numel()
    add[lambda meta: (triton.cdiv(n, meta["BLOCK_SIZE"]),)](x, y, out, n, BLOCK_SIZE=256)
    return out


def row_softmax(x):
    rows, cols = x.shape
    y = torch.empty_like(x)
    softmax[(rows,)](y, x, x.stride(0), y.stride(0), cols, BLOCK_SIZE=triton.next_power_of_2(cols))
    return y


def product(a, b):
    assert a.shape[1] == b.shape[0]
    (M, K), N = a.shape, b.shape[1]
    c = torch.empty((M, N), device=a.device, dtype=torch.float16)
    grouped_matmul[lambda meta: (triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"]),)](a, b, c, M, N, K)
    return c


def short_softmax(x):
    y = torch.empty_like(x)
    softmax[(x.shape[0],)](y, x, x.stride(0), y.stride(0), x.shape[1], 16)
    return y


def batched_silu_(x, *, scale):
    batch, tokens, width = x.shape
    x *= scale
    silu_in_place[(triton.cdiv(batch * tokens * width, 64),)](x, x.numel(), 64)
