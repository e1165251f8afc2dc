"""An entry that calls a Python function. Sizes and dtypes come from its kernel, if it launches just one."""

import ast
import re
from dataclasses import dataclass, field

from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tools.scaffold import indented
from specrun.tools.scaffold.entry import TF32_LINES, axis_lines, dtype_lines, expect_lines, tensor_line, to_do
from specrun.tools.scaffold.source.contents import dtypes_of, fields_of
from specrun.tools.scaffold.source.kernel import SIZE_NAME
from specrun.tools.scaffold.source.shapes import Shapes, text_of
from specrun.tools.scaffold.source.sizes import Axis, Sizes
from specrun.tools.scaffold.source.statements import arguments_of, defaults_of
from specrun.tools.scaffold.source.wrapper import Launch, Tensor, Wrapper, launches_in

_SCALAR_NAME = re.compile(r"(?i)eps\w*|alpha|beta|p|seed|axis|\w*scale|causal|activation|reduction|(is|has|use)_\w+")
_NEEDS_A_GPU = re.compile(r"is_cuda|'cuda|\.cuda\b")
_SKIP_WITHOUT_A_GPU = "skip: {when: gpus == 0, reason: the function asks for a GPU}"


@dataclass
class _Told:
    """What the kernel tells of the function's tensors."""

    shapes: dict[str, list[str]] = field(default_factory=dict)
    fields: dict[str, tuple[dict[str, str], str]] = field(default_factory=dict)
    axes: dict[str, Axis] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    dtypes: list[str] | None = None


def function_entry(function: ast.FunctionDef, module: ast.Module) -> list[str]:
    """The entry's lines after `name` and `kernel`."""
    launches = list(launches_in(function, module))
    required = [argument for argument in arguments_of(function) if argument.arg not in defaults_of(function)]
    tensors = [argument.arg for argument in required if _is_a_tensor(argument, launches)]
    scalars = [argument.arg for argument in required if argument.arg not in tensors]
    told = _told(function, launches[0], tensors) if len(launches) == 1 else _Told()
    changed = [name for name in tensors if any(_is_written(name, launch) for launch in launches)]
    returns = any(isinstance(node, ast.Return) and node.value for node in ast.walk(function))
    by_name = {argument.arg for argument in function.args.kwonlyargs}
    given = [f"{each.arg}={each.arg}" if each.arg in by_name else each.arg for each in required]
    args = [to_do(name, doubt) for name, doubt in (dict.fromkeys(scalars, "") | told.doubts).items()]
    is_tf32 = told.dtypes == ["float32"] and launches[0].kernel.reading.may_use_tf32
    return [
        *dtype_lines(
            told.dtypes if any("dtype" not in told.fields.get(name, ({}, ""))[0] for name in tensors) else None
        ),
        *axis_lines(told.axes),
        *indented("tensors", [_tensor(name, told, function, name in changed) for name in tensors]),
        *indented("args", args),
        f"call: {function.name}({', '.join(given)})",
        *expect_lines([*(["result"] if returns else []), *changed], [name for name in tensors if name not in changed]),
        *(TF32_LINES if is_tf32 else []),
        *([_SKIP_WITHOUT_A_GPU] if _NEEDS_A_GPU.search(ast.unparse(function)) else []),
    ]


def _passed_as(name: str, launch: Launch) -> list[str]:
    return [key for key, node in launch.arguments.items() if ast.unparse(node) in (name, f"{name}.contiguous()")]


def _is_written(name: str, launch: Launch) -> bool:
    return any(map(launch.kernel.reading.writes, _passed_as(name, launch)))


def _is_a_tensor(argument: ast.arg, launches: list[Launch]) -> bool:
    if argument.annotation:
        return "tensor" in ast.unparse(argument.annotation).lower()
    uses = [key in launch.kernel.pointers for launch in launches for key in _passed_as(argument.arg, launch)]
    if uses:
        return any(uses)
    is_a_size = SIZE_NAME.fullmatch(argument.arg) and len(argument.arg) > 1  # `k` may be attention's keys
    return not is_a_size and not _SCALAR_NAME.fullmatch(argument.arg)


def _tensor(name: str, told: _Told, function: ast.FunctionDef, is_changed: bool) -> str:
    fields, remark = told.fields.get(name, ({"values": "normal()"} if is_changed else {}, ""))
    dtype = {} if told.dtypes else {"dtype": PLACEHOLDER}
    hint = "" if name in told.shapes else _shape_hint(name, function)
    return tensor_line(name, told.shapes.get(name), dtype | fields, [hint, remark])


