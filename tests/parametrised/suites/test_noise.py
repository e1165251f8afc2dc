"""Green as written, and no neighbour of theirs is a finding, though many fail."""

import os
from itertools import pairwise

import pytest
import torch
from kernels import DEVICE, means, randn, scale, scale_kernel, total


@pytest.mark.parametrize("n", [8])
def test_reference_raises_after_the_kernel_has_strayed(n):
    x = randn(n)
    got = scale(x, pad_to=2)
    torch.testing.assert_close(got, 2 * x.view(-1, 2).flatten())


@pytest.mark.parametrize("n", [8])
def test_reference_asserts_after_the_kernel_has_strayed(n):
    x = randn(n)
    got, want = scale(x, pad_to=2), 3 * x - x
    assert len(want) % 2 == 0
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("n", [2])
def test_tolerance_at_its_edge(n):
    x = randn(n).abs()
    torch.testing.assert_close(total(x), (x * (1 + n * 1e-6)).sum(), rtol=5e-6, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32])
def test_values_are_too_small_for_float16(dtype):
    x = randn(20, dtype=dtype)
    torch.testing.assert_close(scale(x, 1e-9).double() * 1e9, x.double(), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("n", [8])
def test_ties_on_some_data(n):
    """Only the first data of the seed 0 are unlucky, and only at a size of 1."""
    x = randn(n)
    torch.testing.assert_close(scale(x, ignores_factor=n == 1 and torch.initial_seed() == 0), 2 * x)


@pytest.mark.parametrize("n, result", [(10, 45.0)])
def test_answer_is_a_parameter(n, result):
    assert total(torch.arange(n, device=DEVICE).float()).item() == result


@pytest.mark.parametrize("shift, times", [(1, 2)])
def test_answer_follows_from_a_parameter(shift, times):
    x = randn(8)
    torch.testing.assert_close(scale(x, 2.0**shift), x * times)


@pytest.mark.parametrize("n, last", [(10, 18.0)])
def test_answer_is_part_of_a_formula(n, last):
    x = torch.arange(n, device=DEVICE).float()
    torch.testing.assert_close(scale(x).flip(0), last - 2 * x)


@pytest.mark.parametrize("n, programs", [(128, 2)])
def test_grid_is_a_parameter(n, programs):
    x = randn(n)
    torch.testing.assert_close(scale(x, most_programs=programs), 2 * x)


@pytest.mark.parametrize("n, ignore_id", [(8, 8)])
def test_reference_is_not_told_what_to_ignore(n, ignore_id):
    x = torch.arange(n, device=DEVICE).float()
    torch.testing.assert_close(scale(x.where(x != ignore_id, 0)), 2 * x)


@pytest.mark.parametrize("factor, reference", [(2.0, lambda x: x + x)])
def test_reference_is_written_for_the_value(factor, reference):
    x = randn(8)
    torch.testing.assert_close(scale(x, factor), reference(x))


@pytest.mark.parametrize("starts", [[0, 5, 12]])
def test_reference_has_no_answer(starts):
    x = randn(starts[-1])
    torch.testing.assert_close(means(x, starts), torch.stack([x[a:b].mean() for a, b in pairwise(starts)]))


@pytest.mark.parametrize("n, BLOCK", [(16, 16)])
def test_chooses_a_block_that_holds_all(n, BLOCK):
    x, out = randn(n), torch.zeros(n, device=DEVICE)
    scale_kernel[(1,)](x, out, n, n, 2.0, BLOCK)
    torch.testing.assert_close(out, 2 * x)


@pytest.mark.parametrize("n", [8, pytest.param(1, marks=pytest.mark.xfail)])
def test_author_knows_of_the_fault(n):
    x = randn(n)
    torch.testing.assert_close(scale(x, ignores_factor=n == 1), 2 * x)


@pytest.mark.parametrize("n", [8])
def test_skips_what_it_cannot_take(n):
    x = randn(n)
    got = scale(x, pad_to=8)
    if n % 8:
        pytest.skip("only whole groups")
    torch.testing.assert_close(got, 2 * x)


@pytest.mark.parametrize("n", [8])
def test_launches_nothing(n):
    with open(os.path.join(os.path.dirname(__file__), "runs.txt"), "a") as file:
        print(n, file=file)
