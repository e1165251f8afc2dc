"""Notes which roundings an interpreted kernel asks for. For a compiled one `triton/roundings.py` does that."""

from collections.abc import Callable
from typing import Any

from specrun.backends.triton.state import state
from specrun.backends.triton.widening import format_of, users_frames

# The attribute in which a value keeps where it, and what it is computed from, were rounded.
_ROUNDED_AT = "specrun.rounded_at"


def computed(result: Any, *operands: Any, rounds: bool = True) -> Any:
    """Returns `result`. A value that comes to the same rounding a second time is a running total."""
    narrow = format_of(result.dtype) if rounds else None
    if not state.launches or not (narrow or any(each.attr for each in operands)):
        return result
    roundings = state.launches.roundings
    places = frozenset[object]().union(*(each.attr.get(_ROUNDED_AT, ()) for each in operands))
    if narrow:
        roundings.results.add(narrow)
        here = (narrow, *((frame.f_code, frame.f_lasti) for frame in users_frames()))
        if here in places:
            roundings.totals.add(narrow)
        places |= {here}
    if places:
        result.set_attr(_ROUNDED_AT, places)
    return result


def is_rounded_float8(value: Any) -> bool:
    """And was not loaded so."""
    return format_of(value.dtype) == "float8" and _ROUNDED_AT in value.attr


def binary(original: Callable[..., Any], builder: Any, left: Any, right: Any, operation: Any) -> Any:
    result = original(builder, left, right, operation)
    if not result.dtype.scalar.is_floating():
        return result
    return computed(result, left, right, rounds=operation.__name__ in ("add", "subtract", "multiply"))


def fma(original: Callable[..., Any], builder: Any, *operands: Any) -> Any:
    return computed(original(builder, *operands), *operands)


def cast(original: Callable[..., Any], builder: Any, source: Any, *args: Any) -> Any:
    result = original(builder, source, *args)
    if state.launches and is_rounded_float8(source) and format_of(result.dtype) != "float8":
        state.launches.roundings.float8_widened = True
    return computed(result, source) if result.dtype.scalar.is_floating() else result


def bitcast(original: Callable[..., Any], builder: Any, source: Any, to: Any) -> Any:
    if state.launches and to.scalar.is_floating():
        state.launches.roundings.on_bits = True
    return original(builder, source, to)


def atomic(original: Callable[..., Any], builder: Any, operation: Any, pointers: Any, values: Any, *rest: Any) -> Any:
    if state.launches and (narrow := format_of(values.dtype)):
        state.launches.roundings.atomics.add(narrow)
    return original(builder, operation, pointers, values, *rest)
