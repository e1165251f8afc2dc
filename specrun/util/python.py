"""Python as text: the names that it reads and defines, found without running it."""

import ast
import inspect
import symtable
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

Names = Mapping[str, Any]
FORM = ("shape", "dtype", "ndim", "numel", "size", "dim", "element_size", "itemsize")
FORM_AND_STRIDES = (*FORM, "stride")


@lru_cache(maxsize=256)
def definition_of(function: Any) -> ast.AST | None:
    """None if its source cannot be read."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError, TypeError):
        return None
    return next((node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)), None)


@lru_cache(maxsize=4096)
def free_names(expression: str) -> frozenset[str]:
    """The names that an expression takes from outside itself, builtins included. Raises `SyntaxError`."""
    read, bound = _global_names(symtable.symtable(expression.strip(), "<expression>", "eval"))
    return read - bound - _walrus_targets(expression.strip())


@lru_cache(maxsize=1024)
def names_beyond_form(expression: str, form: tuple[str, ...] = FORM) -> frozenset[str]:
    """The names of which an expression reads more than the attributes in `form`."""
    nodes = list(ast.walk(ast.parse(expression.strip(), mode="eval")))
    subjects = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in form}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in subjects)


@lru_cache(maxsize=1024)
def values_read(expression: str) -> frozenset[str]:
    """The free names of which an expression may read the values, and not just a shape, a dtype or a device.

    `before.x` counts as `x`.
    """
    nodes = list(ast.walk(ast.parse(expression.strip(), mode="eval")))
    for_their_form = {each for node in nodes for each in _taken_for_their_form(node)}
    read, free = set(), free_names(expression)
    for node in nodes:
        if node in for_their_form:
            continue
        if isinstance(node, ast.Name) and node.id in free:
            read.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "before":
            read.add(node.attr)
    return frozenset(read)


@lru_cache(maxsize=1024)
def called_names(expression: str) -> frozenset[str]:
    """The free names that an expression calls."""
    calls = (node.func for node in ast.walk(ast.parse(expression.strip(), mode="eval")) if isinstance(node, ast.Call))
    return free_names(expression) & {each.id for each in calls if isinstance(each, ast.Name)}


def _taken_for_their_form(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Attribute):
        is_form = node.attr in (*FORM_AND_STRIDES, "device", "layout") or node.attr.startswith(("new_", "is_"))
        return [node.value] if is_form else []
    if not isinstance(node, ast.Call):
        return []
    name = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
    return node.args[:1] if name in ("len", "to") or name.endswith(("_like", "_as")) else []


def as_tuple(items: Sequence[str]) -> str:
    """The source of a tuple, from that of its items."""
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"


def module_names(source: str) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that a module reads anywhere, and those that it binds. Raises `SyntaxError`."""
    read, bound = _global_names(symtable.symtable(source, "<module>", "exec"))
    return read, bound | _walrus_targets(source)


def _walrus_targets(source: str) -> frozenset[str]:
    """Outside any function. From Python 3.12 on, symtable misses those in a comprehension."""
    nodes: list[ast.AST] = [ast.parse(source)] if ":=" in source else []
    for node in nodes:  # it grows
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            nodes += ast.iter_child_nodes(node)
    return frozenset(node.target.id for node in nodes if isinstance(node, ast.NamedExpr))


def _global_names(top: symtable.SymbolTable) -> tuple[frozenset[str], frozenset[str]]:
    symbols = [*top.get_symbols(), *_inner_globals(top)]
    read = frozenset(symbol.get_name() for symbol in symbols if symbol.is_referenced())
    bound = frozenset(symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported())
    return read, bound


def _inner_globals(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    for child in table.get_children():
        for symbol in child.get_symbols():
            # symtable takes a function called `top` for the module, and so its locals for globals.
            local = symbol.is_parameter() or (symbol.is_local() and not symbol.is_declared_global())
            if symbol.is_global() and not local:
                yield symbol
        yield from _inner_globals(child)


class Lazy(Mapping[str, Any]):
    """Names whose values are made each time they are asked for."""

    def __init__(self, names: Iterable[str], make: Callable[[str], Any]) -> None:
        self._names, self._make = dict.fromkeys(names), make

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Any:
        return self._make(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
