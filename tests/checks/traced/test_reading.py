"""What a GPU's recorder wrote is read alike in one part and in many. The records are made here, so no GPU is needed."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import reading
from specrun.backends.triton.trace.analysis import KernelCall
from specrun.backends.triton.trace.descriptors import Boxes
from specrun.backends.triton.trace.ptx.rewriting import MOST_WARPS
from specrun.backends.triton.trace.ptx.survey import Spot, SpotKind, survey
from specrun.backends.triton.trace.reading import Recorded, analyse
from specrun.backends.triton.trace.records import NEVER, RECORD, AccessSite, Op
from specrun.model.target import GPU

START, COUNT, PROGRAMS = 2**20, 40_000, 400
OUT = Extent.dense("out", START, 4, COUNT)
SPOTS = [
    Spot(SpotKind.ACCESS, AccessSite(op, 4 * (op is Op.STORE), "k.py", 7), None, owner=0) for op in (Op.STORE, Op.FENCE)
]


def trace_of_stores(per_program, num_ctas=1):
    """Each program stores so many elements, from 100 times its number on, and then passes a fence."""
    program, lane = np.divmod(np.arange(PROGRAMS * (per_program + 1)), per_program + 1)
    records = np.zeros(len(program), RECORD)
    records["site"], records["program"], records["low"] = lane == per_program, program * num_ctas, program
    records["address"] = np.where(records["site"], 0, START + 4 * (100 * program + lane))
    records["time"] = records["moment"] = np.arange(len(records))
    log = reading.sorted_log(torch.from_numpy(records.view(np.uint8)))
    recorded = Recorded(
        log,
        np.zeros((0, MOST_WARPS), bool),
        KernelCall(None, {}, (PROGRAMS, 1, 1)),
        [OUT],
        [OUT],
        [None],
        is_whole=True,
    )
    kernel = SimpleNamespace(metadata=SimpleNamespace(num_ctas=num_ctas))
    binary = SimpleNamespace(kernel=kernel, survey=SimpleNamespace(spots=SPOTS, no_warps=""), forges_pointers=False)
    launches = Launches(GPU)
    analyse(recorded, binary, launches)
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
    assert boxes.expanded(records, [], "moment")[["moment", "high"]].tolist() == [(1, 6), (3, NEVER), (7, NEVER)]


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
    pieces = Boxes(survey(ptx).spots, [], []).expanded(records, [], "moment")
    assert (pieces["address"] - START).tolist() == [*range(0, 32 * 4, 16), *range(0, 32, 16)]
