"""The verdicts of this folder's JAX specs."""

import importlib.util
import re

import pytest
from projects import needs_gpu

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
needs_jax_triton = pytest.mark.skipif(
    not importlib.util.find_spec("jax_triton")
    or not any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13)),
    reason="jax-triton or JAX's CUDA plugin is not installed",
)

RIGHT_CALLS = [
    *(f"dtypes[{dtype}-3x5]" for dtype in ("bool", "int64", "uint32", "bfloat16", "float64", "float8_e5m2")),
    "is_jitted[3x5]",
    "prints[3x5]",
    "no_strides[3x5-transposed]",
    "changes_a_setting[3x5]",
    "keeps_the_setting[3x5]",
    "gradient[3x5-2]",
    "refused[3x5]",
    "triton_afterwards[3x5]",
]
WRONG_CALLS = {
    "gradient[3x5-3]": "x.grad: 15 of 15 elements are wrong",
    "lowered[3x5-tpu]": "NotImplementedError: MLIR translation rule for primitive 'double' not found for platform cuda",
    "wrong_values[3x5]": "result: 15 of 15 elements are wrong",
    "wrong_dtype[3x5]": "result: has dtype float16, but its reference has float32",
    "does_not_trace[3x5]": "TracerBoolConversionError",
}
RIGHT_KERNELS = [
    "layouts[strided]",
    "layouts[misaligned]",
    "custom_call",
    "in_place",
    *(f"copies[{dtype}]" for dtype in ("bool", "uint64", "bfloat16", "float8_e5m2")),
    "arguments",
    "empty_grid",
    "tuned[256]",
    "config_too_large",
    "refused",
]
WRONG_WHEN_RUN = {
    "tuned[64]": r"out: 36 of 100 elements are wrong.*; under autotune config 2 of accumulate \(BLOCK=64 ",
    "tuned[3x5-8]": r"result: 7 of 15 elements are wrong.*; under autotune config 2 of double \(BLOCK=8 ",
    "wrong_values": "out: 100 of 100 elements are wrong",
    "unwritten": "out: 1 of 100 elements was never written",
    "stray_write": "out: 1 element was written out of bounds, past its end",
    "input_changed": "x: 1 of 100 elements was changed, though it is an input",
    "stray_read": "x: is read out of bounds",
}
WRONG_WHEN_COMPILED = {
    "wrong_ir": "ttir: does not contain 'tt.dot'",
    "does_not_compile": "CompilationError: arange's range must be a power of 2",
    "refused_by_its_source": "expected CompilationError matching 'BLOCK', but got CompilationError",
}


@pytest.fixture(scope="module")
def run(planted):
    environment = {"TRITON_CACHE_DIR": str(planted.folder / "triton-cache")}
    return lambda target, *words: planted.pytest("--spec-jobs=1", *words, target=target, env=environment)


@pytest.fixture(scope="module")
def interpreted(run):
    kernels = [f"jax_kernels.yaml::{name}" for name in ("wrong_values", "does_not_compile")]
    return run("interpreter", "jax_calls.yaml", "jax_wrapper.yaml", *kernels)


@pytest.fixture(scope="module")
def compiled(run):
    return run("cuda:90", "jax_kernels.yaml", "jax_calls.yaml::tuned[3x5-32]", "-k", "not config_too_large")


@pytest.fixture(scope="module")
def on_gpu(run):
    return run("gpu", "jax_kernels.yaml", "jax_calls.yaml")


def test_calls_run_on_the_cpu(interpreted):
    assert [name for name in interpreted.named("passed") if not name.startswith("wrapped")] == RIGHT_CALLS
    assert "WeakCheck" not in interpreted.output


@pytest.mark.parametrize("layout", ["padded", "transposed", "misaligned"])
def test_the_wrapper_points_into_each_buffer(interpreted, layout):
    assert interpreted[f"wrapped[5x7-{layout}]"].status == "passed"


@pytest.mark.parametrize("name", WRONG_CALLS)
def test_wrong_calls_fail_on_the_cpu(interpreted, name):
    assert re.match(WRONG_CALLS[name], interpreted[name].headline)


def test_checks_that_a_call_escapes_are_named(interpreted):
    assert "guard zones, poison and unchanged inputs: the arrays of a call are JAX's own" in interpreted.output
    assert "not checked in 1 case: layouts: a JAX array has no strides" in interpreted.output


def test_what_needs_a_gpu_is_skipped_unless_it_does_not_compile(interpreted):
    assert interpreted.named("skipped") == ["tuned[3x5-32]", "tuned[3x5-8]", "lowered[3x5-cuda]", "wrong_values"]
    assert interpreted["wrong_values"].text == "JAX launches Triton kernels only on a GPU"
    assert interpreted["lowered[3x5-cuda]"].text.startswith("JAX can run this only on a GPU")
    assert interpreted["does_not_compile"].headline == WRONG_WHEN_COMPILED["does_not_compile"]


@needs_jax_triton
def test_jax_triton_compiles_kernels_without_a_gpu(compiled):
    assert {*RIGHT_KERNELS, "tuned[3x5-32]"} - {*compiled.named("passed")} == {"config_too_large"}
    assert "Triton alone compiled it" not in compiled.output
    assert compiled["far"].text.startswith("x has the layout far")


@needs_jax_triton
@pytest.mark.parametrize("name", WRONG_WHEN_COMPILED)
def test_jax_triton_finds_faults_without_a_gpu(compiled, name):
    assert compiled[name].headline.startswith(WRONG_WHEN_COMPILED[name])


@needs_gpu
@needs_jax_triton
def test_right_code_passes_on_a_gpu(on_gpu):
    assert {*on_gpu.named("passed")} == {*RIGHT_KERNELS, *RIGHT_CALLS, "tuned[3x5-32]", "lowered[3x5-cuda]"}
    assert "WeakCheck" not in on_gpu.output


@needs_gpu
@needs_jax_triton
@pytest.mark.parametrize(("name", "headline"), (WRONG_CALLS | WRONG_WHEN_RUN | WRONG_WHEN_COMPILED).items())
def test_wrong_code_fails_on_a_gpu(on_gpu, name, headline):
    assert re.match(headline, on_gpu[name].headline)
