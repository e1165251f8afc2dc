"""The places in a kernel at which coverage is recorded, and the kernel's text with the calls that record it."""

import ast
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from specrun.tools.score.syntax import REMARKS, argument, called, heading, mask_of, parsed, replaced, statements


class Watched(Enum):
    BLOCK = "block"  # true once it is reached
    BRANCH = "branch"  # the condition of an `if`
    CHOICE = "choice"  # the condition of a `where`
    LOOP = "loop"  # false on the first trip, true on later ones
    MASK = "mask"
    PROGRAM = "program"  # a program id


class CoverageSite(NamedTuple):
    kind: Watched
    line: int  # within the function, from 1
    text: str
    block: int  # the site of the block that holds it
    has_else: bool = False


@dataclass(frozen=True)
class CoverageSites:
    all: tuple[CoverageSite, ...]
    blocks: tuple[int, ...]  # for each of the function's `statements`, the site that tells whether it was reached
    template: str  # of the instrumented text

    def instrumented(self, first: int) -> str:
        """The sites get the numbers from `first` on."""
        function = parsed(self.template)
        for node in ast.walk(function):
            if isinstance(node, ast.Call) and called(node) == "specrun_note":
                node.args[0] = ast.Constant(first + ast.literal_eval(node.args[0]))
        return bounded(ast.unparse(function))


@lru_cache(maxsize=1024)
def sites_of(text: str) -> CoverageSites:
    function = parsed(text)
    listed, builder = list(statements(function.body)), _Builder()
    function.body = builder.block(function.body, 1)
    blocks = tuple(builder.block_of[statement] for statement in listed)
    return CoverageSites(tuple(builder.sites), blocks, ast.unparse(ast.fix_missing_locations(function)))


@lru_cache(maxsize=1024)
def bounded(text: str) -> str:
    """With a count of the trips of its loops, which ends a kernel that would not end."""
    function = parsed(text)
    loops = [node for node in ast.walk(function) if _is_loop(node) and called(_iterated(node)) != "static_range"]
    if not loops:
        return text
    for loop in loops:
        vars(loop)["body"].insert(0, _statement("specrun_trips = specrun_trip(specrun_trips)"))
    function.body.insert(0, _statement("specrun_trips = 0"))
    return ast.unparse(function)


def _is_loop(node: ast.AST) -> bool:
    return isinstance(node, ast.For | ast.While)


def _iterated(node: ast.AST) -> ast.expr | None:
    return node.iter if isinstance(node, ast.For) else None


def _statement(text: str) -> ast.stmt:
    return ast.parse(text).body[0]


class _Builder:
    def __init__(self) -> None:
        self.sites: list[CoverageSite] = []
        self.block_of: dict[ast.stmt, int] = {}

    def block(self, body: list[ast.stmt], line: int) -> list[ast.stmt]:
        """What follows a `return` that may be taken is a block of its own."""
        result: list[ast.stmt] = []
        block = None
        for statement in body:
            if block is None:
                block = self._add(CoverageSite(Watched.BLOCK, line, "", len(self.sites)))
                result.append(_statement(f"specrun_note({block}, True)"))
            self.block_of[statement] = block
            result += self._instrumented(statement, block)
            if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                block = None
        return result

    def _instrumented(self, statement: ast.stmt, block: int) -> list[ast.stmt]:
        before, opening = [], []
        if _is_loop(statement):
            site = self._add(CoverageSite(Watched.LOOP, statement.lineno, heading(statement), block))
            before = [_statement(f"specrun_again{site} = False")]
            opening = ast.parse(f"specrun_note({site}, specrun_again{site})\nspecrun_again{site} = True").body
        self._watch_expressions(statement, block)
        for name in ("body", "orelse"):
            if inner := getattr(statement, name, None):
                setattr(statement, name, [*opening, *self.block(inner, statement.lineno)])
        return [*before, statement]

    def _watch_expressions(self, statement: ast.stmt, block: int) -> None:
        if isinstance(statement, ast.Assert) or called(getattr(statement, "value", None)) in REMARKS:
            return
        own = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr)]
        nodes = [statement, *(node for child in own for node in ast.walk(child))]
        found = [(each[1], _site(node, *each, block)) for node in nodes if (each := _watched(node))]
        for value, site in found:
            note = ast.Call(ast.Name("specrun_note", ast.Load()), [ast.Constant(self._add(site))], [])
            replaced(statement, value, note)
            note.args.append(value)

    def _add(self, site: CoverageSite) -> int:
        self.sites.append(site)
        return len(self.sites) - 1


def _watched(node: ast.AST) -> tuple[Watched, ast.expr] | None:
    if isinstance(node, ast.If | ast.IfExp):
        return Watched.BRANCH, node.test
    if mask := mask_of(node):
        return Watched.MASK, mask
    if isinstance(node, ast.Call) and called(node) == "where" and (condition := argument(node, "condition", 0)):
        return Watched.CHOICE, condition
    if isinstance(node, ast.Call) and called(node) == "program_id":
        return Watched.PROGRAM, node
    return None


def _site(node: ast.AST, kind: Watched, value: ast.expr, block: int) -> CoverageSite:
    shown = argument(value, "axis", 0) if kind is Watched.PROGRAM and isinstance(value, ast.Call) else None
    return CoverageSite(kind, value.lineno, ast.unparse(shown or value), block, bool(getattr(node, "orelse", None)))
