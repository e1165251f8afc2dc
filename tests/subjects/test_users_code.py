"""Kernels and setups that live in the user's own files."""

import pytest
from projects import RUNNING_TARGETS, Project

KERNEL = """
import triton
import triton.language as tl
{imports}

@triton.jit
def mark(out):
    tl.store(out, {value})
"""
SPEC = """
specrun: 1
tests:
  - name: {name}
    {subject}
    tensors:
      out: {{shape: []}}
    expect: {{out: {value}}}
"""


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("users"))
    project.write("pytest.ini", "[pytest]\npythonpath = src\n")

    def case(name, subject, value, folder="specs"):
        project.write(f"{folder}/{name}.yaml", SPEC.format(name=name, subject=subject, value=value))

    project.write("src/library/__init__.py", "")
    project.write("src/library/kernels.py", KERNEL.format(imports="", value=1) + "\ndef plain(out): pass\n")
    project.write("src/odd/__init__.py", "import pathlib\n__path__.append(pathlib.Path(__file__).parent)\n")
    case("package_with_an_odd_path", "setup: import odd\n    kernel: library.kernels:mark", 1)
    case("by_module", "kernel: library.kernels:mark", 1)
    case("not_a_kernel", "kernel: library.kernels:plain", 1)
    case("no_such_module", "kernel: library.absent:mark", 1)
    case("named_and_called", "kernel: library.kernels:mark\n    call: mark[(1,)](out)", 1)

    project.write("elsewhere/package/__init__.py", "")
    project.write("elsewhere/package/values.py", "import triton.language as tl\nVALUE = tl.constexpr(2)\n")
    project.write("elsewhere/package/kernels.py", KERNEL.format(imports="from .values import VALUE", value="VALUE"))
    case("by_file_in_a_package", "kernel: ../elsewhere/package/kernels.py:mark", 2)

    for value, folder in enumerate(("first", "second"), 3):
        project.write(f"specs/{folder}/kernels.py", KERNEL.format(imports="", value=value))
        case(f"file_in_{folder}", "kernel: kernels.py:mark", value, f"specs/{folder}")
        case(
            f"import_in_{folder}", "setup: import kernels\n    call: kernels.mark[(1,)](out)", value, f"specs/{folder}"
        )

    braces = "from __future__ import annotations\n" + KERNEL.format(imports='TEXT = f"{{}}"', value="len('{{}}')")
    project.write("specs/shared setup.py", braces.replace("len('{{}}')", "4"))
    case("setup_file", "setup: shared setup.py\n    call: mark[(len(TEXT) - 1,)](out)", 4)

    project.write(
        "specs/constants.yaml",
        """
        specrun: 1
        tests:
          - name: constants_that_compare_equal
            matrix:
              VALUE, kind: [[1, 0], [1.0, 1], [true, 2], [0.0, 1], [-0.0, 3]]
            kernel: typed.py:kind_of
            tensors:
              out: {shape: [], dtype: int32}
            expect: {out: kind}
        """,
    )
    project.write(
        "specs/typed.py",
        """
        import triton
        import triton.language as tl

        @triton.constexpr_function
        def kind(value):
            return 3 if str(value) == "-0.0" else [int, float, bool].index(type(value))

        @triton.jit
        def kind_of(out, VALUE: tl.constexpr):
            tl.store(out, kind(VALUE))
        """,
    )
    return project.pytest("specs", "--spec-runners=1", target=request.param)


def test_kernels_are_found_and_kept_apart(run):
    assert run.named("failed") == ["no_such_module", "not_a_kernel"], run.output
    assert len(run.named("passed")) == 14, run.output


def test_a_kernel_that_cannot_be_had_is_the_specs_error(run):
    assert "kernel: ModuleNotFoundError: No module named 'library.absent'" in run["no_such_module"].headline
    assert "kernel: 'plain' is not a kernel; decorate it, or use `call`" in run["not_a_kernel"].headline


def test_an_edited_global_is_compiled_anew(project):
    """Triton's own key would give the second run the first one's binary."""
    project.write(
        "specs/global.yaml",
        """
        specrun: 1
        tests:
          - name: apply
            kernel: kernels.py:apply
            tensors:
              x: {shape: [], values: 1}
            ir: {stage: ttir, contains: math.exp}
        """,
    )
    project.write(
        "specs/kernels.py",
        """
        import triton
        import triton.language as tl
        from choice import op

        @triton.jit
        def apply(x):
            tl.store(x, op(tl.load(x)))
        """,
    )
    statuses = []
    for op in ("exp", "floor"):
        project.write("specs/choice.py", f"from triton.language import {op} as op\n")
        statuses.append(project.pytest("specs", target="cuda:90")["apply"].status)
    assert statuses == ["passed", "failed"]
