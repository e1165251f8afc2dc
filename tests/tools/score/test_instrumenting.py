"""What records coverage and bounds loops on a GPU, as far as its compiler shows it."""

import json
from pathlib import Path

SPEC = """
    specrun: 1
    tests:
      - name: total
        kernel: |
          @triton.jit
          def add(a, b):
              return tl.where(a > 0, a + b, b + a)

          @triton.jit
          def total(x, out, N, BLOCK: tl.constexpr):
              if tl.program_id(0) >= N:
                  return
              acc = tl.zeros([BLOCK], tl.float32)
              for start in range(0, N, BLOCK):
                  cols = start + tl.arange(0, BLOCK)
                  for _ in tl.static_range(2):
                      acc += tl.load(x + cols, mask=cols < N, other=0)
              tl.store(out, tl.reduce(acc, 0, add))
        tensors: {x: {shape: [40]}, out: {shape: [1]}}
        args: {N: 40, BLOCK: 16}
        grid: [1]
        ir: {stage: ptx, contains: [__assertfail, st.global.b8]}
"""


def test_the_instrumented_kernel_compiles_and_is_not_taken_for_the_users_own(project):
    done = project.command(Path(__file__).with_name("compile_instrumented.py"), project.write("total.yaml", SPEC))
    assert done.returncode == 0, done.stdout + done.stderr
    instrumented, plain = json.loads(done.stdout)
    assert instrumented == [] and "__assertfail" in plain[0] and "st.global.b8" in plain[1]
