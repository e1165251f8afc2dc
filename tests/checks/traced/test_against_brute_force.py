"""On random executions, the analysis finds a conflict just where comparing all pairs of accesses does."""

import random
from collections import Counter
from functools import partial
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest
import torch

from specrun.backends.protocol import Launches
from specrun.backends.triton.extents import Extent
from specrun.backends.triton.trace import conflicts, ordering, reading
from specrun.backends.triton.trace.analysis import Analysis, KernelCall
from specrun.backends.triton.trace.records import ANY_WARP, EPOCH_SHIFT, RECORD, AccessSite, Op, SiteTable
from specrun.backends.triton.trace.sifting import Log
from specrun.model.checks import Level
from specrun.model.target import GPU, INTERPRETER

PROGRAMS, DATA, FLAGS = 3, 1024, 2048
PLAIN = [AccessSite(op, size, "kernel.py", 1) for op in (Op.LOAD, Op.STORE) for size in (2, 4, 16)]
ATOMICS = [
    AccessSite(Op.ATOMIC_UPDATE, 4, "kernel.py", 2, acquires=acquires, releases=releases)
    for acquires, releases in [(True, True), (True, False), (False, True), (False, False)]
]
SITES = PLAIN + ATOMICS


def execution(seed):
    """Programs take turns. No two stores store the same value."""
    chance, steps = random.Random(seed), []
    for _ in range(chance.randint(2, 5)):
        program = chance.randrange(PROGRAMS)
        for sites in (ATOMICS, PLAIN, ATOMICS):
            site = chance.choices(sites, [6, 1, 1, 1] if sites is ATOMICS else None)[0]
            start, room = (FLAGS, chance.choice([4, 4, 8])) if sites is ATOMICS else (DATA, 16)
            steps.append((program, site, start + chance.randrange(0, room, site.size)))
    return steps


def has_race(steps):
    before = [set() for _ in steps]
    for (first, (one, early, here)), (second, (other, late, there)) in combinations(enumerate(steps), 2):
        if one == other or (here == there and early.releases and late.acquires):
            before[second] |= before[first] | {first}
    return any(
        first not in before[second] and Op.STORE in (early.op, late.op) and here - late.size < there < here + early.size
        for (first, (_, early, here)), (second, (_, late, there)) in combinations(enumerate(steps), 2)
    )


def analysed(steps):
    records = np.zeros(len(steps), RECORD)
    for time, (program, site, address) in enumerate(steps, 1):
        value = int.from_bytes(bytes([time] * 8))
        records[time - 1] = (address, time, value, value, program, time, time, SITES.index(site), ANY_WARP)
    records = np.sort(records, order=["address", "time"])
    is_data = records["address"] < FLAGS
    analysis = Analysis(Launches(INTERPRETER), SiteTable(SITES), KernelCall(None, {}, (PROGRAMS, 1, 1)), "")
    analysis.order_by(lambda: records[~is_data])
    extent = Extent.dense("data", DATA, 2, 8)
    for part in reading.in_parts(records[is_data], analysis.sites):
        analysis.examine(extent, part)
    analysis.finish()
    return analysis.trace


def test_both_verdicts_are_common():
    assert 100 < sum(has_race(execution(seed)) for seed in range(400)) < 300


@pytest.mark.parametrize("first_seed", [0, 200])
def test_the_verdicts_agree(first_seed):
    for seed in range(first_seed, first_seed + 200):
        steps = execution(seed)
        assert bool(analysed(steps).races) == has_race(steps), seed


def accesses_of_warps(seed):
    """Records with no atomic that orders, of two programs with three warps. Each store has a value of its own."""
    chance, epoch = random.Random(seed), 0
    records = np.zeros(chance.randint(2, 7), RECORD)
    for time in range(1, len(records) + 1):
        epoch += chance.random() < 0.3
        site, value = chance.choice(PLAIN), int.from_bytes(bytes([time] * 8))
        address, moment = DATA + chance.randrange(0, 32, site.size), epoch << EPOCH_SHIFT | time
        program, warp = chance.random() < 0.15, chance.randrange(3)
        records[time - 1] = (address, moment, value, value, program, time, time, SITES.index(site), warp)
    return records


def kinds_of_conflict(records):
    kinds = set()
    for one, other in combinations(records, 2):
        early, late = SITES[one["site"]], SITES[other["site"]]
        if Op.STORE not in (early.op, late.op) or not -late.size < other["address"] - one["address"] < early.size:
            continue
        if one["program"] != other["program"]:
            kinds.add("race")
        elif one["warp"] != other["warp"] and one["moment"] >> EPOCH_SHIFT == other["moment"] >> EPOCH_SHIFT:
            kinds.add("barrier")
    return kinds


