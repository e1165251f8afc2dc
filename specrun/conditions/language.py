"""Conditions: the subset of Python in `when`, `exclude` and `--spec-where`. It has no loops and no effects."""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from specrun.conditions.comparisons import Group, axis_mistake, equalities, target_mistake, version_mistake
from specrun.model.case import LAYOUTS
from specrun.model.dtypes import DTYPE_NAMES, DTYPES, GROUPS, DType
from specrun.model.record import Record
from specrun.model.target import TARGET_KINDS, TARGET_NAMES
from specrun.util.wording import did_you_mean, grouped_number_hint, shorten

MAX_LENGTH = 10_000
_MAX_BITS = 4096
_FUNCTIONS: dict[str, Callable[..., object]] = {
    **{function.__name__: function for function in (abs, all, any, len, max, min, sum)},
    "int": int,
    "float": float,
}
_METHODS = ("startswith", "endswith")
_DTYPE_ATTRIBUTES = ("bits", "itemsize", "is_floating_point", "is_signed")
_CONSTANTS: dict[str, object] = {**DTYPE_NAMES, "inf": math.inf}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    ast.In: lambda item, items: _contains(items, item),
    ast.NotIn: lambda item, items: not _contains(items, item),
}
_SYNTAX = (
    *(ast.BoolOp, ast.boolop, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.Constant, ast.Name),
    *(ast.Load, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Set, *_OPERATORS),
)


class ConditionError(ValueError):
    """A condition is malformed, or cannot be evaluated. The message says why."""


def holds(text: str, names: Mapping[str, object]) -> bool:
    """Whether the condition is true of `names`: a case's axes and what is known of the target."""
    try:
        return bool(_evaluate(parse(text), names))
    except ConditionError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ConditionError(f"cannot evaluate '{shorten(text)}': {error}") from None


@lru_cache(maxsize=4096)
def names_in(text: str) -> frozenset[str]:
    """The names that a condition looks up, those of dtypes and groups included."""
    nodes = list(ast.walk(parse(text)))
    fixed = {node.func for node in nodes if isinstance(node, ast.Call)}
    fixed |= {node.value for node in nodes if isinstance(node, ast.Attribute) and _prefixed_dtype(node)}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in fixed)


def check(text: str, axes: Collection[str], *, sees_target: bool = True) -> None:
    """Raise `ConditionError` for a mistake that shows without a case. `axes` names every axis it may meet."""
    known = [*axes, *(TARGET_NAMES if sees_target else ())]
    for name in sorted(names_in(text).difference(known, _CONSTANTS)):
        raise ConditionError(_unknown_name(name, known))
    if "triton_version" in names_in(text).difference(axes) and (advice := version_mistake(parse(text), f"(\n{text}")):
        raise ConditionError(advice)
    for name, value in equalities(parse(text)):
        mistake = axis_mistake(name, value) if name in axes else target_mistake(name, value)
        if mistake and not (isinstance(value, Group) and _lists_group(parse(text), value)):
            raise ConditionError(mistake)
    for operand in _truth_operands(parse(text)):
        if _is_always_true(operand, axes):
            shown = shorten(ast.unparse(operand))
            hint = grouped_number_hint(text) or "; compare it with something, as in x in (a, b)"
            raise ConditionError(f"{shown} alone is always true{hint}")


@lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise ConditionError(f"a condition may have at most {MAX_LENGTH:,} characters")
    if "{{" in text:
        raise ConditionError("Jinja does not render conditions; name an axis without braces")
    if not text.strip():
        raise ConditionError("the condition is empty")
    try:
        ast.parse(f"[\n{text}\n]", mode="eval")  # so that `a) or (b` does not pass in parentheses
        tree = ast.parse(f"(\n{text}\n)", mode="eval").body
        ast.unparse(tree)  # as deep a recursion as any that follows
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ConditionError(f"'{shorten(text)}' is not a condition{_syntax_hint(text)}") from None
    for node in ast.walk(tree):
        _check_syntax(node, text)
    return tree


def _syntax_hint(text: str) -> str:
    for wrong, right in ((" = ", "=="), ("&&", "and"), ("||", "or")):
        if wrong in text:
            return f"; write '{right}' for '{wrong.strip()}'"
    if version := re.search(r"(?<![\w.'\"])(\d+)\.(\d+)\.(\d+)", text):
        return f"; write ({', '.join(version.groups())}) for {version[0]}"
    return grouped_number_hint(text) or "; write Python such as dtype == float16 and op != '+'"


def _check_syntax(node: ast.AST, text: str) -> None:
    if not isinstance(node, _SYNTAX) or (isinstance(node, ast.Attribute) and node.attr.startswith("_")):
        raise ConditionError(f"a condition cannot hold '{shorten(ast.unparse(node) or text)}'")
    if isinstance(node, ast.Call):
        function = isinstance(node.func, ast.Name) and node.func.id in _FUNCTIONS
        if not function and not (isinstance(node.func, ast.Attribute) and node.func.attr in _METHODS):
            allowed = ", ".join([*_FUNCTIONS, *_METHODS])
            raise ConditionError(f"a condition cannot call '{shorten(ast.unparse(node.func))}', only {allowed}")
    if isinstance(node, ast.Compare):
        for comparison, right in zip(node.ops, node.comparators, strict=True):
            singleton = isinstance(right, ast.Constant) and isinstance(right.value, bool | None)
            if isinstance(comparison, ast.Is | ast.IsNot) and not singleton:
                raise ConditionError("'is' compares only with None, True and False; write '==' or '!='")


