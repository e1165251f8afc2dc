"""Autograd's two ways in, without their check of shapes, for which each process would first import SymPy."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd.graph import _engine_run_backward

from specrun.tensors import nested

Tensors = Sequence[torch.Tensor]


def backward(roots: Tensors, cotangents: Tensors) -> None:
    if _has_subclasses(roots):
        torch.autograd.backward(roots, cotangents)
    else:
        _run(roots, cotangents, (), accumulate=True)


def grad(roots: Tensors, leaves: Tensors, cotangents: Tensors) -> Sequence[torch.Tensor | None]:
    """None for a leaf that no root depends on."""
    if _has_subclasses(roots):
        return torch.autograd.grad(roots, leaves, cotangents, allow_unused=True)
    return _run(roots, cotangents, leaves, accumulate=False)


def _has_subclasses(roots: Tensors) -> bool:
    """Such a class may have a backward pass of its own."""
    return any(type(root) is not torch.Tensor for root in roots)


def _run(roots: Tensors, cotangents: Tensors, leaves: Tensors, *, accumulate: bool) -> Tensors:
    retain_graph = create_graph = False
    arguments: tuple[Any, ...] = (tuple(cotangents), retain_graph, create_graph, tuple(leaves))
    return _engine_run_backward(tuple(roots), *arguments, allow_unreachable=True, accumulate_grad=accumulate)


def leaves_behind(result: Any, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Those that the result depends on, other than through its inputs."""
    nodes, leaves = [each.grad_fn for each in nested.tensors_in(result)], []
    seen = {None, *(each.grad_fn for each in inputs)}
    while nodes:
        if (node := nodes.pop()) is None or node in seen:
            continue
        seen.add(node)
        nodes.extend(following for following, _ in node.next_functions)
        leaves += [node.variable] if hasattr(node, "variable") else []
    with torch._C.DisableTorchFunction():  # or it would seem that the reference hands its tensors to a kernel
        addresses = {each.data_ptr() for each in inputs}  # `nn.Parameter(w)` is a new leaf, and still `w`
        return [leaf for leaf in leaves if leaf.layout != torch.strided or leaf.data_ptr() not in addresses]
