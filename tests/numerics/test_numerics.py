"""The default tells wrong arithmetic from the rounding that a kernel asks for, and says which it found."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from projects import RUNNING_TARGETS, Project, needs_gpu

HERE = Path(__file__).parent
PLANTED, IDIOMS = (
    {entry["name"]: entry for entry in yaml.safe_load((HERE / name).read_text())["tests"]}
    for name in ("logic.yaml", "idioms.yaml")
)

EDGES = """
    specrun: 1
    defaults:
      kernel: |
        @triton.jit
        def scale(x, out):
            i = tl.arange(0, 256)
            tl.store(out + i, tl.load(x + i).to(tl.float32) * 3.002)
      dtypes: [bfloat16]
      tensors: {x: {shape: [256], values: normal()}, out: {shape: [256]}}
      expect: {out: 3 * x}
    tests:
      - {name: judged}
      - {name: not_upcast, upcast: false}
      - {name: waived, waive: {check: float32-twin, reason: that is the former name of the check}}
      - {name: fractions, tensors: {out: {dtype: int32}}}
      - {name: cut_off, tensors: {out: {dtype: int32}}, expect: {out: (3.002 * x).trunc()}}
      - name: with_a_parameter
        tensors: {x: {grad: true}}
        args: {weight: "torch.ones_like(x, requires_grad=True)"}
        call: scale[(1,)](x.detach(), out) and None or x * weight * out
        expect: {result: 3.002 * x * x.detach()}
        tolerance: {rtol: 0.05}
      - name: plain_cast
        kernel: |
          @triton.jit
          def reverse(x, out):
              tl.store(out + tl.arange(0, 256), tl.load(x + 255 - tl.arange(0, 256)))
        tensors: {out: {dtype: int32}}
        expect: {out: x.flip(0)}
      - name: small_fault_in_one_config
        kernel: |
          @triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 512})], key=[])
          @triton.jit
          def scale(x, out, BLOCK: tl.constexpr):
              i = tl.arange(0, 256)
              tl.store(out + i, tl.load(x + i).to(tl.float32) * (1.7 if BLOCK == 256 else 1.703))
        expect: {out: 1.7 * x}
    """

FUNCTIONS = """
    import pytest, torch, triton, triton.language as tl
    import specrun

    DEVICE = "{device}"

    @triton.jit
    def step_kernel(p, g, lr):
        i = tl.arange(0, 1024)
        tl.store(p + i, tl.load(p + i).to(tl.float32) - lr * tl.load(g + i).to(tl.float32))

    @triton.jit
    def square_kernel(x, out):
        i = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        tl.store(out + i, tl.dot(tl.load(x + i), tl.load(x + i)))

    def square(x):
        square_kernel[(1,)](x.contiguous(), out := torch.empty(32, 32, dtype=x.dtype, device=x.device))
        return out

    def stepping(lr):
        def step(p, g):
            assert p.dtype == g.dtype == torch.bfloat16
            step_kernel[(1,)](p, g, lr)
        return step

    def descend(p, g):
        p -= 1e-4 * g

    def test_an_update_in_place():
        p, g = torch.randn(2, 1024, generator=torch.Generator().manual_seed(0)).to(DEVICE, torch.bfloat16)
        specrun.check(stepping(1e-4), descend, p.clone(), g.clone())
        with pytest.raises(AssertionError, match="the logic is wrong") as raised:
            specrun.check(stepping(-1e-4), descend, p.clone(), g.clone())
        assert (raised.value.outcome.findings[0].check, raised.value.outcome.findings[0].code) == ("logic", "logic")
        specrun.check(stepping(-1e-4), descend, p.clone(), g.clone(), waive="float32-twin", fixed=["p", "g"])

    class Scaled(torch.nn.Module):
        def __init__(self, lr):
            super().__init__()
            self.lr, self.weight = lr, torch.nn.Parameter(torch.linspace(1, 2, 1024).to(DEVICE, torch.bfloat16))

        def forward(self, x):
            if self.lr is None:
                return -0.7 * x.detach() * self.weight + x
            step_kernel[(1,)](moved := torch.zeros_like(x), x, self.lr)
            return moved * self.weight + x

    def test_a_module_with_narrow_parameters():
        x = torch.randn(1024, generator=torch.Generator().manual_seed(0)).to(DEVICE, torch.bfloat16).requires_grad_()
        specrun.check(Scaled(0.7), Scaled(None), x, fixed="x")
        with pytest.raises(AssertionError, match="the logic is wrong"):
            specrun.check(Scaled(0.7005), Scaled(None), x, fixed="x")

    def test_tf32():
        x = torch.randn(32, 32, generator=torch.Generator().manual_seed(0)).to(DEVICE)
        specrun.check(square, lambda x: x @ x, x)
        with pytest.raises(AssertionError, match=r"most of it comes from the dot at test_functions.py:14"):
            specrun.check(square, lambda x: x @ x, x, precision=torch.float32)
        with pytest.raises(ValueError, match="precision must be one of"):
            specrun.check(square, lambda x: x @ x, x, precision="ieee")
    """


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("numerics"))
    project.write("specs/edges.yaml", EDGES)
    project.write("test_functions.py", FUNCTIONS.format(device="cuda" if request.param == "gpu" else "cpu"))
    for name in ("logic.yaml", "idioms.yaml"):
        shutil.copy(HERE / name, project.folder / "specs")
    return project.pytest("specs", "test_functions.py", target=request.param)


def cases_of(run, entry, variant=""):
    cases = [case for name, case in run.cases.items() if name.startswith(f"{entry}[") and name.endswith(f"{variant}]")]
    assert cases, run.output
    return cases


@pytest.mark.parametrize("entry", [*PLANTED, *IDIOMS])
def test_the_right_kernel_passes(run, entry):
    for case in cases_of(run, entry, "right" if entry in PLANTED else ""):
        assert case.status == "passed", case.text


@pytest.mark.parametrize("entry", PLANTED)
def test_the_wrong_kernel_fails_and_only_a_cause_that_was_shown_is_named(run, entry):
    pattern = PLANTED[entry]["description"]
    for case in cases_of(run, entry, "wrong"):
        assert case.status == "failed", case.text
        assert re.search(pattern, case.text, re.DOTALL), case.text
        for claim in ("this is rounding", "the logic is wrong"):
            assert claim in pattern or claim not in case.text, case.text


@pytest.mark.parametrize(
    ("entry", "statement"),
    [
        ("tf32_where_the_spec_forbids_it", "tl.dot(block, block"),
        ("variance_cancels_in_16_bits", "second = second.to(tl.float16)"),
        ("difference_cancels_in_float32_as_in_its_reference", "high, low ="),
        ("total_too_narrow_for_its_length", "total "),
    ],
)
def test_the_line_that_rounds_is_named(run, entry, statement):
    line = int(re.search(r"comes from the \w+ at specs/logic.yaml:(\d+)", cases_of(run, entry, "wrong")[0].text)[1])
    assert statement in (HERE / "logic.yaml").read_text().splitlines()[line - 1]


def test_logic_that_could_not_be_judged_is_reported(run):
    assert [run[f"{name}[bfloat16]"].status for name in ("judged", "not_upcast")] == ["failed", "passed"]
    assert "not checked in 1 case: logic: without upcasting" in run.output
    assert "logic: the kernel may round by hand" in run.output


def test_gradients_that_are_not_compared_are_reported(run):
    assert run["with_a_parameter[bfloat16]"].status == "passed", run["with_a_parameter[bfloat16]"].text
    assert "not checked in 1 case: the gradients of tensors that are no inputs" in run.output


def test_the_former_name_still_waives_the_check(run):
    assert run["waived[bfloat16]"].status == "passed"


def test_a_reference_with_fractions_must_say_how_to_round_them_unless_it_is_a_plain_cast(run):
    assert run["fractions[bfloat16]"].headline == "error in the spec: out is int32, but its reference has fractions"
    assert [run[f"{name}[bfloat16]"].status for name in ("cut_off", "plain_cast")] == ["passed", "passed"]


def test_each_config_whose_errors_are_larger_is_judged(run):
    assert "with all rounding taken out; under autotune config 2" in run["small_fault_in_one_config[bfloat16]"].headline


@pytest.mark.parametrize("name", ["test_an_update_in_place", "test_a_module_with_narrow_parameters", "test_tf32"])
def test_a_function_is_judged_alike(run, name):
    assert run[name].status == "passed", run[name].text


def test_an_ordinary_log_sum_exp_passes_with_infinities(project):
    shutil.copy(HERE / "idioms.yaml", project.folder / "idioms.yaml")
    result = project.pytest("idioms.yaml", "-k", "log_sum_exp", "--spec-level=thorough")
    assert result.named("passed") == ["log_sum_exp[float32-plain]", "log_sum_exp[float32-masked]"], result.output


@needs_gpu
def test_a_coarse_instruction_may_lean_but_a_cast_in_assembly_may_not(project):
    spec = """
        specrun: 1
        tests:
          - name: assembly
            ops:
              tanh: {code: tanh.approx.bf16, from: bfloat16, to: bfloat16, takes: h, ref: x.tanh()}
              exp2: {code: ex2.approx.f16, from: float16, to: float16, takes: h, ref: x.exp2()}
              cast: {code: cvt.rz.f16.f32, from: float32, to: float16, takes: f, ref: x}
            kernel: |
              @triton.jit
              def apply(x, out):
                  i = tl.arange(0, 1024)
                  result = tl.inline_asm_elementwise(
                      "{{ op.code }} $0, $1;", "=h,{{ op.takes }}", [tl.load(x + i)], tl.{{ op.to }}, True, 1
                  )
                  tl.store(out + i, result)
            tensors: {x: {shape: [1024], dtype: "{{ op.from }}"}, out: {shape: [1024], dtype: "{{ op.to }}"}}
            expect: {out: "{{ op.ref }}"}
    """
    project.write("specs/assembly.yaml", spec)
    result = project.pytest("specs", target="gpu")
    assert result.named("passed") == ["assembly[tanh]", "assembly[exp2]"], result.output
    assert "rounded toward zero" in result["assembly[cast]"].headline
