"""Which written line each rendered line came from.

Source is rendered twice: as it is, and with a marker on every line. The first gives the text, so a marker can
never change a kernel; the second gives only the origins.
"""

import re
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

_MARKER = re.compile("\ue000([0-9]+):([^\ue001]*)\ue001")
LineOrigin = tuple[str, int]  # the name of an included file (empty for the text itself), and a line


class Marker(NodeTransformer):
    def __init__(self, name: str) -> None:
        self.name = name

    def marker(self, line: int) -> str:
        return f"\ue000{line}:{self.name}\ue001"

    def visit_Output(self, node: nodes.Output, *args: Any) -> nodes.Output:
        marked: list[nodes.Expr] = []
        for child in node.nodes:
            if isinstance(child, nodes.TemplateData):
                marked.append(nodes.TemplateData(self.mark_lines(child.data, child.lineno), lineno=child.lineno))
            else:
                # A marker alone keeps a blank line, so this one is told apart by its leading zero.
                marked += [nodes.TemplateData(self.marker(child.lineno).replace("\ue000", "\ue0000")), child]
        node.nodes = marked
        return node

    def mark_lines(self, data: str, first: int) -> str:
        lines = data.split("\n")
        for index, line in enumerate(lines):
            # The first and the last piece share their line with a tag.
            if line.strip() or 0 < index < len(lines) - 1:
                lines[index] = line + self.marker(first + index)
        return "\n".join(lines)


def trace(plain: str, marked: str) -> list[tuple[str, LineOrigin]]:
    """The lines of `plain` with their origins, less the blank ones that tags left."""
    filled = [line for line in plain.split("\n") if line.strip()]
    traced, origin, used = [], ("", 1), 0
    for line in marked.split("\n"):
        markers = _MARKER.findall(line)
        if markers:
            origin = (markers[0][1], int(markers[0][0]))
        if _MARKER.sub("", line).strip():
            traced.append((filled[used] if used < len(filled) else "", origin))
            used += 1
        elif any(not number.startswith("0") for number, _ in markers):
            traced.append(("", origin))
    # A filter may have treated the marked text otherwise.
    return traced if used == len(filled) else [(line, ("", 1)) for line in filled]
