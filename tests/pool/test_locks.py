"""Workers that need one kernel at the same moment compile it once."""

SPEC = """
specrun: 1
tests:
  - name: same_kernel
    matrix: {worker: [0, 1]}
    setup: |
      import os, time

      @triton.jit
      def mark(out):
          tl.store(out, 1.0)

      def together(worker):
          open(f"arrived{worker}", "w").close()
          while not os.path.exists(f"arrived{1 - worker}"):
              time.sleep(0.001)
    tensors:
      out: {shape: []}
    call: (together(worker), mark[(1,)](out))
    expect: {out: 1}
    timeout: 120
"""


def test_xdist_workers_do_not_repeat_compiling(project):
    project.write("specs/same.yaml", SPEC)
    cache = {"TRITON_CACHE_DIR": str(project.folder / "cache")}
    result = project.pytest("specs", "-n", "2", target="cuda:90", env=cache)
    assert "1 of 2 launches found their kernel compiled" in result.output, result.output
