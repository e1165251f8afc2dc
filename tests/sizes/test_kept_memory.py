"""A probe's tensors are freed before the next one's are made. A GPU does not wait for the garbage collector."""

import pytest
from projects import RUNNING_TARGETS

SPEC = """
specrun: 1
tests:
  - name: counting
    matrix: {refuses: [false, true]}
    setup: |
      import gc
      from specrun.subjects.executor import subject

      subject.MUCH_MEMORY = 64
      gc.collect()
      gc.disable()

      @triton.jit
      def negate(x, out):
          tl.store(out + tl.arange(0, 128), -tl.load(x + tl.arange(0, 128)))

      class Negate(torch.autograd.Function):
          @staticmethod
          def forward(context, x):
              negate[(1,)](x.contiguous(), out := torch.empty(128))
              return out

          backward = forward

      def negated(x, refuses):
          if triton.knobs.runtime.interpret:
              tensors = [each for each in gc.get_objects() if type(each) is torch.Tensor and each.shape == (128,)]
              with open(f"counts-{refuses}", "a") as file:
                  print(len(tensors), file=file)
              del tensors
              assert not refuses or x.min() < -1 < 1 < x.max() < 10
          return Negate.apply(x)
    tensors: {x: {shape: [128], grad: true}}
    call: negated(x, refuses)
    expect: {result: -x}
"""

FUNCTION = """
import gc, os, pytest, torch, triton, triton.language as tl, specrun
from specrun.pool import in_caller
from specrun.subjects.executor import outcome, subject

outcome.MUCH_MEMORY = subject.MUCH_MEMORY = 64
DEVICE = "cuda" if torch.cuda.is_available() and os.environ["TARGET"] == "gpu" else "cpu"
if os.environ["TARGET"] == "emulated":
    in_caller._mode = lambda job: in_caller.Mode.GPU

@triton.jit
def negate(x, out):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + i, -tl.load(x + i))

@pytest.mark.parametrize("error", [ValueError, torch.OutOfMemoryError])
def test_check(error):
    def negated(x):
        if x.max() > 10:
            raise error("refused")
        negate[(3,)](x, out := torch.empty_like(x))
        return out

    x = torch.linspace(-1, 1, 192, device=DEVICE)
    gc.disable()
    try:
        specrun.check(negated, torch.neg, x)
    except RuntimeError as refusal:
        assert "too large" in str(refusal)
    storages = {each.data_ptr() for each in gc.get_objects() if type(each) is torch.Tensor and each.numel() == 192}
    assert storages == {x.data_ptr()}
    del x
    gc.collect()
"""


@pytest.mark.parametrize("target", ["emulated", *RUNNING_TARGETS])
def test_a_function_that_refuses_a_probe_leaves_no_tensor_behind(project, target):
    project.write("test_function.py", FUNCTION)
    result = project.pytest("test_function.py", target=target, env={"TARGET": target})
    assert len(result.named("passed")) == 2, result.output


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/counting.yaml", SPEC)
    return shared_project.pytest("specs")


@pytest.mark.parametrize("refuses", [False, True])
def test_the_last_probes_find_no_more_tensors_alive_than_those_before(shared_project, run, refuses):
    assert run[f"counting[{refuses}]"].status == "passed", run.output
    counts = [int(each) for each in (shared_project.folder / f"counts-{refuses}").read_text().split()]
    assert max(counts[-3:]) <= max(counts[-6:-3]), counts
