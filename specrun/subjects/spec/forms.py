"""Tells when only the tensors' forms, and not their values, can decide which kernel is compiled."""

import inspect
from typing import Any

from specrun.model.case import Case
from specrun.subjects.spec.declared import has_the_shape_of_its_values
from specrun.util.python import FORM_AND_STRIDES, names_beyond_form


def values_may_shape_the_kernel(case: Case, kernel: Any) -> bool:
    if case.call or not inspect.isfunction(getattr(kernel, "fn", None)) or getattr(kernel, "pre_run_hooks", None):
        return True  # a wrapper, a heuristic or a hook sees the tensors
    expressions = [
        *(argument.value for argument in case.args),
        *case.options.values(),
        case.grid,
        *(part for each in case.tensors for part in (each.shape, each.dtype, each.layout, each.grad)),
        *(each.values for each in case.tensors if has_the_shape_of_its_values(each)),
    ]
    names = {tensor.name for tensor in case.tensors}
    return any(names & names_beyond_form(each.text, FORM_AND_STRIDES) for each in expressions if each)
