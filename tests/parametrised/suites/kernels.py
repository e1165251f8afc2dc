"""Small kernels for the suites beside this file."""

import os

import torch
import triton
import triton.language as tl

DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") == "1" or "EMULATED_GPU" in os.environ else "cuda"


def randn(*shape, dtype=torch.float32):
    return torch.randn(*shape, device=DEVICE).to(dtype)


@triton.jit
def scale_kernel(x, out, n_loaded, n_stored, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n_loaded, other=0).to(tl.float32) * factor, i < n_stored)


def scale(x, factor=2.0, *, pad_to=1, most_programs=2**20, ignores_factor=False):
    """With `pad_to` it reads up to the next multiple of that."""
    n, out = x.numel(), torch.zeros_like(x)
    grid = (min(triton.cdiv(n, 64), most_programs),)
    scale_kernel[grid](x, out, triton.cdiv(n, pad_to) * pad_to, n, 1.0 if ignores_factor else factor, 64)
    return out


@triton.jit
def sum_kernel(x, out, n, CHUNK: tl.constexpr, n_chunks):
    total = tl.zeros([CHUNK], tl.float32)
    for chunk in range(n_chunks):
        i = chunk * CHUNK + tl.arange(0, CHUNK)
        total += tl.load(x + i, i < n, other=0)
    tl.store(out, tl.sum(total))


def total(x, *, drops_the_tail=False):
    out, n = x.new_empty(()), x.numel()
    sum_kernel[(1,)](x, out, n, 32, n // 32 if drops_the_tail else triton.cdiv(n, 32))
    return out


@triton.jit
def mean_kernel(x, starts, out, GUARDED: tl.constexpr):
    start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    total = 0.0
    for first in range(start, end, 64):
        i = first + tl.arange(0, 64)
        total += tl.sum(tl.load(x + i, i < end, other=0))
    tl.store(out + tl.program_id(0), total / (tl.maximum(end - start, 1) if GUARDED else end - start))


def means(x, starts, *, guarded=True):
    out = x.new_empty(len(starts) - 1)
    mean_kernel[(len(out),)](x, torch.tensor(starts, device=DEVICE), out, guarded)
    return out