def _lists_group(tree: ast.expr, group: Group) -> bool:
    lists = (node for node in ast.walk(tree) if isinstance(node, ast.List | ast.Tuple | ast.Set))
    return any(isinstance(item, ast.Name) and item.id == group.name for node in lists for item in node.elts)


def _truth_operands(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, ast.BoolOp):
        for value in node.values:
            yield from _truth_operands(value)
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield from _truth_operands(node.operand)
    else:
        yield node


def _is_always_true(node: ast.expr, axes: Collection[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in DTYPE_NAMES and node.id not in axes
    if isinstance(node, ast.Constant):
        return bool(node.value) and node.value is not True
    return isinstance(node, ast.Tuple | ast.List | ast.Set) and bool(node.elts)


def _unknown_name(name: str, known: Collection[str]) -> str:
    if name in TARGET_NAMES:
        return f"'{name}' is not known here: cases exist before a target is chosen; use skip with when"
    if name in (*TARGET_KINDS, *LAYOUTS):
        return f"unknown name '{name}' in a condition; text needs quotes: \"{name}\""
    if "gpus" in known and ("gpu" in name.lower() or name == "device_count"):
        return f"unknown name '{name}' in a condition; the number of GPUs is 'gpus'"
    known = [each for each in known if each != "gpus"]  # or it would be offered for `plus`
    hint = did_you_mean(name, [*known, *DTYPES, *GROUPS, "True", "False", "None"])
    return f"unknown name '{name}' in a condition{hint or '; it is no axis, and text needs quotes'}"


def _prefixed_dtype(node: ast.Attribute) -> DType | None:
    prefixed = isinstance(node.value, ast.Name) and node.value.id in ("torch", "tl")
    return DType.parse(node.attr) if prefixed else None


def _evaluate(node: ast.expr, names: Mapping[str, object]) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return _look_up(node.id, names)
        case ast.Compare():
            return _compare(node, names)
        case ast.BoolOp():
            return _first_decisive(node, names)
        case ast.UnaryOp():
            return _OPERATORS[type(node.op)](_evaluate(node.operand, names))
        case ast.BinOp():
            return _calculate(node.op, _evaluate(node.left, names), _evaluate(node.right, names))
        case ast.IfExp():
            return _evaluate(node.body if _evaluate(node.test, names) else node.orelse, names)
        case ast.Tuple() | ast.List() | ast.Set():
            return tuple(_evaluate(item, names) for item in node.elts)
        case ast.Attribute():
            return _prefixed_dtype(node) or _attribute(_evaluate(node.value, names), node.attr)
        case ast.Subscript():
            return _evaluate(node.value, names)[_evaluate(node.slice, names)]
        case ast.Slice():
            return slice(*(part and _evaluate(part, names) for part in (node.lower, node.upper, node.step)))
        case ast.Call(func=ast.Name(id=function)):
            return _FUNCTIONS[function](*(_evaluate(argument, names) for argument in node.args))
        case ast.Call(func=ast.Attribute(value=subject, attr=method)):
            return getattr(str, method)(*(_evaluate(argument, names) for argument in (subject, *node.args)))
    raise ConditionError(f"a condition cannot hold '{shorten(ast.unparse(node))}'")


def _look_up(name: str, names: Mapping[str, object]) -> object:
    if name in names:
        return names[name]
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    raise ConditionError(_unknown_name(name, names))


def _first_decisive(node: ast.BoolOp, names: Mapping[str, object]) -> object:
    for operand in node.values:
        value = _evaluate(operand, names)
        if bool(value) == isinstance(node.op, ast.Or):
            break
    return value


def _compare(node: ast.Compare, names: Mapping[str, object]) -> bool:
    left = _evaluate(node.left, names)
    for comparison, operand in zip(node.ops, node.comparators, strict=True):
        right = _evaluate(operand, names)
        ordered = isinstance(comparison, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        if ordered and (isinstance(left, DType) or isinstance(right, DType)):
            raise ConditionError("dtypes have no order; compare their .bits")
        if not _OPERATORS[type(comparison)](left, right):
            return False
        left = right
    return True


def _contains(items: Any, item: object) -> bool:
    if isinstance(item, DType) and isinstance(items, DType):
        return item == items  # as text, int8 is in uint8
    if isinstance(item, DType) and isinstance(items, tuple):
        return any(item in member if isinstance(member, tuple) else item == member for member in items)
    return item in items


def _calculate(operation: ast.operator, left: Any, right: Any) -> object:
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        if not isinstance(operation, ast.Add):
            raise TypeError("only + works on text and lists")
    elif isinstance(left, int) and isinstance(right, int):
        growth = {ast.Pow: (left.bit_length() - 1) * right, ast.LShift: right, ast.Mult: right.bit_length()}
        if left.bit_length() + growth.get(type(operation), 0) > _MAX_BITS:
            raise OverflowError(f"a number has more than {_MAX_BITS} bits")
    return _OPERATORS[type(operation)](left, right)


def _attribute(value: object, name: str) -> object:
    if isinstance(value, Record) or (isinstance(value, DType) and name in _DTYPE_ATTRIBUTES):
        return getattr(value, name)
    hint = did_you_mean(name, _DTYPE_ATTRIBUTES, or_list=True) if isinstance(value, DType) else ""
    raise AttributeError(f"{shorten(repr(value))} has no field '{name}'{hint}")
