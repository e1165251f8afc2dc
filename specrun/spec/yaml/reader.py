"""From a YAML file to nodes. It walks the parser's events, so every limit holds before memory is spent."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from specrun.model.location import Location
from specrun.spec import limits
from specrun.spec.files import read_text
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml import commas
from specrun.spec.yaml.errors import TOO_DEEP, UNQUOTED_JINJA, explain, quote_it
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, as_list
from specrun.spec.yaml.scalars import plain_value
from specrun.util.wording import did_you_mean, shorten

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")
_TYPOGRAPHIC_QUOTES = re.compile("[\u2018\u201c\u201e][^\u2018-\u201e]*[\u2019\u201c\u201d]")
# What YAML forbids, and the three rare line breaks on which its versions disagree.
_FORBIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_yaml(path: Path, problems: Problems) -> Node | None:
    """The file's one document, or None if it has none. Raises `Invalid` where reading cannot go on.

    A mistake that reading can pass goes to `problems`, and its node is marked `flawed`.
    """
    text = read_text(path)
    lines = text.split("\n")
    if match := _FORBIDDEN.search(text):
        before = text[: match.start()].split("\n")
        at = Location(str(path), len(before), len(before[-1]) + 1)
        raise Invalid(at, f"the invisible character U+{ord(match[0]):04X} is not allowed; delete it")
    try:
        return _Reader(str(path), lines, yaml.parse(text, LOADER), problems).document()
    except yaml.MarkedYAMLError as error:
        raise explain(error, str(path), lines) from None


class _Reader:
    def __init__(self, file: str, lines: list[str], events: Iterator[Any], problems: Problems) -> None:
        self.file, self.lines, self.events, self.problems = file, lines, events, problems
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # the node, its count of values, its height
        self.count = 0
        self.deepest = 0

    def document(self) -> Node | None:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), 1)
                if isinstance(node, Scalar) and node.is_blank:
                    continue
                if found is not None:
                    raise Invalid(self.at(event), "a second YAML document starts here; a file holds one")
                found = node
        return found

    def at(self, event: Any) -> Location:
        mark = event.start_mark
        return Location(self.file, mark.line + 1, mark.column + 1)

    def flaw(self, node: Node, message: str, at: Location | None = None) -> None:
        node.flawed = True
        self.problems.add(at or node.at, message)

    def grow(self, event: Any, count: int, depth: int) -> None:
        self.count += count
        if depth > limits.NESTING:
            raise Invalid(self.at(event), TOO_DEEP)
        if self.count > limits.VALUES:
            message = f"with its aliases expanded, the file passes the limit of {limits.VALUES:,} values here"
            raise Invalid(self.at(event), message)

    def node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        count_before, deepest_before, self.deepest = self.count, self.deepest, depth
        self.grow(event, 1, depth)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            node = self.scalar(event)
        else:
            node = (
                self.sequence(event, depth)
                if isinstance(event, yaml.SequenceStartEvent)
                else self.mapping(event, depth)
            )
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            self.flaw(node, quote_it(shorten(event.tag.replace("tag:yaml.org,2002:", "!!"))))
        if event.anchor:
            self.anchors[event.anchor] = (node, self.count - count_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return node

    def alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self.anchors:
            hint = did_you_mean(event.anchor, self.anchors) or "; text that starts with * needs quotes"
            raise Invalid(self.at(event), f"no anchor '&{event.anchor}' is complete above this alias{hint}")
        node, count, height = self.anchors[event.anchor]
        self.grow(event, count, depth + height)
        self.deepest = max(self.deepest, depth + height)
        return node

    def scalar(self, event: Any) -> Scalar:
        text, style, tag = event.value, event.style or "", event.tag or ""
        if not style and not text.isascii():
            # Pasted no-break spaces go, unless they are meant as indentation: that must not pass unseen.
            starts_line = not self.lines[event.start_mark.line][: event.start_mark.column][-200:].strip()
            text = text.rstrip() if starts_line else text.strip()
        self.count += len(text) // 500  # so that aliases cannot multiply long text without bound
        is_text = tag.endswith(":str") or (style and not tag)
        scalar = Scalar(self.at(event), text, text if is_text else plain_value(text), style)
        if tag.endswith(":float") and isinstance(scalar.value, int):
            scalar.value = float(str(scalar.value)) if not isinstance(scalar.value, bool) else scalar.value
        if style in ("|", ">"):
            scalar.body = self.block_body(scalar)
            if not text.strip():
                self.flaw(scalar, f'an unquoted {style} starts a block of text, and none follows; write "{style}"')
        elif not style and "," in text and (message := commas.decimal_comma(text)):
            self.flaw(scalar, message)
        elif not style and _TYPOGRAPHIC_QUOTES.fullmatch(text):
            self.flaw(scalar, f"YAML takes the quotes of {shorten(text)} for text; type straight ones")
        return scalar

    def block_body(self, block: Scalar) -> Location:
        header = block.at.line
        while header < len(self.lines) and block.style not in self.lines[header - 1]:
            header += 1  # an anchor stood on a line of its own
        text = block.text.lstrip("\n")
        first = header + len(block.text) - len(text)
        written = self.lines[first] if first < len(self.lines) else ""
        indent = len(written) - len(written.lstrip(" ")) - (len(text) - len(text.lstrip(" ")))
        return Location(self.file, header + 1, max(indent, 0) + 1)

    def children(self, depth: int) -> list[Node]:
        nodes = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            nodes.append(self.node(event, depth + 1))
        return nodes

    def sequence(self, event: Any, depth: int) -> List:
        node = List(self.at(event), self.children(depth))
        if event.flow_style:
            node.items = commas.rejoin_items(node.items)
            if found := commas.decimal_comma_in_list(node.items):
                self.flaw(*found)
        for item in node.items:
            if isinstance(item, Scalar) and item.is_blank and not item.flawed:
                nested = re.fullmatch(r"\s*-\s+-\s*(#.*)?", self.lines[min(node.at.line, len(self.lines)) - 1])
                message = (
                    quote_it("-") if nested else "this list item is empty; text that starts with # or & needs quotes"
                )
                self.flaw(item, message, node.at if nested else None)
                node.flawed = True
        return node

    def mapping(self, event: Any, depth: int) -> Map:
        node, nodes = Map(self.at(event)), self.children(depth)
        pairs = list(zip(nodes[::2], nodes[1::2], strict=True))
        if event.flow_style and self.lines[node.at.line - 1][: node.at.column].endswith("{{"):
            return node  # the mapping around this one gets the message
        previous: Node | None = None
        for key, value in commas.rejoin_pairs(pairs) if event.flow_style else pairs:
            if not isinstance(key, Scalar):
                self.flaw(node, UNQUOTED_JINJA if isinstance(key, Map) else "a key must be text; write a, b without []")
            elif event.flow_style and self.lacks_colon(key, value):
                self.stray_key(node, key, previous)
            elif key.text.startswith(("lambda ", "lambda(")) and not key.style:
                self.flaw(node, f"YAML reads '{shorten(key.text)}: ...' as a mapping; put the lambda in quotes", key.at)
            elif key.text in node.items:
                first = node.key_at[key.text].line
                self.flaw(node, f"the key '{shorten(key.text)}' is repeated; it is first on line {first}", key.at)
            else:
                node.flawed |= key.flawed
                node.put(key.text, key.at, value)
            previous = value
        merges = any(isinstance(key, Scalar) and key.text == "<<" and not key.style for key, _ in pairs)
        return self.merged(node) if merges else node

    def lacks_colon(self, key: Scalar, value: Node) -> bool:
        if not (isinstance(value, Scalar) and value.is_blank):
            return False
        start = key.at.column - 1 + len(key.text) + 2 * bool(key.style)
        return not self.lines[key.at.line - 1][start : start + 80].lstrip().startswith(":")

    def stray_key(self, node: Map, key: Scalar, previous: Node | None) -> None:
        if previous and (number := commas.split_number(previous, key)):
            self.flaw(node, commas.decimal_comma(number) or "", previous.at)
        else:
            hint = (
                "a colon needs a space after it" if ":" in key.text else "inside {...}, text with a comma needs quotes"
            )
            self.flaw(node, f"'{shorten(key.text)}' has no value; {hint}", key.at)

    def merged(self, node: Map) -> Map:
        """With `<<` replaced by the keys that it brings; the mapping's own win, then the first listed."""
        result = Map(node.at, flawed=node.flawed)
        for key, value in node.items.items():
            if key != "<<":
                result.put(key, node.key_at[key], value)
                continue
            for source in as_list(value):
                if not isinstance(source, Map):
                    self.flaw(result, "'<<' merges only mappings; quote it if it is a label", node.key_at[key])
                    continue
                result.flawed |= source.flawed
                for name in source.items:
                    if name not in result.items:
                        result.put(name, source.key_at[name], source.items[name])
        return result
