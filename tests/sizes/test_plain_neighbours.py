import pytest

from specrun.search.budget import DEFAULT_SECONDS, LEAST_SECONDS, TimeBudget
from specrun.search.plain import near, sizes_near


@pytest.mark.parametrize(
    ("value", "wanted"),
    [(True, {False}), (64, {0, 1, 63, 65, 128}), (0, {1}), (1.0, {0.0, 0.75}), (0.0, {0.25}), ("fp16", {"float32"})],
)
def test_the_neighbours_of_a_value_have_its_kind_and_differ_from_it(value, wanted):
    others = near(value)
    assert wanted <= set(others)
    assert value not in others
    assert len(set(others)) == len(others)


def test_sizes_lie_next_to_blocks_and_thresholds():
    assert {255, 256, 257, 1000, 1001} <= set(sizes_near(10, blocks=[256], constants=[1000]))


def test_other_text_and_an_epsilon_of_zero_are_no_neighbours():
    assert near("mean") == near("long") == near(None) == []
    assert 0.0 not in near(1e-6)


def spent_whole(budget, searches, now):
    for _ in range(searches):
        with budget.spending(seconds := budget.next_seconds()):
            now[0] += seconds
        now[0] += 1  # on a listed case, which does not count
        yield seconds


@pytest.mark.parametrize(("seconds", "searches"), [(100, 10), (100, 5000), (None, 20), (None, 5000)])
def test_the_time_is_never_exceeded_and_reaches_the_last_cases(monkeypatch, seconds, searches):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    shares = list(spent_whole(TimeBudget(seconds, searches), searches, now))
    assert sum(shares) == pytest.approx(seconds or DEFAULT_SECONDS, abs=LEAST_SECONDS)
    assert any(shares[-searches // 4 :])
