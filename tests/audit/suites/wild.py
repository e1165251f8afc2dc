"""Without the audit, most of these tests end the process, spoil its memory or cost it the GPU."""

import os

import kernels
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from kernels import randn, tuned

FAR = 2**40
interpreted = pytest.mark.skipif(not kernels.IS_INTERPRETED, reason="on a GPU the fence does not reach this")
torch.set_default_device(None if kernels.DEVICE == "cpu" else kernels.DEVICE)


@triton.jit
def touch(x, offsets, WAY: tl.constexpr):
    where = x + tl.load(offsets + tl.arange(0, 2))
    if WAY == "load":
        tl.store(offsets + tl.arange(0, 2), tl.load(where))
    elif WAY == "store":
        tl.store(where, 1)
    elif WAY == "add":
        tl.atomic_add(where, 1)
    else:
        tl.atomic_cas(where, tl.zeros([2], tl.int32), tl.full([2], 1, tl.int32))


@triton.jit
def fill_a_tile(x, neighbour):
    tl.make_tensor_descriptor(x, [32], [1], [16]).store([16], tl.full([16], 1.0, tl.float32))


@triton.jit
def skipped(x, offset):
    tl.store(x + offset, 1.0)


@triton.jit
def expected(x, offset):
    tl.store(x + offset, 1.0)


@triton.jit
def store_at_a_float(x, place):
    tl.store(x + tl.load(place).to(tl.int64), 1.0)


@triton.jit
def wait_for(flag, offset):
    while tl.load(flag + offset, volatile=True) == 0:
        pass


@triton.jit
def store_and_refuse(x):
    tl.store(x + 4, 1.0)
    tl.static_assert(False)


@triton.jit
def store_across(first, second, offset):
    tl.store(first + (second.to(tl.int64) - first.to(tl.int64)) // 4 + offset, 1.0)


@triton.jit
def store_if_aligned(x, neighbour):
    if x.to(tl.int64) % 4 == 0:
        tl.store(x + 4, 1.0)


@triton.jit
def copy_corner(source, target):
    rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 4)[None, :]
    places = rows * 3 + columns
    tl.store(target + places, tl.load(source + places, mask=(rows < 3) and (columns < 3)), (rows < 3) & (columns < 3))


@pytest.mark.parametrize("way", ["load", "store", "add", "swap"])
def test_wild(way):
    x, offsets = torch.zeros(4, dtype=torch.int32), torch.tensor([FAR, 2])
    touch[(1,)](x, offsets, way)
    assert x.tolist() == [0, 0, way != "load", 0]


def test_neighbour_is_spared():
    memory = torch.zeros(80)
    memory[40] = 7
    kernels.copy[(1,)](memory[40:], memory[:39], 40, 41)
    assert memory[39:41].tolist() == [0, 7]


@interpreted
def test_descriptor_spares_the_next_argument():
    first, second = torch.zeros(32).split(16)
    fill_a_tile[(1,)](first, second)
    assert not second.any()


def test_repeated():
    for slot in [*range(10), FAR]:
        kernels.scatter[(1,)](randn(1), torch.tensor([slot]), torch.zeros(12))


@interpreted
def test_judged_with_other_floats():
    for place in (1.0, 2.0**40):
        store_at_a_float[(1,)](torch.zeros(4), torch.tensor([place]))


def test_too_large(monkeypatch):
    kernels.pretend_that_the_gpu_is_full(monkeypatch)
    store_at_a_float[(1,)](torch.empty(2**28 + 1), torch.tensor([2.0**40]))


@interpreted
def test_skipped_and_wild():
    skipped[(1,)](torch.zeros(4), FAR)


@pytest.mark.parametrize("kernel", [skipped, expected], ids=["skipped", "expected"])
def test_known_to_reach_its_base(kernel):
    base = torch.zeros(8)
    kernel[(1,)](base[:4], 5)
    assert base[5] == 1


def test_config_that_is_only_timed():
    memory = torch.zeros(64)
    tuned(16, 32)(kernels.increment)[(1,)](memory[:16])
    assert not memory[16:].any()


@interpreted
def test_wild_entry_of_a_table():
    kernels.increment_through[(1,)](torch.tensor([FAR]))


@interpreted
def test_table_of_other_memory():
    array = np.zeros(1, np.float32)
    kernels.increment_through[(1,)](torch.tensor([array.ctypes.data]))
    assert array[0] == 1


def test_waits_for_a_stray_flag(monkeypatch):
    monkeypatch.setattr("specrun.backends.triton.trace.buffer.PATIENCE", 100)  # an emulated GPU is slow
    wait_for[(1,)](torch.ones(8, dtype=torch.int32)[:4], 4)


@interpreted
def test_strays_and_raises():
    with pytest.raises(triton.TritonError):
        store_and_refuse[(1,)](torch.zeros(4))


@interpreted
def test_strays_and_is_interrupted(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(triton.runtime.interpreter.GridExecutor, "_restore_args_dev", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store_at_a_float[(1,)](torch.zeros(5), torch.tensor([5.0]))


@pytest.mark.parametrize("extra", [0, 1])
def test_difference_of_addresses(extra):
    memory = torch.zeros(8)
    store_across[(1,)](memory[:2], memory[4:6], 1 + extra)
    assert memory.tolist() == [0, 0, 0, 0, 0, 1 - extra, 0, 0]


def test_own_address_opens_no_other_tensor():
    memory = torch.zeros(8)
    store_if_aligned[(1,)](memory[:4], memory[4:])
    assert not memory.any()


def test_output_is_not_swallowed(capfd):
    """The grid is computed during the checks too, and so stands for another thread or a signal's handler."""

    def grid(_):
        said.append(os.write(1, b"."))
        return (1,)

    said = []
    kernels.increment[grid](torch.zeros(33), 32)
    assert capfd.readouterr().out == "." * len(said)


@interpreted
def test_negative_bit():
    kernels.shout[(1,)](torch.ones(1, dtype=torch.complex64).conj().imag)


@interpreted
def test_strays_only_in_tritons_interpreter():
    for _ in range(2):
        copy_corner[(1,)](randn(3, 3), torch.zeros(3, 3))


def test_last():
    kernels.copy[(1,)](randn(4), torch.zeros(4), 4, 4)
