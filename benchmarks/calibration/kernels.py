"""Honest kernels, written as people write them, each with bugs that can be switched on by name."""

import math

import torch
import triton
import triton.language as tl

IN_TRITON = {
    torch.float16: tl.float16,
    torch.bfloat16: tl.bfloat16,
    torch.float32: tl.float32,
    torch.float64: tl.float64,
}
NARROWER = {torch.float32: tl.float16, torch.float64: tl.float32}


def types(x, bug):
    """WIDE is what honest code computes in. KEPT is what running totals are kept in: too narrow under that bug."""
    wide = tl.float64 if x.dtype == torch.float64 else tl.float32
    narrow = NARROWER.get(x.dtype, IN_TRITON[x.dtype])
    return {"WIDE": wide, "KEPT": narrow if bug == "narrow_intermediates" else wide, "BUG": str(bug)}


@triton.jit
def geglu_kernel(x, y, out, count, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    gate = tl.load(x + i, mask=i < count).to(WIDE)
    if BUG == "approximate_gelu":
        share = tl.sigmoid(1.702 * gate)
    else:
        share = 0.5 * (1 + tl.erf(gate / tl.sqrt(tl.full([], 2, WIDE))))
    result = gate * share.to(KEPT).to(WIDE) * tl.load(y + i, mask=i < count).to(WIDE)
    tl.store(out + i, result, mask=i < count + (BUG == "store_past_the_end"))


def geglu(x, y, bug):
    x, y = x.contiguous(), y.contiguous()
    out, count = torch.empty_like(x), x.numel()
    blocks = count // 256 if bug == "tail_unwritten" else triton.cdiv(count, 256)
    geglu_kernel[(blocks,)](x, y, out, count, **types(x, bug))
    return out


@triton.jit
def sum_kernel(x, out, columns, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr):
    row = tl.program_id(0)
    end = columns - (BUG == "last_term_dropped") + (BUG == "load_past_the_end")
    total = tl.zeros([128], KEPT)
    for start in range(0, end, 128):
        i = start + tl.arange(0, 128)
        total = (total.to(WIDE) + tl.load(x + row * columns + i, mask=i < end, other=0).to(WIDE)).to(KEPT)
    tl.store(out + row, tl.sum(total.to(WIDE)))


def row_sum(x, bug):
    out = x.new_empty(len(x))
    sum_kernel[(len(x),)](x.contiguous(), out, x.shape[1], **types(x, bug))
    return out


@triton.jit
def atomic_sum_kernel(x, out, count, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.atomic_add(out, tl.sum(tl.load(x + i, mask=i < count, other=0).to(WIDE)))


def atomic_sum(x, bug):
    allocate = torch.empty if bug == "output_not_zeroed" else torch.zeros
    out = allocate((), dtype=torch.promote_types(x.dtype, torch.float32), device=x.device)
    atomic_sum_kernel[(triton.cdiv(x.numel(), 256),)](x.contiguous(), out, x.numel(), **types(x, bug))
    return out.to(x.dtype)


@triton.jit
def cumsum_kernel(x, out, count, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr):
    carry = tl.zeros([], KEPT)
    for start in range(0, count, 256):
        i = start + tl.arange(0, 256)
        terms = tl.load(x + i, mask=i < count, other=0).to(WIDE)
        sums = carry.to(WIDE) + tl.cumsum(terms, 0)
        tl.store(out + i, sums - terms if BUG == "exclusive" else sums, mask=i < count)
        carry = (carry.to(WIDE) + tl.sum(terms)).to(KEPT)


def cumsum(x, bug):
    out = x.new_empty(len(x))
    cumsum_kernel[(1,)](x.contiguous(), out, len(x), **types(x, bug))
    return out


@triton.jit
def softmax_kernel(x, out, columns, BLOCK: tl.constexpr, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr):
    i = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + i
    scores = tl.load(x + at, mask=i < columns, other=0 if BUG == "padding_is_zero" else float("-inf")).to(WIDE)
    powers = tl.exp((scores - tl.max(scores)).to(KEPT).to(WIDE))
    tl.store(out + at, powers / tl.sum(powers) * (0 if BUG == "all_zeros" else 1), mask=i < columns)


def softmax(x, bug):
    x = x.contiguous()
    out, block = torch.empty_like(x), triton.next_power_of_2(x.shape[1])
    softmax_kernel[(len(x),)](x, out, x.shape[1], block, **types(x, bug), num_warps=8)
    return out


@triton.jit
def normalised(x, at, inside, columns, CENTRE: tl.constexpr, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr):
    values = tl.load(x + at, mask=inside, other=0).to(WIDE)
    if CENTRE:
        values -= tl.sum(values) / columns
        if BUG != "padding_in_the_variance":
            values = tl.where(inside, values, 0)
    variance = tl.sum(values * values) / (columns - (BUG == "divides_by_n_minus_1"))
    scale = (1 / tl.sqrt(variance + (0 if BUG == "eps_left_out" else 2.0**-17))).to(KEPT).to(WIDE)
    return values * scale, scale


@triton.jit
def norm_forward(
    x, weight, out, columns,
    CENTRE: tl.constexpr, BLOCK: tl.constexpr, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    i = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * columns + i, i < columns
    unit, _ = normalised(x, at, inside, columns, CENTRE, WIDE, KEPT, BUG)
    tl.store(out + at, unit * tl.load(weight + i, mask=inside).to(WIDE), mask=inside)


@triton.jit
def norm_backward(
    x, weight, dy, dx, dw, rows, columns,
    CENTRE: tl.constexpr, BLOCK: tl.constexpr, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    i = tl.arange(0, BLOCK)
    inside = i < columns
    gain = tl.load(weight + i, mask=inside, other=0).to(WIDE)
    total = tl.zeros([BLOCK], KEPT)
    for row in range(rows):
        at = row * columns + i
        unit, scale = normalised(x, at, inside, columns, CENTRE, WIDE, KEPT, BUG)
        upstream = tl.load(dy + at, mask=inside, other=0).to(WIDE)
        scaled = upstream * gain
        correction = unit * tl.sum(scaled * unit) / columns * (0 if BUG == "dx_lacks_a_term" else 1)
        if CENTRE:
            correction += tl.sum(scaled) / columns
        tl.store(dx + at, (scaled - correction) * scale, mask=inside)
        total = (total.to(WIDE) + tl.where(row < rows - (BUG == "dw_lacks_a_row"), upstream * unit, 0)).to(KEPT)
    tl.store(dw + i, total, mask=inside)


class Norm(torch.autograd.Function):
    """Layer norm if `centre`, else RMS norm; eps is 2^-17."""

    @staticmethod
    def forward(ctx, x, weight, centre, bug):
        x, weight = x.contiguous(), weight.contiguous()
        ctx.save_for_backward(x, weight)
        ctx.constants = {"CENTRE": centre, "BLOCK": triton.next_power_of_2(x.shape[1]), **types(x, bug)}
        out = torch.empty_like(x)
        norm_forward[(len(x),)](x, weight, out, x.shape[1], **ctx.constants)
        return out

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        dx, dw = torch.empty_like(x), torch.empty_like(weight)
        norm_backward[(1,)](x, weight, dy.contiguous(), dx, dw, *x.shape, **ctx.constants, num_warps=8)
        return dx, dw, None, None


@triton.jit
def matmul_kernel(a, b, out, M, N, K, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr):
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
    columns = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    total = tl.zeros([32, 32], WIDE)
    end = K - (BUG == "last_term_dropped")
    for start in range(0, end, 32):
        k = start + tl.arange(0, 32)
        left = tl.load(a + rows * K + k[None, :], mask=(rows < M) & (k[None, :] < end), other=0)
        right = tl.load(b + k[:, None] * N + columns, mask=(k[:, None] < end) & (columns < N), other=0)
        total = tl.dot(left, right, total, input_precision="tf32" if BUG == "tf32" else "ieee", out_dtype=WIDE)
        total = total.to(KEPT).to(WIDE)
    tl.store(out + rows * N + columns, total, mask=(rows < M) & (columns < N))


def matmul(a, b, bug):
    a, b = a.contiguous(), b.contiguous()
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)
    matmul_kernel[(triton.cdiv(m, 32), triton.cdiv(n, 32))](a, b, out, m, n, k, **types(a, bug))
    return out


@triton.jit
def attention_kernel(
    q, k, v, out, length, SCALE: tl.constexpr, CAUSAL: tl.constexpr,
    D: tl.constexpr, WIDE: tl.constexpr, KEPT: tl.constexpr, BUG: tl.constexpr,
):  # fmt: skip
    rows, dims = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None], tl.arange(0, D)[None, :]
    queries = tl.load(q + rows * D + dims, mask=rows < length, other=0)
    highest, weight, total = tl.full([32], float("-inf"), WIDE), tl.zeros([32], WIDE), tl.zeros([32, D], WIDE)
    for start in range(0, length, 32):
        at = start + tl.arange(0, 32)
        keys = tl.load(k + at[:, None] * D + dims, mask=at[:, None] < length, other=0)
        values = tl.load(v + at[:, None] * D + dims, mask=at[:, None] < length, other=0)
        scores = tl.dot(queries, keys.T, input_precision="ieee", out_dtype=WIDE) * SCALE
        if BUG != "padded_keys_attended":
            scores = tl.where(at[None, :] < length, scores, float("-inf"))
        if CAUSAL:
            scores = tl.where(at[None, :] <= rows + (BUG == "mask_off_by_one"), scores, float("-inf"))
        grown = tl.maximum(highest, tl.max(scores, 1))
        powers, shrink = tl.exp(scores - grown[:, None]), tl.exp(highest - grown)
        if BUG != "total_not_rescaled":
            total *= shrink[:, None]
        total += tl.dot(powers.to(values.dtype), values, input_precision="ieee", out_dtype=WIDE)
        total = total.to(KEPT).to(WIDE)
        highest, weight = grown, weight * shrink + tl.sum(powers, 1)
    tl.store(out + rows * D + dims, total / weight[:, None], mask=rows < length)


def attention(q, k, v, causal, bug):
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    out, (length, depth) = torch.empty_like(q), q.shape
    grid = (triton.cdiv(length, 32),)
    attention_kernel[grid](q, k, v, out, length, 1 / math.sqrt(depth), causal, depth, **types(q, bug), num_stages=1)
    return out