def _shape_hint(name: str, function: ast.FunctionDef) -> str:
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Tuple(sizes)], value) if ast.unparse(value) in (f"{name}.shape", f"{name}.size()"):
                return f"the function calls its sizes {', '.join(map(ast.unparse, sizes))}"
    return ""


def _told(function: ast.FunctionDef, launch: Launch, tensors: list[str]) -> _Told:
    """The function is read as if each tensor had the shape that the kernel wants; then all must agree."""
    shapes, arguments = Shapes(launch.kernel), launch.arguments
    wanted = {pointer: [text_of(size) for size in shape] for pointer, shape in shapes.shapes.items()}
    pointers = {name: pointer for name in tensors for pointer in _reaching(name, function, launch)}
    told = _Told(fields={name: fields_of(pointer, shapes) for name, pointer in pointers.items()})
    assumed = {name: wanted[pointer] for name, pointer in pointers.items() if pointer in wanted}
    wrapper = Wrapper(function, assumed)
    given = {name: wrapper.value(node) for name, node in arguments.items()}
    told.dtypes = _dtypes(function, launch, wrapper.demands)
    sizes = Sizes(shapes, {name: value for name, value in given.items() if isinstance(value, int)})
    used = {size for shape in assumed.values() for size in shape if not size.isdecimal()}
    is_passed_on = all(given[pointer] == Tensor(wanted[pointer]) for pointer in map(pointers.get, assumed) if pointer)
    sizes_agree = all(given.get(size, size) == size and size.isidentifier() for size in used)
    if (
        not wrapper.fits
        or not is_passed_on
        or not sizes_agree
        or used & {*(each.arg for each in arguments_of(function))}
    ):
        told.fields = {name: _without_sizes(*fields) for name, fields in told.fields.items()}
        return told
    told.shapes = assumed
    told.doubts = {size: doubt for size in sorted(used) if (doubt := _doubt(size, sizes, given, wrapper.demands))}
    told.axes = {name: axis for name, axis in sizes.axes.items() if name in used and name not in told.doubts}
    told.fields = {name: _without_sizes(*each, known=used) for name, each in told.fields.items()}
    return told


def _doubt(size: str, sizes: Sizes, given: dict[str, object], demands: list[str]) -> str | None:
    for demand in demands:
        if "dtype" not in demand or " and " in demand:
            return f"mind `{demand}`"
    for block, value in sizes.blocks.items():
        if f"({size})" in value and given.get(block) != value:
            return f"it must fit in the {block} that the function gives"
    has_steps = size in sizes.axes and sizes.axes[size].values[0] != 1
    return "the kernel takes only some sizes" if has_steps else sizes.doubts.get(size)


def _reaching(name: str, function: ast.FunctionDef, launch: Launch) -> list[str]:
    """The pointers that get the tensor, or a variable that is a view of it."""
    views = [name]
    for node in ast.walk(function):
        match node:
            case ast.Assign(
                [ast.Name(view)], ast.Call(ast.Attribute(ast.Name(owner), "view" | "reshape" | "contiguous"))
            ):
                views += [view] if owner in views else []
    return [key for view in views for key in _passed_as(view, launch) if key in launch.kernel.pointers]


def _without_sizes(fields: dict[str, str], remark: str, known: set[str] | None = None) -> tuple[dict[str, str], str]:
    """Indices need the size of what they index, which the entry may not have."""
    needed = re.fullmatch(r"integers\(0, ([^\W\d]\w*)\)", fields.get("values", ""))
    if needed and needed[1] not in (known or ()):
        return fields | {"values": PLACEHOLDER}, "its values are indices"
    return fields, remark


def _dtypes(function: ast.FunctionDef, launch: Launch, demands: list[str]) -> list[str] | None:
    """A result must have the dtype of its reference, so a dtype that the function names is the only one."""
    named = set(re.findall(r"\btorch\.(b?float\w*|half|double)\b", ast.unparse(function)))
    if any(access.operation.startswith("atomic") for access in launch.kernel.reading.accesses):
        named.add("float32")
    if any("dtype" in demand for demand in demands):
        return None
    return [dtype for dtype in dtypes_of(launch.kernel) or () if named <= {dtype}] or None
