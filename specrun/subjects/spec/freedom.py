"""What a spec leaves to the probes."""

import re
from collections.abc import Iterable, Mapping

from specrun.engine.subject import Freedom
from specrun.model.case import Case, Expression, Role, TensorSpec
from specrun.tensors.layouts import geometry
from specrun.tensors.operand import Operand
from specrun.util.python import FORM_AND_STRIDES, free_names, names_beyond_form

_16_BITS = re.compile(r"float16|\b(?:half|fp16|bf16|f16)\b")


def freedom_of(case: Case, tensors: Mapping[str, Operand], reference_follows_run: bool) -> Freedom:
    inputs = [spec for spec in case.tensors if spec.role is not Role.OUT and tensors[spec.name].geometry.count]
    read = reached_by(case, case.expect.values())
    if not case.expect or read & {"before", "after"}:
        read |= {spec.name for spec in inputs if spec.role is not Role.SCRATCH}
        read |= {spec.name for spec in inputs if any(f".{spec.name}" in each.text for each in case.expect.values())}
    sizes = [case.grid, *case.options.values(), *(spec.shape for spec in case.tensors)]
    frame = reached_by(case, [*sizes, *case.masks.values()])
    feeding = reached_by(case, [spec.values for spec in case.tensors])
    open_ones = [spec for spec in inputs if spec.values is None and spec.name not in frame]
    return Freedom(
        values=tuple(spec.name for spec in open_ones if spec.name in read),
        # What a reference takes from the run's own outputs, it depends on in a way that cannot be seen.
        unused=tuple(
            spec.name
            for spec in open_ones
            if (spec.name in read or spec.role is Role.IN) and spec.name not in feeding and not reference_follows_run
        ),
        layouts=tuple(
            spec.name
            for spec in inputs
            if (spec.name in read or spec.role is not Role.SCRATCH) and _has_an_open_layout(spec, tensors[spec.name])
        ),
    )


def reached_by(case: Case, expressions: Iterable[Expression | None]) -> set[str]:
    """The names whose values the expressions read, themselves or through args and the `values` of tensors."""
    definitions = [(name, argument.value) for argument in case.args for name in argument.names]
    definitions += [(spec.name, spec.values) for spec in case.tensors if spec.values]
    reached: set[str] = set()
    pending = [each for each in expressions if each]
    while pending:
        text = pending.pop().text
        new = (names_beyond_form(text, FORM_AND_STRIDES) & free_names(text)) - reached
        reached |= new
        pending += [definition for name, definition in definitions if name in new]
    return reached


def names_16_bits(case: Case, source: str) -> bool:
    expressions = [case.call, *case.expect.values(), *(argument.value for argument in case.args)]
    return any(_16_BITS.search(text) for text in (source, *(each.text for each in expressions if each)))


def _has_an_open_layout(spec: TensorSpec, tensor: Operand) -> bool:
    is_written = spec.layout.at != spec.at  # a default stands where the tensor does
    return not is_written and tensor.geometry == geometry(tensor.geometry.shape, "contiguous")
