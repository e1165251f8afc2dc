"""The lines that make a case's tensors and args."""

import ast
import re
from collections.abc import Iterator

from specrun.model.case import LAYOUTS, VALUES_NAMES, Argument, Expression, Role, TensorSpec
from specrun.model.dtypes import DType
from specrun.tools.repro.syntax import parsed
from specrun.tools.repro.translator import Translator, call, quoted, reads
from specrun.util.python import names_beyond_form


def tensor_lines(to: Translator) -> list[str]:
    """Each after what it reads, which may be a tensor further down, or an arg."""
    lines: list[str] = []
    begun = set(to.case.axes).difference(to.tensors)

    def define(name: str) -> None:
        if name in begun or name not in to.locals:
            return
        begun.add(name)
        tensor = to.tensors.get(name)
        read = reads(*_expressions(tensor)) if tensor else reads(to.args[name].value)
        for other in sorted(read):
            define(other)
        lines.append(_tensor_line(to, tensor) if tensor else argument_line(to, to.args[name], on_host=True))
        to.defined.add(name)

    for name in to.tensors:
        define(name)
    return lines


def argument_line(to: Translator, argument: Argument, *, on_host: bool = False) -> str:
    value = to.python(argument.value.text, _on_host(to, argument.value) if on_host else None)
    to.defined.update(argument.names)
    return f"{', '.join(argument.names)} = {value}"


def dtype_of(to: Translator, tensor: TensorSpec) -> DType | None:
    """If it shows without running anything."""
    value = to.constant(tensor.dtype)
    return DType.parse(str(value)) if isinstance(value, str) else None


def _expressions(tensor: TensorSpec) -> tuple[Expression | None, ...]:
    return tensor.shape, tensor.dtype, tensor.layout, tensor.values, tensor.grad


def _on_host(to: Translator, expression: Expression) -> dict[str, str]:
    """While tensors are made, a tensor's name means its values on the host."""
    read = names_beyond_form(expression.text) & to.tensors.keys() & to.defined
    return {name: f"{to.own.BEFORE}[{quoted(name)}].clone()" for name in read}


def _tensor_line(to: Translator, tensor: TensorSpec) -> str:
    def python(expression: Expression) -> str:
        return to.python(expression.text, _on_host(to, expression))

    shape, dtype, layout = python(tensor.shape), dtype_of(to, tensor), to.constant(tensor.layout)
    if not isinstance(parsed(shape), ast.Tuple) and not isinstance(to.constant(tensor.shape), tuple):
        to.features.add("bare_size")
    if dtype is None and not re.fullmatch(r"\w+\.dtype", tensor.dtype.text.strip()):
        to.features.add("any_dtype")
    named = {}
    if layout != "contiguous":
        to.features |= {"layouts", *([str(layout)] if layout in LAYOUTS else LAYOUTS)}
        named["layout"] = quoted(str(layout)) if layout in LAYOUTS else python(tensor.layout)
    values = [] if tensor.role is Role.OUT else [_values(to, tensor, dtype)]
    shown_dtype = to.literal(dtype) if dtype else python(tensor.dtype)
    made = call(to.own.tensor, quoted(tensor.name), shape, shown_dtype, *values, **named)
    if tensor.grad is None or to.constant(tensor.grad) is False:
        return f"{tensor.name} = {made}"
    to.features.add("gradients")
    named = {} if tensor.role is Role.IN else {"may_change": "True"}
    named |= {} if to.constant(tensor.grad) is True else {"wanted": python(tensor.grad)}
    return f"{tensor.name} = {call(to.own.with_gradient, quoted(tensor.name), made, **named)}"


def _values(to: Translator, tensor: TensorSpec, dtype: DType | None) -> str:
    draw = to.own.draw
    if tensor.values is None:
        used = {"normal" if dtype and dtype.is_floating_point else "typical"}
        text = f"{draw}.{min(used)}()"
    else:
        others = _on_host(to, tensor.values)
        used = reads(tensor.values).intersection(VALUES_NAMES) - (to.locals - {tensor.name}) - to.case.axes.keys()
        special = {"device": 'torch.device("cpu")'} if "device" not in to.locals else {}
        text = to.python(tensor.values.text, special | {name: f"{draw}.{name}" for name in used} | others)
    to.features |= {*used, *(["draws"] if used else [])}
    return f"lambda {draw}: {text}" if used else text


def narrow_floats(text: str) -> Iterator[str]:
    """The features for dtypes that some text mentions."""
    if re.search(r"float8|fp8", text):
        yield from ("float8", "narrow")
    if re.search(r"float16|[fb][pf]16|half", text):
        yield "narrow"
