"""Gives `and`, `or`, `not`, `min` and `max` in an interpreted kernel the meaning that the compiler gives them.

Python would take a whole block for true or false, and no class can change that, so the kernel's syntax tree is changed.
Calls are redirected there too, which reaches a function that was imported by name before its case began.
"""

import ast
import builtins
import sys
from collections.abc import Callable
from functools import partial, reduce
from types import FunctionType, SimpleNamespace
from typing import Any

import triton.language as tl
from triton.runtime.interpreter import TensorHandle, interpreter_semantic

from specrun.backends.triton.state import state
from specrun.model.signals import Unsupported

_NEED_NO_REDIRECTION = ("tl", "interpreter_semantic", "_InterpreterComparison")


def with_tritons_operators(tree: ast.AST) -> ast.AST:
    return ast.fix_missing_locations(_Rewriter().visit(tree))  # type: ignore[no-any-return]


class _Rewriter(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        no_parameters = ast.arguments([], [], None, [], [], None, [])
        later = [ast.Lambda(no_parameters, each) for each in node.values[1:]]
        return _call("both" if isinstance(node.op, ast.And) else "either", node, node.values[0], *later)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _call("negation", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        root = node.func.value if isinstance(node.func, ast.Attribute) else node.func
        if not (isinstance(root, ast.Name) and (root.id in _NEED_NO_REDIRECTION or root.id.startswith("specrun_"))):
            node.func = _call("callee", node.func, node.func)
        return node


def _call(name: str, at: ast.AST, *arguments: ast.expr) -> ast.Call:
    function = ast.Attribute(ast.Name("specrun_operators", ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


def _is_mask(value: Any) -> bool:
    """Any other scalar may be a constant to the compiler, as an argument of 1 is, and then has Python's truth."""
    return isinstance(value, tl.tensor) and (value.dtype.is_int1() or value.type.is_block())


def _on_each_element(result: Any) -> Any:
    if isinstance(result, tl.tensor) and result.type.is_block():
        state.stood_in_for = "`and`, `or`, `not`, `min` or `max` on a block"
    return result


def _joined(decisive: bool, method: str, value: Any, *later: Callable[[], Any]) -> Any:
    """Only a constant cuts the evaluation short: the load in `i < n and tl.load(x + i)` is made for any `i`."""
    masks = []
    for following in (*later, None):
        if _is_mask(value):
            masks.append(value)
        elif bool(value) is decisive:
            return value
        if following:
            value = following()
    if any(each.type.is_block() for each in masks):
        return _on_each_element(reduce(lambda left, right: getattr(left, method)(right), masks))
    # Of scalars one is the answer, which saves Triton's slow checks of types.
    return next((each for each in masks if bool(each.handle.data.item()) is decisive), masks[-1]) if masks else value


def _negation(value: Any) -> Any:
    if not (_is_mask(value) and value.dtype.is_int1()):
        return not value
    return _on_each_element(tl.tensor(TensorHandle(value.handle.data == 0, tl.int1), value.type))


def _extreme(pythons: Callable[..., Any], name: str, *values: Any, **options: Any) -> Any:
    if len(values) < 2 or not any(isinstance(each, tl.tensor) for each in values):
        return pythons(*values, **options)
    return _on_each_element(reduce(partial(getattr(tl, name), **options), values))


_MIN, _MAX = partial(_extreme, min, "minimum"), partial(_extreme, max, "maximum")


def _callee(function: Any) -> Any:
    if type(function) is not FunctionType:
        return _MIN if function is builtins.min else _MAX if function is builtins.max else function
    module, name = function.__module__ or "", function.__name__
    if module == "triton.language.extra.libdevice":  # it has only stubs, which the compiler replaces by its target's
        function = getattr(tl.extra.cuda.libdevice, name, None)
        if function is None:
            raise Unsupported(f"the interpreter cannot run libdevice.{name}")
    if not tl.core.is_builtin(function):
        return function
    if module.startswith("triton.language.extra."):
        return partial(function, _semantic=interpreter_semantic)
    is_redirected = module in ("triton.language.core", "triton.language.math") and function.__qualname__ == name
    return getattr(sys.modules[module], name) if is_redirected else function


OPERATORS = SimpleNamespace(
    both=partial(_joined, False, "logical_and"),
    either=partial(_joined, True, "logical_or"),
    negation=_negation,
    callee=_callee,
)
