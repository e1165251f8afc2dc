"""The kernels of the suites beside this file."""

import itertools
import os
from types import SimpleNamespace

import torch
import triton
import triton.language as tl

IS_INTERPRETED, IS_EMULATED = os.environ.get("TRITON_INTERPRET") == "1", "EMULATED_GPU" in os.environ
DEVICE = "cpu" if IS_INTERPRETED or IS_EMULATED else "cuda"
LIMIT = tl.constexpr(40)


def randn(*shape, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)), device="cpu").to(DEVICE, dtype)


def pretend_that_the_gpu_is_full(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (0, 2**36))
    monkeypatch.setattr(torch.cuda, "memory_reserved", torch.cuda.memory_allocated)


def raw(tensor, *, keeps=True, offset=0):
    """All that a GPU asks of a pointer."""
    address = tensor.data_ptr() + offset * tensor.element_size()
    return SimpleNamespace(data_ptr=lambda: address, dtype=tensor.dtype, base=tensor if keeps else None)


class Flipped:
    """A view with a negative stride, which torch has not."""

    def __init__(self, tensor, length):
        self._tensor, self.dtype, self.shape = tensor, tensor.dtype, (length,)

    def data_ptr(self):
        return self._tensor[self.shape[0] - 1 :].data_ptr()

    def stride(self):
        return (-1,)


def addresses(*tensors):
    return torch.tensor([each.data_ptr() for each in tensors], device=DEVICE)


def tuned(*configs, **more):
    """The first config wins, and nothing needs a GPU's clock."""
    ticks = itertools.count()

    def bench(launch, quantiles):
        launch()
        return [next(ticks)] * 3

    configs = [each if isinstance(each, triton.Config) else triton.Config({"BLOCK": each}) for each in configs]
    return triton.autotune(configs, key=[], do_bench=bench, **more)


@triton.jit
def copy(source, target, loaded, stored):
    i = tl.arange(0, 64)
    tl.store(target + i, tl.load(source + i, mask=i < loaded, other=0), mask=i < stored)


@triton.jit
def copy_rows(source, target, stride, width):
    row, i = tl.program_id(0), tl.arange(0, 16)
    tl.store(target + row * 8 + i, tl.load(source + row * stride + i, mask=i < width), mask=i < 8)


@triton.jit
def copy_pair(pair, loaded):
    i = tl.arange(0, 64)
    tl.store(pair[1] + i, tl.load(pair[0] + i, mask=i < loaded), mask=i < 40)


@triton.jit
def increment(x, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i) + 1)


@triton.jit
def pick_by_table(sources, indices, out):
    source = tl.load(sources).to(tl.pointer_type(tl.float32))
    tl.store(out, tl.load(source + tl.load(indices)))


@triton.jit
def scatter(values, indices, out):
    program = tl.program_id(0)
    tl.store(out + tl.load(indices + program), tl.load(values + program))


@triton.jit
def gather_rows(source, rows, target, row_stride, column_stride, step):
    row, i = tl.program_id(0), tl.arange(0, 8)
    picked = source + row * row_stride + i * column_stride + tl.load(rows + row) * step
    tl.store(target + row * 8 + i, tl.load(picked))


@triton.jit
def accumulate(x, total):
    tl.atomic_add(total, tl.sum(tl.load(x + tl.program_id(0) * 32 + tl.arange(0, 32))))


@triton.jit
def note_arrivals(order, counter):
    tl.store(order + (tl.atomic_add(counter, 1) & 3), tl.program_id(0))


@triton.jit
def raise_maximum(x, highest):
    tl.atomic_max(highest, tl.max(tl.load(x + tl.program_id(0) * 32 + tl.arange(0, 32))))


@triton.jit
def increment_through(table):
    x = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(x, tl.load(x) + 1)


@triton.jit
def copy_each(sources, targets, loaded, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    source = tl.load(sources + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    target = tl.load(targets + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(target + i, tl.load(source + i, mask=i < loaded), mask=i < 8)


@triton.jit
def copy_strided(source, target, stride, loaded):
    i = tl.arange(0, 64)
    tl.store(target + i, tl.load(source + i * stride, mask=i < loaded), mask=i < 40)


@triton.jit
def add_pair(out, *rest):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(rest[0] + i, mask=i < 40) + tl.load(rest[1] + i, mask=i < rest[2]), mask=i < 40)


@triton.jit
def limited(i):
    return i < LIMIT


@triton.jit
def copy_to_the_limit(source, target):
    i = tl.arange(0, 64)
    tl.store(target + i, tl.load(source + i, mask=limited(i)), mask=i < 40)


@triton.jit
def double(x, out, n, whole_blocks_only, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    end = tl.where(whole_blocks_only != 0, n // BLOCK * BLOCK, n)
    tl.store(out + i, 2 * tl.load(x + i, mask=i < end), mask=i < end)


@triton.jit
def unmasked_if_even(x, out, n, EVEN: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i) if EVEN else tl.load(x + i, mask=i < n)
    tl.store(out + i, values, mask=i < n)


@triton.jit
def total_of(x, out, N: tl.constexpr, drops_tail, BLOCK: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, N, BLOCK):
        i = start + tl.arange(0, BLOCK)
        sums += tl.load(x + i, mask=i < tl.where(drops_tail != 0, N // BLOCK * BLOCK, N), other=0)
    tl.store(out, tl.sum(sums))


@triton.jit
def block_maxima(x, parts, BLOCK: tl.constexpr):
    tl.store(parts + tl.program_id(0), tl.max(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


@triton.jit
def add_up(x, total, BLOCK: tl.constexpr):
    tl.atomic_add(total, tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))))


@triton.jit
def compact(x, out, counter, BLOCK: tl.constexpr):
    start = tl.atomic_add(counter, BLOCK)
    tl.store(out + start + tl.arange(0, BLOCK), tl.load(x + (tl.program_id(0) + 1) * BLOCK - 1 - tl.arange(0, BLOCK)))


@triton.jit
def copy_tile(source, target):
    target.store([0, 0], source.load([0, 0]))


@triton.jit
def reverse(x, has_barrier: tl.constexpr):
    i = tl.arange(0, 128)
    values = tl.load(x + 127 - i)
    if has_barrier:
        tl.debug_barrier()
    tl.store(x + i, values)


@triton.jit
def shout(x):
    tl.device_print("heard", tl.load(x))


@triton.jit
def refuse(x, N: tl.constexpr):
    tl.static_assert(N > 0)
    tl.store(x + tl.arange(0, 64), 0.0)
