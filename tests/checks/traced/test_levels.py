"""On a GPU, `standard` traces a launch only where a conflict is possible, and `thorough` traces every one."""

import pytest
from projects import Project, needs_gpu

pytestmark = needs_gpu

SPEC = """
specrun: 1
tests:
  - name: one_program_reads_too_far
    kernel: |
      @triton.jit
      def copy(x, out):
          i = tl.arange(0, 128)
          tl.store(out + i, tl.load(x + i), mask=i < 100)
    tensors:
      x: {shape: [100]}
      out: {shape: [100]}
    expect: {out: x}
  - name: slow_warp_may_see_the_store
    kernel: |
      @triton.jit
      def draw(counter, out):
          count = tl.load(counter)
          tl.store(out + tl.arange(0, 128), count)
          tl.store(counter, count + 1)
    tensors:
      counter: {shape: [], dtype: int32, values: 1, role: scratch}
      out: {shape: [128], dtype: int32, role: out}
    assert: (out > 0).all()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("levels"))
    project.write("specs/levels.yaml", SPEC)
    return project


def test_standard_passes_both(project):
    result = project.pytest("specs", target="gpu")
    assert len(result.named("passed")) == 2, result.output


def test_thorough_fails_both(project):
    result = project.pytest("specs", "--spec-level=thorough", target="gpu")
    assert result["one_program_reads_too_far"].headline == "x: 28 elements are read out of bounds, past its end"
    assert result["slow_warp_may_see_the_store"].headline.endswith("with no barrier between")
