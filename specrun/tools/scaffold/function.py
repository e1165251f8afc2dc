"""An entry that calls a Python function. Sizes and dtypes come from its kernel, if it launches just one.

That takes a reading of the function too, which must be seen to hand its tensors to the kernel as they are.
"""

import ast
import builtins
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from specrun.dataflow.functions import arguments_of, defaults_of
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.spec.yaml.writer import Block, Remarked
from specrun.tools.scaffold.entry import axis_keys, dtype_keys, expect_keys, section, tensor_fields, to_do
from specrun.tools.scaffold.source.contents import dtypes_of, fields_of, gathered_size
from specrun.tools.scaffold.source.kernel import SIZE_NAME, ReadKernel, is_kernel
from specrun.tools.scaffold.source.shapes import Shapes, text_of
from specrun.tools.scaffold.source.sizes import Axis, ChosenSizes
from specrun.util.python import FORM_AND_STRIDES

_OF_A_TENSOR = (
    *FORM_AND_STRIDES,
    "device",
    "contiguous",
    "is_contiguous",
    "is_cuda",
    "view",
    "reshape",
    "T",
    "t",
    "to",
)
_TAKE_SIZES = ("range", "cdiv", "next_power_of_2", "empty", "zeros", "ones", "arange", "new_empty", "new_zeros")
_SCALAR_NAME = re.compile(r"(?i)eps\w*|alpha|beta|p|seed|axis|\w*scale|causal|activation|reduction|(is|has|use)_\w+")


class Tensor(NamedTuple):
    shape: list[str]


class WrittenLaunch(NamedTuple):
    kernel: ReadKernel
    arguments: dict[str, ast.expr]


def launches_in(function: ast.FunctionDef, module: ast.Module) -> Iterator[WrittenLaunch]:
    kernels = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef) and is_kernel(node)}
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Subscript(ast.Name(name)), given, keywords) if name in kernels:
                kernel = ReadKernel.read(kernels[name], module)
                plain = next((at for at, each in enumerate(given) if isinstance(each, ast.Starred)), len(given))
                arguments = dict(zip(kernel.parameters, given[:plain], strict=False))
                yield WrittenLaunch(kernel, arguments | {each.arg: each.value for each in keywords if each.arg})


class Variables:
    """The function's variables, if its tensors have these shapes. A size is the name of its axis; None is unknown."""

    def __init__(self, function: ast.FunctionDef, shapes: dict[str, list[str]]) -> None:
        self.names: dict[str, object] = {name: Tensor(shape) for name, shape in shapes.items()}
        self.fits = True  # no size or stride is asked for that such a tensor lacks
        self.demands: list[str] = []  # what it checks, and those tensors may not meet
        for statement in function.body:
            self._run(statement)

    def _run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([target], value):
                self._assign(target, self.value(value))
            case ast.Assert(test):
                self.demands += [] if self.value(test) is True else [f"assert {ast.unparse(test)}"]
            case ast.If(test, [ast.Raise()], []):
                self.demands += [] if self.value(test) is False else [f"if {ast.unparse(test)}: raise"]
            case ast.With(_, body):
                for each in body:
                    self._run(each)
            case _:
                for node in ast.walk(statement):
                    if isinstance(node, ast.Assert | ast.Raise):
                        self.demands.append(ast.unparse(node))
                    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        self.names[node.id] = None
                    elif isinstance(node, ast.Call | ast.Subscript):
                        self.value(node)

    def _assign(self, target: ast.expr, value: object) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self.names[ast.unparse(target)] = value
            return
        items = value if isinstance(value, list) else [None] * len(target.elts)
        self.fits &= len(items) == len(target.elts)
        for each, item in zip(target.elts, items, strict=False):
            self._assign(each, item)

    def value(self, node: ast.expr) -> object:
        match node:
            case ast.Name(name):
                return self.names.get(name)
            case ast.Constant(int(number)):
                return number
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
            case ast.UnaryOp(ast.Not(), operand) if isinstance(truth := self.value(operand), bool):
                return not truth
            case ast.Tuple(items) | ast.List(items):
                return list(map(self.value, items))
            case ast.BoolOp(ast.And(), items):
                return all(self.value(item) is True for item in items) or None
            case ast.Compare(left, operators, rest) if len({type(each) for each in operators}) == 1:
                first, *others = map(self.value, (left, *rest))
                is_same = first == "device" or (_is_known(first) and all(other == first for other in others))
                return {ast.Eq: True, ast.NotEq: False}.get(type(operators[0])) if is_same else None
            case ast.Subscript(owner, index) if isinstance(sizes := self.value(owner), list):
                return self._item(sizes, self.value(index))
            case ast.Attribute(owner, name) if isinstance(tensor := self.value(owner), Tensor):
                return self._member(tensor, name, [])
            case ast.Call(ast.Attribute(owner, name), given) if isinstance(tensor := self.value(owner), Tensor):
                return self._member(tensor, name, list(map(self.value, given)))
            case ast.Call(function, given):
                return self._call(function, list(map(self.value, given)), node)
        return None

    def _call(self, function: ast.expr, given: list[object], node: ast.expr) -> object:
        name = ast.unparse(function).rpartition(".")[2]
        if name == "next_power_of_2" and given:
            return f"triton.next_power_of_2({given[0]})"
        if name.endswith("_like") and given:
            return given[0]
        if name == "len" and given and isinstance(given[0], list):
            return len(given[0])
        is_own = isinstance(function, ast.Name) and not hasattr(builtins, name)
        if is_own and any(isinstance(each, Tensor) for each in given):  # it may check them
            self.demands.append(ast.unparse(node))
        return None

    def _member(self, tensor: Tensor, name: str, given: list[object]) -> object:
        rank = len(tensor.shape)
        match name, given:
            case "shape" | "size", []:
                return tensor.shape
            case "size" | "stride", [index]:
                strides = [*[None] * (rank - 1), 1][:rank]
                return self._item([*(tensor.shape if name == "size" else strides)], index)
            case "numel", []:
                return " * ".join(tensor.shape)
            case "ndim" | "dim", []:
                return rank
            case "is_cuda" | "is_contiguous", []:
                return True
            case "device" | "dtype", []:
                return name
            case "contiguous" | "clone", []:
                return tensor
            case "view" | "reshape", [-1, *rest] if rest == tensor.shape[1:]:
                return tensor
        return None

    def _item(self, items: list[object], index: object) -> object:
        if not isinstance(index, int):
            return None
        self.fits &= -len(items) <= index < len(items)
        return items[index] if -len(items) <= index < len(items) else None


