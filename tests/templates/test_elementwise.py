"""Each elementwise template passes as it is, and fails with a slip in its kernel, in every placement and source."""

import json
import re
import runpy
import shutil

import numpy as np
import pytest
import torch
from projects import REPOSITORY, Project, triton_version

from specrun.tensors.values import Generators

TEMPLATES = REPOSITORY / "templates"
PLACEMENTS = ["straight", "loop", "pipelined", "unrolled", "carried", "branch", "tile", "scalar"]
PLACEMENTS += ["alternate", "mask", "address"]
SOURCES = ["scalar", "argument", "constant", "literal", "index + 1"]
OPERATIONS = {
    "binary": ({"op": "minimum", "dtype": "int8"}, {"op": "<", "dtype": "int8"}),
    "unary": ({"op": "-", "dtype": "int8"}, {"op": "~", "dtype": "bool"}),
    "ternary": ({"op": "where", "dtype": "int8"}, {"op": "where", "dtype": "bool"}),
    "cast": ({"dtype_x": "int32", "dtype_out": "int8"}, {"dtype_x": "int32", "dtype_out": "bool"}),
}
TABLE = {"table": {"shape": [256], "dtype": "int8", "values": "arange() - 128"}}
# Only the last element is wrong, so a placement that leaves out a turn or a branch is seen too.
SLIP = "    result = tl.where(index == count - 1, ~result, result)\n{% endcall %}"


def placed(template, placement, **more):
    axes = OPERATIONS[template][placement == "mask"] | {"placement": placement, "shape": [[3, 7]]}
    table = {"tensors": TABLE, "args": {"CENTRE": 128}} if placement == "address" else {}
    return {"template": template, "matrix": axes | more, **table}


def sourced(template, source):
    return placed(template, "straight", **{"source_y" if template in ("binary", "ternary") else "source_x": source})


ENTRIES = {f"{template}_{each}": placed(template, each) for template in OPERATIONS for each in PLACEMENTS}
ENTRIES |= {f"binary_{each}_strided": placed("binary", each, layout="strided") for each in PLACEMENTS[:-1]}
ENTRIES |= {
    f"{template}_from_{source.split()[0]}": sourced(template, source)
    for template in OPERATIONS
    for source in SOURCES
    if (template, source) != ("unary", "literal")  # Python's own operator, on no block
}

# Kernels that are right for ordinary values: the op that each imitates, its code, and the data that shows it up.
NEAR_MISSES = {
    "negation_of_zero": ("unary", "-", "0 - x", "float32", "edges"),
    "minimum_of_nan": ("binary", "minimum", "tl.where(x < y, x, y)", "float32", "edges"),
    "comparison_with_nan": ("binary", "<", "~(x >= y)", "float32", "edges"),
    "product_through_float": ("binary", "*", "(x.to(tl.float32) * y).to(tl.int32)", "int32", "spread"),
    "logical_shift": ("binary", ">>", "(x.to(tl.uint32) >> y.to(tl.uint32)).to(tl.int32)", "int32", "spread"),
    "clamp_of_nan": ("ternary", "clamp", "tl.where(x < y, y, tl.where(x > z, z, x))", "float32", "edges"),
    "unfused": ("ternary", "fma", "x * y + z", "float32", "typical"),
}
NEAR_MISSES_OF_CASTS = {
    "rounded_twice": ("x.to(tl.float32)", {"dtype_x": "float64", "dtype_out": "float16", "data": "ties"}),
    "rounded_to_nearest": ("x", {"dtype_x": "float32", "dtype_out": "float16", "rounding": "rtz"}),
    "not_truncated": ("tl.floor(x)", {"dtype_x": "float32", "dtype_out": "int16", "data": "ties"}),
}
# What some interpreters get wrong: the op, its dtype, and the reason for which it is skipped where they do.
LIMITS = {
    "sum_of_booleans": ("+", "bool", "adds booleans without wrapping"),
    "signed_high_half": ("umulhi", "int32", "umulhi of negative numbers"),
}
MENDED_IN = {"sum_of_booleans": (3, 9), "signed_high_half": (3, 9)}  # the Triton whose interpreter gets it right


def near_miss(template, op, code, dtype, data):
    names = {"unary": "x", "binary": "xy", "ternary": "xyz"}[template]
    matrix = {"op": op, "dtype": dtype, "data": data, "shape": 256}
    return {"template": template, "matrix": matrix, "kernel": kernel_of(code, names)}


def kernel_of(code, names):
    loads = "".join(f"    {name} = tl.load({name} + index)\n" for name in names)
    return (
        f"@triton.jit\ndef near({', '.join(names)}, out, BLOCK: tl.constexpr):\n"
        f"    index = tl.arange(0, BLOCK)\n{loads}    tl.store(out + index, {code})\n"
    )


