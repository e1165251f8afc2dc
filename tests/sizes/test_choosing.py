"""The choice of sizes, for `vary` and for shrinking, against kernels that are only described."""

import math

import pytest

from specrun.conditions.domain import Domain
from specrun.model.case import Case
from specrun.model.checks import Level
from specrun.model.location import Location
from specrun.model.sizes import Condition, Range, Workload
from specrun.model.target import Mode
from specrun.search.schedule import ACCESSES, Schedule
from specrun.search.smaller import SizeSearch

AT = Location("/spec.yaml", 1)


def scheduled(ranges, axes, workload, seed=0):
    """The schedule after all its trials, and those trials."""
    case = Case(name="case", entry="case", at=AT, axes=axes, seed=1, vary=tuple(ranges))
    domain = Domain(ranges, axes)
    schedule = Schedule(case, domain, workload(*domain.listed), Level.STANDARD, Mode.INTERPRETER, seed)
    trials = []
    for trial in schedule:
        trials.append(trial)
        schedule.note(trial.point, workload(*trial.point))
    return schedule, trials


def tiled(*blocks):
    return lambda *sizes: Workload(frozenset(blocks), accesses=1, elements=sum(sizes))


def test_every_config_has_its_edges():
    schedule, _ = scheduled([Range("N", 1, 5000)], {"N": 7}, tiled(32, 96, 512))
    assert {size for (size,) in schedule.tried} >= {31, 32, 33, 95, 96, 97, 511, 512, 513, 1024, 1025, 4097, 5000}


def test_a_backend_that_tells_nothing_gets_common_blocks():
    schedule, _ = scheduled([Range("N", 1, 5000)], {"N": 7}, tiled())
    assert {size for (size,) in schedule.tried} >= {32, 33, 128, 129, 1024, 1025}


def test_the_seed_decides_the_rest():
    first, same, other = (scheduled([Range("N", 1, 5000)], {"N": 7}, tiled(64), seed)[1] for seed in (0, 0, 1))
    assert first == same != other


def test_all_grid_axes_have_several_programs_at_once_under_every_check():
    _, trials = scheduled([Range("M", 1, 500), Range("N", 1, 500)], {"M": 4, "N": 4}, tiled(32))
    assert [trial.point for trial in trials if trial.probed] == [(65, 97)]


def test_another_kernel_at_another_size_is_probed_and_has_its_own_edges():
    def workload(size):
        name, block = ("long", 1200) if size > 2000 else ("short", 64)
        return Workload(frozenset([block]), paths=frozenset([name]), accesses=1, elements=size)

    schedule, trials = scheduled([Range("N", 1, 5000)], {"N": 7}, workload)
    assert len([trial for trial in trials if trial.probed and trial.point[0] > 2000]) == 1
    assert (2401,) in schedule.tried


@pytest.mark.parametrize("power", [1, 2])
def test_a_huge_range_goes_as_far_as_the_budget_allows(power):
    def workload(size):
        return Workload(frozenset([16]), accesses=math.ceil(size / 16) ** power, elements=size)

    schedule, trials = scheduled([Range("N", 0, 2**40)], {"N": 7}, workload)
    assert ACCESSES / 5 < max(workload(*trial.point).accesses for trial in trials) <= 2 * ACCESSES
    assert (2**40,) in schedule.too_large


def test_each_size_reaches_its_end_though_their_product_cannot():
    def workload(*sizes):
        return Workload(frozenset([16]), accesses=math.prod(math.ceil(size / 16) for size in sizes), elements=1)

    schedule, trials = scheduled([Range(name, 1, 5000) for name in "MNK"], dict.fromkeys("MNK", 256), workload)
    assert [max(sizes) for sizes in zip(*schedule.tried, strict=True)] == [5000] * 3
    assert max(workload(*trial.point).accesses for trial in trials) <= 2 * ACCESSES


def smallest(ranges, start, fails):
    best, runs = [start], []

    def attempt(point):
        runs.append(point)
        best.extend([point] if fails(*point) else [])
        return fails(*point)

    domain = Domain(ranges, {each.axis: size for each, size in zip(ranges, start, strict=True)})
    SizeSearch(domain, start, [128], attempt).run()
    assert len(runs) < 200
    return best[-1]


@pytest.mark.parametrize(
    "fails",
    [
        lambda size: size > 4096 and size % 128 != 0,
        lambda size: size % 128 != 0,
        lambda size: size > 3000,
        lambda size: size > 1000 and size % 128 == 8,
        lambda size: size > 1000 and size % 3 == 2,
        lambda size: size > 700 and size % 2 == 0,
    ],
)
def test_shrinking_finds_the_smallest_size(fails):
    assert smallest([Range("N", 1, 5000)], (5000,), fails) == (next(filter(fails, range(1, 5001))),)


def test_shrinking_keeps_to_steps_and_conditions():
    ranges = [Range("N", 16, 4096, 16, (Condition("N % heads == 0", AT),)), Range("heads", 1, 8)]
    assert smallest(ranges, (4032, 7), lambda size, heads: size > 100 and heads > 1) == (112, 2)


def test_sizes_that_must_be_equal_shrink_together():
    assert smallest([Range("M", 1, 99), Range("N", 1, 99)], (90, 90), lambda m, n: m == n > 40) == (41, 41)
