from collections import Counter

import pytest
from projects import REPOSITORY

from specrun.spec import load_spec


def test_the_core_specs_hold_exactly_the_benchmarks_cases():
    cases = [case for file in REPOSITORY.glob("specs/core/*.yaml") for case in load_spec(file).cases]
    assert Counter(case.entry for case in cases) == {
        **{"arithmetic": 245, "bitwise": 147, "comparison": 294, "negation": 3, "inversion": 4},
        **{"new_dimension": 4, "three_results": 1, "add": 12, "extremes": 16},
        **{"convert": 49, "bfloat16": 2, "bitcast": 1},
    }


@pytest.mark.parametrize("folder", ["benchmarks", "examples/liger"])
def test_specs_that_need_a_gpu_are_valid(folder):
    specs = [load_spec(file) for file in (REPOSITORY / folder).rglob("*.yaml")]
    assert specs
    assert [str(problem) for spec in specs for problem in spec.problems] == []
