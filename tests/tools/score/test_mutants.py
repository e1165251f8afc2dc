"""Which faults are planted in a kernel's text, and where none is."""

import ast
import textwrap

import pytest

from specrun.tools.score.edits import edits_of


def kernel(body, parameters="x, out, N, stride_m, stride_n, BLOCK: tl.constexpr"):
    opening = "row = tl.program_id(0)\ncols = tl.arange(0, BLOCK)\nv = tl.load(x)\n"
    return f"def kernel({parameters}):\n" + textwrap.indent(opening + textwrap.dedent(body), "    ") + "\n"


def planted(body):
    return {edit.after: str(edit.fault) for edit in edits_of(kernel(body)) if edit.line > 4}


LOOP = "acc = tl.zeros([BLOCK], tl.float32)\nfor i in range(0, N, BLOCK):\n    acc += v"


@pytest.mark.parametrize(
    ("body", "mutant", "fault"),
    [
        ("y = tl.load(x + cols, mask=cols < N, other=0)", "y = tl.load(x + cols)", "mask dropped"),
        ("y = tl.load(x + cols, cols < N, 0.0)", "y = tl.load(x + cols)", "mask dropped"),
        ("store(out + cols, v, cols < N)", "store(out + cols, v)", "mask dropped"),
        ("y = tl.load(x, boundary_check=(0,), padding_option='zero')", "y = tl.load(x)", "mask dropped"),
        ("m = (row < N) & (cols < N)", "m = cols < N", "mask dropped"),
        ("y = tl.where(cols < N, v, 0.0)", "y = v", "mask dropped"),
        ("m = cols < N", "m = cols <= N", "off by one"),
        ("m = cols < N", "m = cols < N - 1", "off by one"),
        ("m = cols < tl.load(x)", "m = cols <= tl.load(x)", "off by one"),
        ("y = tl.load(x + given, given < N)", "y = tl.load(x + given, given <= N)", "off by one"),
        ("i = 0\nwhile i < N:\n    i += 1", "while i < N - 1:", "off by one"),
        ("n = tl.cdiv(N, BLOCK)", "n = N // BLOCK", "off by one"),
        ("y = tl.load(x, cols < N, other=-float('inf'))", "y = tl.load(x, cols < N, other=0)", "wrong `other`"),
        ("y = tl.load(x, cols < N, other=0.0)", "y = tl.load(x, cols < N, other=1)", "wrong `other`"),
        ("p = row * stride_m + cols * stride_n", "p = row * stride_n + cols * stride_n", "wrong stride"),
        ("p = row * stride_m", "p = row", "wrong stride"),
        ("p = row * stride_m\nq = row * stride_n", "q = row * stride_m", "wrong stride"),
        ("p = tl.program_id(axis=1)", "p = tl.program_id(axis=0)", "wrong program id"),
        (LOOP, "for i in range(0, N - BLOCK, BLOCK):", "loop one short"),
        ("for i in tl.static_range(4):\n    pass", "for i in tl.static_range(4 - 1):", "loop one short"),
        ("p = (row + 1).to(tl.int64) * N", "p = (row + 1) * N", "64-bit cast removed"),
        ("p = tl.cast(row, tl.int64)", "p = row", "64-bit cast removed"),
        (LOOP, "acc = (acc + v).to(tl.float16).to(acc.dtype)", "narrower accumulator"),
        (LOOP, "acc = v", "changed operator"),
        (
            "tl.atomic_add(out, v - 1, mask=cols < N, sem='relaxed')",
            "tl.store(out, tl.load(out, mask=cols < N) + (v - 1), mask=cols < N)",
            "atomic made plain",
        ),
        ("tl.atomic_max(out, v)", "tl.store(out, tl.maximum(tl.load(out), v))", "atomic made plain"),
        ("tl.debug_barrier()", "pass", "barrier removed"),
        ("y = N * (v - 2.5)", "y = N * (v + 2.5)", "changed operator"),
        ("y = tl.max(v, 0)", "y = tl.min(v, 0)", "changed operator"),
        ("y = N * (v - 2.5)", "y = N * (v - 5.0)", "changed constant"),
        ("m = -float('inf')", "m = 0.0", "changed constant"),
        ("y = tl.sqrt(v + 1e-06)", "y = tl.sqrt(v)", "dropped term"),
        ("y = tl.dot(v, v, y)", "y = tl.dot(v, v)", "dropped term"),
        ("tl.store(out, v)", "pass", "dropped store"),
    ],
)
def test_a_fault_is_planted(body, mutant, fault):
    assert planted(body).get(mutant) == fault


@pytest.mark.parametrize(
    "body",
    [
        '"""One + 1."""',
        "tl.static_assert(BLOCK % 16 == 0)",
        "tl.device_assert(row < N + 1)",
        "assert N > 0",
        "y = tl.sum(v, axis=1)",
        "y = v.sum(1)",
        "y = tl.zeros([BLOCK // 2, 4], tl.float32)",
        "y = tl.multiple_of(row, 16)",
        "y = v.shape[0]",
        "HALF: tl.constexpr = BLOCK // 2",
    ],
)
def test_what_computes_nothing_is_left_alone(body):
    assert planted(body) == {}


def test_a_comparison_of_data_is_turned_round_but_not_moved():
    assert planted("m = v > 20") == {"m = v < 20": "changed operator"}


def test_a_mutant_differs_from_its_kernel_in_one_statement_and_names_the_line_of_the_change():
    text = kernel("if N:\n    y = tl.load(\n        x,  # größe\n        mask=cols < N,\n    )\nelse:\n    y = v * 2")
    plain = ast.unparse(ast.parse(text)).splitlines()
    for edit in edits_of(text):
        pairs = zip(plain, edit.text.splitlines(), strict=True)
        assert [(old.strip(), new.strip()) for old, new in pairs if old != new] == [(edit.before, edit.after)]
    assert {edit.line for edit in edits_of(text) if edit.fault == "off by one"} == {8}
