"""A case's kernels are traced though Inductor launches them."""

import pytest
from projects import COMPILING_TARGETS

SPEC = """
specrun: 1
tests:
  - name: compiled
    matrix: {fault: [none, overlap]}
    setup: |
      @triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], key=[])
      @triton.jit
      def negate(x, out, stored):
          i = 16 * tl.program_id(0) + tl.arange(0, 32)
          is_own = i < 16 * tl.program_id(0) + 16
          values = tl.load(x + i, mask=is_own, other=0)
          tl.store(out + i, -values, mask=(i < 16 * tl.program_id(0) + stored) & (i < 32))

      @torch.compile(fullgraph=True, dynamic=False)
      def negated(x):
          out = torch.empty_like(x)
          negate[(2,)](x, out, {{ 17 if fault == "overlap" else 16 }})
          return 2 * out[17:]
    tensors: {x: {shape: [32], values: arange()}}
    call: negated(x)
    expect: {result: "-2 * x[17:]"}
"""


@pytest.mark.parametrize("target", COMPILING_TARGETS)
def test_a_race_that_changes_no_result_fails_with_its_line(project, target):
    project.write("specs/a.yaml", SPEC)
    result = project.pytest("specs", "-W", "error::specrun.WeakCheck", "--spec-runners=1", target=target)
    assert result.named("passed") == ["compiled[none]"], result.output
    headline = result["compiled[overlap]"].headline
    assert "[16]" in headline and "stores it at specs/a.yaml:12 while program" in headline, result.output
    assert "under torch.compile, all autotune configs of negate but the first" in result.output
