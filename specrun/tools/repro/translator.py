"""Turns a case's expressions, conditions and axis values into Python that needs nothing of specrun."""

import ast
import builtins
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from specrun.conditions.language import holds, names_in
from specrun.model.case import Case, Expression, Rule
from specrun.model.dtypes import DTYPE_NAMES, DType
from specrun.model.record import Record, fields_of
from specrun.model.target import TARGET_NAMES
from specrun.tools.repro.source import UserSource
from specrun.tools.repro.syntax import is_plain, parsed, replaced
from specrun.util.python import free_names

R = TypeVar("R", bound=Rule)


class OwnNames:
    """`own.check` is what the script calls its helper `check`: the spec may have taken that name."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken

    def __getattr__(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        return name


class Translator:
    def __init__(self, case: Case, source: UserSource) -> None:
        self.case, self.source = case, source
        self.tensors = {tensor.name: tensor for tensor in case.tensors}
        self.args = {name: argument for argument in case.args for name in argument.names}
        self.locals = {*case.axes, *self.tensors, *self.args}
        self.own = OwnNames(self.locals | source.bound)
        self.defined = set(case.axes)  # so far, as the lines are written
        self.features: set[str] = set()  # which parts of the helpers the lines need
        self.rich = {*self.tensors, *source.bound, *DTYPE_NAMES, "torch", "tl", "np"} - set(case.axes)
        self.rich |= {name for name, value in case.axes.items() if is_special(value)}
        for argument in case.args:
            self.rich |= set() if is_plain(argument.value.text, self.rich) else set(argument.names)

    def python(self, text: str, special: Mapping[str, str] | None = None) -> str:
        """`special` gives other text for some names; an empty text leaves a name as it is."""

        def replacement(name: str) -> str | None:
            return special[name] if special and name in special else self._outer(name)

        return ast.unparse(replaced(parsed(text), replacement))

    def _outer(self, name: str) -> str | None:
        if name in self.defined:
            return None
        if name in self.source.bound:  # Python would take it for the local variable that is assigned later
            return f"globals()[{quoted(name)}]" if name in self.locals else None
        if name in TARGET_NAMES:
            return (
                call(self.own.version_of_triton) if name == "triton_version" else f"{self.own.current_target}().{name}"
            )
        if name in DTYPE_NAMES:
            return self.literal(DTYPE_NAMES[name])
        predefined = {"inf": "math.inf", "nan": "math.nan", "device": self.own.DEVICE}
        if name in self.locals and hasattr(builtins, name):
            return f"builtins.{name}"
        return self.own.with_parameters if name == "with_parameters" else predefined.get(name)

    def literal(self, value: object, *, for_kernel: bool = False) -> str:
        if isinstance(value, DType):
            return value.in_triton if for_kernel else f"torch.{value}"
        if isinstance(value, Record) and not for_kernel:
            fields = ", ".join(f"{quoted(key)}: {self.literal(each)}" for key, each in fields_of(value).items())
            return f"{self.own.Labelled}({quoted(str(value))}, {{{fields}}})"
        if isinstance(value, tuple):
            return (
                f"({', '.join(self.literal(item, for_kernel=for_kernel) for item in value)}{',' * (len(value) == 1)})"
            )
        if isinstance(value, float) and not math.isfinite(value):
            return f"{'-' * (value < 0)}math.{abs(value)}"
        return quoted(str(value)) if isinstance(value, str) else repr(value)

    def constant(self, expression: Expression) -> object:
        """The value of a literal, an axis or the name of a dtype; None for anything else."""
        node = parsed(expression.text)
        if isinstance(node, ast.Name):
            is_hidden = node.id in self.locals or node.id in self.source.bound
            return self.case.axes.get(node.id, None if is_hidden else DTYPE_NAMES.get(node.id))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("torch", "tl"):
            return DType.parse(node.attr)
        return node.value if isinstance(node, ast.Constant) else None

    def applying(self, rules: Sequence[R]) -> Iterator[tuple[str | None, R]]:
        """The rules that may apply, each with what is left of its condition: the part that asks of the target."""
        for rule in rules:
            left = True if rule.when is None else self._residue(parsed(f"(\n{rule.when}\n)"))
            if left is not False:
                yield None if left is True else self.python(ast.unparse(left)), rule

    def _residue(self, node: ast.expr) -> ast.expr | bool:
        text = ast.unparse(node)
        if not names_in(text).intersection(TARGET_NAMES).difference(self.case.axes):
            return holds(text, self.case.axes)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            inner = self._residue(node.operand)
            return not inner if isinstance(inner, bool) else ast.UnaryOp(node.op, inner)
        if not isinstance(node, ast.BoolOp):
            return _ListsAsTuples().visit(node)  # type: ignore[no-any-return]
        decisive, left = isinstance(node.op, ast.Or), []
        for operand in node.values:
            if (value := self._residue(operand)) is decisive:
                return decisive
            left += [] if isinstance(value, bool) else [value]
        return ast.BoolOp(node.op, left) if len(left) > 1 else left[0] if left else not decisive


class _ListsAsTuples(ast.NodeTransformer):
    def visit_List(self, node: ast.List) -> ast.Tuple:
        return ast.Tuple([self.visit(item) for item in node.elts], ast.Load())


def is_special(value: object) -> bool:
    """Whether a kernel gets an axis value in another form than expressions do."""
    return any(map(is_special, value)) if isinstance(value, tuple) else isinstance(value, DType | Record)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() and '"' not in text else repr(text)


def reads(*expressions: Expression | None) -> set[str]:
    return {name for each in expressions if each for name in free_names(each.text)}


def call(function: str, *arguments: str, **named: str) -> str:
    return f"{function}({', '.join([*arguments, *(f'{key}={value}' for key, value in named.items())])})"


def indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]
