"""A hand-written suite with right kernels, to be recorded."""

import pytest
import torch
import triton
import triton.language as tl
from right_kernels import (
    embedding,
    grouped_matmul,
    host_described_copy,
    lower_triangle,
    matmul,
    product,
    rms_norm,
    running_sum,
    scatter,
    tuned_total,
    vector_add,
)
from triton.tools.tensor_descriptor import TensorDescriptor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHIFT = tl.constexpr(3)
for tuner in (grouped_matmul, tuned_total):
    tuner.do_bench = lambda launch, quantiles: launch() or [1.0] * 3  # Triton's own needs a GPU


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


@triton.jit
def segment_sums(x, starts, out, counts, SAVE_COUNTS: tl.constexpr, MODE: tl.constexpr, dtype: tl.constexpr):
    start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    i = start + tl.arange(0, 16)
    total = tl.sum(tl.load(x + i, mask=i < end, other=0).to(dtype))
    tl.store(out + tl.program_id(0), -total if MODE == "negated" else total)
    if SAVE_COUNTS:
        tl.store(counts + tl.program_id(0), end - start)


@triton.jit
def scaled_gradient(dy, scale, dx, row_stride, column_stride, N, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    gradient = tl.load(dy + row * row_stride + cols * column_stride, mask=cols < N)
    tl.store(dx + row * N + cols, gradient * tl.sqrt(tl.load(scale + row)), mask=cols < N)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale = scale
        return x * scale.sqrt()[:, None]

    @staticmethod
    def backward(ctx, dy):
        dx = dy.new_empty(dy.shape)
        scaled_gradient[(len(dy),)](dy, ctx.scale, dx, *dy.stride(), dy.shape[1], 16)
        return dx, None


@triton.jit
def cube(value):
    return value * value * value


@triton.jit
def apply_to_pair(pair, out, bias, FUNCTION: tl.constexpr):
    i = tl.arange(0, 8)
    total = FUNCTION(tl.load(pair[0] + i) + tl.load(pair[1] + i))
    if bias is not None:
        total += tl.load(bias + i)
    tl.store(out + i, total)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("n", [5, 300])
def test_add(n, dtype):
    x = random(n, dtype=dtype)
    for _ in range(2):
        torch.testing.assert_close(vector_add(x, -2 * x), -x)


def test_backward():
    x, scale = random(3, 7).requires_grad_(), random(3).exp()
    Scale.apply(x, scale).sum().backward()
    Scale.apply(x, scale).backward(random(3, 20)[:, 5:12])
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("sizes", [(20, 33, 16), (40, 9, 18)])
def test_tuned(sizes):
    a, b = random(*sizes[:2], dtype=torch.float16), random(*sizes[1:], dtype=torch.float16)
    torch.testing.assert_close(product(a, b), a @ b, atol=0.02, rtol=0.02)


def test_tuned_with_a_grid_of_its_own():
    x, total = random(600), torch.zeros((), device=DEVICE)
    tuned_total[lambda meta: (600 // meta["BLOCK"] + 2,)](x, total, 600)
    torch.testing.assert_close(total, x.sum(), atol=1e-3, rtol=0)


def test_transposed_operand():
    a, b, c = random(5, 9), random(7, 9).T, torch.empty(5, 7, device=DEVICE)
    matmul[(1, 1)](a, b, c, 5, 7, 9, *a.stride(), *b.stride(), *c.stride(), 16, 16, 16, num_warps=2)
    torch.testing.assert_close(c, a @ b, atol=0.05, rtol=0)


def test_heuristics():
    x, out = random(2, 6), torch.empty(2, 6, device=DEVICE)
    running_sum[(2,)](x, out, N=6)
    torch.testing.assert_close(out, x.cumsum(1))


def test_in_place():
    x, w, rstd = random(2, 40), random(40), torch.empty(2, device=DEVICE)
    rms_norm[(2,)](x, w, x, rstd, 40, 40, 1e-5, 32)
    assert (rstd > 0).all()


def test_partly_written():
    x, out = random(4, 4), torch.zeros(4, 4, device=DEVICE)
    lower_triangle[(4,)](x, out, 4, 4)
    torch.testing.assert_close(out, x.tril())


def test_indices():
    table, ids, out = random(50, 4), torch.tensor([49, 0, 7], device=DEVICE), torch.empty(3, 4, device=DEVICE)
    embedding[(3,)](table, ids, out, 4, 4)
    torch.testing.assert_close(out, table[ids])
    x, places, out = random(2000), torch.randperm(2000, device=DEVICE), torch.empty(2000, device=DEVICE)
    scatter[(2,)](x, places, out, 2000, 1024)
    torch.testing.assert_close(out[places], x)


@pytest.mark.parametrize(("starts", "mode"), [([0, 3, 3, 12], "plain"), ([0, 1, 11, 12], "negated")])
def test_segments(starts, mode):
    x, out, counts = random(12), torch.empty(3, device=DEVICE), torch.zeros(3, dtype=torch.int32, device=DEVICE)
    segment_sums[(3,)](x, torch.tensor(starts, dtype=torch.int32, device=DEVICE), out, counts, False, mode, tl.float32)
    torch.testing.assert_close(out.sum().abs(), x.sum().abs())


def test_descriptors():
    x, out = random(20, 16), torch.empty(20, 16, device=DEVICE)
    host_described_copy[(3,)](*(TensorDescriptor.from_tensor(each, [8, 16]) for each in (x, out)), 8)
    torch.testing.assert_close(out, x)


def test_tuples_and_functions():
    x, y, out = random(8), random(8), torch.empty(8, device=DEVICE)
    apply_to_pair[(1,)]((x, y), out, None, cube)
    torch.testing.assert_close(out, (x + y) ** 3)


def test_a_local_kernel():
    @triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["n"])})
    @triton.jit
    def local(x, out, n, BLOCK: tl.constexpr):
        """It has {{ braces }}."""
        i = tl.arange(0, BLOCK)
        tl.store(out + i, cube(tl.load(x + i, mask=i < n)) + SHIFT, mask=i < n)

    x, out = random(5), torch.empty(5, device=DEVICE)
    local[(1,)](x, out, 5)
    torch.testing.assert_close(out, x**3 + 3)


