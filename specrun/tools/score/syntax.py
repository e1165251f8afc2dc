"""What coverage and mutants both read from a kernel's syntax tree."""

import ast
import copy
from collections.abc import Iterator

# By the name of a call that takes a mask, its position.
_MASKS = {"load": 1, "store": 2} | {f"atomic_{op}": 2 for op in ("add", "max", "min", "and", "or", "xor", "xchg")}
# They say something about values, and compute none.
REMARKS = {"static_assert", "device_assert", "static_print", "device_print", "print", "assume"}


def parsed(text: str) -> ast.FunctionDef:
    function = ast.parse(text).body[0]
    assert isinstance(function, ast.FunctionDef)
    return function


def called(node: ast.AST | None) -> str:
    """`load` for `tl.load(...)`, however the language was imported; empty for what is no call."""
    match node:
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)):
            return name
    return ""


def argument(call: ast.Call, name: str, position: int) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg == name)
    return next(named, call.args[position] if position < len(call.args) else None)


def mask_of(node: ast.AST) -> ast.expr | None:
    if not isinstance(node, ast.Call) or called(node) not in _MASKS:
        return None
    mask = argument(node, "mask", _MASKS[called(node)])
    return None if isinstance(mask, ast.Constant) else mask


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """In the order of the text, nested ones too, without docstrings."""
    for statement in block:
        if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
            yield statement
            yield from statements([*getattr(statement, "body", ()), *getattr(statement, "orelse", ())])


def heading(statement: ast.stmt) -> str:
    """A statement on one line, without the block under it."""
    if not hasattr(statement, "body"):
        return ast.unparse(statement)
    empty = copy.copy(statement)
    vars(empty).update(body=[ast.Pass()], orelse=[])
    return ast.unparse(empty).partition("\n")[0]


def replaced(root: ast.AST, old: ast.AST, new: ast.AST) -> None:
    for parent in ast.walk(root):
        for name, value in ast.iter_fields(parent):
            if value is old:
                return setattr(parent, name, new)
            if isinstance(value, list) and old in value:
                value[value.index(old)] = new
                return None
    raise LookupError(ast.unparse(old))
