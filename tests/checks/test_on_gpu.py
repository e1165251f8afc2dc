"""What only a GPU can show."""

import json

import pytest
from projects import Project, needs_gpu

pytestmark = needs_gpu

SPEC = """
specrun: 1
defaults:
  kernel: |
    @triton.jit
    def mark(out, offset=0, limit=1):
        tl.device_assert(limit > 0, "limit must be positive")
        tl.store(out + offset, 1.0)
  tensors:
    out: {shape: []}
  expect: {out: 1}
tests:
  - name: illegal_address
    args: {offset: 2**44}
  - name: after_the_address
  - name: expected_assertion
    options: {debug: true}
    args: {limit: 0}
    raises: {type: RuntimeError, match: limit must be positive}
  - name: after_the_assertion
  - name: unexpected_assertion
    env: {TRITON_DEBUG: "1"}
    args: {limit: 0}
  - name: after_the_environment
    args: {limit: 0}
  - name: slow
    timeout: 3
    call: (mark[(1,)](out), torch.cuda._sleep(10**10))
  - name: after_the_deadline
  - name: env_that_hides_the_gpu
    env: {CUDA_VISIBLE_DEVICES: ""}
  - name: random_arg_is_the_same_for_the_reference
    args: {drawn: "torch.nn.Parameter(torch.randn((), device=device))"}
    call: (mark[(1,)](out), out.mul_(drawn.detach()))
    expect: {out: drawn}
  - name: reference_on_the_gpu_alone
    setup: one = torch.ones(1, device=device)
    tensors:
      x: {shape: [1], values: 1}
    expect:
      out: (x * one).sum()
  - name: far_beyond_memory
    setup: |
      torch.cuda.empty_cache()
      torch.cuda.set_per_process_memory_fraction(0.05)
    env: {OWN_PROCESS: "1"}
    tensors:
      x: {shape: [4, 4], dtype: float64, layout: far}
  - name: tf32
    kernel: |
      @triton.jit
      def square(x, out):
          tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
          tl.store(out + tile, tl.dot(tl.load(x + tile), tl.load(x + tile)))
    tensors:
      x: {shape: [32, 32]}
      out: {shape: [32, 32]}
    expect: {out: x @ x}
    tolerance: {precision: float32}
  - name: config_out_of_resources
    kernel: |
      @triton.autotune([triton.Config({"N": 16}), triton.Config({"N": 128}, num_stages=16)], key=[])
      @triton.jit
      def product(x, out, steps, N: tl.constexpr):
          tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
          total = tl.zeros([N, N], tl.float32)
          for step in range(steps):
              total += tl.dot(tl.load(x + step * N * N + tile), tl.load(x + (step + 1) * N * N + tile))
          tl.store(out, tl.max(total) + 1)
    tensors:
      x: {shape: [3, 128, 128], dtype: float16, values: 0}
    args: {steps: 2}
"""


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/gpu.yaml", SPEC)
    return shared_project.pytest("specs", "--spec-runners=1", target="auto")


def test_the_gpu_is_chosen_and_kernels_are_compiled_ahead(run):
    assert "specrun: on GPU " in run.output
    assert "launches found their kernel compiled" in run.output


def test_each_fault_costs_one_case(run):
    failed = ["illegal_address", "unexpected_assertion", "slow", "env_that_hides_the_gpu", "tf32"]
    assert run.named("failed") == failed, run.output
    assert run.named("skipped") == ["far_beyond_memory"]
    assert run["illegal_address"].headline == "out: 1 element is written out of bounds, past its end"
    assert "illegal memory access" in run["illegal_address"].text
    assert run["unexpected_assertion"].headline.endswith("device-side assert triggered: limit must be positive")
    assert run["slow"].headline == "timed out after 3 s"


def test_far_is_skipped_where_memory_is_short(run):
    assert run["far_beyond_memory"].text == "the layout far needs 16 GiB for x, and memory is short"


def test_tf32_is_recognised(run):
    assert "a float32 tl.dot rounds its operands to TF32" in run["tf32"].text


