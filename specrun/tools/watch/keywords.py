"""`-k`, as pytest reads it: words joined by `and`, `or`, `not` and parentheses."""

import ast
import re
from collections.abc import Sequence


class Keywords:
    def __init__(self, expression: str) -> None:
        """Raises `ValueError` if it is malformed."""
        tokens = re.findall(r"[()]|[^\s()]+", expression) or [""]
        source = " ".join(each if each in ("and", "or", "not", "(", ")") else f"[{each!r}]" for each in tokens)
        try:
            self._tree = ast.parse(source, mode="eval").body
            _holds(self._tree, [])
        except (SyntaxError, ValueError, RecursionError):
            raise ValueError(f"-k: '{expression}' is not words joined by and, or, not and parentheses") from None

    def match(self, names: Sequence[str]) -> bool:
        """A word holds if it is part of any name, in either case."""
        return _holds(self._tree, [name.lower() for name in names])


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
