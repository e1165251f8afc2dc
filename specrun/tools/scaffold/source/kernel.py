"""A kernel's parameters, decorators and body, read together."""

import ast
import re
from dataclasses import dataclass, field

from specrun.dataflow.flow import Dataflow
from specrun.dataflow.functions import arguments_of, defaults_of, in_module, is_constant
from specrun.dataflow.reader import dataflow_of
from specrun.tools.scaffold.source.indices import BLOCK_NAME

SIZE_NAME = re.compile(r"(?i)[mnkdhl]|(n|num)_\w+|\w*(numel|size|len|length|elements|rows|cols|dim)")
_POWER_OF_TWO = re.compile(r"lambda (\w+): (?:triton\.)?next_power_of_2\(\1\['(\w+)'\]\)")


@dataclass
class Supplied:
    """The parameters that `triton.autotune` and `triton.heuristics` give."""

    values: dict[str, list[ast.expr]] = field(default_factory=dict)  # all that are written for each parameter
    zeroed: set[str] = field(default_factory=set)  # by `reset_to_zero`
    is_open: bool = False  # the configs lie elsewhere, so any constant may be among them

    def numbers(self, name: str) -> list[int]:
        """Empty unless each value is written as a number."""
        values = self.values.get(name, [])
        numbers = [each.value for each in values if isinstance(each, ast.Constant) and isinstance(each.value, int)]
        return numbers if len(numbers) == len(values) else []

    def spans(self, block: str, size: str) -> bool:
        """Whether a heuristic makes the block the next power of two of the size."""
        matches = [_POWER_OF_TWO.fullmatch(ast.unparse(each)) for each in self.values.get(block, [])]
        return bool(matches) and all(match and match[2] == size for match in matches)


@dataclass(frozen=True)
class ReadKernel:
    function: ast.FunctionDef
    flow: Dataflow
    supplied: Supplied

    @staticmethod
    def read(function: ast.FunctionDef, module: ast.Module) -> "ReadKernel":
        return ReadKernel(function, dataflow_of(in_module(function, module)), supplied_to(function, module))

    @property
    def parameters(self) -> list[str]:
        return [argument.arg for argument in arguments_of(self.function)]

    @property
    def constants(self) -> list[str]:
        return [argument.arg for argument in arguments_of(self.function) if is_constant(argument)]

    @property
    def required(self) -> list[str]:
        """Those that neither a default nor a decorator gives."""
        given = {*defaults_of(self.function), *self.supplied.values}
        return [name for name in self.parameters if name not in given]

    @property
    def pointers(self) -> list[str]:
        return [name for name in self.parameters if self.flow.of(name) or name.lower().endswith("ptr")]

    @property
    def unused(self) -> list[str]:
        used = {node.id for each in self.function.body for node in ast.walk(each) if isinstance(node, ast.Name)}
        return [name for name in self.required if name not in used]

    def may_be_tuned(self, name: str) -> bool:
        return name in self.supplied.values or (self.supplied.is_open and name in self.constants)

    def stride_of(self, name: str) -> str | None:
        """A guess such as `x.stride(1)`, from the addresses that the parameter has a part in."""
        for pointer in self.pointers:
            strides = [each for each in self.parameters if each in self.flow.multipliers(pointer)]
            strides = [each for each in strides if "stride" in each.lower() or not _is_a_count(each)]
            if name in strides:
                return f"{pointer}.stride({strides.index(name)})"
        return None


def _is_a_count(name: str) -> bool:
    return bool(SIZE_NAME.fullmatch(name) or BLOCK_NAME.fullmatch(name))


def is_kernel(function: ast.FunctionDef) -> bool:
    return any(_name(decorator).endswith("jit") for decorator in function.decorator_list)


def supplied_to(function: ast.FunctionDef, module: ast.Module) -> Supplied:
    supplied = Supplied()
    for decorator in function.decorator_list:
        if _name(decorator).endswith("jit"):
            continue
        given, named = (decorator.args, decorator.keywords) if isinstance(decorator, ast.Call) else ([], [])
        tables = [*given[:1], *(each.value for each in named if each.arg in ("configs", "values"))]
        mappings = [
            pairs for table in tables for node in _reached(table, module) if (pairs := _pairs(node)) is not None
        ]
        for name, value in (pair for pairs in mappings for pair in pairs):
            supplied.values.setdefault(name, []).append(value)
        keys = {name for pairs in mappings for name, _ in pairs}
        is_foreign = keys and keys.isdisjoint({"num_warps", "num_stages", *(each.arg for each in function.args.args)})
        supplied.is_open |= not mappings or bool(is_foreign) or "" in keys
        for zeroed in (each.value for each in named if each.arg == "reset_to_zero"):
            supplied.zeroed |= {str(each.value) for each in ast.walk(zeroed) if isinstance(each, ast.Constant)}
    supplied.values.pop("", None)
    return supplied


def _name(decorator: ast.expr) -> str:
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)


def _reached(value: ast.expr, module: ast.Module) -> list[ast.AST]:
    """The value, and the top-level values and functions that it names, directly or not."""
    defined: dict[str, ast.AST] = {}
    for statement in module.body:
        match statement:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                defined[name] = statement
    nodes = list(ast.walk(value))
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in defined:
            nodes += ast.walk(defined.pop(node.id))
    return nodes


def _pairs(node: ast.AST) -> list[tuple[str, ast.expr]] | None:
    """Of a mapping. A key that is not written out is empty."""
    match node:
        case ast.Dict(keys, values):
            names = [str(key.value) if isinstance(key, ast.Constant) else "" for key in keys]
            return list(zip(names, values, strict=True))
        case ast.Call(ast.Name("dict"), given, named):
            return [*(("", each) for each in given), *((each.arg or "", each.value) for each in named)]
        case ast.DictComp(_, value):
            return [("", value)]
    return None
