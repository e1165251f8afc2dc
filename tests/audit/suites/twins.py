"""Green under plain pytest. Under the audit each `wrong` test fails, and each `right` one passes."""

import threading
import unittest

import kernels
import pytest
import torch
import triton
from kernels import DEVICE, randn, tuned
from packaging.version import Version
from triton.tools.tensor_descriptor import TensorDescriptor

on_gpu = pytest.mark.skipif(kernels.IS_INTERPRETED, reason="needs a GPU")


@pytest.fixture(params=["right", "wrong"])
def wrong(request):
    return request.param == "wrong"


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(*shape, device=DEVICE, dtype=dtype)


def test_discarded_load(wrong):
    kernels.copy[(1,)](randn(40), zeros(40), 40 + wrong, 40)


def test_store_past_a_view(wrong):
    kernels.copy[(1,)](randn(64), zeros(64)[8:48], 64, 40 + wrong)


def test_store_into_the_next_view(wrong):
    first, second = randn(80).split(40)
    kernels.copy[(1,)](second, first, 40, 40 + wrong)


def test_store_past_a_view_of_the_input(wrong):
    x = randn(64)
    kernels.copy[(1,)](x, x[:40], 64, 40 + wrong)


def test_load_between_rows(wrong):
    queries, keys = randn(4, 16).split(8, dim=1)
    kernels.copy_rows[(4,)](queries, zeros(4, 8), 16, 8 + wrong)
    kernels.copy_rows[(4,)](keys, zeros(4, 8), 16, 8)


def test_expanded_input(wrong):
    kernels.copy_rows[(4,)](randn(16)[:8].expand(4, 8), zeros(4, 8), 0, 8 + wrong)


def test_restrided_input(wrong):
    rows = torch.tensor([4, 0, 5 + wrong], device=DEVICE)
    kernels.gather_rows[(3,)](randn(6, 8).as_strided((3, 8), (0, 1)), rows, zeros(3, 8), 0, 1, 8)


def test_overlapping_windows(wrong):
    kernels.copy_rows[(4,)](randn(32)[:17].unfold(0, 8, 3), zeros(4, 8), 3, 8 + wrong)


def test_tuple(wrong):
    kernels.copy_pair[(1,)]((randn(64)[:40], zeros(40)), 40 + wrong)


def test_reinterpreted(wrong):
    source = triton.reinterpret(zeros(64, dtype=torch.int32)[:40], triton.language.float32)
    kernels.copy[(1,)](source, zeros(40), 40 + wrong, 40)


@pytest.mark.parametrize("keeps", [True, False])
def test_pointer_that_is_no_tensor(wrong, keeps):
    source, target = randn(40), zeros(40)
    kernels.copy[(1,)](kernels.raw(source, keeps=keeps), kernels.raw(target), 40 + wrong, 40)
    assert torch.equal(source, target)


def test_negative_stride(wrong):
    source, target = randn(64)[8:], zeros(40)
    kernels.copy_strided[(1,)](kernels.Flipped(source, 40), target, -1, 40 + wrong)
    assert torch.equal(source[:40].flip(0), target)


def test_pointer_to_the_end_of_its_tensor(wrong):
    kernels.copy_strided[(1,)](kernels.raw(randn(64)[8:48], offset=39), zeros(40), -1, 40 + wrong)


def test_table_of_pointers(wrong):
    sources, targets = [randn(9), randn(8)], [zeros(8), zeros(8)]
    tuned(16, 32)(kernels.copy_each)[(2,)](kernels.addresses(*sources), kernels.addresses(*targets), 8 + wrong)
    assert torch.equal(sources[1], targets[1])


def test_table_that_names_a_target_twice(wrong):
    sources, targets = [randn(9), randn(8)], zeros(2, 8)
    kernels.copy_each[(2,)](kernels.addresses(*sources), kernels.addresses(targets[0], targets[1 - wrong]), 8, 8)


@pytest.mark.skipif(Version(triton.__version__).release < (3, 9), reason="needs Triton 3.9")
def test_star_args(wrong):
    out = zeros(40)
    kernels.add_pair[(1,)](out, randn(40), randn(40), 40 + wrong)
    assert torch.equal(out, 2 * randn(40))


def test_small_view_of_a_large_cache(wrong):
    cache = torch.empty(2**28 + 64, device=DEVICE)
    kernels.copy[(1,)](cache[2**27 + 1 :][:40].zero_(), cache[:40], 40 + wrong, 40)


@pytest.mark.skipif(not kernels.IS_INTERPRETED, reason="Triton refuses a changed global")
def test_global_of_a_helper(wrong, monkeypatch):
    monkeypatch.setattr(kernels, "LIMIT", triton.language.constexpr(40 + wrong))
    kernels.copy_to_the_limit[(1,)](randn(40), zeros(40))


