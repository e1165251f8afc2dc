"""The imprecise accumulation of a float8 dot is named, and nothing else is taken for it."""

import pytest
import torch
from projects import needs_gpu

from specrun.checks.explain.float8_dot import hints_on_accumulation

SPEC = """
specrun: 1
tests:
  - name: dot
    matrix:
      K: [64, 1024]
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
"""


def operands(length, *, positive=False):
    a, b = torch.randn(2, 32, length, generator=torch.Generator().manual_seed(0)).to(torch.float8_e4m3fn).double()
    return (a.abs(), b.T.abs()) if positive else (a, b.T)


def with_14_bits(a, b):
    """32 products at a time are aligned with the largest of them and the total, and cut off."""
    total = torch.zeros(len(a), 1, len(a), dtype=torch.float64)
    for products in (a[:, :, None] * b).split(32, 1):
        terms = torch.cat([total, products], 1)
        unit = 2.0 ** (terms.abs().amax(1, True).log2().floor() - 13)
        total = ((terms / unit).trunc() * unit).sum(1, True)
    return total[:, 0].float()


@pytest.mark.parametrize(("length", "positive"), [(64, False), (4096, False), (1024, True)])
def test_it_is_named(length, positive):
    a, b = operands(length, positive=positive)
    assert "max_num_imprecise_acc=0" in hints_on_accumulation(with_14_bits(a, b), a @ b)[0]


def test_a_dropped_term_is_not_taken_for_it():
    a, b = operands(4096)
    assert hints_on_accumulation(with_14_bits(a[:, 1:], b[1:]), a @ b) == ()


@pytest.mark.parametrize("change", [0.5, torch.nan])
def test_nor_is_one_wrong_element(change):
    a, b = operands(64)
    got = with_14_bits(a, b)
    got[3, 3] += change
    assert hints_on_accumulation(got, a @ b) == ()


@needs_gpu
def test_on_the_tensor_cores(project):
    result = project.pytest(project.write("dot.yaml", SPEC), target="gpu")
    is_imprecise = any(name in result.output for name in ("H100", "H200"))
    for length in (64, 1024):
        assert ("imprecise accumulation" in result[f"dot[{length}-default]"].text) == is_imprecise
        assert result[f"dot[{length}-precise]"].status == "passed"
    assert result["dot[1024-wrong]"].status == "failed"
    assert "imprecise accumulation" not in result["dot[1024-wrong]"].text
