"""Runs small bfloat16 and float8 kernels on the same bits in the interpreter and on the GPU, and counts differences.

python benchmarks/narrow/compare.py
"""

import multiprocessing
import os
import runpy
import tempfile
from pathlib import Path
from typing import NamedTuple

BF16, F16, F32, F64, E4, E5 = "bfloat16", "float16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"
SIDE, PROGRAMS, GPU_PROCESSES = 64, 16, 4
SOURCE = """\
import triton
import triton.language as tl

@triton.jit
def add(a, b):
    return a + b

@triton.jit
def kernel(xs, ys, zs, out, scalar: tl.bfloat16):
    row, column = tl.arange(0, {side})[:, None], tl.arange(0, {side})[None, :]
    at = tl.program_id(0) * {side} * {side} + row * {side} + column
    x, y, z = tl.load(xs + at), tl.load(ys + at), tl.load(zs + at)
    tl.store(out + at, {code})
"""


class Kernel(NamedTuple):
    code: str
    given: str = BF16
    out: str = BF16
    data: str = "bits"  # any bit patterns; or finite, normal, ties
    fuses: bool = True

    def __str__(self):
        return f"{self.code}, {self.given} to {self.out}, {self.data}{'' if self.fuses else ', unfused'}"


def _casts():
    yield from (Kernel("x", BF16, out) for out in (F16, F32, F64, E4, E5, "bool"))
    yield from (Kernel("x", given, out) for given in (E4, E5) for out in (F16, BF16, F32))
    yield Kernel("x", E5, BF16, "finite")
    yield from (Kernel("x", F16, out) for out in (BF16, E4, E5))
    yield from (Kernel("x", F32, out, data) for out in (BF16, E4, E5) for data in ("bits", "ties"))
    yield from (Kernel("x", given, BF16, "ties") for given in (F64, "int32", "int64", "uint64"))
    yield from (Kernel("x.to(out.dtype.element_ty, 'rtz')", F32, out) for out in (F16, BF16, E5))
    yield Kernel("x * 100", BF16, "int32", "normal")


def _elementwise():
    for code in ("x + y", "x - y", "x * y", "x / y", "tl.fma(x, y, z)", "x * y + z"):
        yield from (Kernel(code, data=data) for data in ("bits", "normal"))
    for code in ("z - x * y", "x * y - y * z", "x * y + y * z", "-(x * y) + z", "x * y * z + x", "x * (1 + y)"):
        yield Kernel(code, data="normal")
    yield Kernel("x * y + z", data="normal", fuses=False)
    yield from map(Kernel, ("-x", "tl.abs(x)", "tl.minimum(x, y)", "tl.maximum(x, y, tl.PropagateNan.ALL)"))
    yield from map(Kernel, ("tl.clamp(x, -1.3, 2.7)", "tl.where(x < y, x, 0.3)", "x * 0.1", "x + 1e-5", "x * 1e-7"))
    yield from map(Kernel, ("x * scalar", "tl.load(xs + at, mask=column < 9, other=0.3)"))
    yield Kernel("(x < y) + 2 * (x >= y) + 4 * (x != y) + 8 * (x == -x)", out="int32")
    yield from (Kernel(code, E4, E4) for code in ("tl.abs(x)", "tl.where(row < column, x, y)", "x + y"))
    yield from (Kernel(f"tl.load(xs + at, mask=column < 9, other={other})", E4, E4) for other in (0.3, 1000.0))


def _blocks():
    for code in ("tl.max(x, 1)[:, None]", "tl.sum(x, 1)[:, None]", "tl.reduce(x, 0, add)[None, :]"):
        yield Kernel(code, data="normal")
    yield from (Kernel(code, data="normal") for code in ("tl.cumsum(x, 1)", "tl.associative_scan(x, 1, add)"))
    yield Kernel("tl.argmax(x, 1)[:, None]", out="int32", data="normal")
    yield Kernel("tl.atomic_add(zs + at, x) * 0 + tl.atomic_add(zs + at, y)", data="normal")
    yield from (Kernel("tl.dot(x, y)", given, F32, "normal") for given in (BF16, E4, E5))
    yield from (Kernel(f"tl.dot(x, y, max_num_imprecise_acc={steps})", E4, F32, "normal") for steps in (0, 32))


