"""Reads and rewrites Python text without running it."""

import ast
import io
import re
import sys
import tokenize
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from specrun.util.python import FORM_AND_STRIDES, module_names, names_beyond_form

_SCALAR_CALL = re.compile(r"abs|float|int|len|max|min|round|str|sum|tuple|triton\.(cdiv|next_power_of_2)|math\.\w+")
_INERT_CALL = re.compile(r"(\w+\.)*(constexpr|namedtuple|NamedTuple|Config|device)|dict|tuple|list|set|range|float|int")
_INERT_DECORATOR = re.compile(r"(\w+\.)*(jit|autotune|heuristics|constexpr_function|dataclass|contextmanager)\b")


def parsed(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def replaced(node: ast.AST, replacement: Callable[[str], str | None], bound: frozenset[str] = frozenset()) -> Any:
    """Changes `node` in place. Only names that the expression takes from outside itself are offered for replacing."""
    if isinstance(node, ast.Name):
        text = replacement(node.id) if node.id not in bound and isinstance(node.ctx, ast.Load) else None
        return parsed(text) if text else node
    if isinstance(node, ast.Lambda):
        node.args = replaced(node.args, replacement, bound)
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        node.body = replaced(node.body, replacement, bound | own)
        return node
    if isinstance(node, ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp):
        outermost, node.generators[0].iter = replaced(node.generators[0].iter, replacement, bound), ast.Constant(0)
        targets = (name for each in node.generators for name in ast.walk(each.target))
        _replace_children(node, replacement, bound | {name.id for name in targets if isinstance(name, ast.Name)})
        node.generators[0].iter = outermost
        return node
    is_bool_call = isinstance(node, ast.Call) and ast.unparse(node.func) == "bool"  # a dtype is never called
    _replace_children(node, replacement, bound, kept="func" if is_bool_call else "")
    return node


def _replace_children(
    node: Any, replacement: Callable[[str], str | None], bound: frozenset[str], kept: str = ""
) -> None:
    for name, child in ast.iter_fields(node):
        if isinstance(child, list):
            child[:] = [replaced(each, replacement, bound) if isinstance(each, ast.AST) else each for each in child]
        elif isinstance(child, ast.AST) and name != kept:
            setattr(node, name, replaced(child, replacement, bound))


def is_plain(text: str, rich: Collection[str]) -> bool:
    """Whether an expression gives mere numbers or text. `rich` names what may hold tensors or dtypes."""
    nodes = list(ast.walk(parsed(text)))
    calls = [node.func for node in nodes if isinstance(node, ast.Call)]
    return (
        not names_beyond_form(text, FORM_AND_STRIDES).intersection(rich)
        and not any(isinstance(node, ast.Attribute) and node.attr == "dtype" for node in nodes)
        and all(
            getattr(each, "attr", "") in FORM_AND_STRIDES or _SCALAR_CALL.fullmatch(ast.unparse(each)) for each in calls
        )
    )


def shaken(text: str, wanted: Iterable[str]) -> str:
    """A module without the definitions that nothing wanted needs. Whatever may have an effect stays."""
    lines, needed = text.split("\n"), set(wanted)
    names = _statements(text)
    statements = list(names)
    kept: set[ast.stmt] = set()
    while more := [each for each in statements if each not in kept and (names[each][1] & needed or _may_act(each))]:
        kept.update(more)
        needed.update(name for each in more for name in names[each][0])
    return _joined(lines, statements, set(statements) if any(map(_looks_names_up, kept)) else kept)


@lru_cache(maxsize=16)
def _statements(text: str) -> dict[ast.stmt, tuple[frozenset[str], frozenset[str]]]:
    """Each with the globals that it reads and those that it binds."""
    return {each: module_names(ast.unparse(each)) for each in ast.parse(text).body}


def _looks_names_up(statement: ast.stmt) -> bool:
    """By their text, so that any definition may be needed."""
    calls = {(ast.unparse(node.func), len(node.args)) for node in ast.walk(statement) if isinstance(node, ast.Call)}
    return bool(calls & {("globals", 0), ("eval", 1), ("exec", 1)})


def _joined(lines: list[str], statements: list[ast.stmt], kept: set[ast.stmt]) -> str:
    """With the comments above each statement, and two blank lines around each definition."""
    text, end, was_definition = "", 0, False
    for each in statements:
        own, end_before, end = lines[end : each.end_lineno], end, each.end_lineno or end
        if each in kept:
            is_definition = isinstance(each, ast.FunctionDef | ast.ClassDef)
            # One that shares its line with another is written anew.
            shares_line = each.col_offset or any(other.lineno == end and other.col_offset for other in statements)
            piece = ast.unparse(each) if shares_line or end == end_before else "\n".join(own).strip("\n")
            text += ("\n\n\n" if is_definition or was_definition else "\n") + piece
            was_definition = is_definition
    return text.strip("\n")


def _may_act(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            return not all(_INERT_DECORATOR.match(ast.unparse(each)) for each in statement.decorator_list)
        case ast.Assign(targets=targets, value=value) if not any(
            isinstance(node, ast.Attribute | ast.Subscript) for target in targets for node in ast.walk(target)
        ):
            return _calls_at_once(value)
        case ast.Expr(value=ast.Constant()):
            return False
        case ast.Import() | ast.ImportFrom():
            return any(alias.name == "*" for alias in statement.names) or bool(foreign_modules(statement))
    return True


def _calls_at_once(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and not _INERT_CALL.fullmatch(ast.unparse(node.func)):
        return True
    return not isinstance(node, ast.Lambda) and any(map(_calls_at_once, ast.iter_child_nodes(node)))


def foreign_modules(tree: ast.AST) -> set[str]:
    """The packages that are imported, beyond Python's own, torch, Triton and NumPy."""
    nodes = list(ast.walk(tree))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "torch", "triton", "numpy"}


def wrapped(line: str, width: int = 120) -> str:
    """Broken after commas within brackets, where Python allows it."""
    depth, breaks = 0, []
    for token in tokenize.generate_tokens(io.StringIO(line).readline) if len(line) > width else ():
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
            breaks += [token.end[1]] * (token.string == "," and depth > 0 and line[token.end[1] :].startswith(" "))
    if not breaks or re.search(r"\bf['\"]", line):
        return line
    pieces = [line[start:end] for start, end in pairwise([0, *breaks, len(line)])]
    lines, margin = [pieces[0]], " " * (len(line) - len(line.lstrip()) + 3)
    for piece in pieces[1:]:
        lines[-1:] = [lines[-1] + piece] if len(lines[-1] + piece) <= width else [lines[-1], margin + piece]
    return "\n".join(lines)


def renamed(text: str, names: Mapping[str, str]) -> str:
    """For the script's own helpers, which are ASCII: other names for their globals, and for builtins."""
    tree, lines = ast.parse(text), text.split("\n")
    places = [(node.lineno, node.col_offset, node.id) for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            places.append((node.lineno, lines[node.lineno - 1].index(" ") + 1, node.name))
    for number, column, name in sorted(places, reverse=True):
        if name in names:
            line = lines[number - 1]
            lines[number - 1] = line[:column] + names[name] + line[column + len(name) :]
    return "\n".join(lines)
