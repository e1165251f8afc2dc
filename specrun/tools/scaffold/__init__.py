"""The text that `specrun new` writes."""

import json
import re
import textwrap

from specrun.spec.yaml.nodes import List, Node, Scalar
from specrun.spec.yaml.scalars import plain_value

SIZES_REMARK = "# The sizes that catch bugs: 1, 3, and a block plus one."


def quoted(text: str) -> str:
    """As YAML that reads back as this very text."""
    if re.fullmatch(r"[\w./][\w./-]*(:\w+)?", text) and isinstance(plain_value(text), str):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())


def flow(node: Node) -> str:
    """A value on one line."""
    if isinstance(node, Scalar):
        return quoted(node.text) if isinstance(node.value, str) else node.text or "null"
    if isinstance(node, List):
        return f"[{', '.join(map(flow, node.items))}]"
    return "{" + ", ".join(f"{quoted(key)}: {flow(value)}" for key, value in node.items.items()) + "}"


def comment(text: str) -> list[str]:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return [f"# {line}" for line in textwrap.wrap(printable, 100)]


def indented(key: str, lines: list[str]) -> list[str]:
    return [f"{key}:", *(f"  {line}" for line in lines)] if lines else []


def size_axes(names: list[str], block: int) -> str:
    sizes = [1, 3, block + 1]
    return f"{', '.join(names)}: {sizes if len(names) == 1 else [[size] * len(names) for size in sizes]}"
