"""Each generator keeps its rule at any size, or refuses; and holds the hard inputs where there is room."""

import inspect
import itertools
import random

import pytest
import torch

from specrun.model.generators import GENERATORS, PACKERS
from specrun.tensors import packing
from specrun.tensors.packing import pack4, unpack4
from specrun.tensors.values import Generators, fitted

FLOAT4, E8M0 = torch.float4_e2m1fn_x2, torch.float8_e8m0fnu
SEEDS = range(8)


def make(name, shape, *args, seed=0, dtype=torch.int32, **keywords):
    return Generators("t", shape, dtype, seed).names()[name](*args, **keywords)


def test_validation_knows_the_real_parameters():
    functions = Generators("t", (), torch.int32, 0).names() | vars(packing)
    for name, written in (GENERATORS | PACKERS).items():
        parameters = inspect.signature(functions[name]).parameters.values()
        assert ", ".join(str(each.replace(annotation=each.empty)) for each in parameters) == written


def test_released_values_stay():
    assert make("cu_seqlens", (7,), 60, longest=32, seed=5).tolist() == [0, 0, 1, 33, 35, 36, 60]


def lengths(count, seed, *arguments):
    ends = make("cu_seqlens", (count + 1,), *arguments, seed=seed).tolist()
    assert ends[0] == 0
    return [end - start for start, end in itertools.pairwise(ends)]


@pytest.mark.parametrize("count", [3, 4, 20])
def test_cu_seqlens_has_an_empty_sequence_and_one_of_one_token(count):
    for seed in range(20):
        drawn = lengths(count, seed, 500)
        assert sum(drawn) == 500 and min(drawn) == 0 and 1 in drawn


def test_cu_seqlens_keeps_its_bounds():
    chance = random.Random(0)
    for seed in range(300):
        count, shortest = chance.randint(0, 9), chance.randint(0, 3)
        longest = shortest + chance.randint(0, 20)
        total = chance.randint(count * shortest, count * longest)
        drawn = lengths(count, seed, total, shortest, longest)
        assert len(drawn) == count and sum(drawn) == total and all(shortest <= each <= longest for each in drawn)


def test_cu_seqlens_refuses_what_cannot_be():
    with pytest.raises(ValueError, match="2 sequences of 0 to 4 tokens cannot have 9 in all"):
        lengths(2, 0, 9, 0, 4)
    with pytest.raises(ValueError, match=r"cu_seqlens needs the shape \[sequences \+ 1\], not \[2, 2\]"):
        make("cu_seqlens", (2, 2), 3)


@pytest.mark.parametrize("seed", SEEDS)
def test_lengths_hold_every_edge_if_there_is_room(seed):
    lengths = make("seqlens", (7,), 100, page=16, seed=seed).tolist()
    assert {0, 1, 100} <= set(lengths)
    assert {0, 1, 15} <= {length % 16 for length in lengths if 1 < length < 100}
    # With fewer, the most telling ones; and one sequence alone has work to do.
    few = make("seqlens", (4,), 100, seed=seed).tolist()
    assert {0, 64, 65} <= set(few)
    assert make("seqlens", (1,), 100, seed=seed).item() >= 50


