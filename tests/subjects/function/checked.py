"""Tests as a user writes them, with `specrun.check`. test_check.py runs them in a project of their own."""

import functools
import os
import random
import re
import unittest
import warnings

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
    assert "probes of keep: it looks like a mask, so it keeps its values" in outcome.unchecked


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
    assert any(text.startswith("guard zones, probes and the gradient of named_z") for text in outcome.unchecked)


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
    assert "the gradients of tensors that are no inputs, such as a module's parameters" in outcome.unchecked
    assert not any("64 bits" in text for text in outcome.unchecked)
    assert layers[0].weight.grad is gradient and (gradient == 1).all()
    assert layers[0].bias.grad is None and bias.grad is None
    assert layers[1].num_batches_tracked == 0


def test_a_reference_that_cannot_be_upcast_runs_in_the_inputs_dtypes():
    w = randn(4, 4)
    outcome = specrun.check(lambda x: scale(x @ w), lambda x: 2 * x @ w, randn(3, 4))
    assert any(text.startswith("against a reference in 64 bits") for text in outcome.unchecked)


def test_the_dtype_is_the_references():
    x = randn(10, dtype=torch.float16)
    fails(r"has dtype float16(?s:.*)\.to\(torch.float16\)", scale, lambda x: 2 * x.float(), x)


def stale_memory(x):
    scale(x)
    return torch.empty(0, device=x.device).set_(KEPT.untyped_storage(), 0, x.shape)


KEPT = torch.zeros(10, device=DEVICE)


@pytest.mark.parametrize(
    ("function", "reference", "warning"),
    [
        (double, double, "launched no kernel"),
        (lambda x: (scale(x), 2 * x)[1], double, "result is the same with every kernel launch left out"),
        (lambda x: scale(2 * x, 1.0), double, "a kernel only copies them"),
        (lambda x: scale(x, out=KEPT), lambda x: KEPT.copy_(2 * x), "the same memory"),
        (stale_memory, lambda x: KEPT.copy_(2 * x).clone(), "does not come from a kernel"),
        (scale, lambda x: scale(x.to(DEVICE)), "compared with itself"),
    ],
)
def test_a_function_that_avoids_the_work_is_not_passed_in_silence(function, reference, warning):
    with pytest.warns(specrun.WeakCheck, match=warning):
        assert specrun.check(function, reference, randn(10), level="basic").weaknesses


def test_what_the_reference_left_is_wrong_for_other_values():
    fails("in a second call", stale_memory, lambda x: KEPT.copy_(2 * x).clone(), randn(10))


def test_each_weak_check_from_one_line_is_heard():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            specrun.check(double, double, randn(3), level="basic")
    assert [(each.category, each.filename) for each in caught] == [(specrun.WeakCheck, __file__)] * 2


def test_an_exception_is_the_functions_failure_but_the_references_error():
    fails("^IndexError: (?s:.*)checked.py:\\d+ in <lambda>", lambda x: x[99], double, randn(3))
    with pytest.raises(RuntimeError, match=r"^the reference: IndexError") as caught:
        specrun.check(scale, lambda x: x[99], randn(3))
    assert isinstance(caught.value.__cause__, IndexError)


def test_what_the_interpreter_cannot_run_is_not_passed():
    @triton.jit
    def tanh(x, out):
        tl.store(out, libdevice.tanh(tl.load(x)))

    def function(x):
        tanh[(1,)](x, out := torch.empty_like(x))
        return out

    with pytest.raises(unittest.SkipTest, match="function was not checked: the interpreter cannot run libdevice"):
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


def test_host_tensors_are_interpreted_on_any_machine_and_the_default_device_is_kept():
    def function(x):
        return scale(x, out=torch.empty(10))

    assert specrun.check(scale, double, torch.randn(10), level="basic").target.mode == "interpreter"
    with torch.device(DEVICE):
        assert specrun.check(function, double, torch.randn(10)).launches == 1
        assert torch.empty(0).device.type == DEVICE
