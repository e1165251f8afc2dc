"""The verdicts of tilelang.yaml."""

import importlib.util
import re
import shutil

import pytest
from projects import needs_gpu

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("tilelang"), reason="TileLang is not installed")

NVCC = shutil.which("nvcc")
RIGHT = ["factory[float32]", "named[2]", "compiled_in_setup", "eager", "scalar_parameter[2.0]", "call", "tuned[2]"]
WRONG_WHEN_RUN = {
    "tuned[3]": r"out: 64 of 64 elements are wrong.*; under autotune config 3 of tuned \(factor=3\)",
    "wrong_values": "out: 64 of 64 elements are wrong",
    "unwritten": "out: 1 of 64 elements was never written",
    "unwritten_in_call": "result: 1 of 64 elements was never written",
    "stray_write": "out: 1 element was written out of bounds, past its end",
    "wrong_dtype": "RuntimeError: .*dtype",
}
WRONG_ANYWHERE = {
    "wrong_ir": "source: does not contain 'atomicAdd'",
    "wrong_ir_of_a_config": r"source: contains .*; under autotune config 2 of tuned \(factor=7\)",
    "refused[by_its_source]": "expected CompilationError matching 'marker_in_the_source', but got ValueError",
    "does_not_compile": "ValueError: Fragment buffer access",
    "mistyped": "AttributeError: .*no_such_thing",
    "nothing_refused": "expected CompilationError, but nothing was raised",
    "unbound": "error in the spec: the kernel's parameter 'x' has no arg, tensor or axis of that name; is 'xs' meant",
    "unknown_option": "error in the spec: options: TileLang takes pass_configs, .* but not 'num_warps'",
    "no_factory": "error in the spec: kernel: nothing returned int, not a T.prim_func",
}
REFUSED_BY_NVCC = 'RuntimeError: .*error: identifier "no_such_function" is undefined'


@pytest.fixture(scope="module")
def run(planted):
    environment = {"TILELANG_CACHE_DIR": str(planted.folder / "cache")}
    if not NVCC:  # or TileLang might find one elsewhere
        environment["CUDA_HOME"] = str(planted.folder)
    return lambda target, *words: planted.pytest("tilelang.yaml", *words, target=target, env=environment)


@pytest.fixture(scope="module")
def interpreted(run):
    return run("interpreter", "--spec-jobs=1")


@pytest.fixture(scope="module")
def on_gpu(run):
    return run("gpu")


@pytest.mark.parametrize("name", [*RIGHT, *WRONG_WHEN_RUN])
def test_a_kernel_that_compiles_is_skipped_in_the_interpreter(interpreted, name):
    assert interpreted[name].status == "skipped"
    assert interpreted[name].text == "TileLang has no interpreter, so its kernels run only on a GPU"


@pytest.mark.parametrize("name", WRONG_ANYWHERE)
def test_the_compiler_finds_faults_without_a_gpu(interpreted, name):
    assert re.match(WRONG_ANYWHERE[name], interpreted[name].headline)


def test_an_expected_refusal_passes_and_triton_still_works(interpreted):
    assert interpreted.named("passed") == ["refused[rightly]", "triton_afterwards"]


def test_a_report_points_to_the_line_and_to_the_generated_code(interpreted, planted):
    line = re.search(r"at: +tilelang.yaml:(\d+)", interpreted["mistyped"].text)[1]
    assert "no_such_thing" in (planted.folder / "tilelang.yaml").read_text().splitlines()[int(line) - 1]
    generated = re.search(r"generated: (.*)", interpreted["wrong_ir_of_a_config"].text)[1]
    assert "7.0" in (planted.folder / generated).read_text()


def test_a_compile_only_target_goes_through_nvcc_if_there_is_one(run):
    result = run("cuda:90", "--spec-jobs=1", "-k", "eager or refused_by_nvcc")
    assert result["eager"].status == "passed"
    assert ("nvcc was not found" in result.output) == (not NVCC)
    if NVCC:
        assert re.match(REFUSED_BY_NVCC, result["refused_by_nvcc"].headline)
        assert "generated:" in result["refused_by_nvcc"].text
    else:
        assert result["refused_by_nvcc"].status == "passed"


@needs_gpu
def test_right_kernels_pass_on_a_gpu(on_gpu):
    assert on_gpu.named("passed") == [*RIGHT, "refused[rightly]", "triton_afterwards"]
    assert "WeakCheck" not in on_gpu.output


@needs_gpu
@pytest.mark.parametrize(
    ("name", "headline"), (WRONG_WHEN_RUN | WRONG_ANYWHERE | {"refused_by_nvcc": REFUSED_BY_NVCC}).items()
)
def test_wrong_kernels_fail_on_a_gpu(on_gpu, name, headline):
    assert re.match(headline, on_gpu[name].headline)
