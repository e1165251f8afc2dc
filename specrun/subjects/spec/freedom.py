"""What a spec leaves to the probes."""

import sys
from collections.abc import Iterable, Mapping
from enum import Enum
from types import BuiltinFunctionType

import torch

from specrun.engine.run import Run
from specrun.engine.subject import Freedom
from specrun.model.case import Case, Expression, Role, TensorSpec
from specrun.tensors import nested
from specrun.tensors.layouts import geometry
from specrun.tensors.operand import Operand
from specrun.util.python import FORM_AND_STRIDES, free_names, names_beyond_form, values_read


def freedom_of(case: Case, tensors: Mapping[str, Operand], reference_follows_run: bool) -> Freedom:
    inputs = [spec for spec in case.tensors if spec.role is not Role.OUT and tensors[spec.name].geometry.count]
    read = reached_by(case, case.expect.values())
    if not case.expect or read & {"before", "after"}:
        read |= {spec.name for spec in inputs if spec.role is not Role.SCRATCH}
        read |= {spec.name for spec in inputs if any(f".{spec.name}" in each.text for each in case.expect.values())}
    sizes = [case.grid, *case.options.values(), *(spec.shape for spec in case.tensors)]
    frame = reached_by(case, [*sizes, *case.masks.values(), *(spec.live for spec in case.tensors)])
    feeding = reached_by(case, [spec.values for spec in case.tensors])
    open_ones = [spec for spec in inputs if spec.values is None and spec.name not in frame]
    # One that is computed from an open input follows the probes, and an accumulator's start is no input to try.
    fixed = [
        spec
        for spec in inputs
        if spec.values
        and not reached_by(case, [spec.values]) & {each.name for each in open_ones}
        and (spec.role is Role.IN or (spec.role is Role.INOUT and free_names(spec.values.text) - {"inf", "nan"}))
    ]
    return Freedom(
        stated=tuple(spec.name for spec in fixed if spec.name in read and tensors[spec.name].dtype.is_floating_point),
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


def kept_between_calls(case: Case, run: Run) -> tuple[str, ...]:
    """The args that may keep state, and then whatever must stay as it is for them to mean the same."""
    keepers = [name for name, value in run.args.items() if name not in run.tensors and _may_keep_state(value)]
    if not case.call or not reached_by(case, [case.call]).intersection(keepers):
        return ()
    made_of = {name: values_read(each.value.text) | {*each.names} for each in case.args for name in each.names}
    drawn_from = {
        spec.name: frozenset(name for each in (spec.values, spec.live) if each for name in values_read(each.text))
        for spec in case.tensors
    }
    made_of |= drawn_from
    kept = dict.fromkeys(keepers)
    while True:
        args = kept.keys() - drawn_from.keys()
        tied = {name for each in kept for name in made_of[each] if name in made_of}
        # A tensor's values get args of their own, made anew under the second call's seed.
        tied |= {spec.name for spec in case.tensors if reached_by(case, [spec.values, spec.live]) & args}
        if tied <= kept.keys():
            break
        kept |= dict.fromkeys(sorted(tied))
    tensors = [run.tensors[name] for name in kept if name in run.tensors]
    cannot_start_anew = any(each.role is Role.OUT or (each.grad and each.role is not Role.IN) for each in tensors)
    return () if cannot_start_anew else tuple(kept)


def _may_keep_state(value: object) -> bool:
    """A module, a closure or an object of the user's. Plain data, such as a list that counts calls, stays fresh."""
    if callable(value):
        return not isinstance(value, type | BuiltinFunctionType | Enum)
    if (parts := nested.parts(value)) is not None:
        return any(map(_may_keep_state, parts.values()))
    package = type(value).__module__.partition(".")[0]
    is_the_users = package not in sys.stdlib_module_names and package not in ("torch", "numpy", "triton", "specrun")
    return is_the_users and not isinstance(value, Enum | torch.Tensor)


def _has_an_open_layout(spec: TensorSpec, tensor: Operand) -> bool:
    is_written = spec.layout.at != spec.at  # a default stands where the tensor does
    return not is_written and tensor.geometry == geometry(tensor.geometry.shape, "contiguous")
