"""Calls of specrun's generators in a tensor's `values` and `live`: the mistakes that show without running them."""

import ast
from functools import cache, lru_cache
from inspect import Parameter, Signature

from specrun.model.dtypes import DType
from specrun.model.generators import GENERATORS, PACKERS, YIELDING
from specrun.spec.build.family import AxisValues, Family
from specrun.spec.build.plan import Plan
from specrun.spec.build.tensors import TensorPlan
from specrun.spec.lint.names import module_reads, module_scope
from specrun.util.python import called_names
from specrun.util.wording import did_you_mean

_PARAMETERS = GENERATORS | PACKERS
_GIVE_INDICES = ("seqlens", "page_table", "routing")


def check_generators(family: Family, plan: Plan) -> None:
    if (reads := module_reads(plan)) is None:
        return
    for tensor in plan.tensors:
        for key in tensor.fields.keys() & {"values", "live"}:
            for leaf in tensor.fields[key].leaves:
                names = {name for parsed in leaf.parsed for name in parsed.names} & _PARAMETERS.keys()
                if not names or any(formula.table.failed for formula in tensor.fields.values()):
                    continue
                for axes in family.samples([*reads, *leaf.parsed.reads, *tensor.fields["dtype"].table.reads, "dtype"]):
                    if found := _first_mistake(plan, tensor, key, leaf.parsed(axes).text.lstrip("*"), axes):
                        family.report(leaf.locate(found[0]), found[1])
                        break


def _first_mistake(plan: Plan, tensor: TensorPlan, key: str, text: str, axes: AxisValues) -> tuple[str, str] | None:
    """The generator's name, and what is wrong."""
    scope, args = module_scope(plan, axes), {name for names, _ in plan.args for name in names}
    hidden = {*axes, *args, *(YIELDING if scope is None else YIELDING & scope)}
    called, nodes = called_names(text) & _PARAMETERS.keys() - hidden, _nodes(text)
    for node in nodes:
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name) or node.func.id not in called:
            continue
        name = node.func.id
        if any(other.name == name for other in plan.tensors if other is not tensor):
            return name, f"the tensor '{name}' hides the function of that name; rename it, and pass it on as an arg"
        if name in GENERATORS and tensor.fields["shape"](axes).text == "None" and key == "values":
            return name, f"tensor '{tensor.name}' has no shape, and {name}() needs one"
        if mistake := _wrong_arguments(name, node):
            return name, mistake
        if node is nodes[0] and key == "values" and (mistake := _wrong_dtype(name, tensor, axes)):
            return name, mistake
    return None


@lru_cache(maxsize=256)
def _nodes(text: str) -> list[ast.AST]:
    """The root comes first. Many cases share one text."""
    return list(ast.walk(ast.parse(text, mode="eval").body))


def _wrong_arguments(name: str, call: ast.Call) -> str | None:
    keywords = [keyword.arg for keyword in call.keywords]
    if None in keywords or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    signature, usage = _signature(name), f"{name}({_PARAMETERS[name]})"
    for keyword in filter(None, keywords):
        if keyword not in signature.parameters:
            return f"{usage} has no parameter '{keyword}'{did_you_mean(keyword, list(signature.parameters))}"
    try:
        signature.bind(*call.args, **dict.fromkeys(filter(None, keywords)))
    except TypeError as error:
        return f"{usage}: {error}"
    return None


def _wrong_dtype(name: str, tensor: TensorPlan, axes: AxisValues) -> str | None:
    """A tensor that names no dtype gets that of the entry's floats."""
    written = tensor.fields["dtype"](axes)
    dtype = axes.get(written.text) or DType.parse(written.text)
    is_a_float = isinstance(dtype, DType) and dtype.is_floating_point
    if is_a_float and name in _GIVE_INDICES:
        return f"{name}() gives integers, and tensor '{tensor.name}' is {dtype}; give it a dtype such as int32"
    if is_a_float and name == "pack4" and dtype != "float4_e2m1fn_x2":
        return f"pack4() gives packed bits, and tensor '{tensor.name}' is {dtype}; give it a dtype such as uint8"
    return None


@cache
def _signature(name: str) -> Signature:
    function = ast.parse(f"lambda {_PARAMETERS[name]}: 0", mode="eval").body
    assert isinstance(function, ast.Lambda)
    names = [each.arg for each in function.args.args]
    defaults = [Parameter.empty] * (len(names) - len(function.args.defaults)) + function.args.defaults
    pairs = zip(names, defaults, strict=True)
    return Signature([Parameter(each, Parameter.POSITIONAL_OR_KEYWORD, default=default) for each, default in pairs])
