"""The imprecise accumulation of a float8 dot is granted unless the spec forbids it, and is then named."""

from projects import needs_gpu

SPEC = """
specrun: 1
tests:
  - name: dot
    matrix:
      K: [64, 1024]
      strict: [false, true]
      variant:
        default: tl.dot(x, y, total)
        precise: tl.dot(x, y, total, max_num_imprecise_acc=0)
        wrong: tl.dot(x, y)
    exclude: K == 64 and variant == "tl.dot(x, y)"
    kernel: |
      @triton.jit
      def dot(a, b, out, K):
          i, total = tl.arange(0, 64), tl.zeros([64, 64], tl.float32)
          for k in range(0, K, 64):
              x, y = tl.load(a + i[:, None] * K + k + i), tl.load(b + (k + i[:, None]) * 64 + i)
              total = {{ variant }}
          tl.store(out + i[:, None] * 64 + i, total)
    tensors:
      a: {shape: [64, K], dtype: float8_e4m3fn}
      b: {shape: [K, 64], dtype: float8_e4m3fn}
      out: {shape: [64, 64], dtype: float32}
    expect: {out: a.double() @ b.double()}
    tolerance: {when: strict, precision: float32}
"""


@needs_gpu
def test_on_the_tensor_cores(project):
    result = project.pytest(project.write("dot.yaml", SPEC), target="gpu")
    is_imprecise = any(name in result.output for name in ("H100", "H200"))
    for length in (64, 1024):
        assert result[f"dot[{length}-False-default]"].status == "passed"
        assert ("max_num_imprecise_acc=0" in result[f"dot[{length}-True-default]"].text) == is_imprecise
        assert result[f"dot[{length}-True-precise]"].status == "passed"
    assert "the logic is wrong" in result["dot[1024-False-wrong]"].text
