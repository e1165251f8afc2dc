"""A function's text, with what the reader needs of its surroundings."""

import ast
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class KernelText:
    node: ast.FunctionDef
    file: str
    numbers: Mapping[str, int]  # the globals that are whole numbers
    helper: Callable[[str], "KernelText | None"]  # the function that a name such as `ops.scale` stands for


def in_module(function: ast.FunctionDef, module: ast.Module) -> KernelText:
    """Of a file that is not run. Its helpers are the functions in that file."""
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    numbers = _numbers(module)

    def helper(name: str) -> KernelText | None:
        return KernelText(functions[name], "", numbers, helper) if name in functions else None

    return KernelText(function, "", numbers, helper)


def _numbers(module: ast.Module) -> dict[str, int]:
    """As in `BLOCK = tl.constexpr(64)`."""
    found = {}
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError):
                    found[name] = int(ast.unparse(value).rpartition("constexpr(")[2].removesuffix(")"))
    return found


def arguments_of(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def defaults_of(function: ast.FunctionDef) -> dict[str, ast.expr]:
    positional = [*function.args.posonlyargs, *function.args.args]
    pairs = [
        *zip(reversed(positional), reversed(function.args.defaults), strict=False),
        *zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True),
    ]
    return {argument.arg: default for argument, default in pairs if default}


def is_constant(argument: ast.arg) -> bool:
    return argument.annotation is not None and "constexpr" in ast.unparse(argument.annotation)
