"""A deterministic bound on the work of rendering: each operation is paid for before it is done."""

import re
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from jinja2.utils import Namespace

from specrun.spec import limits

_ITEM_STEPS = 4
_CONTAINERS = (list, tuple, set, dict, MappingView)
_FORMAT_FIELD = re.compile(r"[%)][-+ #*.\d]*|:[^{}]*(?=\})")
_PADDING = {"center", "ljust", "rjust", "zfill", "batch", "slice", "to_bytes"}
_MULTIPLYING = {"indent", "expandtabs", "tojson", "replace", "join", "translate", "strip", "lstrip", "rstrip", "trim"}


class OverBudget(Exception):
    """The message says which limit a template passed."""


@dataclass
class Budget:
    spent: int = 0


_budget: ContextVar[Budget] = ContextVar("budget")


@contextmanager
def fresh_budget() -> Iterator[Budget]:
    token = _budget.set(budget := Budget())
    try:
        yield budget
    finally:
        _budget.reset(token)


def spend(steps: int) -> bool:
    """Always true, so that it can stand in a loop's test."""
    budget = _budget.get()
    budget.spent += steps if steps > 0 else 0
    if budget.spent > limits.RENDER_STEPS:
        raise OverBudget(f"rendering takes more than the limit of {limits.RENDER_STEPS:,} steps")
    return True


def weigh(value: Any, visit: Callable[[object], None] | None = None) -> int:
    """Pay for handling all of `value`, and give its size. `visit` sees it and all that it holds."""
    if isinstance(value, str):  # by far the most common, and nothing for `visit` to see
        spend(size := 1 + len(value))
        return size
    if visit:
        visit(value)
    if isinstance(value, (bytes, range)):
        size = 1 + len(value) * (_ITEM_STEPS if isinstance(value, range) else 1)
    elif isinstance(value, int):
        size = _integer_size(value.bit_length())
    elif isinstance(value, Namespace):
        return weigh(object.__getattribute__(value, "_Namespace__attrs"), visit)
    elif isinstance(value, _CONTAINERS):
        items: Any = value.items() if isinstance(value, dict) else value
        spend(_ITEM_STEPS * (1 + len(items)))
        return 1 + sum([weigh(item, visit) for item in items])
    else:
        size = 1
    spend(size)
    return size


def paid(value: Any) -> Any:
    weigh(value)
    return value


def _integer_size(bits: int) -> int:
    if bits > limits.INTEGER_BITS:
        raise OverBudget(f"a number has more than the limit of {limits.INTEGER_BITS} bits")
    return 1 + bits // 3


def pay_for_operator(operator: str, left: Any, right: Any) -> None:
    left_size, right_size = weigh(left), weigh(right)
    if isinstance(left, int) and isinstance(right, int):
        if operator == "**":
            _integer_size((left.bit_length() - 1) * max(right, 0))
    elif operator == "*" and isinstance(right, int) and isinstance(left, Sequence):
        spend(left_size * right)
    elif operator == "*" and isinstance(left, int) and isinstance(right, Sequence):
        spend(right_size * left)
    elif operator == "%" and isinstance(left, str | bytes):
        _pay_for_format(str(left), right)


def pay_for_call(name: str, subject: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """For a filter or a method, of which some give far more than they are given."""
    arguments = [*args, *kwargs.values()]
    subject_size = 1 if name == "append" else weigh(subject)
    sizes = [weigh(argument) for argument in arguments]
    numbers = [abs(argument) for argument in arguments if isinstance(argument, int)]
    if name in _PADDING:
        spend(_ITEM_STEPS * sum(numbers))
    elif name == "round":
        _integer_size(4 * sum(numbers))
    elif name in ("format", "format_map"):
        if re.search(r"\{[^{}:]*:[^{}]*\{", str(subject).replace("{{", "")):
            raise OverBudget("a format's width cannot be a nested field; write '%*d' % (width, value)")
        _pay_for_format(str(subject), arguments)
    elif name in _MULTIPLYING or (name == "sum" and arguments):
        places = subject.count("\n") + 1 if name == "indent" and type(subject) is str else subject_size
        spend(places * (sum(sizes) + sum(numbers)))


def _pay_for_format(pattern: str, arguments: Any) -> None:
    fields = _FORMAT_FIELD.findall(pattern)
    widths = [int(digits[:20]) for field in fields for digits in re.findall(r"[^\D0]\d*", field)]

    def note_width(value: object) -> None:
        widths.append(abs(value) if isinstance(value, int) else 0)

    size = weigh(arguments, note_width if "*" in "".join(fields) else None)
    spend((pattern.count("%") + pattern.count("{")) * (size + max(widths, default=0)))
