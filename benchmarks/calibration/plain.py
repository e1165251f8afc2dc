"""The plain test of a calibration case: the same inputs, unguarded `torch.empty`, and `torch.testing.assert_close`."""

import torch

from specrun.backends.protocol import Depth
from specrun.backends.registry import backend_named
from specrun.subjects.spec.module import CaseModule
from specrun.subjects.spec.subject import SpecSubject

TOLERANCES = {"defaults": {}, "1e-2": {"rtol": 1e-2, "atol": 1e-2}}


def plain_failures(case, context):
    """By tolerance, whether the test fails. It is given every advantage: a float64 reference, a random cotangent."""
    module, backend = CaseModule(case, context), backend_named(case.backend)
    with module.loaded(context, backend):
        subject = SpecSubject(case, context, module, backend, Depth.RUN)
        got = _results(subject, case.call, None)
        want = _results(subject, case.expect["result"], torch.float64)
    pairs = [(each, right.to(each.dtype)) for each, right in zip(got, want, strict=True)]
    return {name: any(_differ(*pair, bounds) for pair in pairs) for name, bounds in TOLERANCES.items()}


def _results(subject, expression, dtype):
    device = subject.context.device
    tensors = {
        name: tensor.content.to(device, dtype, copy=True).requires_grad_(tensor.grad)
        for name, tensor in subject.tensors.items()
    }
    result = subject.scope.evaluate_as_is(expression, tensors)
    if not result.requires_grad:
        return [result]
    cotangent = torch.randn(result.shape, generator=torch.Generator().manual_seed(subject.seed))
    result.backward(cotangent.to(next(iter(subject.tensors.values())).dtype).to(result))
    return [result.detach(), *(tensor.grad for tensor in tensors.values())]


def _differ(got, want, bounds):
    try:
        torch.testing.assert_close(got, want, **bounds)
    except AssertionError:
        return True
    return False
