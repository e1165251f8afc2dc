"""From YAML values to Python expressions."""

import ast
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from specrun.conditions.comparisons import equalities
from specrun.model.case import Expression
from specrun.model.location import Location
from specrun.spec.build.family import AxisValues, Family, PerCase
from specrun.spec.build.syntax import PARSE_ERRORS, find_name, syntax_problem
from specrun.spec.jinja.rendering import has_jinja
from specrun.spec.problems import Invalid
from specrun.spec.yaml.nodes import List, Node, Scalar, children
from specrun.util.python import as_tuple, free_names

Rewrite = Callable[[str, Location], str]


@dataclass(frozen=True)
class Parsed:
    text: str  # ready for `compile`
    names: frozenset[str]
    equalities: tuple[tuple[str, object], ...]


@dataclass(frozen=True)
class Leaf:
    """One string of an expression that may be a nested list of them."""

    written: Scalar
    parsed: PerCase[Parsed]

    def locate(self, name: str) -> Location:
        if has_jinja(self.written.text) or name not in self.written.text:
            return self.written.locate()
        line, offset = find_name(f"(\n{self.written.text}\n,)", name)
        return self.written.locate(line - 1, offset)


@dataclass(frozen=True)
class Formula:
    """An expression for each case of a family."""

    table: PerCase[Expression]
    leaves: tuple[Leaf, ...] = ()

    def __call__(self, axes: AxisValues) -> Expression:
        return self.table(axes)

    @property
    def names(self) -> set[str]:
        """What it reads in any case."""
        return {name for leaf in self.leaves for parsed in leaf.parsed for name in parsed.names}


def fixed(text: str, at: Location) -> Formula:
    return Formula(PerCase((), {(): Expression(text, at)}))


def formula(family: Family, node: Node, what: str, rewrite: Rewrite | None = None) -> Formula:
    """`rewrite` turns rendered words, such as a dtype's name, into Python."""
    leaves = {text: _leaf(family, text, what, rewrite, text is not node) for text in _strings(node)}
    if any(leaf.parsed.failed for leaf in leaves.values()):
        return Formula(PerCase((), {}), tuple(leaves.values()))
    reads = [name for leaf in leaves.values() for name in leaf.parsed.reads]
    table = family.table(reads, lambda axes: Expression(_source(node, leaves, axes), node.at))
    result = Formula(table, tuple(leaves.values()))
    family.read |= result.names
    return result


def _strings(node: Node) -> Iterator[Scalar]:
    if isinstance(node, Scalar) and isinstance(node.value, str):
        yield node
    for child in children(node):
        yield from _strings(child)


def _leaf(family: Family, written: Scalar, what: str, rewrite: Rewrite | None, in_list: bool) -> Leaf:
    def convert(text: str) -> Parsed:
        if not text.strip():
            raise Invalid(written.at, f"{what} is empty")
        try:
            return _parse(rewrite(text.strip(), written.at) if rewrite else text.strip(), in_list)
        except PARSE_ERRORS as error:
            exact = not has_jinja(written.text) and "\n" not in text.strip()
            raise syntax_problem(error, lambda _, offset: written.locate(1, offset if exact else 0), what) from None

    return Leaf(written, family.text(written, convert))


@lru_cache(maxsize=4096)
def _parse(text: str, in_list: bool) -> Parsed:
    starred = in_list and text.startswith("*")
    body = text[1:].strip() if starred else text
    if "\n" in body or "#" in body:
        ast.parse(f"[\n{body}\n]", mode="eval")  # so that `a) + (b` does not pass in parentheses
        body = f"(\n{body}\n)"
    tree = ast.parse(body, mode="eval")
    compile(tree, "<expression>", "eval", dont_inherit=True)
    if (isinstance(tree.body, ast.Tuple) or starred) and in_list and not re.fullmatch(r"\w+", body):
        body = f"({body})"
    return Parsed("*" * starred + body, free_names(body), tuple(equalities(tree)))


def _source(node: Node, leaves: dict[Scalar, Leaf], axes: AxisValues) -> str:
    if isinstance(node, Scalar):
        if isinstance(node.value, float) and not math.isfinite(node.value):
            return f"float('{node.value}')"
        return leaves[node].parsed(axes).text if node in leaves else repr(node.value)
    if isinstance(node, List):
        return as_tuple([_source(item, leaves, axes) for item in node.items])
    return "{" + ", ".join(f"{key!r}: {_source(value, leaves, axes)}" for key, value in node.items.items()) + "}"
