"""`specrun new` on right kernels and functions: it leaves just these TODOs, and passes once they are filled in."""

import json
import re
import shutil

import pytest
from projects import REPOSITORY

from specrun.spec import load_spec
from specrun.tools.scaffold import file_entry
from specrun.tools.scaffold.entry import spec_text

RSTD = "(X.square().mean(1) + eps).rsqrt()"
# What the user writes for each TODO, in the order of the spec.
ANSWERS = {
    "add": ["x_ptr + y_ptr"],
    "silu_in_place": ["x * x.sigmoid()"],
    "unmasked_log": ["x.log()"],
    "softmax": ["in_ptr.softmax(1)"],
    "unmasked_softmax": ["x.softmax(-1)"],
    "persistent_row_max": ["x.amax(1)"],
    "rms_norm": [1e-5, f"X * {RSTD}[:, None] * W", RSTD],
    "head_argmax": ["x.argmax(1)"],
    "short_row_sum": ["x.sum(1)"],
    "partial_sums": ["torch.stack([part.sum() for part in x.split(BLOCK)])"],
    "atomic_total": ["x.sum()"],
    "count_values": ["values.bincount(minlength=counts_rows)"],
    "embedding": ["table[ids]"],
    "scatter": ["int32", "arange().flip(0)", "n", "x.flip(0)"],
    "transpose": ["x.T"],
    "lower_triangle": ["x.tril()"],
    "matmul": ["a @ b"],
    "grouped_matmul": ["a @ b"],
    "tuned_total": ["x.sum()"],
    "running_sum": ["x.cumsum(1)"],
    "described_negate": ["-x"],
    "host_described_copy": [[20, 16], [20, 16], 8, [8, 16], [8, 16], [3], "source_data"],
    "difference": [["rows", "n + 1"], "x.stride(0)", "x.diff()"],
    "tuned_elsewhere": ["x.relu()"],
    "variance": [7, True, "x.var(1) + shift"],
    "column_sums": ["x.sum(0)"],
    "integer_matmul": ["int8", "int8", "int32", "a @ b"],
    "aligned_copy": [24, "x"],
    "padded_copy": [["triton.cdiv(n, BLOCK) * BLOCK"], "torch.nn.functional.pad(x, (0, -n % BLOCK))"],
    "vector_add": ["x + y"],
    "row_softmax": ["x.softmax(1)"],
    "product": ["a @ b"],
    "short_softmax": [16, "x.softmax(1)"],
    "batched_silu_": [[2, 3, 5], 0.5, "torch.nn.functional.silu(x * scale)"],
}
# A change that makes a kernel wrong, and the start of the report.
FAULTS = {
    "softmax": ('other=-float("inf"))\n    powers', "other=0)\n    powers", "out_ptr: "),
    "transpose": (
        "(rows[:, None] < M) & (cols[None, :] < N)",
        "(rows[:, None] < M) & (cols[None, :] <= N)",
        "out: 32 elements are written out of bounds",
    ),
}
TODO = re.compile(r"\bTODO\b")


def scaffold(folder, name):
    return spec_text(dict([file_entry(folder / "right_kernels.py", name, folder / "specs")]))


def filled(text, answers):
    left = iter(answers)
    return TODO.sub(lambda _: json.dumps(next(left)), text)


@pytest.fixture(scope="module")
def kernels(shared_project):
    shutil.copytree(REPOSITORY / "tests/tools/scaffold_cases", shared_project.folder, dirs_exist_ok=True)
    return shared_project


@pytest.fixture(scope="module")
def result(kernels):
    """The largest case of each spec, with the checks of every run."""
    texts = {name: filled(scaffold(kernels.folder, name), answers) for name, answers in ANSWERS.items()}
    for name, (right, wrong, _) in FAULTS.items():
        kernels.write(f"wrong_{name}.py", (kernels.folder / "right_kernels.py").read_text().replace(right, wrong))
        text = texts[name].replace("right_kernels", f"wrong_{name}")
        texts[f"wrong_{name}"] = text.replace(f"name: {name}", f"name: wrong_{name}")
    specs = [load_spec(kernels.write(f"specs/{name}.yaml", text)) for name, text in texts.items()]
    assert [problem for spec in specs for problem in spec.problems] == []
    ids = [f"specs/{spec.path.name}::{spec.cases[-1].name}" for spec in specs]
    done = kernels.pytest(*ids, "--spec-level=basic", "-W", "error::specrun.WeakCheck", target="auto")
    return {name.partition("[")[0]: case for name, case in done.cases.items()}


@pytest.mark.parametrize("name", ANSWERS)
def test_each_todo_is_reported_as_one(kernels, name):
    text = scaffold(kernels.folder, name)
    lines = [number for number, line in enumerate(text.splitlines(), 1) for _ in TODO.findall(line)]
    problems = load_spec(kernels.write(f"unfilled/{name}.yaml", text)).problems
    assert [(problem.at.line, problem.message) for problem in problems] == [(at, "fill in this TODO") for at in lines]
    assert len(lines) == len(ANSWERS[name]), text


@pytest.mark.parametrize("name", ANSWERS)
def test_a_right_kernel_passes(result, name):
    assert result[name].status == "passed", result[name].text


@pytest.mark.parametrize("name", FAULTS)
def test_a_wrong_kernel_fails(result, name):
    case = result[f"wrong_{name}"]
    assert (case.status, case.headline.startswith(FAULTS[name][2])) == ("failed", True), case.text