def test_a_graph_that_setup_captured_only_warns_of_launching_no_kernel(project):
    project.write(
        "specs/a.yaml",
        """
        specrun: 1
        tests:
          - name: replayed
            setup: |
              @triton.jit
              def double(x, out):
                  i = tl.arange(0, 16)
                  tl.store(out + i, 2 * tl.load(x + i))

              given, made = torch.zeros(2, 16, device=device)
              double[(1,)](given, made)
              with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                  double[(1,)](given, made)
            tensors: {x: {shape: [16]}}
            call: (given.copy_(x), graph.replay(), made.clone())[2]
            expect: {result: 2 * x}
        """,
    )
    result = project.pytest("specs", target="gpu")
    assert result.status == 0 and "but through a CUDA graph" in result.output, result.output


def test_poison_is_in_place_before_a_kernel_on_another_stream_starts(project):
    project.write(
        "specs/streams.yaml",
        """
        specrun: 1
        defaults:
          matrix: {N: [1024, 1048576]}
          setup: |
            @triton.jit
            def double(x, out, END: tl.constexpr):
                at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
                tl.store(out + at, 2 * tl.load(x + at), mask=at < END)

            def beside_other_work(x, end):
                own, side = torch.cuda.current_stream(), torch.cuda.Stream()
                side.wait_stream(own)
                torch.cuda._sleep(10**8)
                out = torch.empty_like(x)
                with torch.cuda.stream(side):
                    double[(len(x) // 1024,)](x, out, end)
                own.wait_stream(side)
                return out
          tensors: {x: {shape: [N]}}
          expect: {result: 2 * x}
        tests:
          - {name: right, call: "beside_other_work(x, N)"}
          - {name: wrong, call: "beside_other_work(x, N - 1)"}
        """,
    )
    run = project.pytest("specs", target=None)
    assert run.named("passed") == ["right[1024]", "right[1048576]"], run.output
    assert run.named("failed") == ["wrong[1024]", "wrong[1048576]"]
    assert "1 of 1048576" in run["wrong[1048576]"].text


@pytest.fixture(scope="module")
def short_of_memory(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("memory"))
    project.write(
        "specs/memory.yaml",
        """
        specrun: 1
        defaults:
          setup: |
            import pathlib

            calls, mark = [], pathlib.Path("tried")
            is_first_try = not mark.exists()

            def crowded(x):
                # Another runner holds the memory during the first try, from the second evaluation on.
                calls.append(mark.touch())
                if is_first_try and len(calls) > 1:
                    x.new_empty(2**40)
                return x
          kernel: |
            @triton.jit
            def copy(x, out):
                i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
                tl.store(out + i, tl.load(x + i))
          tensors: {x: {shape: [262144]}, out: {shape: [262144]}}
          grid: [256]
        tests:
          - {name: crowded, expect: {out: crowded(x)}}
          - {name: beyond, expect: {out: "(x[:, None] + 0 * x)[:, 0]"}}
        """,
    )
    project.pytest("specs", "--spec-runners=2", "--spec-json=report.json", target="gpu")
    return {case["entry"]: case for case in json.loads((project.folder / "report.json").read_text())["cases"]}


def test_a_check_that_is_short_of_memory_in_company_is_made_again_alone(short_of_memory):
    assert (short_of_memory["crowded"]["verdict"], short_of_memory["crowded"]["unchecked"]) == ("passed", [])


def test_a_reference_that_does_not_fit_is_refused_with_its_size(short_of_memory):
    assert short_of_memory["beyond"]["verdict"] == "error"
    assert "512.00 GiB" in short_of_memory["beyond"]["findings"][0]["message"]


def test_what_a_reference_needed_is_given_back_before_the_next_case(project):
    project.write(
        "specs/a.yaml",
        """
        specrun: 1
        defaults:
          kernel: |
            @triton.jit
            def one(out):
                tl.store(out, 1.0)
          tensors: {out: {shape: [], role: out}}
        tests:
          - {name: hungry, expect: {out: "torch.ones(2**30, device='cuda').max()"}}
          - {name: next, setup: kept = torch.cuda.memory_reserved(), assert: out == 1 and kept < 2**30}
        """,
    )
    result = project.pytest("specs", "--spec-runners=1", target="gpu")
    assert result.named("passed") == ["hungry", "next"], result.output