KERNELS = [*_casts(), *_elementwise(), *_blocks()]


def operand(kernel, seed):
    import torch

    dtype, generator = getattr(torch, kernel.given), torch.Generator().manual_seed(seed)
    count = SIDE * SIDE * (1 if kernel.data == "normal" else PROGRAMS)
    if kernel.data == "normal":
        return torch.randn(count, generator=generator).to(dtype)
    integer = getattr(torch, f"int{8 * dtype.itemsize}")
    bits = torch.randperm(count, generator=generator)  # each pattern of 8 or 16 bits
    if dtype.itemsize > 2:
        lower = 8 * dtype.itemsize - 16
        noise = torch.randint(2**lower, (count,), generator=generator)
        bits = (bits << lower) + (noise % 3 - 1 if kernel.data == "ties" else noise)
        if dtype == torch.float64:  # its upper 16 bits hold only four of the fraction
            bits += torch.randint(16, (count,), generator=generator) << 44
    values = bits.to(integer).view(dtype)
    return values.float().nan_to_num(0, 0, 0).to(dtype) if kernel.data == "finite" else values


def defined(kernel, folder):
    file = Path(folder, f"kernel_{KERNELS.index(kernel)}_{os.getpid()}.py")
    file.write_text(SOURCE.format(side=SIDE, code=kernel.code))
    return runpy.run_path(str(file))["kernel"]


def result(kernel, folder, device):
    """The output as float64, or why there is none."""
    os.environ["TRITON_INTERPRET"] = "1" if device == "cpu" else "0"
    import torch

    from specrun.backends.registry import backend_named
    from specrun.model.signals import Unsupported
    from specrun.model.target import parse_target

    if device == "cpu":
        backend_named("triton").begin_case(parse_target("interpreter"))
    operands = [operand(kernel, seed).to(device) for seed in range(3)]
    out = torch.empty(operands[0].shape, dtype=getattr(torch, kernel.out), device=device)
    try:
        defined(kernel, folder)[(out.numel() // SIDE**2,)](*operands, out, 0.3, enable_fp_fusion=kernel.fuses)
    except Unsupported as why:
        return f"skipped: {why}"
    except Exception as error:
        return f"{type(error).__name__} on the {device}"
    return out.cpu().double().numpy()


def difference(interpreted, compiled):
    import numpy as np

    if said := [each for each in (interpreted, compiled) if isinstance(each, str)]:
        return "; ".join(said)
    same = (interpreted.view(np.int64) == compiled.view(np.int64)) | (np.isnan(interpreted) & np.isnan(compiled))
    if same.all():
        return "the same"
    with np.errstate(all="ignore"):
        size = np.linalg.norm(np.nan_to_num(interpreted - compiled, nan=0)) / np.linalg.norm(np.nan_to_num(compiled))
    first = same.argmin()
    example = f"[{first}] is {interpreted[first]:.9g}, and {compiled[first]:.9g} on the GPU"
    return f"**{(~same).sum()} of {same.size} differ**, by {size:.2g} of the RMS; {example}"


def main():
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, spawn.Pool(2) as cpu, spawn.Pool(GPU_PROCESSES) as gpu:
        interpreted = [cpu.apply_async(result, (kernel, folder, "cpu")) for kernel in KERNELS]
        compiled = [gpu.apply_async(result, (kernel, folder, "cuda")) for kernel in KERNELS]
        print("| Kernel | The interpreter against the GPU |\n|---|---|")
        for kernel, ours, theirs in zip(KERNELS, interpreted, compiled, strict=True):
            print(f"| {kernel} | {difference(ours.get(), theirs.get())} |", flush=True)


if __name__ == "__main__":
    main()
