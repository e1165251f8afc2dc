"""Reads off a case's text what it needs. Importing JAX and opening the GPU in it take seconds."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from specrun.model.case import Case

_NAMES_JAX = re.compile(r"jnp|jax(?![]'/-])")  # but not as the backend's name, in an id or as a folder
# Each part of these is evaluated, whatever the values.
_UNCONDITIONAL = (ast.Assign, ast.Return, ast.Expr, ast.Call, ast.keyword, ast.Attribute, ast.BinOp, ast.Tuple)


def is_only_a_kernel(case: Case) -> bool:
    """Whether JAX has no part in the case but to launch its kernel."""
    if case.call:
        return False
    files = [Path(source.file).read_text(errors="replace") for source in case.sources if source.file]
    return not any(map(_NAMES_JAX.search, [repr(case), *files]))


def surely_uses_jax_triton(case: Case) -> bool:
    """Where a branch decides, this is false, and the run finds out."""
    if not case.call:
        return True
    try:
        statements = [each for source in case.sources for each in ast.parse(source.text).body]
        call = ast.parse(case.call.text.strip(), mode="eval").body
    except SyntaxError:  # for the run to report
        return False
    modules: set[str] = set()
    functions: dict[str, ast.AST] = {}
    for statement in statements:
        match statement:
            case ast.ImportFrom(module="jax_triton"):
                return True
            case ast.Import(names=names):
                modules.update(each.asname or each.name for each in names if each.name == "jax_triton")
            case ast.FunctionDef(name=name):
                functions[name] = statement
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                functions[name] = value
    return any(isinstance(node, ast.Name) and node.id in modules for node in _evaluated(call, functions))


def _evaluated(node: ast.AST, functions: dict[str, ast.AST]) -> Iterator[ast.AST]:
    yield node
    if isinstance(node, ast.Call):
        yield from _called(node.func, functions)
    if isinstance(node, _UNCONDITIONAL):
        for part in ast.iter_child_nodes(node):
            yield from _evaluated(part, functions)


def _called(function: ast.AST, functions: dict[str, ast.AST]) -> Iterator[ast.AST]:
    """Each name is followed once, and so leaves `functions`."""
    match function:
        case ast.Name(id=name) if name in functions:
            yield from _called(functions.pop(name), functions)
        case ast.FunctionDef(body=body):
            for statement in takewhile(lambda each: isinstance(each, _UNCONDITIONAL), body):
                yield from _evaluated(statement, functions)
        case ast.Lambda(body=body):
            yield from _evaluated(body, functions)
        case ast.Call(func=ast.Attribute(value=ast.Name(id="jax")), args=[transformed, *_]):  # as jax.custom_vjp(f)
            yield from _called(transformed, functions)
