"""A probe's tensors are freed before the next one's are made. A GPU does not wait for the garbage collector."""

import pytest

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


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/counting.yaml", SPEC)
    return shared_project.pytest("specs")


@pytest.mark.parametrize("refuses", [False, True])
def test_the_last_probes_find_no_more_tensors_alive_than_those_before(shared_project, run, refuses):
    assert run[f"counting[{refuses}]"].status == "passed", run.output
    counts = [int(each) for each in (shared_project.folder / f"counts-{refuses}").read_text().split()]
    assert max(counts[-3:]) <= max(counts[-6:-3]), counts
