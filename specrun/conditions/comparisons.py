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


def version_mistake(tree: ast.AST, source: str) -> str | None:
    """`triton_version` against a number or a text. `source` tells 3.10 from 3.1."""
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
        for left, operator, right in zip([node.left, *node.comparators], node.ops, node.comparators, strict=False):
            is_list = isinstance(operator, ast.In | ast.NotIn) and isinstance(right, ast.List | ast.Tuple | ast.Set)
            for subject, other in _pairs(left, operator, right) if is_list else [(left, right), (right, left)]:
                written = (ast.get_source_segment(source, other) or "").strip("\"'")
                if _is_version(subject) and re.fullmatch(r"\d+(\.\d+){0,2}", written):
                    return _version_advice(written, operator, is_on_the_left=subject is left)
    return None


def _is_version(node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
        node = node.value
    return isinstance(node, ast.Name) and node.id == "triton_version"


def _version_advice(written: str, operator: ast.cmpop, *, is_on_the_left: bool) -> str:
    numbers = tuple(map(int, written.split(".")))
    # (3, 7, 0) is more than (3, 7), so only "before" and "from" hold of the whole version as they read.
    reads_right = isinstance(operator, ast.Lt | ast.GtE if is_on_the_left else ast.Gt | ast.LtE)
    subject = "" if reads_right or len(numbers) == 3 else f", and compare triton_version[:{len(numbers)}] with it"
    return f"triton_version is a tuple such as (3, 6, 0); write {numbers} for {written}{subject}"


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
    if name == "gpus" and not isinstance(value, int):
        return f"gpus is never {shown}; it is the number of GPUs"
    if name == "triton_version" and not (isinstance(value, tuple) and len(value) == 3):
        return f"triton_version is never {shown}; it has three numbers, so write triton_version[:2] == (3, 6)"
    return None
