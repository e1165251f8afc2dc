"""A case's setup and kernel source, run as one fresh module from a real file."""

import ast
import builtins
import hashlib
import linecache
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from specrun.backends import Backend, switches
from specrun.model.case import MODULE_NAMES, Case, Source
from specrun.model.location import Location
from specrun.model.signals import SpecError
from specrun.subjects.context import Context
from specrun.subjects.spec import imports
from specrun.util.files import write_whole
from specrun.util.python import free_names
from specrun.util.tracebacks import spec_error


class CaseModule:
    def __init__(self, case: Case, context: Context) -> None:
        self.case = case
        self.text = "".join(map(_text_of, case.sources))
        digest = hashlib.sha256(self.text.encode()).hexdigest()[:16]
        self.name, self.file = f"specrun_{digest}", str(context.settings.work_folder / "kernels" / f"{digest}.py")
        self.names: dict[str, Any] = {}
        self.kernel: Any = None
        self.supplied: dict[str, Any] = {}  # by a candidate, and seen by the call alone

    def locate(self, file: str, line: int) -> Location:
        """Where a line was written, if it is one of this module's."""
        if file == self.file:
            position = line - 1
            for source in self.case.sources:
                if 0 <= position < min(len(source.origins), _text_of(source).count("\n")):
                    return source.origins[position]
                position -= _text_of(source).count("\n")
        return Location(file, line)

    @contextmanager
    def loaded(self, context: Context, backend: Backend) -> Iterator[None]:
        """A module of its own keeps a case from meeting another's state, or another's kernels in Triton's memory."""
        module = sys.modules[self.name] = ModuleType(self.name)
        try:
            with switches.kept_around_case(), imports.neighbours_importable(self.case):
                vars(module).update(_common_names(context), **backend.begin_case(context.runs_on))
                with backend.loading():
                    self._run(module, backend)
                    if context.settings.candidate:
                        self.supplied = self._from_the_candidate(context)
                yield
        finally:
            sys.modules.pop(self.name, None)
            linecache.cache.pop(self.file, None)
            backend.end_case(self.name)

    def _from_the_candidate(self, context: Context) -> dict[str, Any]:
        """The names that the call lacks. If it lacks none, the candidate replaces what the setup has for it to call."""
        from specrun.subjects import candidate  # these need all of torch
        from specrun.subjects.spec.scope import predefined

        case = self.case
        assert case.call
        own = {*case.axes, *(each.name for each in case.tensors), *(name for each in case.args for name in each.names)}
        given = own.union(vars(builtins), MODULE_NAMES, context.target.names, predefined())
        read = free_names(case.call.text) - given
        names = candidate.load(context.settings)
        wanted = read - self.names.keys()
        if not wanted:
            called = {name for name in read if callable(self.names[name])}
            wanted = frozenset(called & names.keys() or called)
        return candidate.supplied(names, wanted, context.settings)

    def _run(self, module: ModuleType, backend: Backend) -> None:
        names, kernel = vars(module), self.case.kernel
        given = dict(names)
        names.update(__file__=self.file, run_setup_file=lambda file: _run_file(file, names))
        try:
            exec(_code(self.file, self.text), names)
        except Exception as error:
            raise spec_error("setup or kernel source", error, self.case.at, self.locate) from error
        # A copy, because the interpreter adds names of its own to the module of any kernel that it runs.
        self.names = given | names
        if kernel and (kernel.module or kernel.file):
            try:
                self.kernel = self.names[str(kernel.name).rpartition(".")[2]] = imports.named_kernel(kernel)
            except Exception as error:
                raise spec_error("kernel", error, kernel.at, self.locate) from error
        elif kernel and not self.case.call:
            candidates = [kernel.name] if kernel.name else _top_level_names(self.case.sources[-1].text)
            self.kernel = next((names[name] for name in candidates if backend.is_kernel(names.get(name))), None)
        if kernel and not self.case.call and not backend.is_kernel(self.kernel):
            what = f"'{kernel.name}' is not a kernel" if kernel.name else "the source defines no kernel"
            raise SpecError(f"kernel: {what}; decorate it, or use `call` for a Python function", kernel.at)


def _common_names(context: Context) -> dict[str, object]:
    import numpy
    import torch
    import triton

    return {
        "torch": torch,
        "triton": triton,
        "tl": triton.language,
        "np": numpy,
        "math": math,
        "device": context.device,
    }


def _text_of(source: Source) -> str:
    if source.file:
        return f"run_setup_file({source.file!r})\n"
    return source.text if source.text.endswith("\n") else source.text + "\n"


@lru_cache(maxsize=64)
def _code(file: str, text: str) -> CodeType:
    path = Path(file)
    if not path.is_file() or path.read_bytes() != text.encode():
        write_whole(path, text)
    return compile(text, file, "exec", dont_inherit=True)


@lru_cache(maxsize=64)
def _file_code(file: str) -> CodeType:
    return compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)


def _run_file(file: str, names: dict[str, Any]) -> None:
    rendered, names["__file__"] = names["__file__"], file
    exec(_file_code(file), names)
    names["__file__"] = rendered


@lru_cache(maxsize=64)
def _top_level_names(source: str) -> list[str]:
    """What the source defines, last first."""
    return list(_defined(ast.parse(source)))[::-1]


def _defined(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    else:
        for child in ast.iter_child_nodes(node):
            yield from _defined(child)
