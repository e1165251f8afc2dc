"""Writes values as YAML that our own reader reads back as the same. PyYAML's emitter can write no comments.

A value is plain data, a `Record` or a node. A mapping stays on one line unless it is a `Block`, or holds something that
needs lines of its own.
"""

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from specrun.model.location import Location
from specrun.model.record import Record, fields_of
from specrun.spec.yaml.commas import decimal_comma
from specrun.spec.yaml.nodes import List, Map, Node, Scalar
from specrun.spec.yaml.scalars import plain_value
from specrun.util.wording import printable, shorten

_LONGEST_KEY = 1000  # YAML takes a longer one only after a `?`
_NEEDS_QUOTES = re.compile(r"""^[\s?:,\[\]{}#&*!|>'"%@`\u2018-\u201e]|^-(\s|$)|^<<$|:(\s|$)|\s#|\s$""")
_NEEDS_QUOTES_IN_BRACKETS = re.compile(r"[,:?\[\]{}]")


class Block(dict[str, object]):
    """A mapping with a line for each key. A list of mappings in it has a line for each item."""


class Verbatim(str):
    """Text that is YAML already."""


class _Comment(str):
    """A key of a `Block` that is a line of comment."""


@dataclass(frozen=True)
class Remarked:
    """A value of a `Block`, with a comment at the end of its line."""

    value: object
    remark: str


def comment(text: str) -> Block:
    """To put among the keys of a `Block`."""
    visible = "".join(character if character.isprintable() else " " for character in text)
    return Block({_Comment(line): None for line in textwrap.wrap(visible, 100)})


def quoted(text: str, mark: str = '"') -> Verbatim:
    if mark == "'" and text.isprintable():
        return Verbatim("'" + text.replace("'", "''") + "'")
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)  # which YAML cannot hold
    return Verbatim('"' + printable(re.sub(r'["\\]', r"\\\g<0>", text)) + '"')


def yaml_text(value: Block | list[Block], indent: str = "") -> str:
    return "".join(f"{indent}{line}\n" if line else "\n" for line in _lines(value))


def _lines(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if isinstance(key, _Comment):
                yield f"# {key}"
            elif len(key) > _LONGEST_KEY:
                yield from (f"? {_key(key, in_brackets=False)}", *_item(":", item))
            else:
                yield from _item(f"{_key(key, in_brackets=False)}:", item)
    elif isinstance(value, list):
        for item in value:
            if _has_lines(item) and not isinstance(_data(item), str):
                first, *rest = _lines(_data(item))
                yield from (f"- {first}", *(line and f"  {line}" for line in rest))
            else:
                yield from _item("-", item)


def _item(head: str, item: object) -> Iterator[str]:
    remark = f"  # {printable(shorten(item.remark, 120))}" if isinstance(item, Remarked) and item.remark else ""
    value = _data(item)
    lists_mappings = head != "-" and isinstance(value, list) and any(isinstance(_data(each), Mapping) for each in value)
    if not _has_lines(value) and not lists_mappings:
        yield f"{head} {_one_line(value, in_brackets=False)}{remark}"
    elif isinstance(value, str):
        yield f"{head} |{'' if value.endswith(chr(10)) else '-'}{remark}"
        yield from (line and f"  {line}" for line in value.removesuffix("\n").split("\n"))
    else:
        yield head + remark
        yield from (line and f"  {line}" for line in _lines(value))


def _has_lines(item: object) -> bool:
    value = _data(item)
    if isinstance(value, str):  # a block can say neither that it starts with a space, nor that it ends in blank lines
        is_plain = re.sub(r"[\n\t]", "", value).isprintable() and not value[:1].isspace() and not value.endswith("\n\n")
        return "\n" in value and is_plain
    if isinstance(value, Mapping):
        return bool(value) and (isinstance(value, Block) or any(map(_has_lines, value.values())))
    return isinstance(value, list) and any(map(_has_lines, value))


def _one_line(item: object, *, in_brackets: bool = True) -> str:
    value = _data(item)
    if isinstance(value, Mapping):
        pairs = (f"{'? ' * (len(key) > _LONGEST_KEY)}{_key(key)}: {_one_line(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_one_line, value))}]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    return value if isinstance(value, Verbatim) or _may_be_plain(value, in_brackets) else quoted(value)


def _key(key: str, *, in_brackets: bool = True) -> str:
    is_plain = _may_be_plain(key, in_brackets) and not key.startswith(("lambda ", "lambda("))
    return key if is_plain else quoted(key, "'")


def _may_be_plain(text: str, in_brackets: bool) -> bool:
    if _NEEDS_QUOTES.search(text) or (in_brackets and _NEEDS_QUOTES_IN_BRACKETS.search(text)):
        return False
    return text.isprintable() and isinstance(plain_value(text), str) and not decimal_comma(text)


def _data(value: object) -> object:
    """Its outermost level as a mapping, a list or a scalar. A node keeps its spelling."""
    match value:
        case Remarked():
            return _data(value.value)
        case Record():
            return fields_of(value)
        case List() | Map():
            return value.items
        case Scalar(_, text, str(), style):
            return quoted(text, "'" if style == "'" else '"') if style and "\n" not in text else text
        case Scalar():
            return Verbatim(value.text or "null")
        case tuple():
            return list(value)
    return value


def node_of(value: object, at: Location) -> Node:
    """As if it were written there."""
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
    text = _one_line(value)
    return Scalar(at, text, plain_value(text))