def test_gradient_of_a_sum(wrong):
    class Copy(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, cotangent):
            gradient = zeros(5, 8)
            kernels.copy[(1,)](cotangent if wrong else cotangent.contiguous(), gradient, 40, 40)
            return gradient

    Copy.apply(randn(5, 8).requires_grad_()).sum().backward()


def test_columns_as_if_contiguous(wrong):
    columns = randn(5, 16)[:, :8]
    kernels.copy[(1,)](columns if wrong else columns.contiguous(), zeros(40), 40, 40)


def test_overlapping_views(wrong):
    x = torch.arange(64.0, device=DEVICE)
    kernels.copy_rows[(4,)](x[8:40] if wrong else x[:32], x[:32], 8, 8)


def test_repeated_index(wrong):
    indices = torch.tensor([0, 1, 1 if wrong else 2, 3], device=DEVICE)
    kernels.scatter[(4,)](randn(4), indices, zeros(4))


def test_repeated_index_among_millions(wrong):
    """A launch that differs only in that index has passed before."""
    indices = torch.arange(2**20 + 1, device=DEVICE)
    for third in (2, 1 if wrong else 2):
        indices[2] = third
        kernels.scatter[(4,)](randn(4), indices, zeros(4))


def test_table_of_pointers_beside_millions_of_indices(wrong):
    source, indices = randn(4), torch.zeros(2**20 + 1, dtype=torch.int64, device=DEVICE)
    indices[0] = 4 if wrong else 3
    kernels.pick_by_table[(1,)](torch.tensor([source.data_ptr()], device=DEVICE), indices, zeros(1))


def test_stores_that_differ(wrong):
    kernels.scatter[(4,)](randn(4) if wrong else zeros(4), zeros(4, dtype=torch.int64), zeros(4))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int32"])
def test_unwritten_by_a_kernel(wrong, dtype):
    x = (10 * randn(64)).to(getattr(torch, dtype))
    work, out = torch.empty_like(x), x.new_empty(64)
    kernels.copy[(1,)](x, work, 64, 64 - wrong)
    kernels.copy[(1,)](work, out, 64, 64)


def test_unwritten_among_small_halves(wrong):
    work = torch.empty(64, dtype=torch.float16, device=DEVICE)
    work[: 60 if wrong else 64] = 1e-6
    kernels.copy[(1,)](work, zeros(64, dtype=torch.float16), 64, 64)


def test_unwritten_by_torch(wrong):
    work = torch.empty(64, device=DEVICE)
    work[:32].zero_()
    work.data[32 : 64 - wrong] = 0
    kernels.copy[(1,)](work, zeros(64), 64, 64)


class Subclass(torch.Tensor):
    pass


ALLOCATIONS = {
    "new": lambda x: x.new(64),
    "new_of_a_size": lambda x: x.new(x.shape),
    "permuted": lambda x: torch.empty_permuted((64,), (0,), device=DEVICE),
    "subclass": lambda x: torch.empty_like(x.as_subclass(Subclass)),
    "method_of_a_subclass": lambda x: x.as_subclass(Subclass).new_empty(64),
}


@pytest.mark.parametrize("way", ALLOCATIONS)
def test_unwritten_from(wrong, way):
    with torch.device(DEVICE):  # a function mode
        work = ALLOCATIONS[way](zeros(64))
    work[: 64 - wrong] = 1
    kernels.copy[(1,)](work, zeros(64), 64, 64)


def test_unwritten_descriptor(wrong):
    source = torch.empty(16, 16, device=DEVICE)
    source[: 16 - wrong] = 1
    kernels.copy_tile[(1,)](*(TensorDescriptor.from_tensor(each, [16, 16]) for each in (source, zeros(16, 16))))


def test_sum_into_unwritten(wrong):
    kernels.accumulate[(4,)](randn(128), torch.empty(1, device=DEVICE) if wrong else zeros(1))


def test_tickets_from_unwritten(wrong):
    order = torch.zeros(4, dtype=torch.int32, device=DEVICE)
    kernels.note_arrivals[(4,)](order, order.new_empty(1) if wrong else order.new_zeros(1))


def test_maximum_into_unwritten(wrong):
    x = torch.arange(128, dtype=torch.int32, device=DEVICE)
    kernels.raise_maximum[(4,)](x, x.new_empty(1) if wrong else x.new_zeros(1))


def test_config_leaves_the_tail(wrong):
    x, out = randn(48), torch.empty(48, device=DEVICE)
    tuned(16, 32)(kernels.double)[lambda meta: (triton.cdiv(48, meta["BLOCK"]),)](x, out, 48, int(wrong))
    assert torch.equal(out, 2 * x)


