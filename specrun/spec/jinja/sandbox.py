"""The Jinja environment: strict about names, closed to the outside, and on a budget."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jinja2 import BaseLoader, StrictUndefined, TemplateRuntimeError, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import missing
from jinja2.visitor import NodeTransformer

from specrun.model.dtypes import DTYPE_NAMES, DType
from specrun.model.record import Record, fields_of
from specrun.spec import limits
from specrun.spec.jinja.budget import OverBudget, paid, pay_for_call, pay_for_operator, spend, weigh
from specrun.util.wording import did_you_mean, shorten

GLOBALS: dict[str, object] = {**DTYPE_NAMES, "inf": math.inf, "nan": math.nan}
# Random, or for HTML and prose at a cost that is hard to bound.
_DROPPED_FILTERS = ("random", "pprint", "urlize", "wordwrap", "striptags")
_FILTERS_THAT_KEEP_RECORDS = ("default", "d", "attr")
_CALL_STEPS = 20


class UnknownName(TemplateRuntimeError):
    """Its message is the name alone: the renderer knows what to suggest."""


class _Undefined(StrictUndefined):
    __slots__ = ()

    def __init__(self, hint: str | None = None, obj: Any = missing, name: Any = None, exc: Any = None) -> None:
        if hint is None and obj is missing:
            hint, exc = str(name), UnknownName
        super().__init__(hint, obj, name, exc or TemplateRuntimeError)

    @property
    def _undefined_message(self) -> str:
        """Worded only when it is raised: most are met by `is defined` or `default`."""
        if self._undefined_hint:
            return self._undefined_hint
        obj, name = self._undefined_obj, str(self._undefined_name)
        fields = fields_of(obj) if isinstance(obj, Record) else obj if isinstance(obj, dict) else ()
        owner = repr(obj) if isinstance(obj, str | int | float | None) else f"the {type(obj).__name__}"
        return f"{shorten(owner)} has no field '{shorten(name)}'{did_you_mean(name, map(str, fields), or_list=True)}"


def _dtype(value: object) -> DType:
    if dtype := DType.parse(str(value)):
        return dtype
    raise TemplateRuntimeError(f"'{shorten(str(value))}' is not a dtype")


def _refuse_unprintable(value: object) -> None:
    if isinstance(value, StrictUndefined):
        str(value)  # raises, which it would not do inside a list
    if callable(value) and not isinstance(value, Undefined):
        raise TemplateRuntimeError(f"'{getattr(value, '__name__', 'this')}' is a function here, not a value")


def _printed(value: Any) -> Any:
    weigh(value, _refuse_unprintable)
    return value


def _metered_filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    first = 1 if hasattr(function, "jinja_pass_arg") else 0  # Jinja passes some filters a context first

    @functools.wraps(function)
    def metered(*args: Any, **kwargs: Any) -> Any:
        subject, rest = args[first], args[first + 1 :]
        if isinstance(subject, Record) and name not in _FILTERS_THAT_KEEP_RECORDS:
            subject = fields_of(subject) if name in ("items", "dictsort") else str(subject)
        spend(_CALL_STEPS)
        pay_for_call(name, subject, rest, kwargs)
        result = function(*args[:first], subject, *rest, **kwargs)
        return paid(list(result) if isinstance(result, Iterator) else result)

    return metered


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(("+", "-", "*", "**", "%"))

    def __init__(self, loader: BaseLoader | None = None) -> None:
        super().__init__(
            loader=loader,
            undefined=_Undefined,
            finalize=_printed,
            optimized=False,
            keep_trailing_newline=True,
            auto_reload=False,
            extensions=["jinja2.ext.loopcontrols", "jinja2.ext.do"],
        )
        filters = {name: function for name, function in self.filters.items() if name not in _DROPPED_FILTERS}
        filters |= {"tl": lambda value: _dtype(value).in_triton, "torch": lambda value: f"torch.{_dtype(value)}"}
        self.filters = {name: _metered_filter(name, function) for name, function in filters.items()}
        self.filters |= {"_paid": paid, "_spend": spend}
        del self.globals["lipsum"]
        self.globals |= GLOBALS

    def make_globals(self, d: Any) -> Any:
        """No template has globals of its own, and Jinja's chain of the two is slow."""
        return self.globals

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        kept, length = [], 0
        for piece in pieces:
            kept.append(piece)
            length += len(piece)
            if length > limits.RENDERED_CHARACTERS:
                raise OverBudget(f"the rendered text passes the limit of {limits.RENDERED_CHARACTERS:,} characters")
        spend(length)
        return "".join(kept)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        pay_for_operator(operator, left, right)
        return paid(super().call_binop(context, operator, left, right))

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(__obj, Undefined):
            method = getattr(__obj, "__wrapped__", __obj)  # the sandbox wraps str.format
            arguments = {key: value for key, value in kwargs.items() if key not in ("_loop_vars", "_block_vars")}
            spend(_CALL_STEPS)
            pay_for_call(getattr(method, "__name__", ""), getattr(method, "__self__", None), args, arguments)
        return paid(super().call(__context, __obj, *args, **kwargs))


def _through(name: str, node: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _fee(node: nodes.Node) -> nodes.Filter:
    steps = _CALL_STEPS + sum(1 for _ in node.find_all(nodes.Node))
    return _through("_spend", nodes.Const(steps, lineno=node.lineno))


class Meter(NodeTransformer):
    """Makes a template pay for what the sandbox has no hook for: loops, comparisons, `~` and literals."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For) and node.test:
            node.test = nodes.And(_fee(node.test), node.test, lineno=node.lineno)
        if isinstance(node, nodes.Template | nodes.For | nodes.Macro | nodes.CallBlock | nodes.Block):
            node.body.insert(0, nodes.ExprStmt(_fee(node), lineno=node.lineno))
        elif isinstance(node, nodes.Concat):
            node.nodes = [_through("_paid", part) for part in node.nodes]
        elif isinstance(node, nodes.Compare | nodes.Operand):
            node.expr = _through("_paid", node.expr)
        elif isinstance(node, nodes.Test):
            node.node, node.args = _through("_paid", node.node), [_through("_paid", part) for part in node.args]
        elif isinstance(node, nodes.List | nodes.Dict | nodes.Tuple | nodes.Getitem):
            return _through("_paid", node) if getattr(node, "ctx", "load") == "load" else node
        return node
