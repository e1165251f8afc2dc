"""Wrappers and kernels that were written for a GPU get the same verdicts without one."""

import json
from pathlib import Path

import pytest
from projects import RUNNING_TARGETS, Project

WRAPPERS = Path(__file__).with_name("wrappers.yaml").read_text()
SAME_NAME = "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp exp2 expm1 erf erfc erfinv floor ceil trunc abs"
OF_POSITIVES = "log log2 log10 log1p sqrt rsqrt lgamma"
# By libdevice's function: its arguments, and the same in torch. `v` lies within 1 of zero; `n` is an integer.
LIBDEVICE = {
    **{name: ("v", f"v.{name}()") for name in SAME_NAME.split()},
    **{name: ("v + 3", f"(v + 3).{name}()") for name in (*OF_POSITIVES.split(), "acosh")},
    **{name: ("v, v + 3", f"v.{name}(v + 3)") for name in ("atan2", "hypot", "copysign")},
    **dict.fromkeys(("rint", "nearbyint", "llrint", "float2int_rn"), ("n * 0.5", "(n / 2).round()")),
    **dict.fromkeys(("round", "llround"), ("n * 0.5", "(n.abs() + 1).div(2).floor() * n.sign()")),
    "pow": ("v + 3, v", "(v + 3) ** v"),
    "fast_powf": ("v + 3, 2.0", "(v + 3) ** 2"),
    "fast_expf": ("v", "v.exp()"),
    "fast_dividef": ("v, v + 3", "v / (v + 3)"),
    "div_rn": ("v, v + 3", "v / (v + 3)"),
    "fma": ("v, v, v", "v * v + v"),
    "fmod": ("n * 0.5, 3.0", "(n / 2).fmod(3)"),
    "remainder": ("n * 0.5, 4.0", "n / 2 - (n / 8).round() * 4"),
    "exp10": ("v", "10 ** v"),
    "cbrt": ("v", "v.sign() * v.abs() ** (1 / 3)"),
    "sinpi": ("v * 4", "(v * 4 * math.pi).sin()"),
    "cospi": ("v * 4", "(v * 4 * math.pi).cos()"),
    "normcdf": ("v", "torch.special.ndtr(v)"),
    "tgamma": ("v + 3", "(v + 3).lgamma().exp()"),
    "saturatef": ("v * 4", "(v * 4).clamp(0, 1)"),
    "ldexp": ("v, n % 3", "v * 2.0 ** n.fmod(3)"),
    "isnan": ("tl.sqrt(v)", "v < 0"),
    "isinf": ("1 / (n * 0.5)", "n == 0"),
    "float2int_rd": ("n * 0.5", "(n / 2).floor()"),
    "float2uint_rz": ("n * 0.5", "(n / 2).trunc().clamp_min(0)"),
    "int_as_float": ("(n % 4 + 127) << 23", "2.0 ** n.fmod(4)"),
    "popc": ("n", "sum((n.long() >> bit) & 1 for bit in range(32))"),
    "clz": ("n", "torch.where(n < 0, 0, 32 - (n.abs() + 1).log2().ceil())"),
    "ffs": ("n", "torch.where(n == 0, 0, (n.long() & -n.long()).log2() + 1)"),
}


def libdevice_spec():
    """One kernel has them all, each in a row of its own."""
    stores = [
        f"    tl.store(out + {row * 64} + i, libdevice.{name}({arguments}).to(tl.float32))"
        for row, (name, (arguments, _)) in enumerate(LIBDEVICE.items())
    ]
    start = ["@triton.jit", "def kernel(x, out):", "    i = tl.arange(0, 64)", "    v, n = tl.load(x + i), i - 32"]
    rows = ", ".join(f"({like}).double()" for _, like in LIBDEVICE.values())
    entry = {
        "name": "libdevice",
        "setup": "from triton.language.extra import libdevice",
        "kernel": "\n".join([*start, *stores, ""]),
        "tensors": {"x": {"shape": [64], "values": "uniform(-0.9, 0.9)"}, "out": {"shape": [len(LIBDEVICE), 64]}},
        "expect": {"out": f"(lambda v, n: torch.stack([{rows}]))(x, torch.arange(-32, 32).to(x))"},
        "tolerance": {"rtol": 2e-6, "atol": 2e-6},
    }
    return json.dumps({"specrun": 1, "tests": [entry]})


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("wrappers"))
    project.write("wrappers.spec.yaml", WRAPPERS)
    project.write("libdevice.spec.yaml", libdevice_spec())
    return project.pytest(target=request.param)


