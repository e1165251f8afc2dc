"""Parsing a spec's Python, with errors placed where the text was written. None of it is run."""

import ast
import builtins
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from specrun.model.location import Location
from specrun.spec.problems import Invalid
from specrun.util.python import module_names
from specrun.util.wording import grouped_number_hint

BUILTINS = frozenset(dir(builtins)) | {"__file__", "__builtins__", "__annotations__", "__class__"}
# With one of these a module's names cannot be known.
_DYNAMIC = frozenset(("globals", "locals", "vars", "exec", "__getattr__"))
LocateInText = Callable[[int, int], Location]  # from a line (from 1) and an offset (from 0) in the text


@dataclass(frozen=True)
class Function:
    """A top-level `def`."""

    name: str
    decorators: tuple[str, ...]  # without their arguments
    parameters: tuple[tuple[str, bool, int, int], ...]  # name, whether it has a default, line, offset

    @property
    def is_plain_kernel(self) -> bool:
        return self.decorators in (("triton.jit",), ("jit",))


@dataclass(frozen=True)
class Outline:
    """What a module reads and defines."""

    reads: frozenset[str]
    defines: frozenset[str]
    is_open: bool  # it may define any name
    functions: tuple[Function, ...]  # those that nothing else may have rebound
    ends_with_function: bool
    only_functions: bool


def syntax_problem(error: Exception, locate: LocateInText, what: str) -> Invalid:
    if isinstance(error, SyntaxError):
        at = locate(error.lineno or 1, max((error.offset or 1) - 1, 0))
        reason = error.msg.split(" (detected at line")[0].split(" on line ")[0].rstrip(".")
        if reason.startswith("leading zeros") and (hint := grouped_number_hint(error.text or "")):
            reason = f"a number takes no commas{hint}"
        return Invalid(at, f"{what} is not valid Python: {reason}")
    reason = "it is nested too deeply" if isinstance(error, RecursionError | MemoryError) else str(error)
    return Invalid(locate(1, 0), f"{what} is not valid Python: {reason}")


PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


@lru_cache(maxsize=1024)
def outline(source: str) -> Outline:
    """Raises one of `PARSE_ERRORS`."""
    tree = ast.parse(source)
    compile(tree, "<source>", "exec", dont_inherit=True)  # finds what the parser lets by, such as a stray `return`
    reads, defines = module_names(source)
    star = "import" in source and any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    body = tree.body
    others = [node for node in body if not isinstance(node, ast.FunctionDef)]
    rebound = {node.id for other in others for node in ast.walk(other) if isinstance(node, ast.Name)}
    return Outline(
        reads=reads - defines - BUILTINS,
        defines=defines,
        is_open=star or bool(_DYNAMIC & (reads | defines)),
        functions=tuple(
            _function(node) for node in body if isinstance(node, ast.FunctionDef) and node.name not in rebound
        ),
        ends_with_function=bool(body) and isinstance(body[-1], ast.FunctionDef) and body[-1].name not in rebound,
        only_functions=not others,
    )


def _function(node: ast.FunctionDef) -> Function:
    positional = [*node.args.posonlyargs, *node.args.args]
    required = len(positional) - len(node.args.defaults)
    parameters = [(argument, index >= required) for index, argument in enumerate(positional)]
    parameters += zip(node.args.kwonlyargs, map(bool, node.args.kw_defaults), strict=True)
    return Function(
        node.name,
        tuple(ast.unparse(item.func if isinstance(item, ast.Call) else item) for item in node.decorator_list),
        tuple((argument.arg, default, argument.lineno, argument.col_offset) for argument, default in parameters),
    )


def find_name(source: str, name: str) -> tuple[int, int]:
    """The line and offset where `name` is first read."""
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name) and node.id == name)
    return min(((node.lineno, node.col_offset) for node in nodes), default=(1, 0))
