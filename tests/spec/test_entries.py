"""What the keys of an entry become in a case."""

import pickle
import subprocess
import sys

import pytest

from specrun.model.case import Role
from specrun.spec import load_spec
from specrun.spec.build import plan

KERNEL = "kernel: |\n  @triton.jit\n  def k(x):\n      pass\n"
LAUNCHED = "call: null\nexpect: null\nassert: '1'"


def texts(mapping):
    return {key: expression.text for key, expression in mapping.items()}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("[10, [null, true], []]", (10, (None, True), ())),
        ("[1 + 1]", (2,)),
        ("['1, 2', 3]", ((1, 2), 3)),
        ("['*range(2)', 9]", (0, 1, 9)),
        ("['1  # one', 2]", (1, 2)),
        ("|\n    1 +  # why\n    2", 3),
        ("-inf", float("-inf")),
        ("null", None),
        ("\"'text'\"", "text"),
    ],
)
def test_values_become_source_for_eval(folder, written, value):
    assert eval(folder.case(f"args:\n  a: {written}").args[0].value.text) == value


def test_options_may_hold_mappings(folder):
    case = folder.case("options: {num_warps: 4, pass_configs: {tl.disable_tma_lower: true}}")
    assert texts(case.options) == {"num_warps": "4", "pass_configs": "{'tl.disable_tma_lower': True}"}


def test_a_tensors_defaults(folder):
    x, y = folder.case("dtypes: {x: int8}\nlayouts: far\nshapes: [3]\ntensors: {x: {}, y: {shape: 2}}").tensors
    assert (x.shape.text, x.dtype.text, x.layout.text) == ("shape", "dtype_x", "layout")
    assert (y.shape.text, y.dtype.text) == ("(2,)", "torch.float32")


@pytest.mark.parametrize(
    ("field", "source"),
    [
        *[("dtype: FP16", "torch.float16"), ("dtype: tl.int1", "torch.bool"), ("dtype: '{{ acc }}'", "torch.int8")],
        *[("dtype: acc", "acc"), ("dtype: x.dtype", "x.dtype"), ("dtype: torch.complex64", "torch.complex64")],
        *[("layout: padded", "'padded'"), ("grad: true", "True"), ("grad: acc in floats", "acc in floats")],
    ],
)
def test_a_tensors_fields(folder, field, source):
    y = folder.case(f"matrix: {{acc: int8}}\ntensors: {{x: {{shape: 1}}, y: {{shape: 1, {field}}}}}").tensors[1]
    assert getattr(y, field.partition(":")[0]).text == source


def test_roles(folder):
    case = folder.case("""
        shapes: [1]
        tensors: {a: {grad: true}, b: {}, c: {values: 0}, d: {role: scratch}}
        expect: {a.grad: 1, b: 1, c: 1}
        """)
    assert [tensor.role for tensor in case.tensors] == [Role.IN, Role.OUT, Role.INOUT, Role.SCRATCH]


def test_results_are_declared_and_not_allocated(folder):
    case = folder.case("""
        tensors:
          result[0]: {dtype: int8}
        expect:
          result[0]: 1
          result[ "a" ].b: 2
        """)
    assert (case.tensors, case.results["result[0]"].dtype.text) == ((), "torch.int8")
    assert list(case.expect) == ["result[0]", "result['a'].b"]


def test_without_a_call_a_tensor_may_be_called_result(folder):
    case = folder.case(KERNEL + "shapes: 1\ntensors: {x: {}, result: {}}\nexpect: {result: x}", base=False)
    assert (case.tensors[1].role, case.results) == (Role.OUT, {})


def test_mappings_merge_and_null_removes(folder):
    case = folder.case(
        "tensors: {x: {dtype: int8, values: null}, y: null}\nexpect: {y: null}\nargs: {b: null}\n"
        "env: {B: null, C: 1.10}",
        "tensors: {x: {shape: 4, values: 1}, y: {shape: 4}}\nexpect: {x: 1, y: 2}\nargs: {a: 1, b: 2}\n"
        "env: {A: on, B: 0}",
    )
    (x,) = case.tensors
    assert (x.shape.text, x.dtype.text, x.values, list(case.expect)) == ("(4,)", "torch.int8", None, ["x"])
    assert ([arg.names for arg in case.args], case.env) == ([("a",)], {"A": "on", "C": "1.10"})


def test_rules_replace_and_setups_join(folder):
    case = folder.case(
        "tolerance: {atol: 1}\nsetup: [b = a, c = b]\nskip: null",
        "tolerance: {rtol: 1}\nsetup: a = 1\nskip: {reason: r}",
    )
    assert ([texts(rule.numbers) for rule in case.tolerance], case.skip) == ([{"atol": "1"}], ())
    assert [source.text for source in case.sources] == ["a = 1\n", "b = a\n", "c = b\n"]


def test_a_replaced_arg_still_sees_the_args_above_it(folder):
    case = folder.case("args: {late: c, step: 2, a: step}", "args: {a: 1, c: a}")
    assert [arg.names[0] for arg in case.args] == ["step", "a", "c", "late"]