def test_each_right_one_passes(run):
    right = {name: case for name, case in run.cases.items() if "wrong" not in name}
    assert len(right) == 48, run.output
    assert {name: case.text for name, case in right.items() if case.status != "passed"} == {}
    assert "without a run, the call raised" not in run.output


def test_each_wrong_one_fails_for_its_fault(run):
    wrong = {name: case for name, case in run.cases.items() if "wrong" in name}
    assert len(wrong) == 12, run.output
    if "on GPU" in run.output:  # there a stray load of a lone program is found only at `thorough`
        del wrong["and_guards_no_load[wrong]"]
    for name, case in wrong.items():
        cause = "out of bounds" if name.startswith(("strays", "and_guards")) else "wrong"
        assert (case.status, cause in case.headline) == ("failed", True), (name, case.text)
    assert "from empty() at <spec>" in run["strays_in_what_it_allocates[wrong]"].headline


def test_what_needs_a_real_gpu_is_skipped_with_the_reason(project):
    project.write(
        "graph.spec.yaml", "specrun: 1\ntests: [{name: seed, call: torch.cuda.initial_seed(), expect: {result: 0}}]"
    )
    assert project.pytest()["seed"].text == "the code needs a real GPU, for torch.cuda.initial_seed"


def test_a_function_gets_the_same_and_leaves_torch_as_it_was(project):
    project.write(
        "test_function.py",
        """
        import specrun, torch, triton, triton.language as tl
        from triton.language import load
        from triton.language.extra.libdevice import tanh

        @triton.jit
        def kernel(x, out, n):
            i = tl.arange(0, 16)
            tl.store(out + i, tanh(load(x + i, mask=i >= 0 and i < n)), mask=i < n)

        def wrapper(x):
            assert x.is_cuda
            with torch.cuda.device(x.device):
                kernel[(1,)](x, out := torch.empty(len(x), device="cuda"), len(x))
            return out

        def reference(x):
            assert not x.is_cuda and x.device.type == "cpu"
            return x.tanh()

        def test_it():
            version, members = type(torch.version), dict(vars(torch.Tensor))
            outcome = specrun.check(wrapper, reference, torch.randn(9))
            assert not any(each.check == "compile" for each in outcome.unchecked)
            assert type(torch.version) is version and vars(torch.Tensor).keys() == members.keys()
        """,
    )
    result = project.pytest()
    assert result.named("passed") == ["test_it"], result.output


LOOP = """
@triton.jit
def kernel(x, out, n, flag):
    for i in range(n):
        tl.store(out + i, tl.where(flag, FACTOR * tl.load(x + i), 0))

def double(x):
    kernel[(1,)](x, out := torch.empty_like(x), len(x), True)
    return out
"""


def test_the_audit_runs_a_loop_and_a_bool_in_any_tritons_interpreter(project):
    test = "def test_it():\n    assert double(torch.ones(4)).tolist() == [2] * 4\n"
    project.write("test_it.py", f"import torch, triton, triton.language as tl\n{LOOP.replace('FACTOR', '2')}\n{test}")
    result = project.pytest("--spec-audit", target=None, env={"TRITON_INTERPRET": "1"})
    assert (result.status, result.named("passed")) == (0, ["test_it"]), result.output


@pytest.mark.parametrize(
    ("call", "note"),
    [
        ("double(x)", ""),
        (
            "x.is_cuda and double(x)",
            "the script needs a GPU: Triton's interpreter cannot run code that expects a GPU\n",
        ),
    ],
)
def test_repro_fails_as_the_case_does_in_any_tritons_interpreter_or_asks_for_a_gpu(project, call, note):
    entry = {"name": "loop", "setup": LOOP.replace("FACTOR", "3"), "tensors": {"x": {"shape": [4]}}, "call": call}
    project.write("loop.spec.yaml", json.dumps({"specrun": 1, "tests": [entry | {"expect": {"result": "2 * x"}}]}))
    done = project.command("-m", "specrun", "repro", "loop.spec.yaml", "--spec-target=interpreter")
    assert (done.returncode, done.stderr) == (0, note)  # repro has run the script, and would note another ending
    assert ("torch.device('cuda')" in done.stdout) == bool(note)
