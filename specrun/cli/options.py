"""Options that several commands take."""

import argparse
import ast
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from specrun.cli.lookup import project_of
from specrun.spec import CaseRef
from specrun.util.errors import CommandError


def number(words: str, is_valid: Callable[[float], bool], unit: str = "") -> Callable[[str], float]:
    """A `type` for argparse. `words` say what the number must be, and `unit` may follow it."""

    def parsed(text: str) -> float:
        with suppress(ValueError):
            if math.isfinite(value := float(text.removesuffix(unit))) and is_valid(value):
                return value
        raise argparse.ArgumentTypeError(f"'{text}' is not {words}")

    return parsed


SECONDS = number("a number of seconds, more than 0", lambda value: value > 0)


def add_keywords(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="only the cases that match, as for pytest")


class Keywords:
    """`-k`, as pytest reads it: words joined by `and`, `or`, `not` and parentheses."""

    def __init__(self, expression: str) -> None:
        tokens = re.findall(r"[()]|[^\s()]+", expression) or [""]
        source = " ".join(each if each in ("and", "or", "not", "(", ")") else f"[{each!r}]" for each in tokens)
        try:
            self._tree = ast.parse(source, mode="eval").body
            _holds(self._tree, [])
        except (SyntaxError, ValueError, RecursionError):
            message = f"-k: '{expression}' is not words joined by and, or, not and parentheses"
            raise CommandError(message, status=2) from None
        self._paths: dict[str, Sequence[str]] = {}

    def match(self, names: Sequence[str]) -> bool:
        """A word holds if it is part of any name, in either case."""
        return _holds(self._tree, [name.lower() for name in names])

    def select(self, ref: CaseRef) -> bool:
        """pytest names a file from the root down, and one outside the root by its name alone."""
        if ref.at.file not in self._paths:
            path = Path(ref.at.file)
            root = project_of(path).root
            self._paths[ref.at.file] = path.relative_to(root).parts if path.is_relative_to(root) else (path.name,)
        return self.match([*self._paths[ref.at.file], ref.name, *ref.marks])


def _holds(node: ast.expr, names: Sequence[str]) -> bool:
    match node:
        case ast.BoolOp():
            values = [_holds(each, names) for each in node.values]
            return all(values) if isinstance(node.op, ast.And) else any(values)
        case ast.UnaryOp():
            return not _holds(node.operand, names)
        case ast.List(elts=[ast.Constant(value=str(word))]):
            return any(word.lower() in name for name in names)
    raise ValueError