def spec(entries, prefix):
    return json.dumps({"specrun": 1, "tests": [{"name": prefix + name, **entry} for name, entry in entries.items()]})


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("elementwise"))
    near = {name: near_miss(*each) for name, each in NEAR_MISSES.items()}
    for name, (code, matrix) in NEAR_MISSES_OF_CASTS.items():
        near[name] = {"template": "cast", "matrix": matrix, "kernel": kernel_of(code, "x")}
    limits = {
        name: {"template": "binary", "ops": {name: op}, "dtypes": [dtype]} for name, (op, dtype, _) in LIMITS.items()
    }
    asserting = kernel_of("x + y", "xy").replace("    tl.store", "    assert index >= 0\n    tl.store")
    limits["assert"] = {"template": "binary", "ops": ["+"], "kernel": asserting}
    limits["fused"] = {"template": "ternary", "dtypes": ["float64"], "tensors": {"z": {"values": "-x * y"}}}
    project.write("specs/limits.yaml", spec(limits, "limit_"))
    project.write("specs/right.yaml", spec(ENTRIES, "right_"))
    project.write("specs/near.yaml", spec(near, "near_"))
    mutated = project.write("specs/mutated/wrong.yaml", spec(ENTRIES, "wrong_")).parent
    for name in ("semantics.py", "operands.py", "conversions.py", *(f"{each}.yaml" for each in OPERATIONS)):
        shutil.copy(TEMPLATES / name, mutated)
    for template in OPERATIONS:
        source = (TEMPLATES / f"{template}.py.j2").read_text()
        (mutated / f"{template}.py.j2").write_text(source.replace("{% endcall %}", SLIP))
    result = project.pytest("-Werror::specrun.WeakCheck")
    assert result.cases, result.output
    return {name.partition("[")[0]: case for name, case in result.cases.items()}


@pytest.mark.parametrize("name", ENTRIES)
def test_only_the_right_kernel_passes(verdicts, name):
    right, wrong = verdicts[f"right_{name}"], verdicts[f"wrong_{name}"]
    assert right.status == "passed", right.text
    assert wrong.status == "failed"
    assert "out: 1 of 21 elements is wrong" in wrong.headline


@pytest.mark.parametrize("name", [*NEAR_MISSES, *NEAR_MISSES_OF_CASTS])
def test_the_data_shows_up_a_near_miss(verdicts, name):
    assert re.match(r"out: \d+ of \d+ elements (is|are) (wrong|NaN|zero of the wrong)", verdicts[f"near_{name}"].text)


@pytest.mark.parametrize("name", LIMITS)
def test_a_fault_of_the_interpreter_is_no_failure(verdicts, name):
    case = verdicts[f"limit_{name}"]
    if name in MENDED_IN and triton_version() >= MENDED_IN[name]:
        assert case.status == "passed", case.text
    else:
        assert case.status == "skipped" and LIMITS[name][2] in case.text, case.text


@pytest.mark.parametrize("name", ["assert", "fused"])
def test_an_ordinary_kernel_is_not_skipped(verdicts, name):
    assert verdicts[f"limit_{name}"].status == "passed", verdicts[f"limit_{name}"].text


@pytest.fixture(scope="module")
def helpers():
    files = ("semantics.py", "operands.py", "conversions.py")
    return {name: value for file in files for name, value in runpy.run_path(str(TEMPLATES / file)).items()}


def test_edges_meet_in_every_pair(helpers):
    make = [Generators(name, (225,), torch.float32, 0) for name in "xy"]
    x, y = (helpers["drawn"]("edges", at, None, each.edges, None, None) for at, each in enumerate(make))
    assert len({(repr(a), repr(b)) for a, b in zip(x.tolist(), y.tolist(), strict=True)}) == 15 * 15


@pytest.mark.parametrize("source, to", [("float32", "float16"), ("float64", "float32"), ("int64", "float32")])
def test_ties_lie_on_and_beside_a_midpoint(helpers, source, to):
    shares = torch.linspace(0, 1, 60, dtype=torch.float64).repeat_interleave(3)
    values = helpers["ties"](shares, getattr(torch, source), getattr(torch, to)).numpy().astype(source)
    below, tie, above = abs(values).astype(to).reshape(-1, 3).T
    assert (np.nextafter(below, np.inf, dtype=to) == above).all()
    assert (tie.view(f"u{tie.itemsize}") % 2 == 0).all()
    assert (tie == below).any() and (tie == above).any()


def test_rounding_toward_zero_never_overflows(helpers):
    x = torch.tensor([1e9, -1e9, np.inf, 1.0009, -(2.0**-25), 2047.9])
    assert helpers["cast_reference"](x, torch.float16, "rtz").tolist() == [65504, -65504, np.inf, 1, 0, 2047]


def test_a_fused_reference_is_rounded_once(helpers):
    x, y, z = (torch.tensor([value]) for value in (1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80))
    assert helpers["ternary_reference"]("fma", x, y, z, None).astype(np.float32) == 1 + 2.0**-11 + 2.0**-23