@triton.jit
def window_sums(x, out, stride, step):
    i = tl.arange(0, 4)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * stride + i)) + step)


def test_overlapping_rows_in_a_long_loop():
    windows, out = random(6).unfold(0, 4, 1), torch.empty(3, device=DEVICE)
    for step in range(20):
        window_sums[(3,)](windows, out, 1, step)
    torch.testing.assert_close(out, windows.sum(1) + 19)


@triton.jit
def load_by_address(addresses, out):
    tl.store(out, tl.load(tl.load(addresses).to(tl.pointer_type(tl.float32))))


def test_addresses():
    x, out = random(1), torch.empty(1, device=DEVICE)
    load_by_address[(1,)](torch.tensor([x.data_ptr()], device=DEVICE), out)
    assert out == x


@triton.jit
def move_tokens(x, slots, owners, out, n, BLOCK: tl.constexpr):
    """A token is moved if it has a slot, and the slot names it as its owner."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    slot = tl.load(slots + i, mask=i < n, other=-1)
    is_moved = tl.load(owners + slot, mask=slot >= 0, other=-1) == i
    tl.store(out + slot, tl.load(x + i, mask=i < n), mask=is_moved)


def test_long_indices_that_belong_together():
    slots = torch.randperm(1500, device=DEVICE)
    owners, x, out = slots.argsort(), random(1500), torch.zeros(1500, device=DEVICE)
    slots[::7] = -1
    move_tokens[(2,)](x, slots, owners, out, 1500, 1024)
    assert torch.equal(out, torch.where(slots[owners] >= 0, x[owners], 0))


@triton.jit
def biased_rows(x, ids, bias, out, rows, D, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    if row < rows:
        shift = tl.load(bias + tl.load(ids + row))
        tl.store(out + row * D + cols, tl.load(x + row * D + cols, mask=cols < D) + shift, mask=cols < D)


def test_sizes_that_are_equal_by_chance():
    x, bias, out = random(2, 2, 4), random(4), torch.empty(2, 2, 4, device=DEVICE)
    biased_rows[(4,)](x, torch.tensor([3, 0, 0, 1], device=DEVICE), bias, out, 4, 4, 4)
    torch.testing.assert_close(out[0, 0], x[0, 0] + bias[3])


def test_a_launch_that_is_refused():
    with pytest.raises(Exception, match="power of 2"):
        embedding[(1,)](random(2, 3), torch.tensor([1], device=DEVICE), random(1, 3), 3, 3)