def _is_known(value: object) -> bool:
    return all(map(_is_known, value)) if isinstance(value, list) else value is not None


@dataclass
class _Told:
    """What the kernel tells of the function's tensors."""

    shapes: dict[str, list[str]] = field(default_factory=dict)
    fields: dict[str, tuple[dict[str, str], str]] = field(default_factory=dict)
    axes: dict[str, Axis] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    dtypes: list[str] | None = None


def function_entry(function: ast.FunctionDef, module: ast.Module) -> Block:
    """The entry's keys after `name` and `kernel`."""
    launches = list(launches_in(function, module))
    required = [argument for argument in arguments_of(function) if argument.arg not in defaults_of(function)]
    kinds = {argument.arg: _is_a_tensor(argument, function, launches) for argument in required}
    tensors = [name for name, is_a_tensor in kinds.items() if is_a_tensor is not False]
    scalars = [argument.arg for argument in required if argument.arg not in tensors]
    told = _told(function, launches[0], tensors) if len(launches) == 1 else _Told()
    changed = [name for name in tensors if any(_is_written(name, launch) for launch in launches)]
    returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
    by_name = {argument.arg for argument in function.args.kwonlyargs}
    given = [f"{each.arg}={each.arg}" if each.arg in by_name else each.arg for each in required]
    args = {name: to_do(doubt) for name, doubt in (dict.fromkeys(scalars, "") | told.doubts).items()}
    lacks_a_dtype = any("dtype" not in fields for fields, _ in told.fields.values())
    declared = {
        name: _tensor(name, told, function, is_changed=name in changed, is_sure=bool(kinds[name])) for name in tensors
    }
    unchanged = [name for name in tensors if name not in changed]
    return Block(
        {
            **dtype_keys(told.dtypes if lacks_a_dtype else None),
            **axis_keys(told.axes),
            **section("tensors", declared),
            **section("args", args),
            "call": f"{function.name}({', '.join(given)})",
            **expect_keys([*(["result"] if returns else []), *changed], unchanged),
        }
    )


def _passed_as(name: str, launch: WrittenLaunch) -> list[str]:
    return [key for key, node in launch.arguments.items() if ast.unparse(node) in (name, f"{name}.contiguous()")]


def _is_written(name: str, launch: WrittenLaunch) -> bool:
    return any(map(launch.kernel.flow.writes, _passed_as(name, launch)))


def _is_a_tensor(argument: ast.arg, function: ast.FunctionDef, launches: list[WrittenLaunch]) -> bool | None:
    """None if the source does not tell."""
    name = argument.arg
    if argument.annotation:
        return "tensor" in ast.unparse(argument.annotation).lower()
    if uses := [key in launch.kernel.pointers for launch in launches for key in _passed_as(name, launch)]:
        return any(uses)
    for node in ast.walk(function):
        match node:
            case ast.Attribute(ast.Name(owner), member) if owner == name and member in _OF_A_TENSOR:
                return True
            case ast.Call(called, given) if name in map(ast.unparse, given):
                if ast.unparse(called).endswith("_like"):
                    return True
                if ast.unparse(called).rpartition(".")[2] in _TAKE_SIZES:
                    return False
    is_a_size = SIZE_NAME.fullmatch(name) and len(name) > 1  # `k` may be attention's keys
    return False if is_a_size or _SCALAR_NAME.fullmatch(name) else None


