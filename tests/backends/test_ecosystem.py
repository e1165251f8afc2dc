"""Kernels as inference and training code reaches them: compiled, captured, and through a handle."""

import pytest
from projects import RUNNING_TARGETS, Project

SPEC = """
specrun: 1
defaults:
  setup: |
    @triton.jit
    def negate_kernel(x, out, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(out + i, -tl.load(x + i))

    def negate(x, n=16, kernel=negate_kernel):
        out = torch.empty(16, device=x.device)
        kernel[(1,)](x, out, n)
        return out
  tensors: {x: {shape: [16]}}
  expect: {result: -x}
tests:
  - name: compiled_op
    matrix: {fault: [none, fake, overrun]}
    setup: |
      @torch.library.custom_op("tests::negate_{{ fault }}", mutates_args=())
      def op(x: torch.Tensor) -> torch.Tensor:
          return negate(x.repeat(2), {{ 32 if fault == "overrun" else 16 }})

      op.register_fake(lambda x: x.new_empty({{ 8 if fault == "fake" else 16 }}))

      def scaled(x):
          y = op(x)
          return y * (len(y) / 16)
    call: torch.compile(scaled, backend="aot_eager", fullgraph=True)(x)

  - name: compiled_triton_op
    setup: |
      @torch.library.triton_op("tests::negate", mutates_args=())
      def op(x: torch.Tensor) -> torch.Tensor:
          return negate(x, kernel=torch.library.wrap_triton(negate_kernel))
    call: "torch.compile(lambda y: op(y) + 0, backend='aot_eager', fullgraph=True)(x)"

  - name: compiled_launch
    matrix: {full: [false, true]}
    call: torch.compile(negate, backend="aot_eager", fullgraph=full)(x)

  - name: beside_cond
    call: "negate(torch.cond(x.sum() < 1e30, lambda y: y + 0, lambda y: y * 0, (x,)))"

  - name: by_handle
    matrix: {n: [16, 8]}
    setup: |
      def by_handle(x, n):
          out = torch.empty_like(x)
          negate_kernel.warmup(x, out, n, grid=(1,))[(1, 1, 1)](x, out, n)
          return out
    call: by_handle(x, n)

  - name: captured
    skip: {when: target == "interpreter", reason: needs a GPU}
    setup: |
      tuned = triton.autotune([triton.Config({}, num_warps=warps) for warps in (1, 2)], key=[])
      one, other = tuned(negate_kernel), tuned(negate_kernel)

      def replayed(x):
          negate(x, kernel=one), negate(x, kernel=other)
          with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
              out = negate(x, kernel=one)
          graph.replay()
          return out.clone()
    call: replayed(x)
"""


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def run(target, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ecosystem"))
    project.write("specs/ecosystem.yaml", SPEC)
    # Probes would compile each function several times more.
    level = "basic" if target == "interpreter" else "standard"
    options = ("-W", "error::specrun.WeakCheck", "--spec-runners=1", f"--spec-level={level}")
    return project.pytest("specs", *options, target=target)


@pytest.mark.parametrize(
    "name", ["compiled_op[none]", "compiled_triton_op", "compiled_launch[False]", "beside_cond", "by_handle[16]"]
)
def test_right_code_passes_with_no_warning(run, name):
    assert run[name].status == "passed", run[name].text


RECOMPILED = """
  - name: recompiled_in_each_run
    setup: |
      torch.compiler.reset()  # which imports dynamo
      torch._dynamo.config.recompile_limit = 2
      calls = []
      scaled = torch.compile(lambda y, word: y * len(word[:1]), backend="eager", fullgraph=True)
    call: calls.append(1) or scaled(negate(x), "x" * len(calls))
"""


def test_the_runs_of_the_checks_do_not_use_up_the_limit_of_recompilations(project):
    project.write("specs/a.yaml", SPEC.partition("tests:\n")[0] + "tests:" + RECOMPILED)
    assert project.pytest("specs")["recompiled_in_each_run"].status == "passed"


def test_a_wrong_fake_fails(run):
    assert run["compiled_op[fake]"].headline.startswith("result: 16 of 16 elements")


def test_what_a_compiled_op_allocates_is_guarded(run):
    assert "the tensor from empty()" in run["compiled_op[overrun]"].headline


def test_a_launch_through_a_handle_is_judged(run):
    assert "8 of 16 elements were never written" in run["by_handle[8]"].headline


@pytest.mark.parametrize(("name", "reason"), [("captured", "needs a GPU"), ("compiled_launch[True]", "without a GPU")])
def test_what_needs_a_gpu_is_skipped_only_without_one(run, target, name, reason):
    assert run[name].status == ("passed" if target == "gpu" else "skipped"), run[name].text
    assert target == "gpu" or run[name].text.startswith(reason)