def test_rules_and_their_jinja(folder):
    case = folder.case("""
        ops: [dot]
        raises: {when: sm < 90, type: "{{ op | title }}Error", match: "no {{ op }}"}
        ir: {stage: ttir, contains: "tt\\\\.{{ op }}", lacks: [a, 64], count: 2}
        xfail: {reason: "{{ op }} is broken", strict: false}
        env: {OP: "{{ op }}"}
        timeout: 5
        upcast: false
        guard_allocations: false
        """)
    assert (case.raises[0].when, case.raises[0].type, case.raises[0].match) == ("sm < 90", "DotError", "no dot")
    assert (case.ir[0].contains, case.ir[0].lacks, case.ir[0].count) == ((r"tt\.dot",), ("a", "64"), 2)
    assert (case.xfail[0].reason, case.xfail[0].strict, case.env) == ("dot is broken", False, {"OP": "dot"})
    assert (case.timeout, case.upcast, case.guard_allocations) == (5.0, False, False)


def test_named_kernels_and_setup_files(folder):
    file = str(folder.write("my lib/kernels.py", "def k(x): ...\ndef helper(): return '{{ untouched }}'"))
    case = folder.case("setup: my lib/kernels.py\nkernel: my lib/kernels.py:k\ncall: k(helper())")
    assert ([source.file for source in case.sources], case.kernel.file, case.kernel.name) == ([file], file, "k")
    kernel = folder.case("ops: [relu]\nkernel: mylib.kernels:{{ op }}\ncall: relu()").kernel
    assert (kernel.module, kernel.name) == ("mylib.kernels", "relu")


def test_with_a_call_inline_source_only_defines(folder):
    case = folder.case(KERNEL + "call: k[(1,)](1)")
    assert (case.kernel, len(case.sources)) == (None, 1)


def test_backends(folder):
    assert [case.backend for case in folder.cases("matrix: {backend: [triton, jax]}")] == ["triton", "jax"]
    assert folder.case("ops: jax\nbackend: '{{ op }}'\ncall: jnp.ones(1)").backend == "jax"
    factory = "backend: tilelang\nkernel: |\n  def make(M):\n      return T.prim_func\nassert: '1'"
    assert folder.case(factory, base=False).backend == "tilelang"
    assert folder.message("call: jnp.ones(1)") == "unknown name 'jnp'; did you mean 'np'?"


def test_a_backend_from_an_entry_point(folder, monkeypatch):
    folder.write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    folder.write("site/mine-1.dist-info/entry_points.txt", "[specrun.backends]\nmine = mine:Backend\n")
    monkeypatch.syspath_prepend(folder.path / "site")
    assert "mine" not in plan.BUILT_IN
    assert folder.case("backend: mine\ncall: its_own_name()").backend == "mine"


@pytest.mark.parametrize(
    "entry",
    [
        "setup: from mylib import *\ncall: anything()",
        "setup: globals()['made'] = 1\ncall: made",
        "setup: |\n  def top(a):\n      global late\n      late = [b for b in a]\ncall: top(late)",
        "setup: |\n  try:\n      import a.b as c\n  except ImportError as error:\n      c = error\ncall: c",
        "setup: |\n  class A:\n    n = 1\n    m = 2 * n\n    def f(self): return super().f()\ncall: A()",
        "setup: |\n  def first(): return second()\nkernel: |\n  def second(): return device\ncall: first()",
        "call: '[(last := i) for i in range(3)] and (lambda meta: last + meta)'",
        "tensors: {x: {shape: y.shape}, y: {shape: 1}}",
        "tensors: {target: {shape: 1}}\ncall: target == 0",
        "tensors: {x: {shape: [n]}}\nargs: {n: 4, m: x.numel()}",
        "tensors: {out: {shape: 1}}\nexpect: {out: torch.zeros_like(out) + after.out}",
        "dtypes: int8\ncall: dtype == int8 and dtype in ints and np.ones(1).dtype == 'float64'",
        "matrix: [{kind: a}, {kind: b, n: 1}]\nexclude: kind == 'b' and n > 1\ncall: n if kind == 'b' else 0",
        "kernel: |\n  @triton.jit\n  def k(): missing()\nraises: {type: NameError}\ncall: null\nexpect: null",
        "kernel: |\n  @triton.autotune([], [])\n  @triton.jit\n  def k(BLOCK): pass\n" + LAUNCHED,
        "kernel: |\n  @triton.jit\n  def k(B): pass\n  tuned = triton.heuristics({})(k)\n" + LAUNCHED,
        "setup: pattern = '\\d'",
    ],
)
@pytest.mark.filterwarnings("error")
def test_no_false_rejection(folder, entry):
    assert folder.cases(entry)


def test_cases_are_equal_across_loads_and_pickling(folder):
    entry = "ops: {a: {ref: 1}}\ndtypes: int8\ncall: abs({{ op.ref }})\ntolerance: {atol: 1}"
    case = folder.case(entry)
    assert case == folder.case(entry) == pickle.loads(pickle.dumps(case))


def test_a_case_ref_tells_what_collection_needs(folder):
    (ref,) = folder.load("marks: [slow, gpu]\ndtypes: int8").cases
    assert (ref.name, ref.entry, ref.marks, ref.backend, ref.at.line) == ("t[int8]", "t", ("slow", "gpu"), "triton", 3)


def test_loading_imports_no_torch_and_runs_nothing(folder):
    folder.write("side.py", "open('ran', 'w')")
    folder.load("setup: [side.py, \"open('ran', 'w')\"]\ncall: open('ran', 'w')")
    script = "import sys, specrun.cli; specrun.cli.main(['validate', 'spec.yaml']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "jinja2" in modules and not {"torch", "triton", "numpy", "pytest"}.intersection(modules)
    assert load_spec(folder.path / "spec.yaml").cases and not (folder.path / "ran").exists()
