"""Which axes of an entry make the size in its plot, and which its lines."""

import pytest

from specrun.report.html.sizes import layout_of


@pytest.mark.parametrize(
    ("names", "rows", "size_axes", "line_axes", "last_size"),
    [
        ("shape D", [([2, 3], 7), ([4, 5], 7)], ["shape"], [], 20),
        ("M N K", [(1, 1, 1), (2, 2, 1), (2, 4, 8)], ["M", "N", "K"], [], 64),
        ("M N", [(m, n) for m in (1, 2) for n in (3, 4, 5)], ["N"], ["M"], 5),
        ("N BLOCK", [(n, block) for n in (1, 2) for block in (3, 4, 5)], ["N"], ["BLOCK"], 2),
        ("BLOCK causal", [(16, True), (32, False)], ["BLOCK"], ["causal"], 32),
        ("op", [("+",), ("-",)], [], ["op"], 1),
    ],
)
def test_layout(made, names, rows, size_axes, line_axes, last_size):
    cases = [made.case("a", axes=dict(zip(names.split(), row, strict=True))) for row in rows]
    layout = layout_of(cases)
    assert (*layout, layout.size(cases[-1])) == (size_axes, line_axes, last_size)
