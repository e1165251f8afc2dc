"""The interpreter and compile-only targets give the verdicts that a GPU gives."""

import pytest
from projects import RUNNING_TARGETS

REFUSALS = {
    "refused[wrong-foreign_option]": "no_such_option was specified but unrecognised",
    "refused[wrong-warps]": "num_warps must be a power of 2",
    "refused[wrong-numpy_integer]": "TypeError: ",
    "refused[wrong-float_grid]": "TypeError: ",
    "refused[wrong-tall_grid]": "RuntimeError: ",
    "refused_kernel[wrong]": "num_warps must be a power of 2",
    "refused_descriptor[wrong-allocator]": "no allocator was set",
    "refused_descriptor[wrong-unused]": "no allocator was set",
}
WRONG = REFUSALS | {
    "loop_index[wrong-range]": "out: 3 of 8 elements",
    "loop_index[wrong-tl.range]": "out: 3 of 8 elements",
    "loop_index_overflows[wrong]": "out: 2 of 4 elements",
    "counts_down[wrong]": "never written",
    "float32[float64-wrong-default]": "out: ",
    "float32[float64-wrong-argument]": "out: ",
    "float32[float64-wrong-assignment]": "out: ",
    "configs_differ_only_in[wrong-hook]": "pre_hook=None; variant 2)",
    "configs_differ_only_in[wrong-closure]": "pre_hook=<lambda>; variant 2)",
    "lone_config_is_not_pruned[wrong]": "config 2 of copy_kernel (n=7 num_warps=4 num_stages=3)",
    "config_refused_while_debugging[wrong]": "CompileTimeAssertionFailure",
    "through_a_handle[wrong]": "result: ",
    "beside_torch_cond[wrong]": "result: ",
}
FALSE_PROMISES = {
    "scalar": "tl.multiple_of is false: 8 is no multiple of 16",
    "block": "tl.multiple_of is false: 3 is no multiple of 16",
    "pointer": "tl.multiple_of is false: the address 0x",
    "rows": "tl.multiple_of is false: 19 is no multiple of 16",
    "contiguous": "tl.max_contiguous is false: within a group of 16, 7 is followed by 24",
    "wrapping": "out: ",
    "constant": "tl.max_constancy is false: a group of 8 holds 0 and 1",
    "assumed": "tl.assume is false",
}


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(planted, request):
    return planted.pytest("fidelity.yaml", target=request.param)


@pytest.fixture(scope="module")
def compiled(planted):
    return planted.pytest("fidelity.yaml", "-k", "refused or handle", target="cuda:90")


@pytest.fixture(scope="module")
def promised(planted):
    return planted.pytest("promises.yaml")


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_fails_and_its_twin_passes(run, name):
    assert run[name].status == "failed", run[name].text
    assert WRONG[name] in run[name].headline
    twin = run[name.replace("wrong", "right")]
    assert twin.status == "passed", twin.text


def test_a_cuda_graph_can_be_captured_amid_guarded_allocations(run, request):
    statuses = [run[f"in_a_cuda_graph[{variant}]"].status for variant in ("right", "wrong")]
    on_gpu = request.node.callspec.params["run"] == "gpu"
    assert statuses == (["passed", "failed"] if on_gpu else ["skipped", "skipped"])


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refused_launch_fails_where_nothing_runs(compiled, name):
    assert (compiled[name].status, compiled[name.replace("wrong", "right")].status) == ("failed", "passed")
    assert REFUSALS[name] in compiled[name].headline


@pytest.mark.parametrize("name", ["config_refused_while_debugging[right]", "through_a_handle[right]"])
def test_it_compiles(compiled, name):
    assert compiled[name].status == "passed", compiled[name].text


@pytest.mark.parametrize("kind", FALSE_PROMISES)
def test_a_false_promise_fails_at_its_line(promised, kind):
    wrong = promised[f"promise[wrong-{kind}]"]
    assert wrong.headline.startswith(FALSE_PROMISES[kind]), wrong.text
    assert f"promises.yaml:{26 if kind == 'assumed' else 27}" in wrong.text + wrong.printed
    assert promised[f"promise[right-{kind}]"].status == "passed"


@pytest.mark.parametrize(
    "name",
    [
        *(f"folded_lanes_that_are_dropped[{index}]" for index in ("modulo", "zero", "last")),
        "static_range_counts_in_constants",
        "boolean_argument",
        "descriptor_in_a_kernel_entry",
    ],
)
def test_a_right_idiom_passes(promised, name):
    assert promised[name].status == "passed", promised[name].text


def test_gluon_is_skipped_unless_it_does_not_compile(promised):
    assert (promised["gluon[32]"].status, promised["gluon[32]"].text) == ("skipped", "the interpreter cannot run Gluon")
    assert promised["gluon[33]"].headline.startswith("CompilationError")


HIDES_FILLS = """
import torch, triton, triton.language as tl
from specrun.backends import Depth, Launches
from specrun.backends.registry import backend_named
from specrun.model.target import parse_target

@triton.jit
def square(x, DOT: tl.constexpr):
    at = x + tl.arange(0, 256).reshape(16, 16)
    block = tl.load(at)
    tl.store(at, tl.dot(block, block) if DOT else block * block)

backend, target = backend_named("triton"), parse_target("cuda:90")
backend.begin_case(target)
for dot in (False, True):
    with backend.watch(launches := Launches(target, Depth.COMPILE)):
        square.warmup(triton.MockTensor(tl.float32), dot, grid=(1,))
    print(launches.can_hide_fills)
"""


def test_a_dot_alone_asks_for_the_runs_amid_extreme_guards(project):
    done = project.command(project.write("hides_fills.py", HIDES_FILLS))
    assert done.stdout.split() == ["False", "True"], done.stderr
