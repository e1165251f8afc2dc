"""A stray access in the interpreter names the line of the kernel that made it."""

import pytest
from projects import Project, triton_version

SPEC = """
specrun: 1
defaults:
  tensors:
    x: {shape: [6]}
    out: {shape: [6], values: 0}
  expect: {out: x}
tests:
  - name: load
    kernel: |
      @triton.jit
      def copy(x, out):
          i = tl.arange(0, 8)
          values = tl.load(x + i)
          tl.store(out + i, values, mask=i < 6)
  - name: atomic_in_a_helper
    kernel: |
      @triton.jit
      def add(where, values):
          tl.atomic_add(where, values)

      @triton.jit
      def copy(x, out):
          i = tl.arange(0, 8)
          add(out + i, tl.load(x + i, mask=i < 6))
  - name: wild_though_waived
    waive: {check: bounds, reason: it reads a little too far}
    kernel: |
      @triton.jit
      def copy(x, out):
          tl.store(out + tl.full([], 2**40, tl.int64), tl.load(x))
  - name: through_a_table
    matrix:
      entry, offset: {right: [y.data_ptr(), 0], far: [y.data_ptr(), 2**40], nowhere: [2**40, 0]}
    setup: |
      @triton.jit
      def copy(table, out, offset):
          i = tl.arange(0, 8)
          source = tl.load(table).to(tl.pointer_type(tl.float32))
          tl.store(out + i, tl.load(source + offset + i, mask=i < 6), mask=i < 6)

      def copied(y, out):
          copy[(1,)](torch.tensor([{{ entry }}]), out, {{ offset }})
    call: copied(x + 0, out)
  - name: star_args
    skip: [{when: "triton_version < (3, 9)", reason: no *args}]
    matrix: {count: [6, 7]}
    kernel: |
      @triton.jit
      def copy(out, *rest):
          i = tl.arange(0, 8)
          tl.store(out + i, tl.load(rest[0] + i, mask=i < rest[1]), mask=i < 6)
    args: {rest: "(x, count)"}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("addresses"))
    project.write("specs/stray.yaml", SPEC)
    return project.pytest("specs")


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("load", 13),
        ("atomic_in_a_helper", 19),
        ("wild_though_waived", 30),
        ("through_a_table[far]", 39),
        ("through_a_table[nowhere]", 39),
    ],
)
def test_a_stray_access_names_its_line(run, name, line):
    assert f"at:      specs/stray.yaml:{line}\n" in run[name].text


def test_a_table_may_lead_to_any_tensor(run):
    assert run["through_a_table[right]"].status == "passed"


@pytest.mark.skipif(triton_version() < (3, 9), reason="needs Triton 3.9")
def test_a_spec_binds_star_args_to_a_tuple(run):
    assert run["star_args[6]"].status == "passed"
    assert run["star_args[7]"].headline == "x: 1 element is read out of bounds, past its end"