def test_config_sums_less(wrong):
    x = 1000 * randn(240)
    x[-1] -= x.sum()  # so that all of the result is rounding
    tuned(16, 64)(kernels.total_of)[(1,)](x, zeros(1), 240, int(wrong))


def test_config_strays(wrong):
    is_even = triton.heuristics({"EVEN": lambda args: args["n"] % (16 if wrong else args["BLOCK"]) == 0})
    kernel = tuned(16, 32)(is_even(kernels.unmasked_if_even))
    kernel[lambda meta: (triton.cdiv(48, meta["BLOCK"]),)](randn(48), zeros(48), 48)


def test_pruned_config(wrong):
    def prune(configs, arguments, **_):
        return configs if wrong else configs[:2]

    kernel = tuned(8, 16, 32, prune_configs_by={"early_config_prune": prune})(kernels.double)
    kernel[lambda meta: (triton.cdiv(48, meta["BLOCK"]),)](randn(48), zeros(48), 48, 1)


def test_config_clears_its_output(wrong):
    clear = None if wrong else lambda arguments: arguments["total"].zero_()
    kernel = tuned(*(triton.Config({"BLOCK": block}, pre_hook=clear) for block in (16, 32)))(kernels.add_up)
    kernel[lambda meta: (128 // meta["BLOCK"],)](randn(128), torch.empty(1, device=DEVICE))


def test_backward(wrong):
    class Copy(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, cotangent):
            gradient = torch.empty_like(cotangent)
            kernels.copy[(1,)](cotangent, gradient, 40 + wrong, 40)
            return gradient

    Copy.apply(randn(40).requires_grad_()).backward(randn(64)[:40])


def test_decorator_of_a_library(wrong):
    class Shortening(triton.KernelInterface):
        fn, arg_names = kernels.copy, kernels.copy.arg_names

        def run(self, source, target, loaded, **more):
            return self.fn.run(source, target, loaded - 10, **more)

    triton.heuristics({"stored": lambda _: 40})(Shortening())[(1,)](randn(64)[:40], zeros(40), 50 + wrong)


def test_other_thread(wrong):
    thread = threading.Thread(target=kernels.copy[(1,)], args=(randn(64)[:40], zeros(40), 40 + wrong, 40))
    thread.start()
    thread.join()


def test_inference_mode(wrong):
    with torch.inference_mode():
        work = torch.empty(64, device=DEVICE)
        work[: 64 - wrong] = 1
        kernels.copy[(1,)](work, zeros(64), 64, 64)


def test_within_a_handler_of_everything(wrong):
    with pytest.raises(BaseException, match="mine"):
        kernels.copy[(1,)](randn(64)[:40], zeros(40), 40 + wrong, 40)
        raise ValueError("mine")


def test_launch_that_another_test_made(wrong):
    kernels.copy[(1,)](randn(40), zeros(40), 40 + wrong, 40)


@pytest.fixture
def copied(wrong):
    kernels.copy[(1,)](randn(64)[:39], zeros(39), 39 + wrong, 39)


def test_fixture(copied):
    pass


class TestUnits(unittest.TestCase):
    def test_right(self):
        kernels.copy[(1,)](randn(64)[:38], zeros(38), 38, 38)

    def test_wrong(self):
        kernels.copy[(1,)](randn(64)[:38], zeros(38), 39, 38)


@on_gpu
def test_barrier(wrong):
    kernels.reverse[(1,)](randn(128), not wrong)


@on_gpu
def test_handle(wrong):
    x, out = randn(64)[:40], zeros(40)
    kernels.copy.warmup(x, out, 41, 40, grid=(1,))[(1, 1, 1)](x, out, 40 + wrong, 40)


@on_gpu
def test_long_trace(wrong):
    x = zeros(2**23 + 2**10)
    kernels.increment[(2**13 + wrong,)](x[: 2**23], 1024)


@on_gpu
def test_long_trace_mostly_astray(wrong):
    x, kernel = zeros(2**21), kernels.unmasked_if_even[(2**11,)]
    kernel(x[:1024], zeros(1024), 1024, wrong, 1024)


@on_gpu
def test_race_in_two_gibibytes(wrong):
    indices = torch.tensor([2**29 - 1, 2**29 - 2 + wrong], device=DEVICE)
    kernels.scatter[(2,)](randn(2), indices, zeros(2**29))


@on_gpu
def test_unwritten_in_two_gibibytes(wrong):
    source = torch.empty(2**29, device=DEVICE)
    source[: 64 - wrong] = 1
    kernels.copy[(1,)](source, zeros(64), 64, 64)
