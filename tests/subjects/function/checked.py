"""Tests as a user writes them, with `specrun.check`. test_check.py runs them in a project of their own."""

import functools
import os
import random
import re
import time
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

import specrun

DEVICE = os.environ["CHECKED_ON"]
SPEC_WORDS = r"tensors:|waive: |upcast: |`values`|`expect`|--spec|rerun:|ordinary case"


def randn(*shape, **how):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(DEVICE, **how)


def fails(match, *args, **keywords):
    with pytest.raises(AssertionError, match=match) as caught:
        specrun.check(*args, **keywords)
    assert not re.search(SPEC_WORDS, str(caught.value))
    return caught.value


@triton.jit
def scale_kernel(x, out, n, stored, factor, step, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, factor * tl.load(x + i * step, mask=i < n, other=0), mask=i < stored)


def scale(x, factor=2.0, extra=0, out=None):
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device) if out is None else out
    scale_kernel[(1,)](x.contiguous(), out, x.numel(), x.numel() + extra, factor, 1, BLOCK=128)
    return out


def double(x):
    return 2 * x


@triton.jit
def softmax_kernel(x, out, n, SAFE: tl.constexpr):
    i = tl.arange(0, 32)
    row = tl.load(x + tl.program_id(0) * n + i, mask=i < n, other=-float("inf"))
    e = tl.exp(row - tl.max(row) * SAFE)
    tl.store(out + tl.program_id(0) * n + i, e / tl.sum(e), mask=i < n)


def softmax(x, safe=1):
    out = torch.empty(x.shape, device=x.device)
    softmax_kernel[(len(x),)](x.contiguous(), out, x.shape[1], safe)
    return out


def test_a_right_function_gives_its_outcome():
    outcome = specrun.check(scale, double, randn(100))
    assert (outcome.verdict, outcome.weaknesses, outcome.launches) == ("passed", (), 1)
    assert [(each.output, each.max_error) for each in outcome.measurements] == [("result", 0)]
    assert (outcome.target.mode == "gpu") == (DEVICE == "cuda")


def test_a_wrong_value_raises_the_usual_report():
    error = fails("^result: 100 of 100 elements are wrong\n", functools.partial(scale, factor=2.01), double, randn(100))
    assert f"checked.py:{fails.__code__.co_firstlineno + 2}  scale  x=float32[100]  on " in str(error)
    assert error.outcome.verdict == "failed"


def test_the_tolerance_is_that_of_assert_close():
    specrun.check(lambda x: scale(x, 2.01), double, randn(100), rtol=0.01, level="basic")
    fails("tolerance: exact", lambda x: scale(x, 2.000001), double, randn(100), exact=True)


def test_what_the_function_allocates_has_guards_and_poison():
    fails("from empty.. at .*checked.py:.* written out of bounds", lambda x: scale(x, extra=1), double, randn(100))
    fails("^result: 1 of 100 elements was never written", lambda x: scale(x, extra=-1), double, randn(100))
    assert specrun.check(lambda x: scale(x, extra=-1), double, randn(100), waive="unwritten", level="basic").waived


def test_a_race_is_found():
    @triton.jit
    def add_up(x, out, ATOMIC: tl.constexpr):
        value = tl.load(x + tl.program_id(0))
        if ATOMIC:
            tl.atomic_add(out, value)
        else:
            tl.store(out, tl.load(out) + value)

    def total(x, atomic):
        out = x.new_zeros(())
        add_up[(len(x),)](x, out, atomic)
        return out

    specrun.check(total, lambda x, _: x.sum(), randn(4), True)
    fails("and nothing orders them", total, lambda x, _: x.sum(), randn(4), False)


def test_probes_try_other_values_unless_they_are_fixed():
    x, reference = randn(2, 20), lambda x, _: x.softmax(1)
    specrun.check(softmax, reference, x, 1)
    assert "keep the given values: fixed=['x']" in str(fails("with large values in x", softmax, reference, x, 0))
    specrun.check(softmax, reference, x, 0, fixed="x")
    specrun.check(softmax, reference, x, 0, level="basic")


