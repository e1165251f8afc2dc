"""Which loads reach an address or the end of a loop, however the kernel is spelled."""

import ast
import importlib.util
import textwrap

import pytest

from specrun.backends.kernel_code import address_loads, flow_of, text_with_helpers
from specrun.dataflow.functions import in_module
from specrun.dataflow.reader import dataflow_of

HELPERS = """
def both(p, i):
    if FLAG:
        return tl.load(p + i), i
    return tl.load(p), i + 1

def chosen(v):
    if v > 0:
        return 1
    return 2
"""


def flow(body):
    module = ast.parse(f"{HELPERS}\ndef kernel(a, b, x, N):\n{textwrap.indent(body, '    ')}")
    return dataflow_of(in_module(module.body[-1], module))


def tensors(found, loads):
    return "".join(sorted({name for load in loads for name in found.parameters_behind(load)} - {"N"}))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tl.store(x, tl.load(a))", ""),
        ("tl.store(x + tl.load(a), tl.load(b))", "a"),
        ("row, i = x + N, tl.arange(0, 8)\ntl.load(row + tl.load(a + i))", "a"),
        ("v, i = tl.load(a), tl.arange(0, 8)\ntl.store(x + i, v)", ""),
        ("v, i = both(a, N)\ntl.store(x + i, v)", ""),
        ("v, i = both(a, N)\ntl.store(x + v, i)", "a"),
        ("pair = (tl.load(a), tl.load(b))\ntl.store(x + pair[1], pair[0])", "b"),
        ("i = tl.load(a)\ni = 0\ntl.load(x + i)", ""),
        ("i = 0\nfor _ in range(N):\n    tl.load(x + i)\n    i = tl.load(a)", "a"),
        ("i = j = k = 0\nfor _ in range(N):\n    tl.load(x + i)\n    i = j\n    j = k\n    k = tl.load(a)", "a"),
        ("i = v = 0\nfor _ in range(N):\n    tl.load(x + i)\n    i = i * 2\n    v = v + tl.load(a)", ""),
        ("i = tl.load(a)\nfor _ in range(N):\n    i = 0\ntl.load(x + i)", "a"),
        ("p = a\nfor _ in range(N):\n    tl.load(x + tl.load(p))\n    p = b", "ab"),
        ("i = 0\nif tl.load(a) > 0:\n    i = 1\ntl.load(x + i)", "a"),
        ("tl.load(x + chosen(tl.load(a)))", "a"),
        ("tl.load(x + tl.load(a, tl.load(b) > 0, 0))", "ab"),
        ("tl.load(x, mask=tl.load(a) > 0)", ""),
        ("v = tl.load(a)\ntl.load(x + tl.arange(0, v.shape[0]).to(v.dtype))", ""),
        ("tl.load(tl.load(a).to(tl.pointer_type(tl.float32)))", "a"),
        ("tl.store(x + tl.atomic_add(a, 1), 0)", "a"),
        ("tl.load(tl.make_block_ptr(x, (tl.load(a),), (1,), (0,), (8,), (0,)))", "a"),
        ("x.store([tl.load(a)], tl.load(b))", "a"),
        ("items = [tl.load(p) for p in (a, b)]\ntl.load(x + items[0])", "ab"),
        ("state = State()\nstate.row = tl.load(a)\ntl.load(x + state.row)", "a"),
    ],
)
def test_loads_in_addresses(body, expected):
    found = flow(body)
    assert tensors(found, found.loads_in_addresses) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("for i in range(N):\n    tl.load(a + i)", ""),
        ("for i in range(0, N, tl.load(a)):\n    pass", "a"),
        ("for i in tl.range(0, N, step=tl.load(a)):\n    pass", "a"),
        ("while tl.atomic_cas(a, 0, 1) == 1:\n    pass", "a"),
        ("left = 1.0\nwhile left > 0:\n    left -= tl.load(a)", "a"),
        ("go = True\nwhile go:\n    if tl.load(a) > 0:\n        go = False", "a"),
        ("v, n = tl.load(a), N\nfor i in range(n):\n    tl.store(x, v)", ""),
    ],
)
def test_loads_that_end_loops(body, expected):
    found = flow(body)
    assert tensors(found, found.loads_that_end_loops) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tl.store(x + tl.load(a).to(tl.int64) * 2, tl.load(b))", "a"),
        ("tl.load(x + tl.load(b + tl.load(a)))", "ab"),
        ("tl.load(x + tl.load(a, tl.load(b) > 0))", "a"),
        ("tl.load(x + tl.where(tl.load(b), tl.load(a), 0))", "a"),
        ("tl.load(x + (tl.load(a) == N))", ""),
        ("i = 0\nif tl.load(a):\n    i = 1\ntl.load(x + i)", ""),
        ("for i in range(tl.load(a), tl.load(b)):\n    tl.load(x + i)", "a"),
        ("i = 0\nwhile tl.load(a + i):\n    i += 1", ""),
    ],
)
def test_loads_from_which_an_address_is_computed(body, expected):
    found = flow(body)
    assert tensors(found, found.loads_computed_into_addresses) == expected


def test_a_very_long_kernel_is_read():
    found = flow("i = tl.arange(0, 8)\n" + "i = i // 2\n" * 600 + "tl.load(x + i[:, None] + tl.load(a))")
    assert tensors(found, found.loads_in_addresses) == "a"


def test_a_kernel_is_followed_into_other_files_and_enclosing_functions(tmp_path, monkeypatch):
    opening = "import triton\nimport triton.language as tl\n"
    (tmp_path / "flow_helpers.py").write_text(f"{opening}@triton.jit\ndef index(p):\n    return tl.load(p)\n")
    source = """
        import flow_helpers
        def make():
            @triton.jit
            def put(x, i, v):
                tl.store(x + i, v)
            @triton.jit
            def kernel(a, x):
                v = tl.load(x)
                put(x, flow_helpers.index(a), v)
            return kernel
        """
    file = tmp_path / "flow_kernels.py"
    file.write_text(opening + textwrap.dedent(source).lstrip())
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("flow_kernels").make().fn
    assert address_loads(function) == {(str(tmp_path / "flow_helpers.py"), 5, "a")}
    assert [access.line for access in flow_of(function).accesses] == [10, 5, 7]
    assert all(f"def {name}(" in text_with_helpers(function) for name in ("kernel", "put", "index"))
