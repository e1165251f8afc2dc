"""The 778 cases of specs/core as a careful person would write them in plain pytest: the baseline of the benchmark.

One kernel serves each family, with the operation as a constexpr; data is drawn and compared on the host. There is
no poison and no guard zone. SIZES, in the environment, multiplies the elementwise kernels by block size.
"""

import operator
import os
from contextlib import nullcontext

import pytest
import torch
import triton
import triton.language as tl

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
INTS = [torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.float32, torch.float64]
DTYPES = INTS + FLOATS
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": torch.fmod}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
COMPARISONS = {"==": torch.eq, "!=": torch.ne, ">": torch.gt, "<": torch.lt, ">=": torch.ge, "<=": torch.le}

each_size = pytest.mark.parametrize("size", [int(size) for size in os.environ.get("SIZES", "128").split()])
each_pair = pytest.mark.parametrize(("left", "right"), [(a, b) for a in DTYPES for b in DTYPES], ids=str)


@triton.jit
def binary(x, y, out, count, OP: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a, b = tl.load(x + i, mask=i < count), tl.load(y + i, mask=i < count)
    if OP == "+":
        result = a + b
    elif OP == "-":
        result = a - b
    elif OP == "*":
        result = a * b
    elif OP == "/":
        result = a / b
    elif OP == "%":
        result = a % b
    elif OP == "&":
        result = a & b
    elif OP == "|":
        result = a | b
    elif OP == "^":
        result = a ^ b
    elif OP == "==":
        result = a == b
    elif OP == "!=":
        result = a != b
    elif OP == ">":
        result = a > b
    elif OP == "<":
        result = a < b
    elif OP == ">=":
        result = a >= b
    else:
        result = a <= b
    tl.static_assert(result.dtype == out.dtype.element_ty)
    tl.store(out + i, result, mask=i < count)


@triton.jit
def unary(x, out, count, OP: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(x + i, mask=i < count)
    if OP == "-":
        result = -a
    elif OP == "~":
        result = ~a
    else:
        result = a.to(out.dtype.element_ty, bitcast=OP == "bitcast")
    tl.store(out + i, result, mask=i < count)


@triton.jit
def index(x, out, RANK: tl.constexpr, FIRST: tl.constexpr):
    if RANK == 1:
        block = tl.load(x + tl.arange(0, 32))
        tl.store(out + tl.arange(0, 32**2).reshape(32, 32), block[None, :] if FIRST else block[:, None])
    else:
        block = tl.load(x + tl.arange(0, 32**2).reshape(32, 32))
        tl.store(out + tl.arange(0, 32**3).reshape(32, 32, 32), block[None, :, :] if FIRST else block[:, :, None])


@triton.jit
def three(a, b):
    return a + b, a - b, a * b


@triton.jit
def both_ways(x, y, out):
    i = tl.arange(0, 128)
    a, b = tl.load(x + i), tl.load(y + i)
    results = three(a, b) + (a + b, a - b, a * b)  # noqa: RUF005
    for row in tl.static_range(6):
        tl.store(out + row * 128 + i, results[row])


@triton.jit
def atomic(x, out, OP: tl.constexpr):
    value = tl.load(x + tl.program_id(0))
    if OP == "sum":
        tl.atomic_add(out, value)
    elif OP == "max":
        tl.atomic_max(out, value)
    else:
        tl.atomic_min(out, value)


def draw(shape, dtype, seed=0, spread=100):
    """Never zero, so that it can divide."""
    generator = torch.Generator().manual_seed(seed)
    values = torch.randint(1, spread, shape, generator=generator) * (
        2 * torch.randint(2, shape, generator=generator) - 1
    )
    return (values / 2 if dtype.is_floating_point else values).to(dtype)


def promoted(op, left, right):
    common = torch.promote_types(left, right)
    return torch.float32 if (op in "/%" and common == torch.float16) or (op == "/" and common in INTS) else common


def run(kernel, want, *inputs, **constants):
    out = torch.empty(want.shape, dtype=want.dtype, device=DEVICE)
    kernel[(1,)](*(each.to(DEVICE) for each in inputs), out, **constants)
    return out.cpu()


@each_size
@each_pair
@pytest.mark.parametrize("op", [*ARITHMETIC, *BITWISE, *COMPARISONS])
def test_binary(op, left, right, size):
    spread, common = 3 if op in COMPARISONS else 100, promoted(op, left, right)
    x, y = draw((size,), left, 0, spread), draw((size,), right, 1, spread)
    refused = op in BITWISE and common.is_floating_point
    want = x if refused else (ARITHMETIC | BITWISE | COMPARISONS)[op](x.to(common), y.to(common))
    with pytest.raises(triton.TritonError, match="invalid operands") if refused else nullcontext():
        torch.testing.assert_close(run(binary, want, x, y, count=size, OP=op, BLOCK=size), want)


@each_size
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_unary(dtype, size):
    x = draw((size,), dtype)
    op, want = ("-", -x) if dtype.is_floating_point else ("~", ~x)
    assert torch.equal(run(unary, want, x, count=size, OP=op, BLOCK=size), want)


@each_size
@pytest.mark.parametrize(
    ("op", "source", "to"),
    [
        *(("cast", source, to) for source in DTYPES for to in DTYPES),
        *[("cast", torch.float32, torch.bfloat16), ("cast", torch.bfloat16, torch.float32)],
        ("bitcast", torch.float32, torch.int32),
    ],
    ids=str,
)
def test_cast(op, source, to, size):
    x = draw((size,), source)
    want = x.view(to) if op == "bitcast" else x.to(to)
    assert torch.equal(run(unary, want, x, count=size, OP=op, BLOCK=size), want)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("rank", [1, 2])
def test_index(rank, first):
    x = draw((32,) * rank, torch.int32)
    want = x.unsqueeze(0 if first else -1).expand((32,) * (rank + 1))
    assert torch.equal(run(index, want, x, RANK=rank, FIRST=first), want)


def test_helper():
    x, y = draw((128,), torch.float32, 0), draw((128,), torch.float32, 1)
    want = torch.stack([x + y, x - y, x * y] * 2)
    assert torch.equal(run(both_ways, want, x, y), want)


@pytest.mark.parametrize("data", ["negative", "positive", "far_minimum", "far_maximum"])
@pytest.mark.parametrize(
    ("op", "dtype"),
    [("sum", torch.float16), *((op, dtype) for op in ("sum", "max", "min") for dtype in (torch.int32, torch.float32))],
    ids=str,
)
def test_atomic(op, dtype, data):
    x = draw((37,), dtype, spread=8)
    if data.startswith("far"):
        x[12] = 100 if data == "far_maximum" else -100
    else:
        x = x.abs() if data == "positive" else -x.abs()
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    out = torch.tensor({"sum": 0, "max": limits.min, "min": limits.max}[op], dtype=dtype, device=DEVICE)
    atomic[(37,)](x.to(DEVICE), out, op)
    assert out.item() == getattr(x, op)().item()