def test_indices_and_masks_keep_their_values():
    def masked(x, index, keep):
        return scale(torch.where(keep != 0, x[index], 0))

    index, keep = torch.tensor([3, 1, 2], device=DEVICE), torch.tensor([1.0, 0, 1], device=DEVICE)
    outcome = specrun.check(masked, lambda x, index, keep: 2 * x[index] * keep, randn(4), index, keep)
    assert "probes of keep: it looks like a mask, so it keeps its values" in map(str, outcome.unchecked)


@triton.jit
def add_one_kernel(x, out, THROUGH: tl.constexpr):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i).to(THROUGH) + 1)


def add_one(x, through=tl.int32):
    add_one_kernel[(1,)](x.contiguous(), out := torch.empty(64, dtype=x.dtype, device=x.device), through)
    return out


def test_integers_that_the_reference_computes_with_are_probed():
    x, reference = torch.arange(64, dtype=torch.int32, device=DEVICE), lambda x, _: x + 1
    outcome = specrun.check(add_one, reference, x, tl.int32, level="thorough")
    assert "fixed-values" not in [gap.code for gap in outcome.unchecked]
    fails("with integers that float32 cannot hold in x", add_one, reference, x, tl.float32, level="thorough")
    specrun.check(add_one, reference, x, tl.float32, level="thorough", fixed="x")


@pytest.mark.parametrize(
    "reference",
    [
        lambda x, n: 2 * x * (torch.arange(64, device=x.device) < n - 1 + 1),
        lambda x, n: torch.cat([2 * x[: int(n)], 0 * x[int(n) :]]),
        lambda x, n: torch.cat([2 * x[:40], 0 * x[40:]]),
    ],
)
def test_a_length_keeps_its_value(reference):
    @triton.jit
    def head_kernel(x, n, out):
        i = tl.arange(0, 128)
        tl.store(out + i, 2 * tl.load(x + i, mask=i < tl.load(n), other=0), mask=i < 64)

    def head(x, n):
        head_kernel[(1,)](x.contiguous(), n, out := torch.empty(64, device=x.device))
        return out

    outcome = specrun.check(head, reference, randn(64), torch.tensor([40], device=DEVICE), level="thorough")
    assert "probes of n: it may hold indices, lengths or flags, so it keeps its values" in map(str, outcome.unchecked)


@triton.jit
def total_kernel(x, out, START: tl.constexpr):
    total = START
    for i in range(4):
        total += tl.load(x + 8 * i + tl.arange(0, 8)).sum()
    tl.store(out, total)


def test_a_kernel_that_only_the_interpreter_accepts_fails():
    def total(x, start):
        total_kernel[(1,)](x, out := x.new_empty(()), start)
        return out

    assert not specrun.check(total, lambda x, _: x.sum(), randn(32), 0.0).unchecked
    error = fails("CompilationError: .*total(?s:.*)checked.py", total, lambda x, _: x.sum(), randn(32), 0)
    assert error.outcome.findings[0].check == "compile"


def test_a_call_that_does_not_end_meets_its_deadline():
    @triton.jit
    def wait_kernel(flag):
        while tl.load(flag) != 7:
            pass

    def waits(x):
        wait_kernel[(1,)](x)

    def sleeps(x):
        time.sleep(600)

    assert fails("^timed out after 0.3 s", sleeps, double, randn(1), timeout=0.3).outcome.verdict == "timeout"
    fails("^timed out after 0.3 s", waits, double, torch.zeros(1), timeout=0.3)  # on the host, so it is interpreted
    with ThreadPoolExecutor() as threads:
        threads.submit(fails, "^timed out after 0.3 s", waits, double, torch.zeros(1), timeout=0.3).result()
    specrun.check(scale, double, randn(3), timeout=None, level="basic")
    if DEVICE == "cuda":  # about three seconds
        fails(
            "^timed out(?s:.*)start Python again", lambda x: torch.cuda._sleep(5 * 10**9), double, randn(1), timeout=0.5
        )
        torch.cuda.synchronize()


def test_a_stale_result_is_found():
    first = functools.cache(lambda shape: scale(x))
    fails("in a second call", lambda y: (scale(y), first(y.shape))[1], double, x := randn(9))


