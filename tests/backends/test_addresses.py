"""A stray access in the interpreter names the line of the kernel that made it."""

import pytest
from projects import Project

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
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("addresses"))
    project.write("specs/stray.yaml", SPEC)
    return project.pytest("specs")


@pytest.mark.parametrize(("entry", "line"), [("load", 13), ("atomic_in_a_helper", 19)])
def test_a_stray_access_names_its_line(run, entry, line):
    assert f"at:      specs/stray.yaml:{line}\n" in run[entry].text
