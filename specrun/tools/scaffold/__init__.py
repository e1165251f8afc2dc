"""What `specrun new` writes. A kernel or a function is found in its Python file, which is read and never imported."""

import ast
import os
from pathlib import Path

from specrun.model.location import Location, display_path
from specrun.spec.build.syntax import PARSE_ERRORS, syntax_problem
from specrun.spec.files import read_bytes
from specrun.spec.jinja.rendering import has_jinja
from specrun.spec.yaml.writer import Block
from specrun.tools.scaffold.function import function_entry
from specrun.tools.scaffold.kernel import kernel_entry
from specrun.tools.scaffold.source.kernel import ReadKernel, is_kernel
from specrun.util.errors import CommandError
from specrun.util.wording import did_you_mean


def file_entry(file: Path, name: str, folder: Path) -> tuple[str, Block]:
    """The entry's name, and its other keys. `folder` will hold the spec."""
    module = _parsed(file)
    function = _function(module, name, file)
    keys = kernel_entry(ReadKernel.read(function, module)) if is_kernel(function) else function_entry(function, module)
    return function.name, Block({"kernel": kernel_in(file, function.name, folder), **keys})


def kernel_in(file: Path, name: str, folder: Path) -> str:
    path = Path(os.path.relpath(file, folder)).as_posix()
    return (path.replace("{", "{{ '{' }}") if has_jinja(path) else path) + f":{name}"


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
