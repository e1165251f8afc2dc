"""The generators' inputs stay valid while a search moves their sizes."""

import pytest
from projects import RUNNING_TARGETS

# Two sequences leave no room for one that ends with its page. From five on, the pages may run out.
SPEC = """
specrun: 1
tests:
  - name: last_token
    matrix: {bug: [none, full_last_page], B: [2]}
    kernel: |
      @triton.jit
      def last_token(cache, table, lens, out):
          sequence = tl.program_id(0)
          length = tl.load(lens + sequence)
          column = {{ "(length - 1)" if bug == "none" else "length" }} // 4
          page = tl.load(table + sequence * 4 + column, mask=length > 0, other=0)
          tl.store(out + sequence, tl.load(cache + page * 4 + (length - 1) % 4, mask=length > 0, other=0))
    tensors:
      lens: {shape: [B], dtype: int32, values: "seqlens(15, page=4)"}
      table: {shape: [B, 4], dtype: int32, values: "page_table(lens, 4, 16)"}
      cache: {shape: [16, 4], live: "live_slots(table, lens, 4)"}
      out: {shape: [B]}
    grid: [B]
    expect:
      out: cache[table].flatten(1)[torch.arange(B), lens - 1] * (lens > 0)
"""


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_exploring_finds_the_full_page_and_blames_no_right_kernel(project, target):
    project.write("specs/last.yaml", SPEC)
    run = project.pytest("specs", "--spec-explore", "--spec-runners=1", target=target)
    assert run["last_token[none-2]"].status == "passed", run.output
    assert "it depends on dead slots of cache" in run["last_token[full_last_page-2]"].headline
    assert "from exploring" in run["last_token[full_last_page-2]"].headline


def test_vary_passes_over_sizes_for_which_the_pages_run_out(project):
    project.write(
        "specs/last.yaml", SPEC.replace("none, full_last_page], B: [2]}", "none], B: [2]}\n    vary: {B: [1, 40]}")
    )
    run = project.pytest("specs", "--spec-runners=1")
    assert run.status == 0, run.output
    assert "not checked in 1 case: sizes:" in run.output


def test_shrinking_keeps_the_generators_and_the_fault(project):
    project.write("specs/last.yaml", SPEC.replace("B: [2]", "B: [4]"))
    case = "specs/last.yaml::last_token[full_last_page-4]"
    done = project.command("-m", "specrun", "shrink", case, "--axis", "B", "--spec-target=interpreter")
    assert "B: [3]" in done.stdout, done.stdout + done.stderr
    assert 'values: "page_table(lens, 4, 16)"' in done.stdout
    assert 'live: "live_slots(table, lens, 4)"' in done.stdout