def test_conflicts_between_warps_are_told_from_those_between_programs():
    seen = Counter()
    for seed in range(600):
        records = accesses_of_warps(seed)
        analysis = Analysis(
            Launches(GPU, level=Level.THOROUGH),
            SiteTable(SITES),
            KernelCall(None, {}, (2, 1, 1)),
            "",
        )
        analysis.order_by(lambda: np.zeros(0, RECORD))
        analysis.examine(Extent.dense("data", DATA, 2, 16), reading.by_address(records))
        analysis.finish()
        found = {"race": analysis.trace.races, "barrier": analysis.trace.missing_barriers}
        kinds = kinds_of_conflict(records)
        assert {kind for kind in found if found[kind]} == kinds, seed
        seen[frozenset(kinds)] += 1
    assert len(seen) == 4 and min(seen.values()) > 20


@pytest.mark.parametrize(("first", "is_race"), [(ATOMICS[3], False), (AccessSite(Op.STORE, 4, "kernel.py", 1), True)])
def test_atomics_conflict_with_a_plain_store_but_not_with_each_other(first, is_race):
    trace = analysed([(0, first, DATA), (1, ATOMICS[3], DATA), (2, ATOMICS[3], DATA)])
    assert bool(trace.races) == is_race


def test_atomics_race_just_where_a_scope_is_too_small_or_a_loaded_value_makes_an_address():
    site = partial(AccessSite, size=4, file="kernel.py", line=1, is_heeded=False)
    update, local, hint = site(Op.ATOMIC_UPDATE), site(Op.ATOMIC_UPDATE, is_local=True), site(Op.LOAD)
    index, look = site(Op.LOAD, line=2), site(Op.ATOMIC_LOAD)
    sites = [update, local, hint, index, look, look._replace(is_local=True)]

    def race(write, other):
        return write.writes and (other is index or (other.op > Op.STORE and (write.is_local or other.is_local)))

    verdicts = Counter()
    for seed in range(500):
        chance = random.Random(seed)
        records = np.zeros(chance.randint(2, 8), RECORD)
        for time in range(len(records)):
            address, program = DATA + 4 * chance.randrange(2), chance.randrange(2)
            records[time] = (address, time, 1, 0, program, time, time, chance.randrange(len(sites)), ANY_WARP)
        expected = {
            int(one["address"])
            for one, other in permutations(records, 2)
            if one["address"] == other["address"] and one["program"] != other["program"]
            if race(sites[one["site"]], sites[other["site"]])
        }
        found = conflicts.between_programs(records, SiteTable(sites), lambda load: load is index)
        assert set(found.stores["address"].tolist()) == expected, seed
        verdicts[bool(expected)] += 1
    assert min(verdicts.values()) > 100


def test_a_trace_read_in_parts_shows_the_same(monkeypatch):
    whole = [analysed(execution(seed)).races for seed in range(200)]
    monkeypatch.setattr(reading, "PART", 1)
    for seed, races in enumerate(whole):
        in_parts = analysed(execution(seed)).races
        assert bool(in_parts) == has_race(execution(seed)), seed
        assert [each.conflict()[:2] for each in in_parts] == [each.conflict()[:2] for each in races]


def test_parts_hold_every_record_and_share_no_byte(monkeypatch):
    monkeypatch.setattr(reading, "PART", 1000)
    chance, sites = np.random.default_rng(0), SiteTable(SITES)
    records = np.zeros(40_000, RECORD)
    records["site"], records["time"] = chance.integers(len(SITES), size=len(records)), np.arange(len(records))
    records["address"] = chance.integers(50_000, size=len(records)) * 4
    records["address"][:3000] = 4096  # more on one byte than a part holds
    found = list(reading.in_parts(Log(torch.from_numpy(records.view(np.uint8)), sites).by_address(), sites))
    assert (np.concatenate(found) == np.sort(records, order=["address", "time"])).all()
    assert len(found) > 30
    for part, following in pairwise(found):
        assert (part["address"] + sites.of(part, "size")).max() <= following["address"][0]


def test_with_too_many_atomics_to_follow_no_race_is_invented_and_none_passes_in_silence(monkeypatch):
    monkeypatch.setattr(ordering, "MOST_PLAYED", 0)
    seen = Counter()
    for seed in range(300):
        steps = execution(seed)
        trace = analysed(steps)
        in_doubt = bool(trace.too_long)
        assert has_race(steps) if trace.races else in_doubt or not has_race(steps), seed
        seen[bool(trace.races), in_doubt] += 1
    assert seen[True, False] and seen[False, True] and seen[False, False], seen
