"""Merging an entry with the file's defaults and its template. Axes have rules of their own, in `matrix`."""

import re
from collections.abc import Iterator, Sequence

from specrun.model.location import Location
from specrun.spec import limits
from specrun.spec.problems import Invalid
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, as_list, children, is_null
from specrun.util.wording import shorten

_NAMED = ("tensors", "args", "options", "env", "expect", "vary")
_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")  # a comma


def merge(layers: Sequence[Map]) -> Map:
    """`layers` go from the weakest to the strongest. The result holds no null but an arg that is None."""
    merged = Map(layers[-1].at)
    for layer in layers:
        for key, node in layer.items.items():
            if is_null(node):
                merged.items.pop(key, None)
            elif key == "setup":
                merged.put(key, layer.key_at[key], List(node.at, [*as_list(merged.get(key)), *as_list(node)]))
            elif key in _NAMED and isinstance(node, Map):
                merged.put(key, layer.key_at[key], _merge_named(key, merged.map(key), node))
            else:
                merged.put(key, layer.key_at[key], node)
    return merged


def _merge_named(key: str, lower: Map, upper: Map) -> Map:
    if len(upper.items) > limits.NAMES:
        raise Invalid(upper.at, f"'{key}' has more than the limit of {limits.NAMES:,} names")
    merged = Map(upper.at, dict(lower.items), dict(lower.key_at), parts=dict(lower.parts))
    written_before: dict[str, list[str]] = {}
    for name, at, node, part in _named_items(key, upper):
        if name in written_before:
            raise Invalid(at, f"the key '{shorten(name)}' is repeated; it is first on line {merged.key_at[name].line}")
        written_before[name] = list(written_before) if name in lower.items else []
        if isinstance(node, Scalar) and node.is_blank and name not in lower.items:
            hint = f"write '{shorten(name)}: {{}}' for a tensor with defaults" if key == "tensors" else "give it one"
            raise Invalid(at, f"'{shorten(name)}' in {key} has no value; {hint}")
        merged.parts.pop(name, None)
        if part:
            merged.parts[name] = part
        if is_null(node) and (key != "args" or name in lower.items):
            merged.items.pop(name, None)
        elif key == "tensors" and isinstance(node, Map):
            merged.put(name, at, _merge_tensor(lower.map(name), node))
        else:
            merged.put(name, at, node)
    if lower.items and key == "args":
        merged.items = _needs_first(merged, written_before)
    return merged


def _named_items(key: str, written: Map) -> Iterator[tuple[str, Location, Node, tuple[int, int] | None]]:
    """`expect: {"a, b": ...}` gives two, so that each can be replaced or removed alone."""
    for text, node in written.items.items():
        names = [name.strip() for name in _OUTSIDE_BRACKETS.split(text[:1000])] if key == "expect" else [text]
        if "" in names and len(names) > 1:
            raise Invalid(written.key_at[text], f"'{shorten(text)}' has a comma with no output beside it")
        for index, name in enumerate(names):
            yield _spelling(key, name), written.key_at[text], node, (index, len(names)) if len(names) > 1 else None


def _spelling(key: str, name: str) -> str:
    if key == "args":
        return ", ".join(part.strip() for part in name.split(","))
    return re.sub(r"\[\s*(.*?)\s*\]", r"[\1]", name[:1000]).replace('"', "'") if key in ("expect", "tensors") else name


def _merge_tensor(lower: Map, upper: Map) -> Map:
    if upper.text("role") == "out" and upper.get("values"):
        raise Invalid(upper.key_at["values"], "an 'out' tensor starts poisoned, not from values; use 'role: inout'")
    return Map(upper.at, lower.items | upper.items, lower.key_at | upper.key_at)


def _needs_first(merged: Map, written_before: dict[str, list[str]]) -> dict[str, Node]:
    """An arg keeps the place of the one that it replaces, so the args above it that it uses move up with it."""
    ordered: dict[str, Node] = {}

    def place(name: str, candidates: list[str]) -> None:
        words = _words(merged.items[name]) if candidates else set()
        for index, other in enumerate(candidates):
            if other in merged.items and other not in ordered and words.intersection(other.split(", ")):
                place(other, candidates[:index])
        ordered.setdefault(name, merged.items[name])

    for name in merged.items:
        place(name, written_before.get(name, []))
    return ordered


def _words(node: Node) -> set[str]:
    if isinstance(node, Scalar):
        return set(re.findall(r"\w+", node.text))
    return set().union(*map(_words, children(node)))