def test_each_autotune_config_is_tried_alone_and_the_tuner_keeps_its_choices():
    def tuned(*sizes):
        kernel = triton.autotune([triton.Config({"BLOCK": size}) for size in sizes], [])(scale_kernel)

        def function(x):
            out = torch.empty_like(x)
            kernel[(1,)](x, out, len(x), len(x), 2.0, 1)
            return out

        return kernel, function

    kernel, right = tuned(128, 256)
    specrun.check(right, double, randn(100), level="basic")
    assert kernel.cache == {}
    fails(r"never written.*under autotune config 2 of scale_kernel \(BLOCK=64", tuned(128, 64)[1], double, randn(100))


def differentiable(slope):
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: scale(x))
        backward = staticmethod(lambda ctx, dy: scale(dy, slope))

    return Double.apply


def test_gradients_are_compared_for_inputs_that_require_them():
    x = randn(10).requires_grad_()
    specrun.check(differentiable(2.0), double, x)
    fails(r"^x\.grad: 10 of 10 elements are wrong", differentiable(3.0), double, x)
    fails("gradient is missing(?s:.*)detach its inputs", scale, double, x)
    specrun.check(differentiable(3.0), double, x.detach(), level="basic")
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            specrun.check(scale, double, x)
    assert x.grad is None


def test_an_input_keeps_its_strides():
    def strided(x, knows_its_stride):
        out = torch.empty(len(x), device=x.device)
        scale_kernel[(1,)](x, out, len(x), len(x), 2.0, x.stride(0) if knows_its_stride else 1, BLOCK=128)
        return out

    for x in (randn(10, 3)[:, 1], randn(1).expand(10)):
        specrun.check(strided, lambda x, _: 2 * x, x, True)
        fails("x: .*read out of bounds", strided, lambda x, _: 2 * x, x, False)
    error = fails("with x strided", strided, lambda x, _: 2 * x, randn(10), False, level="thorough")
    assert "waive='layouts'" in str(error)


def test_an_input_that_the_reference_updates_is_an_output():
    def double_the_first_half(x):
        x[:5] *= 2

    def function(x, rest):
        scale(x[:5], out=x[:5])
        scale(x[5:], rest, out=x[5:])

    x = randn(10)
    specrun.check(lambda x: function(x, 1.0), double_the_first_half, x)
    fails("^x: 5 of 10 elements were changed where", lambda x: function(x, 1.000001), double_the_first_half, x)
    fails("though it is an input(?s:.*)let the reference update x too", lambda x: scale(x, out=x), double, x)
    assert torch.equal(x, randn(10))


def test_inputs_and_results_may_be_nested_and_a_tensor_may_be_given_twice():
    def function(pair, named, after):
        assert pair[0] is named["a"]
        return {"sum": scale(pair[0] + pair[1], after), "other": named["z"].real}

    def reference(pair, named, after):
        return {"sum": after * (pair[0] + pair[1]), "other": named["z"].real}

    x, z = randn(5), torch.ones(2, dtype=torch.complex64, device=DEVICE)
    outcome = specrun.check(function, reference, [x, randn(1, 5)], {"a": x, "z": z}, 2.0, level="basic")
    assert any(gap.text.startswith("guard zones, probes and the gradient of named_z") for gap in outcome.unchecked)


