"""Several outputs from one reference, names that hide a generator, and sizes that have no valid input."""

import pytest

from specrun.model.generators import structured_tensors
from specrun.spec import load_spec

SPEC = """
specrun: 1
defaults:
  kernel: |
    @triton.jit
    def halves(x, a, b):
        i = tl.arange(0, 4)
        tl.store(a + i, tl.load(x + i))
        tl.store(b + i, tl.load(x + 4 + i))
  tensors: {x: {shape: [8], dtype: int32}, a: {shape: [4], dtype: int32}, b: {shape: [4], dtype: int32}}
  expect:
    a, b: x.chunk(2)
tests:
  - name: together
  - name: from_a_generator
    expect: {"b, a": "in_turn(x[4:], x[:4])"}
    setup: |
      def in_turn(*parts):
          yield from parts
  - name: one_replaced
    expect: {b: "x[4:] + 1"}
  - name: too_many
    expect: {"a, b": x.chunk(4)}
  - name: setup_comes_first
    setup: "def routing(): return [3] * 8"
    tensors: {x: {shape: null, values: routing()}}
    assert: x == 3
  - name: no_valid_input
    tensors: {x: {values: permutation(7)}}
  - name: structured
    tensors:
      free: {shape: [8], dtype: int8, values: "integers(0, 8)"}
      packed: {dtype: uint8, values: pack4(free)}
      lens: {shape: [7], dtype: int32, values: seqlens(9)}
      x: {values: cu_seqlens(lens)}
      through_an_arg: {shape: [7], dtype: int32, values: doubled}
      of_that_shape: {shape: [7], values: torch.ones(lens.shape)}
    args: {doubled: 2 * lens}
"""


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/keys.yaml", SPEC)
    return shared_project.pytest("specs", "--spec-level=basic", "--spec-runners=1", "--spec-json=report.json")


def test_one_reference_serves_several_outputs(run):
    assert run["together"].status == run["from_a_generator"].status == "passed", run.output
    assert run["one_replaced"].headline.startswith("b: 4 of 4 elements are wrong")
    assert "expect.a: ValueError: 4 values for 2 outputs" in run["too_many"].headline


def test_a_function_of_the_setup_hides_a_generator(run):
    assert run["setup_comes_first"].status == "passed", run.output


def test_sizes_without_a_valid_input_are_the_specs_fault(run, shared_project):
    assert "tensors.x.values: there are no 8 different numbers below 7" in run["no_valid_input"].headline
    assert "specs/keys.yaml:27" in run["no_valid_input"].text
    assert '"invalid-sizes"' in (shared_project.folder / "report.json").read_text()


def test_what_follows_from_a_structured_tensor_is_structured(run, shared_project):
    [case] = [
        ref.build() for ref in load_spec(shared_project.folder / "specs/keys.yaml").cases if ref.name == "structured"
    ]
    assert structured_tensors(case) == {"packed", "lens", "x", "through_an_arg"}
    assert run["structured"].status == "passed", run.output
