"""The names that Python text reads and defines, found without running it."""

import ast
import symtable
from collections.abc import Iterator
from functools import lru_cache

FORM = ("shape", "dtype", "ndim", "numel", "size", "dim", "element_size", "itemsize")
FORM_AND_STRIDES = (*FORM, "stride")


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
