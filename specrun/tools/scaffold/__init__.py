"""The text that `specrun new` writes."""

import json
import re
import textwrap

from specrun.spec.yaml.nodes import List, Node, Scalar
from specrun.spec.yaml.scalars import plain_value

SIZES_REMARK = "# The sizes that catch bugs: 1, 3, and a block plus one."
VARY_REMARK = "# Where each size is valid. specrun picks more sizes from there, around the kernel's blocks."
HIGHEST_SIZE = 5000
HIGHEST_OF_SEVERAL = 300  # work grows with their product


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


def vary_lines(ranges: dict[str, object]) -> list[str]:
    text = ", ".join(f"{quoted(axis)}: {bounds}" for axis, bounds in ranges.items())
    return [VARY_REMARK, f"vary: {{{text}}}"] if ranges else []


def size_ranges(names: list[str], block: int) -> dict[str, object]:
    """Several blocks fit in each."""
    highest = max(HIGHEST_SIZE if len(names) == 1 else HIGHEST_OF_SEVERAL, 4 * block)
    return {name: [1, highest] for name in names}


def size_axes(names: list[str], block: int) -> str:
    sizes = [1, 3, block + 1]
    return f"{', '.join(names)}: {sizes if len(names) == 1 else [[size] * len(names) for size in sizes]}"


def spec_text(entries: dict[str, list[str]]) -> str:
    """`entries` has each entry's name, and its other lines."""
    lines = ["specrun: 1", "tests:"]
    for name, rest in entries.items():
        lines += [f"  - name: {quoted(name)}", *(f"    {line}".rstrip() for line in rest)]
    return "\n".join(lines) + "\n"
