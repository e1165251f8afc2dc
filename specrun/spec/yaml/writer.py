"""From values to nodes, and from nodes to YAML that reads back as the same."""

from collections.abc import Iterator, Mapping

import yaml

from specrun.model.location import Location
from specrun.model.record import Record, fields_of
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, children
from specrun.spec.yaml.scalars import plain_value

_NEVER_FOLDED = 2**30  # the emitter's width


def node_of(value: object, at: Location) -> Node:
    if isinstance(value, Scalar | List | Map):
        return value
    if isinstance(value, Record):
        return node_of(fields_of(value), at)
    if isinstance(value, Mapping):
        return Map(at, {key: node_of(item, at) for key, item in value.items()}, dict.fromkeys(value, at))
    if isinstance(value, tuple | list):
        return List(at, [node_of(item, at) for item in value])
    if isinstance(value, str):
        return Scalar(at, str(value), str(value), "" if isinstance(plain_value(value), str) else '"')
    text = "null" if value is None else str(value).lower()
    return Scalar(at, text, plain_value(text))


def yaml_text(node: Node, *, block_levels: int) -> str:
    """So many levels of mappings have a line for each key. What is deeper stays on one, unless it has a block."""
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events(node, block_levels)]
    text: str = yaml.emit([*events, yaml.DocumentEndEvent()], width=_NEVER_FOLDED, allow_unicode=True)
    return text


def _events(node: Node, block_levels: int) -> Iterator[yaml.Event]:
    if isinstance(node, Scalar):
        yield yaml.ScalarEvent(None, None, (True, True), "null" if node.is_blank else node.text, style=_style(node))
    elif isinstance(node, List):
        has_lines = block_levels > 0 and any(isinstance(item, Map) for item in node.items)
        yield yaml.SequenceStartEvent(None, None, True, flow_style=not has_lines and not _has_block(node))
        for item in node.items:
            yield from _events(item, block_levels)
        yield yaml.SequenceEndEvent()
    else:
        yield yaml.MappingStartEvent(None, None, True, flow_style=block_levels <= 0 and not _has_block(node))
        for key, value in node.items.items():
            yield yaml.ScalarEvent(None, None, (True, True), key, style='"' if key == "<<" else None)
            yield from _events(value, block_levels - 1)
        yield yaml.MappingEndEvent()


def _style(node: Scalar) -> str | None:
    if not isinstance(node.value, str):
        return None
    if node.style == ">":  # its lines are joined already
        return "|" if "\n" in node.text else '"'
    return node.style or (None if isinstance(plain_value(node.text), str) else '"')


def _has_block(node: Node) -> bool:
    return _style(node) == "|" if isinstance(node, Scalar) else any(map(_has_block, children(node)))