def test_modules_keep_their_gradients_and_buffers():
    layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)).to(DEVICE)
    layers[0].weight.grad = gradient = torch.ones(4, 4, device=DEVICE)
    bias = torch.zeros(4, device=DEVICE, requires_grad=True)

    class Fused(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = layers

        def forward(self, x):
            return differentiable(2.0)(self.layers(x) + bias) / 2

    outcome = specrun.check(Fused(), layers, randn(16, 4).requires_grad_(), level="basic", rtol=1e-3, atol=1e-3)
    assert "the gradients of tensors that are no inputs, such as a module's parameters" in map(str, outcome.unchecked)
    assert not any(gap.code == "not-upcast" for gap in outcome.unchecked)
    assert layers[0].weight.grad is gradient and (gradient == 1).all()
    assert layers[0].bias.grad is None and bias.grad is None
    assert layers[1].num_batches_tracked == 0


def test_a_reference_that_cannot_be_upcast_runs_in_the_inputs_dtypes():
    w = randn(4, 4)
    outcome = specrun.check(lambda x: scale(x @ w), lambda x: 2 * x @ w, randn(3, 4))
    assert any(gap.code == "not-upcast" for gap in outcome.unchecked)


def test_the_dtype_is_the_references():
    x = randn(10, dtype=torch.float16)
    fails(r"has dtype float16(?s:.*)\.to\(torch.float16\)", scale, lambda x: 2 * x.float(), x)


def stale_memory(x):
    scale(x)
    return torch.empty(0, device=x.device).set_(KEPT.untyped_storage(), 0, x.shape)


def falls_back(x):
    try:
        scale_kernel[(1,)](x, out := torch.empty_like(x), 10, 10, 2.0, 1, BLOCK=10)
    except Exception:
        return 2 * x
    return out


KEPT = torch.zeros(10, device=DEVICE)


@pytest.mark.parametrize(
    ("function", "reference", "said"),
    [
        (lambda x: x + x, double, "launched no kernel"),
        (lambda x: (scale(x), 2 * x)[1], double, "result is the same with every kernel launch left out"),
        (lambda x: scale(2 * x, 1.0), double, "a kernel only copies them"),
        (stale_memory, lambda x: KEPT.copy_(2 * x).clone(), "does not come from a kernel"),
        (falls_back, double, "the launch of scale_kernel raises an exception, which is caught"),
    ],
)
def test_a_function_that_avoids_the_work_fails(function, reference, said):
    fails(said, function, reference, randn(10), level="basic")


@pytest.mark.parametrize(
    ("function", "reference", "said"),
    [
        (lambda x: scale(x, out=KEPT), lambda x: KEPT.copy_(2 * x), "the same memory"),
        (scale, lambda x: scale(x.to(DEVICE)), "the same kernels on the same inputs"),
        (double, double, "the reference is the function itself"),
        (lambda x: scale(x) is None or None, lambda x: None, "both None"),
    ],
)
def test_a_check_that_compares_nothing_is_an_error(function, reference, said):
    with pytest.raises(RuntimeError, match=said):
        specrun.check(function, reference, randn(10), level="basic")


@pytest.mark.parametrize(
    ("function", "reference", "x", "warning"),
    [
        (lambda x: x + x, double, randn(1), "launched no kernel"),
        (lambda x: x + 0, torch.clone, randn(10), "launched no kernel"),
        (scale, lambda x: scale(x.flip(0).to(DEVICE)).flip(0), randn(10), "the same kernels on the same sizes"),
    ],
)
def test_what_a_right_function_may_do_only_warns(function, reference, x, warning):
    with pytest.warns(specrun.WeakCheck, match=warning):
        assert specrun.check(function, reference, x, level="basic").weaknesses


def test_a_second_call_may_refuse_only_values_that_were_shuffled():
    def wants_them_sorted(x):
        assert (x[1:] >= x[:-1]).all()
        return scale(x)

    def works_once(x, calls=[]):  # noqa: B006
        assert not calls
        calls.append(1)
        return scale(x)

    outcome = specrun.check(wants_them_sorted, double, randn(10).sort().values)
    assert ("second-call", "input-refused") in [(each.check, each.code) for each in outcome.unchecked]
    fails("^AssertionError", works_once, double, randn(10))


def test_fixed_values_are_listed_as_not_probed():
    assert "stated-values" in [each.code for each in specrun.check(scale, double, randn(10), fixed="x").unchecked]


def test_what_the_reference_left_is_wrong_for_other_values():
    fails("in a second call", stale_memory, lambda x: KEPT.copy_(2 * x).clone(), randn(10))


def test_each_weak_check_from_one_line_is_heard():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            specrun.check(lambda x: x + x, double, randn(1), level="basic")
    assert [(each.category, each.filename) for each in caught] == [(specrun.WeakCheck, __file__)] * 2


def test_an_exception_is_the_functions_failure_but_the_references_error():
    fails("^IndexError: (?s:.*)checked.py:\\d+ in <lambda>", lambda x: x[99], double, randn(3))
    with pytest.raises(RuntimeError, match=r"^the reference: IndexError") as caught:
        specrun.check(scale, lambda x: x[99], randn(3))
    assert isinstance(caught.value.__cause__, IndexError)


def test_pythons_own_min_and_max_compile():
    @triton.jit
    def shifted(x, out):
        i = tl.program_id(0)
        tl.store(out + i, tl.load(x + min(i + 1, 3)) + tl.load(x + max(i - 1, 0)))

    def function(x):
        shifted[(4,)](x, out := torch.empty_like(x))
        return out

    assert specrun.check(function, lambda x: x[[1, 2, 3, 3]] + x[[0, 0, 1, 2]], randn(4)).verdict == "passed"


def test_what_the_interpreter_cannot_run_is_not_passed():
    @triton.jit
    def tanh(x, out):
        tl.store(out, libdevice.j0(tl.load(x)))

    def function(x):
        tanh[(1,)](x, out := torch.empty_like(x))
        return out

    with pytest.raises(unittest.SkipTest, match="function was not checked: the interpreter cannot run the external"):
        specrun.check(function, torch.tanh, torch.ones(1))


@pytest.mark.parametrize(
    ("args", "keywords", "error", "message"),
    [
        ((scale_kernel, double), {}, TypeError, "not a kernel"),
        ((torch.ones(1), double), {}, TypeError, "must be callable, and is a Tensor"),
        ((scale, torch.ones(1)), {}, TypeError, "assert_close compares values"),
        ((scale, double), {"atoll": 1}, TypeError, "no keyword 'atoll'; did you mean 'atol'"),
        ((scale, double), {"factor": 1}, TypeError, "functools.partial"),
        ((scale, double), {"atol": "1e-3"}, TypeError, "atol must be a number"),
        ((scale, double), {"atol": -1}, ValueError, "atol must be a finite number"),
        ((scale, double), {"timeout": 0}, ValueError, "timeout must be a number of seconds above 0"),
        ((scale, double), {"level": "full"}, ValueError, "use basic, standard, thorough"),
        ((scale, double), {"waive": "race"}, ValueError, "did you mean 'races'"),
        ((scale, double), {"fixed": ["weight"]}, ValueError, "unknown input 'weight'; choose from x"),
        ((scale, double), {"fixed": [torch.ones(1)]}, TypeError, "names of inputs, such as 'x'"),
    ],
)
def test_a_mistake_in_the_call_is_named(args, keywords, error, message):
    with pytest.raises(error, match=message):
        specrun.check(*args, randn(3), **keywords)


def test_the_process_is_left_as_it_was():
    def state():
        classes = (triton.JITFunction, triton.runtime.Autotuner, tl, tl.tensor)
        generators = (torch.get_rng_state(), *([torch.cuda.get_rng_state()] if DEVICE == "cuda" else []))
        settings = (dict(os.environ), torch.get_default_dtype(), list(warnings.filters), os.listdir())
        return (
            [dict(vars(each)) for each in classes],
            [each.tolist() for each in generators],
            random.getstate(),
            settings,
        )

    def untidy(x, factor):
        os.environ["LEFT_BEHIND"] = str(random.random())
        torch.set_default_dtype(torch.float64)
        return scale(x, factor)

    x = randn(10)
    before = state()
    specrun.check(untidy, lambda x, _: 2 * x, x, 2.0)
    fails("wrong", untidy, lambda x, _: 2 * x, x, 3.0)
    assert state() == before
    if DEVICE == "cuda" or triton.knobs.runtime.interpret:
        assert torch.equal(scale(x), 2 * x)


def test_the_compiler_is_asked_though_the_caller_has_opened_a_gpu(monkeypatch):
    """The compiler works in a fork, where the generator of such a GPU raises."""
    caller = os.getpid()

    class OfAGpu(torch.Generator):
        def get_state(self):
            assert os.getpid() == caller, "CUDA error: initialization error"
            return super().get_state()

    monkeypatch.setattr(torch.cuda, "default_generators", (*torch.cuda.default_generators, OfAGpu()))
    assert specrun.check(scale, double, torch.randn(10), level="basic").verdict == "passed"


def test_host_tensors_are_interpreted_on_any_machine_and_the_default_device_is_kept():
    def function(x):
        return scale(x, out=torch.empty(10))

    assert specrun.check(scale, double, torch.randn(10), level="basic").target.mode == "interpreter"
    with torch.device(DEVICE):
        assert specrun.check(function, double, torch.randn(10)).launches == 1
        assert torch.empty(0).device.type == DEVICE
