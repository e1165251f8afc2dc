"""The user's side of a script: the setup, the kernel, and where their imports are found."""

import ast
import keyword
import re
import sys
from collections.abc import Iterable
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path

from specrun.model.case import Case, Kernel, Source
from specrun.tools.repro.syntax import foreign_modules, shaken
from specrun.util.packages import import_root
from specrun.util.python import module_names

_COMMON = ("import math", "import numpy as np", "import torch", "import triton", "import triton.language as tl")
_JIT = re.compile(r"(\w+\.)*jit\b")


class UserSource:
    def __init__(self, case: Case) -> None:
        self.case = case
        pieces = [_text(source) for source in case.sources]
        if (kernel := case.kernel) and (kernel.module or kernel.file):
            pieces.append(_import_of(kernel))
        text = "\n\n".join(pieces)
        self.future, self.text = _without_common_imports(text)
        self.tree = ast.parse(self.text)
        self.bound = module_names(self.text)[1]
        self.is_partly_elsewhere = bool(foreign_modules(self.tree) or (kernel and kernel.file))

    def needed(self, names: Iterable[str]) -> str:
        return shaken(self.text, names)

    def folders(self, roots: Iterable[Path]) -> list[str]:
        """Those that hold a module which the source imports, or the file of its kernel."""
        kernel_file = self.case.kernel and self.case.kernel.file
        files = [*(source.file for source in self.case.sources), self.case.at.file]
        modules = foreign_modules(self.tree)
        candidates = [*roots, *(import_root(Path(file)) for file in files if file)]
        found = [each for each in candidates if any(_holds(each, module) for module in modules)]
        return list(dict.fromkeys(map(str, [*([import_root(Path(kernel_file))] if kernel_file else []), *found])))

    @cached_property
    def candidates(self) -> list[str]:
        """Names of which the first that holds a kernel is launched."""
        assert self.case.kernel
        if self.case.kernel.name:
            return [self.case.kernel.name.rpartition(".")[2]]
        names = []
        for statement in reversed(ast.parse(self.case.sources[-1].text).body):
            if not isinstance(statement, ast.FunctionDef):
                names += sorted(module_names(ast.unparse(statement))[1])
            elif statement.decorator_list:
                names.append(statement.name)
                if _is_jitted(statement):
                    break
        return list(dict.fromkeys(names))

    def parameters(self) -> list[str] | None:
        """Of the kernel, if its definition is in sight."""
        tree = self._tree_of_kernel()
        if len(self.candidates) != 1 or tree is None:
            return None
        binding = [each for each in tree.body if self.candidates[0] in module_names(ast.unparse(each))[1]]
        if not binding or not isinstance(last := binding[-1], ast.FunctionDef) or not _is_jitted(last):
            return None
        return [each.arg for each in (*last.args.posonlyargs, *last.args.args, *last.args.kwonlyargs)]

    def may_be_supplied(self) -> set[str]:
        """Names that an autotuner or a heuristic may give values to: the keys of any mapping near one."""
        tree = self._tree_of_kernel()
        nodes = list(ast.walk(tree)) if tree and re.search("autotune|heuristics", ast.unparse(tree)) else []
        keys = [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
        keywords = {node.arg for node in nodes if isinstance(node, ast.keyword) and node.arg}
        return keywords | {str(key.value) for key in keys if isinstance(key, ast.Constant)}

    def _tree_of_kernel(self) -> ast.Module | None:
        assert self.case.kernel
        if self.case.kernel.module or "." in (self.case.kernel.name or ""):
            return None
        return ast.parse(Path(self.case.kernel.file).read_bytes()) if self.case.kernel.file else self.tree


def _without_common_imports(text: str) -> tuple[list[str], str]:
    """The script has those at its top, and `__future__` imports must go there too: they are given apart."""
    lines, future = text.split("\n"), []
    for statement in ast.parse(text).body:
        line = lines[statement.lineno - 1].partition("#")[0].strip()
        if line == ast.unparse(statement) and (line in _COMMON or line.startswith("from __future__ ")):
            future += [line] * (line not in _COMMON)
            lines[statement.lineno - 1] = ""
    return future, "\n".join(lines)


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


def _is_jitted(function: ast.FunctionDef) -> bool:
    return any(_JIT.match(ast.unparse(each)) for each in function.decorator_list)


def _holds(folder: Path, module: str) -> bool:
    return (folder / module).is_dir() or (folder / f"{module}.py").is_file()
