"""Each template for whole blocks passes as it is, and fails with a slip in its kernel."""

import json
import shutil

import pytest
from projects import REPOSITORY, Project, triton_version

TEMPLATES = REPOSITORY / "templates"
SOURCES = ["loaded", "masked", "transposed", "row", "scalar", "arange", "constant", "reduced", "product"]
PLACEMENTS = ["programs", "branch", "noinline", "loop", "while", "unrolled", "pipelined", "flattened"]
PLACEMENTS += ["accumulated", "running", "reused"]
SCAN = {"op": {"cumsum": {"code": "tl.cumsum(x, 1)", "ref": "x.cumsum(1)"}}, "shape": [[16, 16]]}
CODE = "{{ code | trim }}\n"
ONE_ELEMENT_OFF = CODE, CODE + "result += (at == 255) & (step == {{ 0 if placement == 'straight' else 2 }})\n"
LOOP = "r = 0\nfor i in range(a, b, c):\n    r += i\nreturn r\n"
LAST_STEP_TOO = "{{ op | trim", "{{ op | replace('a, b, c', 'a, b + 1, c') | trim"

# By name: the template, its axes, a piece of its source, and the slip that takes its place.
SLIPS = {
    **{f"block_from_{each}": ("block", SCAN | {"source": each}, *ONE_ELEMENT_OFF) for each in SOURCES},
    **{f"block_in_{each}": ("block", SCAN | {"placement": each}, *ONE_ELEMENT_OFF) for each in PLACEMENTS},
    "block_of_another_dtype": ("block", SCAN, CODE, CODE + "result = result.to(tl.float64)\n"),
    "block_of_another_shape": ("block", SCAN | {"source": "row"}, CODE, CODE + "result = tl.max(result, 0)\n"),
    "running_total_stays_at_its_start": (
        "block",
        SCAN | {"placement": "running"},
        "step * SIZE + out_at, total)",
        "step * SIZE + out_at, 0)",
    ),
    "atomic_returns_the_new_value": (
        "atomic_block",
        {"op": "xchg", "dtype": "int32"},
        "at, seen",
        "at, tl.load(pointer)",
    ),
    "atomic_ignores_its_mask": ("atomic_block", {"op": "add", "mask": "prefix"}, "SIZE - SIZE // 3", "SIZE"),
    "atomic_loses_updates": ("atomic_block", {"op": "add", "sharing": 4}, "tl.atomic_{{ op }}", "tl.store"),
    "cas_never_swaps": ("atomic_block", {"op": "cas"}, "tl.load(x + SIZE + at)", "tl.load(x + at)"),
    **{
        f"address_of_{use}": ("address", {"op": op, "use": use}, "{{ op }}", "{{ op | replace('64', '65') }}")
        for use, op in {
            **dict.fromkeys(["load", "rows", "store"], "(i - 64) % 96 + i // 1023 * 64"),
            **dict.fromkeys(["load_mask", "store_mask"], "i < 64"),
        }.items()
    },
    "window_reads_nothing_in_its_corner": ("window", {}, "index >= 0", "index > 16"),
    "window_pads_with_zero": ("window", {"padding": "nan"}, 'float("nan")', "0.0"),
    "descriptor_is_too_small": ("window", {"op": "descriptor"}, '{{ each("sizes") }}', "[19, 48]"),
    "host_descriptor_stores_nothing": ("window", {"op": "host_descriptor"}, "    y.{{", "    # {{"),
    "program_takes_a_step_too_many": ("program", {"op": {"loop": LOOP}}, *LAST_STEP_TOO),
    "program_on_constants": ("program", {"op": {"loop": LOOP}, "called": "constants"}, *LAST_STEP_TOO),
    "scaled_dot_ignores_a_scale": ("scaled_dot", {}, "tile(b_scale, N, K // 32)", "None"),
    "atomic": ("atomic", {"op": "max"}, "tl.atomic_{{ op }}", "tl.store"),
    "index": ("index", {"op": "[None, :]"}, "), indexed)", "), tl.trans(indexed))"),
    "reduce": ("reduce", {}, "tl.where(column < columns", "tl.where(column < columns - 1"),
    "softmax": ("softmax", {"shape": [[3, 600]], "BLOCK": 32}, "total * tl.exp(highest - shift)", "total"),
    "layer_norm": ("layer_norm", {}, "tl.where(column < columns, centred * centred, 0)", "centred * centred"),
    "matmul": ("matmul", {}, "range(0, K, BLOCK_K)", "range(0, K - 1, BLOCK_K)"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project, entries = Project(tmp_path_factory.mktemp("blocks")), []
    for name, (template, axes, right, wrong) in SLIPS.items():
        source = (TEMPLATES / f"{template}.py.j2").read_text()
        assert right in source, name
        project.write(f"templates/wrong_{name}.py.j2", source.replace(right, wrong))
        shutil.copy(TEMPLATES / f"{template}.yaml", project.folder / f"templates/wrong_{name}.yaml")
        entries += [
            {"name": f"right_{name}", "template": template, "matrix": axes},
            {"name": f"wrong_{name}", "template": f"wrong_{name}", "matrix": axes},
        ]
    shutil.copy(TEMPLATES / "blocks.py", project.folder / "templates")
    project.write("specs/blocks.yaml", json.dumps({"specrun": 1, "tests": entries}, indent=1))
    result = project.pytest("-Werror::specrun.WeakCheck")
    assert len(result.cases) == len(entries), result.output
    return {name.partition("[")[0]: case for name, case in result.cases.items()}


@pytest.mark.parametrize("name", SLIPS)
def test_the_template_passes_and_its_slip_fails(run, name):
    right, wrong = run[f"right_{name}"], run[f"wrong_{name}"]
    if name.startswith("scaled_dot") and triton_version() < (3, 8):
        assert right.status == "skipped", right.text
        pytest.skip("the interpreter has dot_scaled from Triton 3.8")
    assert right.status == "passed", right.text
    assert wrong.status == "failed", wrong.text
    if name.startswith("block_of_another"):
        assert f"the result has another {name.rpartition('_')[2]}" in wrong.headline
    else:
        assert wrong.headline.partition(":")[0] in ("out", "old", "cells", "seen", "y"), wrong.text
