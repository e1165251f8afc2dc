"""A script must end as its case does: the runner's own report is the judge."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from projects import HAS_GPU

from specrun.cli import main

HERE = Path(__file__).parent
TARGET = "gpu" if HAS_GPU else "interpreter"
WRONG = {
    "stray_write": "out: written out of bounds, at 3 of its neighbours",
    "stray_read_under_a_maximum": "out: 1 of 1 elements are wrong when unwritten and nearby memory holds high values",
    "input_changed": "tensor: changed, though it is an input",
    "unwritten_under_an_assert": "out: 1 of 8 elements were never written",
    "false_assertion": "assert: `x == before.x.flip(0)` is false",
    "default_bound": "out: 1 of 1 elements are wrong",
    "stated_bounds": "c: the RMS error is",
    "helpers_frozen": "out: 8 of 8 elements are wrong",
    "named_kernel": "out: 30 of 32 elements are wrong",
    "one_config": "out: 8 of 24 elements were never written",
    "cold_call": "out: 1 of 1 elements are wrong; at [] got 4.0, want 1.0",
    "compile_error": "expected CompilationError matching 'block too small'",
    "instruction": "ttir: 'arith.muli' matches 0 times",
    "raised_by_a_call": "expected ValueError matching 'odd'",
    "allocated_by_a_call": "result['copy']: 8 of 32 elements were never written",
    "gradient": "x.grad: 15 of 16 elements are wrong",
}


@pytest.fixture(scope="module")
def cases(shared_project):
    shutil.copytree(HERE / "repro_cases", shared_project.folder / "specs")
    shared_project.pytest("--spec-seed=7", "--spec-jobs=1", "--spec-json=report.json", target=TARGET)
    report = json.loads((shared_project.folder / "report.json").read_text())
    return {case["id"].partition("::")[2]: case for case in report["cases"]}


@pytest.fixture(scope="module")
def scripts(shared_project, cases):
    """Written by one process of their own, as writing one may import torch."""
    folder = shared_project.folder / "scripts"
    commands = [
        ["repro", case["id"], "--spec-seed=7", f"--spec-target={TARGET}", "-o", str(folder / f"{name}.py")]
        for name, case in cases.items()
    ]
    done = shared_project.command("-c", f"from specrun.cli import main; assert not any(map(main, {commands!r}))")
    assert done.returncode == 0, done.stderr
    return {name: folder / f"{name}.py" for name in cases}


@pytest.fixture(scope="module")
def endings(shared_project, scripts):
    found = {}
    for interprets in (True, False):
        files = [path for path in scripts.values() if ("TRITON_INTERPRET" in path.read_text()) == interprets]
        env = {"TRITON_INTERPRET": str(int(interprets))}
        if files:
            done = shared_project.command(HERE / "run_scripts.py", *files, env=env)
            assert done.returncode == 0, done.stderr
            found |= json.loads(done.stdout)
    return {name: found[str(path)] for name, path in scripts.items()}


def named(cases, entry, variant):
    return next(name for name, case in cases.items() if (case["entry"], case["axes"]["variant"]) == (entry, variant))


@pytest.mark.parametrize("entry", WRONG)
def test_the_script_of_a_right_kernel_passes(entry, cases, endings):
    name = named(cases, entry, "right")
    assert cases[name]["verdict"] == "passed", cases[name]["findings"]
    status, output = endings[name]
    assert status == 0, output
    assert output.splitlines()[-1].startswith("passed")


@pytest.mark.parametrize("entry", WRONG)
def test_the_script_of_a_wrong_kernel_fails_for_the_same_reason(entry, cases, endings):
    name = named(cases, entry, "wrong")
    assert cases[name]["verdict"] == "failed"
    status, output = endings[name]
    assert status == 1, output
    assert output.splitlines()[-1].startswith(f"AssertionError: {WRONG[entry]}")


@pytest.mark.parametrize("entry", ["default_bound", "helpers_frozen", "named_kernel", "gradient"])
def test_the_script_has_the_data_of_its_case(entry, cases, endings):
    name = named(cases, entry, "wrong")
    sample = cases[name]["findings"][0]["samples"][0]
    index, got, want = re.search(r"at (\[.*\]) got (\S+), want (\S+)", endings[name][1].splitlines()[-1]).groups()
    assert json.loads(index) == sample["index"]
    assert [float(got), float(want)] == pytest.approx([float(sample["got"]), float(sample["want"])], rel=1e-8)


def test_a_script_holds_only_what_its_case_needs(scripts):
    assert "unused_helper" not in scripts["input_changed[wrong]"].read_text()
    frozen = scripts["helpers_frozen[wrong]"].read_text()
    assert not re.search("def step|numpy|sensitivity|Autotuner|backward", frozen)
    # Without a GPU the compiler alone judges that case, so its script runs no kernel.
    assert ("GUARDED" in scripts["compile_error[wrong]"].read_text()) == HAS_GPU


def test_the_restated_values_and_bounds_equal_the_runners(shared_project):
    done = shared_project.command(HERE / "repro_parity.py", env={"TRITON_INTERPRET": "1"})
    assert (done.returncode, done.stdout) == (0, "alike\n"), done.stderr


SPEC = """
    specrun: 1
    tests:
      - name: "say \\"\\"\\" coding: rot13"
        matrix:
          word: ["'; raise SystemExit(9) #\\n\\"\\\\"]
        env: {NOTE: "\\"); raise SystemExit(9) #"}
        kernel: |
          @triton.jit
          def one(out):
              tl.store(out, 1)
        tensors:
          out: {shape: []}
        expect: {out: len(word)}
"""


@pytest.fixture
def here(project, monkeypatch):
    project.write("specs/odd.yaml", SPEC)
    monkeypatch.chdir(project.folder)
    return project


def test_text_of_the_spec_stays_text(here, capsys):
    assert main(["repro", "specs/odd.yaml", "--no-guards"]) == 0
    text = capsys.readouterr().out
    code = compile(text.encode(), "script.py", "exec")
    assert "SystemExit" not in code.co_names and "GUARDED" not in text
    body = next(each for each in code.co_consts if getattr(each, "co_name", "") == "main")
    assert "'; raise SystemExit(9) #\n\"\\" in body.co_consts and "SystemExit" not in body.co_names


def test_a_file_of_the_users_is_not_replaced(here, capsys):
    here.write("kernels.py", "mine = 1\n")
    assert main(["repro", "specs/odd.yaml", "-o", "kernels.py"]) == 2
    assert capsys.readouterr().err.startswith("kernels.py exists and is not a script that repro wrote")
    assert Path("kernels.py").read_text() == "mine = 1\n"
    assert [main(["repro", "specs/odd.yaml", "-o", "bug.py"]) for _ in range(2)] == [0, 0]
    assert sorted(os.listdir()) == ["bug.py", "kernels.py", "pytest.ini", "specs"]
