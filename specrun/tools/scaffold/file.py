"""Finds the kernel or the function that a command names in a Python file, which is read and never imported."""

import ast
import os
from pathlib import Path

from specrun.model.location import Location, display_path
from specrun.spec.build.syntax import PARSE_ERRORS, syntax_problem
from specrun.spec.files import read_bytes
from specrun.tools.scaffold import quoted
from specrun.tools.scaffold.function import function_entry
from specrun.tools.scaffold.kernel import kernel_entry
from specrun.tools.scaffold.source.decorators import is_kernel
from specrun.tools.scaffold.source.kernel import Kernel
from specrun.util.errors import CommandError
from specrun.util.wording import did_you_mean


def file_entry(file: Path, name: str, folder: Path) -> tuple[str, list[str]]:
    """The entry's name, and its other lines. `folder` will hold the spec."""
    module = _parsed(file)
    function = _function(module, name, file)
    lines = kernel_entry(Kernel.read(function, module)) if is_kernel(function) else function_entry(function, module)
    return function.name, [kernel_line(file, function.name, folder), *lines]


def kernel_line(file: Path, name: str, folder: Path) -> str:
    return f"kernel: {quoted(f'{Path(os.path.relpath(file, folder)).as_posix()}:{name}')}"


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
    obvious = [key for key, node in functions.items() if is_kernel(node)] or list(functions)
    if name in functions or (not name and len(obvious) == 1):
        return functions[name or obvious[0]]
    if not functions:
        raise CommandError(f"{display_path(file)} has no kernel or function at its top level")
    what = f"has no kernel or function '{name}'" if name else "needs ':NAME' after it"
    raise CommandError(f"{display_path(file)} {what}{did_you_mean(name, functions, or_list=True)}")
