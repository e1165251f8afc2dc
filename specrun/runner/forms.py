"""Tells when only the tensors' forms, and not their values, can decide which kernel is compiled."""

import ast
import inspect
from functools import lru_cache
from typing import Any

from specrun.model.case import Case

_FORM = frozenset({"shape", "dtype", "ndim", "size", "stride", "numel", "dim", "element_size"})


def values_may_shape_the_kernel(case: Case, kernel: Any) -> bool:
    if case.call or not inspect.isfunction(getattr(kernel, "fn", None)) or getattr(kernel, "pre_run_hooks", None):
        return True  # a wrapper, a heuristic or a hook sees the tensors
    expressions = [
        *(argument.value for argument in case.args),
        *case.options.values(),
        case.grid,
        *(part for each in case.tensors for part in (each.shape, each.dtype, each.layout, each.grad)),
    ]
    names = {tensor.name for tensor in case.tensors}
    return any(names & _used_beyond_form(each.text) for each in expressions if each)


@lru_cache(maxsize=1024)
def _used_beyond_form(expression: str) -> frozenset[str]:
    nodes = list(ast.walk(ast.parse(expression, mode="eval")))
    asked_for_form = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in _FORM}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in asked_for_form)
