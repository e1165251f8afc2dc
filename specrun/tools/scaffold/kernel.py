"""An entry for a kernel in a Python file. What its source cannot tell is left as TODO, which does not validate."""

import ast
import os
from pathlib import Path

from specrun.model.location import Location, display_path
from specrun.spec.build.syntax import PARSE_ERRORS, syntax_problem
from specrun.spec.files import read_bytes
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tools.scaffold import SIZES_REMARK, indented, quoted, size_axes, size_ranges, vary_lines
from specrun.tools.scaffold.signature import Parameter, Use, parameters_of
from specrun.util.errors import CommandError
from specrun.util.wording import did_you_mean

_BLOCK = 128
_TUNED_BLOCK = 1024  # one past it is also one past a multiple of every smaller power of two


def kernel_entry(file: Path, name: str, folder: Path) -> tuple[str, list[str]]:
    """The kernel's name, and the entry's other lines. `folder` will hold the spec."""
    module = _parsed(file)
    function = _function(module, name, file)
    parameters = parameters_of(function, module)
    pointers = [one for one in parameters if one.use in (Use.INPUT, Use.OUTPUT, Use.UPDATED)]
    sizes, blocks, tuned = (_named(parameters, use) for use in (Use.SIZE, Use.BLOCK, Use.TUNED))
    outputs = [one.name for one in pointers if one.use is not Use.INPUT]
    hint = f"# the right value, in torch, from {', '.join(_named(pointers, Use.INPUT)) or 'the args'}"
    axes, block = sizes or ["size"], _TUNED_BLOCK if tuned else _BLOCK
    return function.name, [
        f"kernel: {quoted(f'{Path(os.path.relpath(file, folder)).as_posix()}:{function.name}')}",
        *(["dtypes: [float16, float32]"] if pointers else []),
        *indented("matrix", [SIZES_REMARK, size_axes(axes, block)]),
        *vary_lines(size_ranges(axes, block)),
        *indented("tensors", [_tensor(pointer, sizes) for pointer in pointers]),
        *indented("args", [line for parameter in parameters if (line := _arg(parameter, pointers))]),
        _grid(sizes, blocks, [one for one in tuned if "block" in one.lower()]),
        *indented("expect", [f"{output}: {PLACEHOLDER}  {hint}" for output in outputs]),
        *([] if outputs else [f"assert: {PLACEHOLDER}  # or give 'expect', with the right value of each output"]),
    ]


def _parsed(file: Path) -> ast.Module:
    if file.suffix != ".py":
        raise CommandError(f"'{file.name}' is not a .py file; name the file that defines the kernel")
    data = read_bytes(file)
    try:
        return ast.parse(data)
    except PARSE_ERRORS as error:
        raise syntax_problem(error, lambda line, offset: Location(str(file), line, offset + 1), "the file") from None


def _function(module: ast.Module, name: str, file: Path) -> ast.FunctionDef:
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    kernels = [key for key, node in functions.items() if "jit" in " ".join(map(ast.unparse, node.decorator_list))]
    if name in kernels or (not name and len(kernels) == 1):
        return functions[name or kernels[0]]
    if name in functions:
        raise CommandError(f"'{name}' is not under @triton.jit; test a Python function with 'call'")
    what = f"has no kernel '{name}'" if name else "needs ':KERNEL' after it" if kernels else "has no kernel"
    raise CommandError(f"{display_path(file)} {what}{did_you_mean(name, kernels, or_list=True)}")


def _named(parameters: list[Parameter], use: Use) -> list[str]:
    return [parameter.name for parameter in parameters if parameter.use is use]


def _tensor(pointer: Parameter, sizes: list[str]) -> str:
    values = ", values: normal()" if pointer.use is Use.UPDATED else ""
    if len(sizes) == 1:
        return f"{pointer.name}: {{shape: [{sizes[0]}]{values}}}"
    return f"{pointer.name}: {{shape: {PLACEHOLDER}{values}}}  # such as [{', '.join(sizes[:2] or ['size'])}]"


def _arg(parameter: Parameter, pointers: list[Parameter]) -> str | None:
    if parameter.use is Use.BLOCK:
        return f"{parameter.name}: {_BLOCK}"
    if parameter.has_default or parameter.use not in (Use.STRIDE, Use.OTHER):
        return None
    hint = f"  # such as {pointers[0].name}.stride(0)" if parameter.use is Use.STRIDE and pointers else ""
    return f"{parameter.name}: {PLACEHOLDER}{hint}"


def _grid(sizes: list[str], blocks: list[str], tuned_blocks: list[str]) -> str:
    size = sizes[0] if sizes else "size"
    if tuned_blocks:
        grid = f"\"lambda meta: (triton.cdiv({size}, meta['{tuned_blocks[0]}']),)\""
    else:
        grid = f'["triton.cdiv({size}, {blocks[0]})"]' if blocks else f"[{size}]"
    is_plain = len(sizes) == 1 and len(blocks + tuned_blocks) == 1
    return f"grid: {grid}" if is_plain else f"grid: {PLACEHOLDER}  # such as {grid}"
