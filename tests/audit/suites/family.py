"""A program that launches in processes of every kind. Each kind has a kernel of its own, so that each is one case."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time

import kernels
import torch
import triton
import triton.language as tl

import specrun


@triton.jit
def in_parent(x, n):
    tl.store(x + tl.arange(0, 16), 1.0, mask=tl.arange(0, 16) < n)


@triton.jit
def in_fork(x, n):
    tl.store(x + tl.arange(0, 16), 2.0, mask=tl.arange(0, 16) < n)


@triton.jit
def in_spawn(x, n):
    tl.store(x + tl.arange(0, 16), 3.0, mask=tl.arange(0, 16) < n)


@triton.jit
def in_subprocess(x, n):
    tl.store(x + tl.arange(0, 16), 4.0, mask=tl.arange(0, 16) < n)


def fill(kernel, n=8):
    """It is right up to 8."""
    globals()[kernel][(1,)](kernels.randn(16)[:8], n)


def copied(x):
    kernels.copy[(1,)](x, out := torch.empty_like(x), len(x), len(x))
    return out


def fork(*steps):
    """Each step is a function and its arguments. No fork can use a GPU that its parent has opened."""
    if (pid := os.fork()) == 0:
        try:
            for step, *arguments in steps:
                step(*arguments)
        finally:
            os._exit(0)
    return pid


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)


def main():
    for _ in range(2):
        os.waitpid(fork((fill, "in_fork"), (fill, "in_fork"), (fill, "in_fork", 9)), 0)
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]  # as if it had been replaced
    spawned = multiprocessing.get_context("spawn").Process(target=fill, args=("in_spawn", 10))
    spawned.start()
    spawned.join()
    subprocess.run([sys.executable, "-c", "import family; family.fill('in_subprocess')"], env={**os.environ})
    specrun.check(copied, torch.clone, kernels.randn(8), level="basic")
    fill("in_parent", 11)
    kernels.increment[(1,)](kernels.randn(64)[:8], 16)
    kernels.accumulate[(1,)](kernels.randn(64)[:8], kernels.randn(1))
    sys.stdin.read()  # the test has now seen the findings
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
