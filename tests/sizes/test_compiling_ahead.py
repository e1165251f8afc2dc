"""Once a size has needed a binary of its own, the sizes after it are compiled ahead."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from specrun.model.outcome import Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.sizes import Workload
from specrun.model.target import GPU
from specrun.search.sweep import Sweeper
from specrun.spec import load_spec

SPEC = """
specrun: 1
tests:
  - name: copy
    matrix: {N: [64]}
    vary: {N: [1, 300]}
    tensors: {x: {shape: [N]}}
    call: x.clone()
    expect: {result: x}
"""


@pytest.mark.parametrize("misses", [0, 1])
def test_the_coming_sizes_are_handed_to_the_compilers(project, misses):
    [ref], run_at, foreseen = load_spec(project.write("a.yaml", SPEC)).cases, [], []
    passed = Outcome(Verdict.PASSED, workload=Workload(blocks=frozenset({32}), elements=64))

    @contextmanager
    def foresee(cases):
        foreseen.extend(case.axes["N"] for case in cases)
        yield

    def run(case):
        run_at.append(case.axes["N"])
        return replace(passed, cache_misses=misses)

    gpu = replace(GPU, arch="sm_90")
    outcome = Sweeper(Settings(project.folder), foresee).finish(ref.build(), ref.resize, passed, gpu, run)
    assert outcome.verdict is Verdict.PASSED and len(run_at) > 10
    assert foreseen == (run_at[1:] if misses else [])
