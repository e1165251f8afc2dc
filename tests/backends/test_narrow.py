"""bfloat16 and float8 get in the interpreter the verdicts that a GPU gives."""

import pytest
from projects import RUNNING_TARGETS

ELEMENTWISE = (
    "chain fused fused_second two_products fma literal scalar quotient comparison clamp toward_zero saturating"
)
TWINS = [
    *(f"elementwise[{op}-{{}}]" for op in [*ELEMENTWISE.split(), "other"]),
    *(f"along_an_axis[{op}-{{}}]" for op in ("sum", "all", "own", "argmin", "cumsum", "scan", "pairs")),
    *(f"dot[{dtype}-{{}}]" for dtype in ("bfloat16", "float8_e4m3fn", "float8_e5m2")),
    *(f"{name}[{{}}]" for name in ("unfused", "long_sum", "atomic", "padded_with_nan")),
]


@pytest.fixture(scope="module")
def interpreted(planted):
    return planted.pytest("narrow.yaml")


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(planted, interpreted, request):
    return interpreted if request.param == "interpreter" else planted.pytest("narrow.yaml", target="gpu")


@pytest.mark.parametrize("name", TWINS)
def test_a_wrong_kernel_fails_and_its_twin_passes(run, name):
    right, wrong = run[name.format("right")], run[name.format("wrong")]
    assert (right.status, wrong.status) == ("passed", "failed"), right.text + wrong.text
    assert wrong.headline.startswith("out: "), wrong.text


@pytest.mark.parametrize(
    "name", ["tiny_addend", "negative_zero_is_false", "printed", "in_doubt[constant_without_effect]"]
)
def test_it_passes(run, name):
    assert run[name].status == "passed", run[name].text


@pytest.mark.parametrize(
    ("op", "reason"),
    [("order", "an order that the compiler chooses"), ("constant", "so that 1e-07 becomes 0; a GPU may fail it too")],
)
def test_what_fails_only_by_the_compilers_rounding_is_skipped(interpreted, op, reason):
    assert interpreted[f"in_doubt[{op}]"].status == "skipped"
    assert reason in interpreted[f"in_doubt[{op}]"].text


def test_such_rounding_hides_no_bug(run):
    assert run["in_doubt[order_and_a_bug]"].headline.startswith("out: ")


def test_where_a_gpu_rounds_otherwise_is_named(interpreted):
    assert "not checked in 2 cases: float8 dot: an H100 or H200 adds up" in interpreted.output
    assert "reductions and scans in bfloat16: a GPU takes another order" in interpreted.output


def test_a_case_of_a_gpus_size_is_skipped_and_does_not_time_out(interpreted):
    case = interpreted["too_large_to_interpret"]
    assert (case.status, case.text[:32]) == ("skipped", "the interpreter would not finish"), case.text
