"""What a kernel's source tells of its parameters. These are guesses, good only for a scaffold."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

_BLOCK = re.compile(r"(?i).*(block|tile).*|b[mnk]?")
_SIZE = re.compile(r"(?i)[mnkdhl]|(n|num)_\w+|\w*(numel|size|len|length|elements|rows|cols|dim)")


class Use(Enum):
    INPUT = auto()
    OUTPUT = auto()
    UPDATED = auto()  # read and written
    SIZE = auto()
    BLOCK = auto()
    STRIDE = auto()
    TUNED = auto()  # a decorator gives it
    OTHER = auto()


@dataclass(frozen=True)
class Parameter:
    name: str
    use: Use
    has_default: bool


def parameters_of(function: ast.FunctionDef, module: ast.Module) -> list[Parameter]:
    arguments = [*function.args.posonlyargs, *function.args.args]
    required = len(arguments) - len(function.args.defaults)
    read, written = _memory_uses(function, [argument.arg for argument in arguments])
    tuned = _tuned_names(function, module)
    return [
        Parameter(argument.arg, _use(argument, read, written, tuned), index >= required)
        for index, argument in enumerate(arguments)
    ]


def _use(argument: ast.arg, read: set[str], written: set[str], tuned: set[str]) -> Use:
    name = argument.arg
    is_constant = argument.annotation is not None and "constexpr" in ast.unparse(argument.annotation)
    if name in tuned:
        return Use.TUNED
    if name in written:
        return Use.UPDATED if name in read else Use.OUTPUT
    if name in read or name.lower().endswith("ptr"):
        return Use.INPUT
    if "stride" in name.lower():
        return Use.STRIDE
    if is_constant and _BLOCK.fullmatch(name):
        return Use.BLOCK
    return Use.SIZE if _SIZE.fullmatch(name) else Use.OTHER


def _tuned_names(function: ast.FunctionDef, module: ast.Module) -> set[str]:
    """The keys of the mappings in the decorators, and in the top-level values and functions that they name."""
    named = {node.id for one in function.decorator_list for node in ast.walk(one) if isinstance(node, ast.Name)}
    roots: list[ast.AST] = [*function.decorator_list]
    for statement in module.body:
        targets = statement.targets if isinstance(statement, ast.Assign) else []
        if getattr(statement, "name", None) in named or named.intersection(map(ast.unparse, targets)):
            roots.append(statement)
    mappings = (node for root in roots for node in ast.walk(root) if isinstance(node, ast.Dict))
    return {str(key.value) for mapping in mappings for key in mapping.keys if isinstance(key, ast.Constant)}


def _memory_uses(function: ast.FunctionDef, names: list[str]) -> tuple[set[str], set[str]]:
    """The parameters that are loaded from, and those that are stored to."""
    origin = {name: name for name in names}
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    for assignment in sorted(assignments, key=lambda node: node.lineno):
        if base := origin.get(_base(assignment.value)):
            origin |= {ast.unparse(target): base for target in assignment.targets}
    accesses = [(operation, origin[base]) for operation, base in _accesses(function) if base in origin]
    read = {name for operation, name in accesses if operation != "store"}
    return read, {name for operation, name in accesses if operation != "load"}


def _accesses(function: ast.FunctionDef) -> Iterator[tuple[str, str]]:
    for node in ast.walk(function):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            operation, owner = node.func.attr, ast.unparse(node.func.value)
            if operation in ("load", "store") or operation.startswith("atomic_"):
                yield operation, _base(node.args[0]) if owner in ("tl", "triton.language") and node.args else owner


def _base(node: ast.expr) -> str:
    """The name that an address starts from, which by custom is its first term."""
    while isinstance(node, ast.BinOp | ast.Subscript):
        node = node.left if isinstance(node, ast.BinOp) else node.value
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("make_block_ptr", "make_tensor_descriptor")):
        first = [*node.args, *(keyword.value for keyword in node.keywords if keyword.arg == "base")]
        return _base(first[0]) if first else ""
    return node.id if isinstance(node, ast.Name) else ""
