import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from specrun.model.case import LAYOUTS
from specrun.model.change import Fill, Filling
from specrun.model.dtypes import CODED, DTYPES
from specrun.tensors.convert import bits_of, rounded
from specrun.tensors.fills import guard_bits, poison_bits
from specrun.tensors.layouts import geometry
from specrun.tensors.memory import Memory
from specrun.tensors.values import Generators, fitted

ALL_DTYPES = [getattr(torch, name) for name in DTYPES]
seeded = settings(derandomize=True, max_examples=150, deadline=None)
shapes = st.lists(st.integers(0, 4), max_size=4).map(tuple)


@seeded
@given(shapes, st.sampled_from(LAYOUTS), st.integers(-40, 40))
def test_a_layout_keeps_the_values_and_a_write_is_seen_unless_it_hits_an_element(shape, layout, nudge):
    values = fitted(Generators("x", shape, torch.int8, 0).integers(-9, 9), shape, torch.int8)
    form = geometry(shape, layout)
    block = Memory(Filling()).place("x", torch.int8, form, torch.device("cpu"), values)
    assert torch.equal(block.tensor, values)
    assert block.inspect()[1] is None
    offset = max(form.span - 1, 0) * (nudge % 2) + nudge
    block.buffer[block._start + offset] = 11
    after, damage = block.inspect()
    assert (damage is None) == bool(form.holds(offset)) == (not torch.equal(after, values))
    assert damage is None or (damage.count, damage.first) == (1, offset)


@seeded
@given(shapes)
def test_far_reaches_beyond_int32_with_strides_that_fit_it(shape):
    form = geometry(shape, "far")
    assert all(stride < 2**31 for stride in form.strides)
    if len(shape) == 2 and shape[0] > 2 and shape[1]:
        assert form.far_pitch
    assert form.span - shape[-1] > 2**31 if form.far_pitch else form == geometry(shape, "contiguous")


def test_each_layout_has_its_strides():
    strides = {layout: geometry((2, 3, 4), layout).strides for layout in ("transposed", "padded", "strided")}
    assert strides == {"transposed": (12, 1, 3), "padded": (60, 20, 1), "strided": (24, 8, 2)}
    for layout, remainder in (("contiguous", 0), ("misaligned", 2)):
        block = Memory(Filling()).place("x", torch.float16, geometry((5,), layout), torch.device("cpu"), None)
        assert (block.tensor.data_ptr() % 16, block.tensor.storage_offset()) == (remainder, 0)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_the_two_poisons_and_every_guard_differ(dtype):
    marks = [poison_bits(dtype, Fill.MARKED), poison_bits(dtype, Fill.HIGH)]
    marks += [guard_bits(dtype, Fill.MARKED, number) for number in range(15)]
    assert len(set(marks)) == len(marks)


@pytest.mark.parametrize("dtype", [getattr(torch, name) for name in DTYPES if name not in CODED])
def test_edges_and_default_values_hold_the_extremes(dtype):
    draw = Generators("x", (256,), dtype, 0)
    edges = fitted(draw.edges(), (256,), dtype)
    found = set(edges.double().tolist() if dtype.is_floating_point else edges.tolist())
    assert {draw.lowest, draw.highest, 0, 1} <= found
    if dtype.is_floating_point:
        assert any(map(math.isnan, found))
        assert 1 in bits_of(edges).tolist()  # the smallest subnormal
    else:
        assert {draw.lowest, draw.highest} <= set(fitted(draw.typical(), (256,), dtype).tolist())


def test_a_tensors_values_depend_on_its_name_and_the_seed_alone():
    def draw(name, seed):
        return Generators(name, (4,), torch.float32, seed).normal().tolist()

    assert draw("x", 1) == draw("x", 1)
    assert len({tuple(draw(*each)) for each in [("x", 1), ("y", 1), ("x", 2)]}) == 3


@seeded
@given(st.integers(-(2**11), 2**11), st.integers(-26, 6), st.sampled_from([-1, 0, 1]))
def test_narrowing_rounds_once_like_numpy(mantissa, exponent, nudge):
    near_a_tie = (mantissa + 0.5 + nudge * 2.0**-30) * 2.0**exponent
    with np.errstate(over="ignore"):
        assert rounded(torch.tensor(near_a_tie, dtype=torch.float64), torch.float16).item() == np.float16(near_a_tie)
