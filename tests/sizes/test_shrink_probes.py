"""Shrinking a failure that only a probe shows."""

import pytest
import yaml
from projects import Project

SPEC = """
specrun: 1
tests:
  - name: softmax
    matrix: {N: [60]}
    vary: {N: [2, 64]}
    kernel: |
      @triton.jit
      def softmax(x, out, N):
          i = tl.arange(0, 64)
          powers = tl.exp(tl.load(x + i, mask=i < N, other=-float("inf")))
          tl.store(out + i, powers / tl.sum(powers), mask=i < N)
    tensors: {x: {shape: [N]}, out: {shape: [N]}}
    expect: {out: x.softmax(0)}
  - name: stale
    matrix: {N: [60]}
    vary: {N: [2, 64]}
    setup: |
      @triton.jit
      def copy(x, out, N):
          i = tl.arange(0, 64)
          tl.store(out + i, tl.load(x + i, mask=i < N), mask=i < N)

      results = {}

      def cached(x):
          if x.shape not in results:
              results[x.shape] = torch.empty_like(x)
              copy[(1,)](x, results[x.shape], len(x))
          return results[x.shape].clone()
    tensors: {x: {shape: [N]}}
    call: cached(x)
    expect: {result: x}
"""


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory):
    """Each entry as shrunk, and the run of a spec into which both were pasted."""
    project = Project(tmp_path_factory.mktemp("shrunk"))
    project.write("spec.yaml", SPEC)
    words = ("-m", "specrun", "shrink", "--spec-target=interpreter")
    pasted = "".join(project.command(*words, f"spec.yaml::{name}").stdout for name in ("softmax", "stale"))
    project.write("spec.yaml", SPEC + pasted)
    return yaml.safe_load(pasted), project.pytest("spec.yaml", "-k", "shrunk")


def test_hard_values_are_stated_in_place_of_their_probe(shrunk):
    (softmax, _), _ = shrunk
    assert softmax["matrix"]["N"][0] < 20 and "waive" not in softmax
    assert softmax["tensors"]["x"]["values"].startswith(("normal(", "uniform("))


def test_a_probe_that_no_key_can_state_is_the_only_one_left(shrunk):
    (_, stale), _ = shrunk
    [rule] = stale["waive"]
    assert stale["matrix"] == {"N": [2]} and "large-values" in rule["check"] and "second-call" not in rule["check"]


def test_both_entries_fail_when_pasted(shrunk):
    _, run = shrunk
    assert len(run.named("failed")) == 2, run.output
