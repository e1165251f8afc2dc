"""What a GPU's recorder wrote is read alike in one part and in many. The records are made here, so no GPU is needed."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import reading
from specrun.backends.triton.trace import records as limits
from specrun.backends.triton.trace.analysis import KernelCall
from specrun.backends.triton.trace.descriptors import Boxes
from specrun.backends.triton.trace.ptx.survey import Spot, SpotKind, survey
from specrun.backends.triton.trace.reading import Operands, Reader
from specrun.backends.triton.trace.records import (
    EPOCH_SHIFT,
    MOST_WARPS,
    NEVER,
    RECORD,
    AccessSite,
    Op,
    PageShare,
    SiteTable,
)
from specrun.backends.triton.trace.sifting import Log, sifted
from specrun.model.checks import Level
from specrun.model.target import GPU
from specrun.tensors.layouts import Geometry

START, COUNT, PROGRAMS = 2**20, 40_000, 400
OUT = Extent.dense("out", START, 4, COUNT)
SPOTS = [
    Spot(SpotKind.ACCESS, AccessSite(op, 4 * (op is Op.STORE), "k.py", 7), None, owner=0) for op in (Op.STORE, Op.FENCE)
]
POISON = 0x5A5A_5A41
VARIED = [
    AccessSite(Op.STORE, 16, "k.py", 1),
    *(AccessSite(op, size, "k.py", 2) for op in (Op.LOAD, Op.STORE) for size in (4, 16)),
    AccessSite(Op.ATOMIC_UPDATE, 4, "k.py", 3, acquires=True, releases=True),
    AccessSite(Op.ATOMIC_UPDATE, 4, "k.py", 4, is_heeded=False, zero_is_idle=True),
    AccessSite(Op.ATOMIC_UPDATE, 4, "k.py", 5, is_heeded=False, is_local=True),
]
CHANCES = [0.04, 0.44, 0.06, 0.4, 0.0, 0.0, 0.03, 0.03]  # of each of these, in the log of one program


def trace_of_stores(per_program, num_ctas=1):
    """Each program stores so many elements, from 100 times its number on, and then passes a fence."""
    program, lane = np.divmod(np.arange(PROGRAMS * (per_program + 1)), per_program + 1)
    records = np.zeros(len(program), RECORD)
    records["site"], records["program"], records["low"] = lane == per_program, program * num_ctas, program
    records["address"] = np.where(records["site"], 0, START + 4 * (100 * program + lane))
    records["time"] = records["moment"] = np.arange(len(records))
    kernel = SimpleNamespace(metadata=SimpleNamespace(num_ctas=num_ctas))
    binary = SimpleNamespace(kernel=kernel, survey=SimpleNamespace(spots=SPOTS, no_warps=""), forges_pointers=False)
    launches = Launches(GPU)
    reader = Reader(binary, launches, KernelCall(None, {}, (PROGRAMS, 1, 1)), Operands([OUT], [OUT], [None], []))
    log = Log(torch.from_numpy(records.view(np.uint8)), reader.bounds.sites)
    reader.read(log, np.zeros((0, MOST_WARPS), bool), PageShare())
    reader.finish()
    return launches.trace


@pytest.mark.parametrize("num_ctas", [1, 2])
@pytest.mark.parametrize("part", [1000, 2**20])
def test_a_tile_that_spills_is_found_and_its_twin_passes(monkeypatch, part, num_ctas):
    monkeypatch.setattr(reading, "PART", part)
    right, wrong = trace_of_stores(100, num_ctas), trace_of_stores(103, num_ctas)
    assert not (right.races or right.strays)
    ((race,), (stray,)) = [each.conflict() for each in wrong.races], wrong.strays
    assert (race.element.offset, race.count) == (100, 3 * (PROGRAMS - 1))
    assert {race.store.program, race.other.program} == {(0, 0, 0), (1, 0, 0)}
    assert stray.message == "out: 3 elements are written out of bounds, past its end"


def test_a_wait_completes_all_but_the_newest_groups_of_its_own_warp():
    ptx = """.visible .entry k(.param .align 64 .b8 tiles[128], .param .u64 a, .param .u64 b) {
        mov.b64 %rd1, tiles;
        cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%rd1, {%r1}], [%r2];
        cp.async.bulk.commit_group;
        cp.async.bulk.wait_group.read 0;
        cp.async.bulk.wait_group 1;
    }"""
    parameter, store, commit, wait = range(4)
    steps = [
        (parameter, 0),
        (store, 0),
        (commit, 0),
        (store, 0),
        (commit, 0),
        (wait, 1),
        (wait, 0),
        (store, 0),
        (wait, 0),
    ]
    records = np.zeros(len(steps), RECORD)
    records["site"], records["warp"] = zip(*steps, strict=True)
    records["time"] = records["moment"] = np.arange(len(steps))
    tiles = SimpleNamespace(base=torch.zeros(4), shape=[4], strides=[1])
    boxes = Boxes(survey(ptx).spots, [tiles], [{"block_size": [4], "elem_size": 4}])
    assert next(boxes.expanded(records, [], "moment"))[["moment", "high"]].tolist() == [(1, 6), (3, NEVER), (7, NEVER)]


def test_a_field_that_a_kernel_does_not_set_is_zero_whatever_the_last_descriptor_had():
    ptx = """.visible .entry k(.param .u64 a, .param .u64 b) {
        tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%rd1], %rd2;
        tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [%rd1], 0x0, %r1;
        tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%rd1], 0x0, %r1;
        tensormap.replace.tile.elemtype.shared::cta.b1024.b32 [%rd1], 0x7;
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%rd3], [%rd1], 0x80;
        cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%rd3, {%r2}], [%r3];
    }"""
    address, box, size, dtype, publish, store = range(6)
    shared, scratch, float32 = 1024, 2048, 7
    fields, use = (
        [(address, shared, START), (box, shared, 32), (size, shared, 32)],
        [(publish, scratch, shared), (store, scratch, 0)],
    )
    steps = [*fields, (dtype, shared, float32), *use, *fields, *use]
    records = np.zeros(len(steps), RECORD)
    records["site"], records["address"], records["low"] = zip(*steps, strict=True)
    records["time"] = np.arange(len(steps))
    (pieces,) = Boxes(survey(ptx).spots, [], []).expanded(records, [], "moment")
    assert (pieces["address"] - START).tolist() == [*range(0, 32 * 4, 16), *range(0, 32, 16)]


@pytest.mark.parametrize("most", [2**22, 100])
def test_each_piece_of_a_descriptors_boxes_comes_once_and_with_all_on_its_address(monkeypatch, most):
    monkeypatch.setattr(limits, "MOST_RECORDS", most)
    ptx = """.visible .entry k(.param .align 64 .b8 tiles[128], .param .u64 a, .param .u64 b) {
        mov.b64 %rd1, tiles;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1, {%r1, %r2}], [%r3];
    }"""
    corners = [(column, row) for column in (0, 16, 24) for row in range(-4, 64, 8)]  # they overlap, and overhang
    records = np.zeros(1 + len(corners), RECORD)
    records["site"][1:], records["low"][1:] = 1, np.array(corners, np.int32).view(np.uint64)[:, 0]
    records["time"] = np.arange(len(records))
    tiles = SimpleNamespace(base=torch.zeros(64, 32), shape=[64, 32], strides=[32, 1])
    boxes = Boxes(survey(ptx).spots, [tiles], [{"block_size": [8, 16], "elem_size": 4}])
    parts = list(boxes.expanded(records, [], "time"))
    offsets = [(part["address"] - tiles.base.data_ptr()) // 4 for part in parts]
    expected = [32 * row + column for row in range(64) for column in (*range(0, 32, 4), 24, 28)]
    assert sorted(np.concatenate(offsets).tolist()) == sorted(expected)
    assert sum(len(set(each.tolist())) for each in offsets) == len(set(expected))
    assert (len(parts) > 4) == (most == 100)


@pytest.mark.parametrize(
    ("last_corner", "change", "is_expanded"),
    [
        ((16, 8), {}, False),
        ((16, 0), {}, True),  # a tile is stored twice
        ((12, 8), {}, True),  # one lies across two others
        ((16, 8), {"strides": [16, 1]}, True),  # the rows overlap
        ((16, 8), {"shape": [17, 32]}, True),  # the descriptor reaches beyond its tensor
        ((16, 8), {"plain": 31}, True),
        ((16, 8), {"plain": 16 * 32}, False),
        ((16, 8), {"site": 2}, True),  # a load
    ],
)
def test_stores_by_descriptor_are_left_out_only_if_they_tile_an_output_alone(last_corner, change, is_expanded):
    ptx = """.visible .entry k(.param .align 64 .b8 tiles[128], .param .u64 a, .param .u64 b) {
        mov.b64 %rd1, tiles;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1, {%r1, %r2}], [%r3];
        cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%r3], [%rd1, {%r1, %r2}], [%r4];
        ld.global.b32 %r5, [%rd2];
    }"""
    base = torch.zeros(16, 32)
    records = np.zeros(6 if "plain" in change else 5, RECORD)
    records["site"][1:5], records["time"] = [1, 1, 1, change.get("site", 1)], np.arange(len(records))
    records["low"][1:5] = np.array([(0, 0), (16, 0), (0, 8), last_corner], np.int32).view(np.uint64)[:, 0]
    records["site"][5:], records["address"][5:] = 3, base.data_ptr() + 4 * change.get("plain", 0)
    tiles = SimpleNamespace(base=base, shape=change.get("shape", [16, 32]), strides=change.get("strides", [32, 1]))
    boxes = Boxes(survey(ptx).spots, [tiles], [{"block_size": [8, 16], "elem_size": 4}])
    [found] = boxes.expanded(records, [], "time", [Extent.dense("out", base.data_ptr(), 4, 16 * 32)])
    assert np.count_nonzero(found["site"] != 3) == (4 * 32 if is_expanded else 0)


def random_log(chance):
    """Mostly stores that each warp makes to its own bytes, among a few accesses of every other kind."""
    records = np.zeros(300, RECORD)
    records["program"], records["warp"] = np.divmod(np.arange(300) // 25, 2)
    records["address"], records["low"] = START + 16 * np.arange(300), chance.integers(1, 3, 300)
    for row in chance.choice(300, chance.integers(0, 7), replace=False):
        records["site"][row] = site = chance.integers(len(VARIED))
        size = VARIED[site].size
        records["address"][row] = START + size * chance.integers(-1, 16 * 302 // size)
        records["low"][row] = chance.choice([0, 1, POISON])
    for row in chance.choice(270, 3):  # another warp makes the very same access
        for field in ("site", "address", "low"):
            records[field][row + 30] = records[field][row]
    records["time"] = records["began"] = records["moment"] = chance.permutation(300)
    return np.repeat(records, np.where([VARIED[site].op is Op.LOAD for site in records["site"]], 3, 1))  # as lanes do


def test_on_random_logs_sifting_changes_no_result(monkeypatch):
    spots = [Spot(SpotKind.ACCESS, site, None, owner=0) for site in VARIED]
    kernel = SimpleNamespace(metadata=SimpleNamespace(num_ctas=1))
    block = SimpleNamespace(dtype=torch.int32, margin=0, may_be_an_input=True)
    dense = replace(Extent.dense("out", START, 4, 1200), block=block)
    with_gaps = replace(Extent.laid_out("out", START, 4, Geometry((2, 596), (604, 1))), block=block)
    seen = Counter()

    def result(records, extent, no_warps, few):
        monkeypatch.setattr(reading, "FEW_RECORDS", few)
        binary = SimpleNamespace(kernel=kernel, survey=SimpleNamespace(spots=spots, no_warps=no_warps))
        binary.forges_pointers, launches = False, Launches(GPU)
        reader = Reader(binary, launches, KernelCall(None, {}, (6, 1, 1)), Operands([extent], [extent], [None], []))
        log = Log(torch.from_numpy(records.view(np.uint8)), reader.bounds.sites)
        reader.read(log, np.zeros((0, MOST_WARPS), bool), PageShare())
        reader.finish()
        trace = launches.trace
        return {
            "races": [each.conflict() for each in trace.races],
            "barriers": [each.conflict() for each in trace.missing_barriers],
            "strays": trace.strays,
            "stores": trace.stores,
            "poison": {key: set(each.offsets.tolist()) for key, each in trace.poison_loads.items()},
            "unchecked": trace.unchecked,
        }

    for seed in range(150):
        records = random_log(np.random.default_rng(seed))
        extent, no_warps = (dense, replace(dense, poison=POISON), with_gaps)[seed % 3], "none" * (seed % 5 == 0)
        whole = result(records, extent, no_warps, 2**20)
        assert result(records, extent, no_warps, 0) == whole, seed
        seen.update(kind for kind, found in whole.items() if found)
    assert len(seen) == 6 and seen["races"] < 130, seen


def test_stores_that_programs_repeat_reach_the_host_only_where_one_differs():
    records, sites = np.zeros(100 * 8, RECORD), SiteTable(VARIED)
    element, records["program"] = np.divmod(np.arange(len(records)), 8)
    records["address"], records["low"] = START + 16 * element, element
    records["high"][8 * 40 + 3] = 1
    log = Log(torch.from_numpy(records.view(np.uint8)), sites)
    given = replace(OUT, block=SimpleNamespace(may_be_an_input=True))
    kept, stored = sifted(log, {given: np.ones(len(VARIED), bool)}, Launches(GPU), np.ones((len(VARIED), 1), bool))
    assert sorted(set(kept[:]["address"])) == [START, START + 16 * 40]  # a tensor's first store is always kept
    assert stored == {given: 16 * 98}


def log_of_one_program(chance):
    """On each of a few places, some warps load and store between barriers. Mostly the same one stores."""
    rows = []
    for place in range(4):
        for step in range(1, chance.integers(2, 5)):
            moment, site = int(chance.random() < 0.2 * step) << EPOCH_SHIFT | step, chance.choice(8, p=CHANCES)
            warps = chance.permutation(3)[: chance.integers(1, 4)] if site in (1, 2) else [int(chance.random() < 0.1)]
            rows += [(START + 16 * place, moment, site, warp, len(rows) + warp + 1) for warp in warps]
    records = np.zeros(len(rows), RECORD)
    records["address"], records["moment"], records["site"], records["warp"], records["low"] = zip(*rows, strict=True)
    return records


@pytest.mark.parametrize("level", [Level.STANDARD, Level.THOROUGH])
def test_on_random_logs_of_one_program_sifting_keeps_each_missing_barrier(monkeypatch, level):
    spots = [Spot(SpotKind.ACCESS, site, None, owner=0, outlets=[0] * (site.op is Op.LOAD)) for site in VARIED]
    kernel, seen = SimpleNamespace(metadata=SimpleNamespace(num_ctas=1)), Counter()
    binary = SimpleNamespace(kernel=kernel, survey=SimpleNamespace(spots=spots, no_warps=""), forges_pointers=False)

    def places(records, passed, few):
        monkeypatch.setattr(reading, "FEW_RECORDS", few)
        launches = Launches(GPU, level=level)
        reader = Reader(binary, launches, KernelCall(None, {}, (1, 1, 1)), Operands([OUT], [OUT], [None], []))
        reader.read(Log(torch.from_numpy(records.view(np.uint8)), reader.bounds.sites), passed, PageShare())
        reader.finish()
        return {int(address) // 16 for each in launches.trace.missing_barriers for address in each.addresses}

    for seed in range(150):
        chance = np.random.default_rng(seed)
        records, passed = log_of_one_program(chance), chance.random((1, MOST_WARPS)) < 0.8
        whole = places(records, passed, 2**20)
        assert places(records, passed, 0) == whole, seed
        seen[bool(whole)] += 1
    assert min(seen[True], seen[False]) > 15, seen


@pytest.mark.parametrize(("level", "kept"), [(Level.STANDARD, 0), (Level.THOROUGH, 5)])
def test_a_scalar_that_all_warps_load_and_one_then_stores_reaches_the_host_only_at_thorough(level, kept):
    records = np.zeros(5, RECORD)
    records["address"], records["site"], records["warp"] = START, [1, 1, 1, 1, 3], [0, 1, 2, 3, 0]
    records["moment"][-1] = 1
    log, reach = Log(torch.from_numpy(records.view(np.uint8)), SiteTable(VARIED)), {OUT: np.ones(len(VARIED), bool)}
    assert len(sifted(log, reach, Launches(GPU, level=level), np.ones((len(VARIED), 4), bool))[0]) == kept


LOCKED = [
    *(AccessSite(op, 16, "k.py", 1) for op in (Op.LOAD, Op.STORE)),
    *(
        AccessSite(Op.ATOMIC_UPDATE, 4, "k.py", 2, acquires=acquires, releases=releases, may_lose=True)
        for acquires, releases in [(True, True), (True, False), (False, True)]
    ),
]
DATA, LOCKS = Extent.dense("data", START, 4, 16), Extent.dense("locks", START // 2, 4, 2)


def log_under_a_lock(chance, slips):
    """Programs add to four cells in turn. `slips` is the chance of each mistake."""
    rows = []

    def slip():
        return int(chance.random() < slips)

    for program in chance.permutation(4):
        lock, epoch = LOCKS.address + 4 * slip(), 1 - slip()
        rows.append((lock, 1, 2 + 2 * slip(), program, 0))
        for site in (0, 1):
            moment = epoch << EPOCH_SHIFT | 2 + site
            rows += [(START + 16 * cell, moment, site, program, cell // 2 ^ slip()) for cell in range(4)]
        rows.append((lock, epoch + 1 - slip() << EPOCH_SHIFT | 4, 2 + slip(), program, 0))
    records = np.zeros(len(rows), RECORD)
    for field, column in zip(("address", "moment", "site", "program", "warp"), zip(*rows, strict=True), strict=True):
        records[field] = column
    records["time"] = records["began"] = records["low"] = np.arange(len(records))
    return records


def test_what_a_lock_orders_never_reaches_the_host():
    log = Log(torch.from_numpy(log_under_a_lock(np.random.default_rng(0), 0).view(np.uint8)), SiteTable(LOCKED))
    reach = dict.fromkeys((DATA, LOCKS), np.ones(len(LOCKED), bool))
    kept, _ = sifted(log.by_address(), reach, Launches(GPU), np.ones((len(LOCKED), 2), bool))
    assert set(kept[:]["address"]) == {LOCKS.address}


def test_on_random_logs_under_a_lock_sifting_keeps_each_conflict(monkeypatch):
    spots = [Spot(SpotKind.ACCESS, site, None, owner=int(site.can_order)) for site in LOCKED]
    kernel, seen = SimpleNamespace(metadata=SimpleNamespace(num_ctas=1)), Counter()
    binary = SimpleNamespace(kernel=kernel, survey=SimpleNamespace(spots=spots, no_warps=""), forges_pointers=False)

    def places(records, few):
        monkeypatch.setattr(reading, "FEW_RECORDS", few)
        launches, operands = Launches(GPU), Operands([DATA, LOCKS], [DATA, LOCKS], [None, None], [])
        reader = Reader(binary, launches, KernelCall(None, {}, (4, 1, 1)), operands)
        log = Log(torch.from_numpy(records.view(np.uint8)), reader.bounds.sites)
        reader.read(log, np.zeros((0, MOST_WARPS), bool), PageShare())
        reader.finish()
        kinds = launches.trace.races, launches.trace.missing_barriers
        return [[each.addresses.tolist() for each in found] for found in kinds]

    for seed in range(150):
        records = log_under_a_lock(np.random.default_rng(seed), 0.03)
        whole = places(records, 2**20)
        assert places(records, 0) == whole, seed
        seen[tuple(map(bool, whole))] += 1
    assert len(seen) == 4 and min(seen.values()) > 10, seen