def _tensor(name: str, told: _Told, function: ast.FunctionDef, *, is_changed: bool, is_sure: bool) -> Remarked:
    """The kernel tells nothing of the dtype of a tensor that is not seen to reach it."""
    fields, remark = told.fields.get(name, ({"role": "inout"} if is_changed else {}, ""))
    dtype = {} if told.dtypes and name in told.fields else {"dtype": PLACEHOLDER}
    hint = "" if name in told.shapes else _shape_hint(name, function)
    doubt = "" if is_sure else "if it is no tensor, move it to 'args'"
    return tensor_fields(told.shapes.get(name), dtype | fields, [hint, remark, doubt])


def _shape_hint(name: str, function: ast.FunctionDef) -> str:
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Tuple(sizes)], value) if ast.unparse(value) in (f"{name}.shape", f"{name}.size()"):
                return f"the function calls its sizes {', '.join(map(ast.unparse, sizes))}"
    return ""


def _told(function: ast.FunctionDef, launch: WrittenLaunch, tensors: list[str]) -> _Told:
    """The function is read as if each tensor had the shape that the kernel wants; then all must agree."""
    shapes, arguments = Shapes(launch.kernel), launch.arguments
    wanted = {pointer: [text_of(size) for size in shape] for pointer, shape in shapes.shapes.items()}
    pointers = {name: pointer for name in tensors for pointer in _reaching(name, function, launch)}
    told = _Told(fields={name: _fields(pointer, shapes, set()) for name, pointer in pointers.items()})
    assumed = {name: wanted[pointer] for name, pointer in pointers.items() if pointer in wanted}
    variables = Variables(function, assumed)
    given = {name: variables.value(node) for name, node in arguments.items()}
    told.dtypes = _dtypes(function, launch, variables.demands)
    sizes = ChosenSizes(shapes, {name: value for name, value in given.items() if isinstance(value, int)})
    used = {size for shape in assumed.values() for size in shape if not size.isdecimal()}
    is_passed_on = all(given[pointer] == Tensor(wanted[pointer]) for pointer in map(pointers.get, assumed) if pointer)
    sizes_agree = all(given.get(size, size) == size and size.isidentifier() for size in used)
    if (
        not variables.fits
        or not is_passed_on
        or not sizes_agree
        or used & {*(each.arg for each in arguments_of(function))}
    ):
        return told
    told.shapes = assumed
    told.doubts = {size: doubt for size in sorted(used) if (doubt := _doubt(size, sizes, given, variables.demands))}
    told.axes = {name: axis for name, axis in sizes.axes.items() if name in used and name not in told.doubts}
    told.fields = {name: _fields(pointer, shapes, used) for name, pointer in pointers.items()}
    return told


def _doubt(size: str, sizes: ChosenSizes, given: dict[str, object], demands: list[str]) -> str | None:
    for demand in demands:
        if "dtype" not in demand or " and " in demand:
            return f"mind `{demand}`"
    for block, value in sizes.blocks.items():
        if sizes.spanned.get(block) == size and given.get(block) != value:
            return f"it must fit in the {block} that the function gives"
    has_steps = size in sizes.axes and sizes.axes[size].values[0] != 1
    return "the kernel takes only some sizes" if has_steps else sizes.doubts.get(size)


def _reaching(name: str, function: ast.FunctionDef, launch: WrittenLaunch) -> list[str]:
    """The pointers that get the tensor, or a variable that is a view of it."""
    views = [name]
    for node in ast.walk(function):
        match node:
            case ast.Assign(
                [ast.Name(view)], ast.Call(ast.Attribute(ast.Name(owner), "view" | "reshape" | "contiguous"))
            ):
                views += [view] if owner in views else []
    return [key for view in views for key in _passed_as(view, launch) if key in launch.kernel.pointers]


def _fields(pointer: str, shapes: Shapes, known_sizes: set[str]) -> tuple[dict[str, str], str]:
    """Indices need the size of what they index, which the entry may not have."""
    fields, remark = fields_of(pointer, shapes)
    if (size := gathered_size(pointer, shapes)) and size.isidentifier() and size not in known_sizes:
        return fields | {"values": PLACEHOLDER}, "its values are indices"
    return fields, remark


def _dtypes(function: ast.FunctionDef, launch: WrittenLaunch, demands: list[str]) -> list[str] | None:
    """A result must have the dtype of its reference, so a dtype that the function names is the only one."""
    named = set(re.findall(r"\btorch\.(b?float\w*|half|double)\b", ast.unparse(function)))
    if any(access.operation.startswith("atomic") for access in launch.kernel.flow.accesses):
        named.add("float32")
    if any("dtype" in demand for demand in demands):
        return None
    return [dtype for dtype in dtypes_of(launch.kernel) or () if named <= {dtype}] or None
