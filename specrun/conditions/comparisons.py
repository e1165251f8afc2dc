"""Comparisons that can never hold, and so would switch a rule off without a word."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from specrun.model.case import LAYOUTS
from specrun.model.dtypes import DTYPES, GROUPS, DType
from specrun.model.target import TARGET_KINDS
from specrun.util.wording import did_you_mean, shorten

_ARCH = re.compile(r"sm_\d{2,3}|gfx[0-9a-f]{3,4}|")


class Group(NamedTuple):
    """The unquoted name of a group of dtypes."""

    name: str


def is_dtype_axis(name: str) -> bool:
    return name == "dtype" or name.startswith("dtype_")


def is_layout_axis(name: str) -> bool:
    return name == "layout" or name.startswith("layout_")


def equalities(tree: ast.AST) -> Iterator[tuple[str, object]]:
    """Each `name` or `name.attribute` with a literal (or a `Group`) that `==`, `!=` or `in` tests it against."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            for left, operator, right in zip([node.left, *node.comparators], node.ops, node.comparators, strict=False):
                for subject, other in _pairs(left, operator, right):
                    if isinstance(subject, ast.Name | ast.Attribute):
                        yield from ((ast.unparse(subject), value) for value in _literal(other))


def _pairs(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    if isinstance(operator, ast.Eq | ast.NotEq):
        return [(left, right), (right, left)]
    if not isinstance(operator, ast.In | ast.NotIn):
        return []
    if isinstance(right, ast.List | ast.Tuple | ast.Set):
        return [(left, item) for item in right.elts]
    return [(left, right)] if isinstance(right, ast.Constant) and right.value in GROUPS else []


def _literal(node: ast.expr) -> list[object]:
    if isinstance(node, ast.Constant):
        return [node.value]
    if isinstance(node, ast.Name) and node.id in GROUPS:
        return [Group(node.id)]
    if isinstance(node, ast.Tuple | ast.List) and all(isinstance(item, ast.Constant) for item in node.elts):
        return [tuple(ast.literal_eval(node))]
    return []


def axis_mistake(name: str, value: object) -> str | None:
    """Why the axis `name` can never equal `value`, where its name alone tells."""
    if "." in name or value is None:
        return None
    if is_dtype_axis(name):
        group = value.name if isinstance(value, Group) else value
        if group in GROUPS:
            return f"'{group}' is a group of dtypes; write {name} in {group}"
        if not (isinstance(value, str) and DType.parse(value)):
            return f"unknown dtype '{shorten(str(value))}'{did_you_mean(str(value), DTYPES)}"
    if name == "shape" and isinstance(value, int):
        return f"a shape is a list, and never equals {value}; write [{value}]"
    if is_layout_axis(name) and value not in LAYOUTS:
        return f"unknown layout '{shorten(str(value))}'{did_you_mean(str(value), LAYOUTS, or_list=True)}"
    return None


def target_mistake(name: str, value: object) -> str | None:
    """Why what `name` says of the target can never equal `value`."""
    shown = shorten(repr(value))
    if name == "target" and value not in TARGET_KINDS:
        return f"target is never {shown}{did_you_mean(str(value), TARGET_KINDS, or_list=True)}"
    if name == "arch" and not (isinstance(value, str) and _ARCH.fullmatch(value)):
        return f"arch is never {shown}; it reads like 'sm_90' or 'gfx942'"
    if name == "sm" and not isinstance(value, int):
        return f"sm is never {shown}; it is a whole number such as 90"
    if name == "triton_version" and not (isinstance(value, tuple) and len(value) == 3):
        return f"triton_version is never {shown}; it has three numbers, so write triton_version[:2] == (3, 6)"
    return None
