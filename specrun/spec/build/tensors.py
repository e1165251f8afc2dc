"""An entry's `tensors`, and the outputs that `expect` names."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from specrun.model.case import LAYOUTS, DeclaredResult, Role, TensorSpec
from specrun.model.dtypes import DTYPES, GROUPS, DType
from specrun.model.generators import GENERATORS, YIELDING
from specrun.model.location import Location
from specrun.spec.build.expressions import Formula, fixed, formula
from specrun.spec.build.family import AxisValues, Family
from specrun.spec.matrix.axes import split_names
from specrun.spec.problems import Invalid, TooLarge
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, as_list
from specrun.util.wording import closest, did_you_mean, shorten

_RESULT = re.compile(r"result(\[-?[0-9]+\]|\['[^'\\]*'\]|\.[^\W\d]\w*)*")


def is_result(output: str) -> bool:
    return bool(_RESULT.fullmatch(output))


@dataclass(frozen=True)
class TensorPlan:
    name: str
    at: Location
    role: Role
    fields: dict[str, Formula]  # shape, dtype and layout; values, live and grad if given
    may_be_in_place: bool = False  # nothing but its place in `expect` says that it is an output

    def __call__(self, axes: AxisValues, read_by_reference: Collection[str]) -> TensorSpec:
        role = Role.INOUT if self.may_be_in_place and self.name in read_by_reference else self.role
        return TensorSpec(self.name, self.at, role=role, **{key: one(axes) for key, one in self.fields.items()})


@dataclass(frozen=True)
class ResultPlan:
    fields: dict[str, Formula]

    def __call__(self, axes: AxisValues) -> DeclaredResult:
        return DeclaredResult(**{key: one(axes) for key, one in self.fields.items()})


def plan_tensors(family: Family, keys: Map) -> tuple[list[TensorPlan], dict[str, ResultPlan]]:
    tensors, results = [], {}
    written = keys.map("tensors")
    for name in written.items:
        at, fields = written.key_at[name], written.map(name)
        try:
            if keys.get("call") and is_result(name):
                results[name] = _result(family, name, fields, keys)
            else:
                tensors.append(_tensor(family, name, at, fields, keys))
        except TooLarge:
            raise
        except Invalid as invalid:
            family.report(invalid.at, invalid.message)
    return tensors, results


def plan_masks(family: Family, keys: Map, tensors: list[TensorPlan]) -> dict[str, Formula]:
    masks, written = {}, keys.map("tensors")
    roles = {tensor.name: tensor.role for tensor in tensors}
    for name in written.items:
        if not (mask := written.map(name).get("mask")):
            continue
        if roles.get(name) in (Role.IN, Role.SCRATCH):
            family.report(mask.at, f"a mask says which elements of an output count, and '{name}' is no output")
        what = f"'mask' of tensor '{name}'"
        masks[name] = formula(family, no_mappings(family, mask, what), what)
    return masks


def _result(family: Family, name: str, fields: Map, keys: Map) -> ResultPlan:
    for key in fields.items:
        if key not in ("shape", "dtype", "mask") and fields.get(key):
            message = f"the call makes '{name}', so only its shape, dtype and mask can be declared"
            raise Invalid(fields.key_at[key], message)
    return ResultPlan(_written_fields(family, name, fields, keys))


def _tensor(family: Family, name: str, at: Location, fields: Map, keys: Map) -> TensorPlan:
    if len(split_names(name, at, "a tensor")) > 1:
        raise Invalid(at, f"'{shorten(name)}' names several tensors; give each its own key")
    planned = _written_fields(family, name, fields, keys)
    if "shape" not in planned and "shape" not in family.names:
        if not _values_have_a_shape(family, fields, planned):
            raise Invalid(at, f"tensor '{name}' has no shape; give it one, or give the entry 'shapes'")
        planned["shape"] = fixed("None", at)
    for key, last_resort in (("shape", ""), ("dtype", "torch.float32"), ("layout", "'contiguous'")):
        if key not in planned:
            choices = ("shape",) if key == "shape" else (f"{key}_{name}", key)
            text = next((axis for axis in choices if axis in family.names), last_resort)
            family.read.add(text)
            planned[key] = fixed(text, at)
    if (grad := fields.scalar("grad")) and grad.value is True and not keys.get("call"):
        raise Invalid(grad.at, "'grad' needs a 'call': a kernel that is launched directly has no backward pass")
    role = _role(name, fields, keys.map("expect"))
    if role is Role.OUT and fields.get("live"):
        raise Invalid(fields.key_at["live"], "an 'out' tensor starts poisoned; 'mask' says which of its elements count")
    return TensorPlan(name, at, role, planned, may_be_in_place=role is Role.OUT and not fields.scalar("role"))


def _values_have_a_shape(family: Family, fields: Map, planned: dict[str, Formula]) -> bool:
    """A constant fills any shape, and `normal()` and its kin need to be told one. Linting judges the yielding ones."""
    values = fields.get("values")
    if values is None or (isinstance(values, Scalar) and not isinstance(values.value, str)):
        return False
    generators = GENERATORS.keys() - {*YIELDING, *family.names}
    return not planned["values"].names & generators


def _role(name: str, fields: Map, expect: Map) -> Role:
    if role := fields.scalar("role"):
        if role.text == Role.SCRATCH and name in expect.items:
            raise Invalid(role.at, f"'{name}' is in expect, so it cannot be scratch, which is unchecked")
        return Role(role.text)
    if name not in expect.items:
        return Role.IN
    return Role.INOUT if fields.get("values") or fields.get("live") else Role.OUT


def _written_fields(family: Family, name: str, fields: Map, keys: Map) -> dict[str, Formula]:
    own_names = {*family.names, *(part for key in keys.map("args").items for part in key.split(", "))}
    rewrites = {
        "dtype": lambda text, at: text if text in own_names else _dtype_source(text, at),
        "layout": lambda text, at: repr(text) if text in LAYOUTS and text not in own_names else text,
    }
    planned = {}
    for key in ("shape", "dtype", "layout", "values", "live", "grad"):
        if node := fields.get(key):
            what = f"'{key}' of tensor '{name}'"
            node = sizes(family, node, what) if key == "shape" else no_mappings(family, node, what)
            planned[key] = formula(family, node, what, rewrites.get(key))
    return planned


def _dtype_source(text: str, at: Location) -> str:
    if dtype := DType.parse(text):
        return f"torch.{dtype}"
    if text in GROUPS:
        raise Invalid(at, f"a tensor has one dtype, and '{text}' is a group; put it in 'dtypes'")
    # torch has more dtypes than the format names, and those pass.
    prefixed = re.fullmatch(r"(?:torch|tl)\.(?!complex|float[48]_|u?int[1-7]$|q|bits)(\w+)", text)
    if prefixed and (match := closest(prefixed[1], DTYPES)):
        raise Invalid(at, f"unknown dtype '{text}'; did you mean '{match}'?")
    return text


def sizes(family: Family, node: Node, what: str) -> Node:
    """A shape or a grid: one whole number is a list of one."""
    for size in as_list(node):
        if not isinstance(size, Scalar):
            family.report(size.at, f"{what} must be one flat list; an expression with ': ' or brackets needs quotes")
        elif not isinstance(size.value, str) and (type(size.value) is not int or size.value < 0):
            family.report(size.at, f"a size in {what} must be a whole number, 0 or more, not {shorten(size.text)}")
    return List(node.at, [node]) if isinstance(node, Scalar) and isinstance(node.value, int) else node


def no_mappings(family: Family, node: Node, what: str) -> Node:
    if isinstance(node, Map):
        family.report(node.at, f"{what} cannot hold a mapping; an expression with ': ' or braces needs quotes")
    elif isinstance(node, List):
        for item in node.items:
            no_mappings(family, item, what)
    return node


def output_mistake(output: str, keys: Map) -> str | None:
    """Why `output` is nothing that could be compared."""
    tensors, has_call = keys.map("tensors"), bool(keys.get("call"))
    if (has_call and is_result(output)) or output in tensors.items:
        return None
    if is_result(output):
        return f"'{shorten(output)}' is what a call returns, and the entry has no 'call'"
    if (name := output.removesuffix(".grad")) in tensors.items:
        grad = tensors.map(name).scalar("grad")
        return None if grad and grad.value is not False else f"'{output}' needs 'grad: true' on tensor '{name}'"
    choices = [*tensors.items, *(["result"] if has_call else [])]
    return (
        f"unknown output '{shorten(output)}'{did_you_mean(output, choices, or_list=True) or '; declare it in tensors'}"
    )
