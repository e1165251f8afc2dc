"""The user's side of a script: the setup and the kernel, less what the script does not need."""

import ast
import keyword
import re
import sys
from collections.abc import Iterable
from importlib.util import decode_source
from pathlib import Path

from specrun.model.case import Case, Kernel, Source
from specrun.spec.project import Project
from specrun.tools.dependencies import foreign_modules
from specrun.util.packages import import_root
from specrun.util.python import module_names

RANDOM = re.compile(r"(?<![a-z])(?<!tl\.)rand|nn\.|dropout|normal_|uniform_|bernoulli|multinomial|exponential_")
_INERT_CALL = re.compile(r"(\w+\.)*(constexpr|namedtuple|Config|device)|dict|tuple|list|set|range|float|int")
_INERT_DECORATOR = re.compile(r"(\w+\.)*(jit|autotune|heuristics|constexpr_function|dataclass|contextmanager)\b")
_IMPORTED_ANYWAY = re.compile(r"^import (math|torch|triton|triton.language as tl|numpy as np)\n", re.MULTILINE)
_LOOKS_NAMES_UP = re.compile(r"(?<![\w.])(globals|eval|exec)\(")


def users_source(case: Case) -> str:
    pieces = [_text(source) for source in case.sources]
    if case.kernel and (case.kernel.module or case.kernel.file):
        pieces.append(_import_of(case.kernel))
    return _IMPORTED_ANYWAY.sub("", "\n\n".join(pieces))


def roots(project: Project, working_folder: Path) -> list[Path]:
    """Beyond its `pythonpath`, where pytest may find modules: through a conftest, or as `python -m pytest`."""
    return [folder for folder in (working_folder, project.root, project.root / "src") if folder.is_dir()]


def search_path(case: Case, project: Project, working_folder: Path) -> str:
    """Source for `sys.path`, if the case imports from any folder of the user's: that module may need the others."""
    files = [case.kernel and case.kernel.file, *(source.file for source in case.sources), case.at.file]
    later = dict.fromkeys([*roots(project, working_folder), *(import_root(Path(file)) for file in files if file)])
    names = [name for module in foreign_modules(users_source(case)) for name in (module, f"{module}.py")]
    if not files[0] and not any(
        (folder / name).exists() for folder in (*project.python_path, *later) for name in names
    ):
        return ""
    first, last = ([repr(str(folder)) for folder in folders] for folders in (project.python_path, later))
    return f"[{', '.join([*first, '*sys.path', *last])}]"


def needed_parts(source: str, wanted: Iterable[str]) -> list[str]:
    """The statements that the wanted names need, and any that may have an effect, each with its comments."""
    statements, lines, needed = ast.parse(source).body, source.split("\n"), set(wanted)
    names = {each: module_names(ast.unparse(each)) for each in statements}
    kept: set[ast.stmt] = set()
    while more := [each for each in statements if each not in kept and (names[each][1] & needed or _may_act(each))]:
        kept.update(more)
        needed.update(name for each in more for name in names[each][0])
    if any(each.col_offset for each in statements) or any(_LOOKS_NAMES_UP.search(ast.unparse(each)) for each in kept):
        return [source.strip("\n")]
    ends = [0, *(each.end_lineno for each in statements)]
    return ["\n".join(lines[ends[at] : ends[at + 1]]).strip("\n") for at, each in enumerate(statements) if each in kept]


def _may_act(statement: ast.stmt) -> bool:
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            return not all(_INERT_DECORATOR.match(ast.unparse(each)) for each in statement.decorator_list)
        case ast.Assign(targets=[ast.Name()], value=value):
            return _calls_at_once(value)
        case ast.Expr(value=ast.Constant()):
            return False
        case ast.Import() | ast.ImportFrom():
            return statement.names[0].name == "*" or bool(foreign_modules(ast.unparse(statement)))
    return not ast.unparse(statement).startswith("if __name__ == '__main__':")


def _calls_at_once(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and not _INERT_CALL.fullmatch(ast.unparse(node.func)):
        return True
    return not isinstance(node, ast.Lambda) and any(map(_calls_at_once, ast.iter_child_nodes(node)))


def _text(source: Source) -> str:
    if not source.file:
        return source.text
    text = decode_source(Path(source.file).read_bytes())
    return f"__file__ = {source.file!r}\n{text}" if "__file__" in text else text


def _import_of(kernel: Kernel) -> str:
    first, *rest = str(kernel.name).split(".")
    module = kernel.module
    if kernel.file:
        parts = Path(kernel.file).relative_to(import_root(Path(kernel.file))).with_suffix("").parts
        is_importable = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
        if is_importable and parts[0] not in sys.stdlib_module_names:
            module = ".".join(parts).removesuffix(".__init__")
    line = f"from {module} import {first}" if module else f"{first} = runpy.run_path({kernel.file!r})[{first!r}]"
    return line + (f"\n{rest[-1]} = {kernel.name}" if rest else "")
