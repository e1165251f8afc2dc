"""What a call allocates has guard zones and poison, wherever torch hides the allocation."""

import pytest
from projects import RUNNING_TARGETS

SPEC = """
specrun: 1
defaults:
  matrix: {size: [8, 9]}
  setup: |
    @triton.jit
    def ones_kernel(out, n):
        i = tl.arange(0, 16)
        tl.store(out + i, 1.0, mask=i < n)

    def ones(out):
        ones_kernel[(1,)](out, {{ size }})
        return out
tests:
  - name: made
    matrix:
      inside: [custom_op, inference_mode]
      by:
        contiguous: x[::2].contiguous()
        to: x[:8].to(torch.float64)
        pad: torch.nn.functional.pad(x[:6], (1, 1))
    setup: |
      def function(x: torch.Tensor) -> torch.Tensor:
          return ones({{ by }}).float()

      custom_op = torch.library.custom_op("tests::made", function, mutates_args=())
      inference_mode = torch.inference_mode()(function)
    tensors: {x: {shape: [16]}}
    call: "{{ inside }}(x)"
    expect: {result: torch.ones(8)}
  - name: from_nothing
    setup: |
      @torch.library.custom_op("tests::from_nothing", mutates_args=())
      def from_nothing(n: int) -> torch.Tensor:
          return ones(torch.empty(n, device=device))
    call: from_nothing(8)
    expect: {result: torch.ones(8)}
"""


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(shared_project, request):
    shared_project.write("specs/allocations.yaml", SPEC)
    return shared_project.pytest("specs", target=request.param)


@pytest.mark.parametrize("inside", ["custom_op", "inference_mode"])
@pytest.mark.parametrize(("by", "maker"), [("contiguous", "clone"), ("to", "to_copy"), ("pad", "constant_pad_nd")])
def test_a_copy_is_guarded_where_autograd_is_not_at_work(run, inside, by, maker):
    assert run[f"made[8-{inside}-{by}]"].status == "passed"
    assert run[f"made[9-{inside}-{by}]"].headline.startswith(f"the tensor from {maker}() at specs/allocations.yaml")


def test_a_custom_op_without_tensors_is_guarded(run):
    assert run["from_nothing[8]"].status == "passed"
    assert run["from_nothing[9]"].headline.startswith("the tensor from empty() at specs/allocations.yaml")
