"""What a GPU's recorder wrote is read alike in one part and in many. The records are made here, so no GPU is needed."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import parts
from specrun.backends.triton.trace.ptx.rewriting import MOST_WARPS
from specrun.backends.triton.trace.ptx.survey import Role, Spot
from specrun.backends.triton.trace.reading import Recorded, analyse
from specrun.backends.triton.trace.records import RECORD, Op, Site
from specrun.model.target import GPU

START, COUNT, PROGRAMS = 2**20, 40_000, 400
OUT = Extent.dense("out", START, 4, COUNT)
SPOTS = [Spot(Role.ACCESS, Site(op, 4 * (op is Op.STORE), "k.py", 7), None, owner=0) for op in (Op.STORE, Op.FENCE)]


def trace_of_stores(per_program, num_ctas=1):
    """Each program stores so many elements, from 100 times its number on, and then passes a fence."""
    program, lane = np.divmod(np.arange(PROGRAMS * (per_program + 1)), per_program + 1)
    records = np.zeros(len(program), RECORD)
    records["site"], records["program"], records["low"] = lane == per_program, program * num_ctas, program
    records["address"] = np.where(records["site"], 0, START + 4 * (100 * program + lane))
    records["time"] = records["moment"] = np.arange(len(records))
    log = parts.sorted_log(torch.from_numpy(records.view(np.uint8)))
    recorded = Recorded(log, np.zeros((0, MOST_WARPS), bool), (PROGRAMS, 1, 1), [OUT], [OUT], [None], is_whole=True)
    twin = SimpleNamespace(survey=SimpleNamespace(spots=SPOTS, no_warps=""), forges_pointers=False)
    launches = Launches(GPU)
    analyse(recorded, twin, SimpleNamespace(num_ctas=num_ctas), launches)
    return launches.trace


@pytest.mark.parametrize("num_ctas", [1, 2])
@pytest.mark.parametrize("part", [1000, 2**20])
def test_a_tile_that_spills_is_found_and_its_twin_passes(monkeypatch, part, num_ctas):
    monkeypatch.setattr(parts, "PART", part)
    right, wrong = trace_of_stores(100, num_ctas), trace_of_stores(103, num_ctas)
    assert not (right.races or right.strays)
    ((race,), (stray,)) = wrong.races, wrong.strays
    assert (race.element.offset, race.count) == (100, 3 * (PROGRAMS - 1))
    assert {race.store.program, race.other.program} == {(0, 0, 0), (1, 0, 0)}
    assert stray.message == "out: 3 elements are written out of bounds, past its end"