@pytest.mark.parametrize("seed", SEEDS)
def test_a_paged_batch_is_valid_at_any_size(seed):
    for batch, longest, page, padding in itertools.product((0, 1, 3, 9), (0, 1, 4, 13), (1, 4), (None, 0, -1)):
        width = -(-longest // page)
        pages = batch * width + 1
        keys = make("seqlens", (batch,), longest, page=page, seed=seed)
        queries = make("seqlens", (batch,), keys, seed=seed)
        assert ((queries >= 0) & (queries <= keys) & (keys <= longest)).all()
        assert queries.any() == keys.any()
        assert make("cu_seqlens", (batch + 1,), queries).diff().tolist() == queries.tolist()
        table = make("page_table", (batch, width), keys, page, pages, padding, seed=seed)
        is_used = torch.arange(width) * page < keys[:, None]
        used = table[is_used].tolist()
        assert len(set(used)) == len(used)
        assert set(used) <= set(range(pages)) - {padding}
        assert set(table[~is_used].tolist()) <= (set(range(pages)) - set(used) if padding is None else {padding})
        slots = [
            int(row[at // page]) * page + at % page
            for row, count in zip(table, keys, strict=True)
            for at in range(count)
        ]
        live = make("live_slots", (pages, page, 2), table, keys, page)
        assert live[..., 1].flatten().nonzero()[:, 0].tolist() == sorted(slots)
        # The same slots in other forms of table and cache.
        flat = make("live_slots", (pages * page, 2), table[is_used], keys, page, dims=0)
        assert torch.equal(flat, live.flatten(0, 1))
        assert torch.equal(make("live_slots", (2, page, pages), table, keys, page, (-1, 1)), live.permute(2, 1, 0))
        assert make("page_table", (len(used),), keys, page, pages, padding, seed=seed).tolist() == used


@pytest.mark.parametrize("seed", SEEDS)
def test_routing_is_valid_at_any_size(seed):
    for tokens, experts, top in itertools.product((0, 1, 2, 9), (0, 1, 2, 5), (0, 1, 2, 5)):
        if top > experts:
            continue
        ids = make("routing", (tokens, top), experts, padding=-1, seed=seed)
        chosen = [[each for each in row if each != -1] for row in ids.tolist()]
        assert all(len(set(row)) == len(row) and set(row) <= set(range(experts)) for row in chosen)
        assert any(chosen) == bool(tokens and top)
        assert ([] in chosen) == (tokens > 1 or (tokens, top) == (1, 0))
        assert len({each for row in chosen for each in row}) < experts or top == experts
    loads = make("routing", (400, 2), 8, seed=seed).flatten().bincount(minlength=8).sort().values
    assert loads[:2].tolist() == [0, 0]
    assert loads[-1] > 3 * loads[2] > 0


@pytest.mark.parametrize("seed", SEEDS)
def test_permutations(seed):
    for size in (0, 1, 2, 3, 4, 50):
        order = make("permutation", (size,), seed=seed)
        assert sorted(order.tolist()) == list(range(size))
        assert size < 3 or not torch.equal(order, order.argsort())
        slots = make("permutation", (size,), 2 * size, padding=-1, seed=seed).tolist()
        assert (-1 in slots) == (size > 1)
        assert len(set(slots) - {-1}) == size - slots.count(-1)


@pytest.mark.parametrize(
    ("name", "shape", "args", "message"),
    [
        ("seqlens", (2,), (0, 1), "no length is from 1 to 0"),
        ("seqlens", (2,), (9, 0, 0), "page must be a whole number, 1 or more; got 0"),
        ("seqlens", (1,), (2**40, 2**40), "1099511627776 does not fit the tensor's dtype, torch.int32"),
        ("cu_seqlens", (2,), ([1, 2, 3],), r"cu_seqlens of 3 lengths has the shape \[4\]"),
        ("page_table", (2, 1), ([5, 3], 4, 9), r"at least \[2, 2\], or a flat one of \[3\], not \[2, 1\]"),
        (
            "page_table",
            (2, 2),
            ([5, 3], 4, 3, 0),
            "need 3 pages of 4 slots, and there are 2 beside that of the padding",
        ),
        ("page_table", (2, 2), ([0.5, 3], 4, 3), "are whole numbers"),
        ("live_slots", (4, 2, 8), ([[1]], [3], 8), "a page has 8 slots, but dimension 1 has 2"),
        ("live_slots", (4, 8), ([[4]], [3], 8), "the table uses page 4, and the cache has 4"),
        ("live_slots", (4, 8), ([[1]], [3], 8, (0, 2)), "must be one or two dimensions"),
        ("routing", (4, 3), (2,), "a token cannot go to 3 different experts of 2"),
        ("routing", (4, 1), (2, 1), "padding=1 is the id of an expert"),
        ("permutation", (4,), (3,), "there are no 4 different numbers below 3"),
    ],
)
def test_what_has_no_valid_input_is_refused(name, shape, args, message):
    with pytest.raises(ValueError, match=message):
        make(name, shape, *args)


def test_nibbles_lie_where_kernels_expect_them():
    assert pack4(torch.tensor([1, -2, 7, -8])).tolist() == [0xE1, 0x87]
    assert pack4(torch.arange(8), torch.int32).tolist() == [0x76543210]
    assert pack4(torch.arange(8), torch.int32, order=[0, 2, 4, 6, 1, 3, 5, 7]).tolist() == [0x75316420]
    values = make("integers", (16, 3), -8, 8)
    for dtype, order in ((torch.uint8, [1, 0]), (torch.int8, None), (torch.int32, [0, 2, 4, 6, 1, 3, 5, 7])):
        assert torch.equal(unpack4(pack4(values, dtype, 0, order).long(), dtype, 0, order, signed=True), values)
    assert pack4(torch.zeros(0, 4)).shape == (0, 2)
    with pytest.raises(ValueError, match="whole numbers from -8 to 7"):
        pack4(torch.tensor([16, 0]))
    with pytest.raises(ValueError, match="a multiple of 8 along dim=-1"):
        pack4(torch.arange(4), torch.int32)


def test_float4_agrees_with_tritons_own_conversion():
    from triton.tools.mxfp import MXFP4Tensor

    values = torch.arange(-32, 32).view(4, 16) / 4 + torch.tensor([0, 0.01, 0, -0.01])[:, None]
    values = torch.cat([values, torch.arange(-32, 32).view(4, 16) / 4]).clamp(-6, 6)
    theirs = MXFP4Tensor(values)
    for dim in (0, 1):
        assert torch.equal(pack4(values, FLOAT4, dim).view(torch.uint8), theirs.to_packed_tensor(dim))
    assert torch.equal(unpack4(pack4(values, FLOAT4)).float(), theirs.to(torch.float32))


def test_values_are_numbers_unless_they_are_bytes():
    def stored(value, dtype):
        return fitted(value, (2,), dtype).view(torch.uint8).tolist()

    assert stored(1, E8M0) == [127, 127]
    assert stored(-6, FLOAT4) == [0xFF, 0xFF]
    assert stored([0.5, 1, 6, 0], FLOAT4) == [0x21, 0x07]
    assert stored(torch.tensor([1, 200], dtype=torch.uint8), FLOAT4) == [1, 200]
    assert fitted(make("edges", (7,), dtype=E8M0), (7,), E8M0).view(torch.uint8).sort().values.tolist() == [
        0,
        1,
        126,
        127,
        128,
        254,
        255,
    ]
    drawn = fitted(make("typical", (8,), dtype=FLOAT4), (8,), FLOAT4)
    assert sorted(unpack4(drawn.view(torch.uint8)).tolist()) == list(range(16))
