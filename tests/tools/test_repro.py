"""A script must end as its case does, and pass once its kernel is mended."""

import ast
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from projects import HAS_GPU, Project

HERE = Path(__file__).parent
TARGET = "gpu" if HAS_GPU else "interpreter"
WRONG = {
    "stray_write": "out: written out of bounds",
    "stray_read_under_a_maximum": "out: 1 of 1 elements are wrong",
    "input_changed": "tensor: changed, though it is an input",
    "unwritten_under_an_assert": "out: was never written at [7]",
    "false_assertion": "assert: `x == before.x.flip(0)` is false",
    "default_bound": "out: 1 of 1 elements are wrong",
    "stated_bounds": "c: the RMS error is",
    "helpers_frozen": "out: 8 of 8 elements are wrong",
    "named_kernel": "out: 30 of 32 elements are wrong",
    "one_config": "out: was never written at [16]",
    "cold_call": "out: 1 of 1 elements are wrong; at [] got 4.0, want 1.0",
    "compile_error": "expected CompilationError matching 'block too small'",
    "instruction": "ttir: 'arith.muli' matches 0 times",
    "raised_by_a_call": "expected ValueError matching 'odd'",
    "allocated_by_a_call": "result['copy']: was never written at [3, 0]",
    "gradient": "x.grad: 15 of 16 elements are wrong",
    "gradient_cut": "x.grad: the gradient is missing",
    "reference_reads_an_output": "scale: 1 of 1 elements are wrong; at [] got 2.0, want 5.0",
    "arg_changed": "table: changed, though it is an input",
    "cache_damaged": "cache: 1 of 2 elements are wrong; at [1]",
    "masked_result": "result: was never written at [4]",
    "four_bits": "halved: 3 of 4 elements are wrong",
}
ENTRIES = [*WRONG, "crash", "refused_by_the_compiler"]
# In the others the variants differ in an arg or the grid, not in the source.
MENDABLE = sorted(set(ENTRIES) - {"stated_bounds", "helpers_frozen", "named_kernel", "one_config"})


@pytest.fixture(scope="module")
def cases(shared_project):
    shutil.copytree(HERE / "repro_cases", shared_project.folder / "specs")
    done = shared_project.command(HERE / "write_scripts.py", "specs/cases.yaml", TARGET)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def mended(cases, entry):
    """The wrong variant's script, with the lines of the right variant's source."""
    wrong, right = (cases[f"{entry} {variant}"] for variant in ("wrong", "right"))
    text = wrong["text"]
    for old, new in zip(wrong["source"].split("\n"), right["source"].split("\n"), strict=True):
        text = text.replace(old, new) if old != new else text
    return text


@pytest.fixture(scope="module")
def endings(shared_project, cases, written, discarded):
    """By name, each script's exit status and output."""
    texts = {name: case["text"] for name, case in cases.items() if name.endswith("wrong")}
    for entry in ENTRIES:
        texts[f"{entry} mended"] = mended(cases, entry) if entry in MENDABLE else cases[f"{entry} right"]["text"]
    texts["discarded"] = discarded.stdout
    files = {name: shared_project.write(f"scripts/{name}.py", text) for name, text in texts.items()} | {"bug": written}
    done = shared_project.command(HERE / "run_scripts.py", *files.values())
    assert done.returncode == 0, done.stderr
    return {
        name: (int(file.with_suffix(".status").read_text()), file.with_suffix(".out").read_text())
        for name, file in files.items()
    }


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_script_of_a_right_kernel_passes(entry, cases):
    """repro has run it, and would have noted a failure."""
    assert (cases[f"{entry} right"]["verdict"], cases[f"{entry} right"]["notes"]) == ("passed", [])


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_script_passes_once_it_is_mended(entry, endings):
    status, output = endings[f"{entry} mended"]
    assert status == 0, output
    assert output.splitlines()[-1].startswith("passed")


@pytest.mark.parametrize("entry", WRONG)
def test_the_script_of_a_wrong_kernel_fails_for_the_same_reason(entry, cases, endings):
    assert (cases[f"{entry} wrong"]["verdict"], cases[f"{entry} wrong"]["notes"]) == ("failed", [])
    status, output = endings[f"{entry} wrong"]
    assert status == 1, output
    assert output.splitlines()[-1].startswith(f"AssertionError: {WRONG[entry]}")


def test_a_script_crashes_as_its_case_does(cases, endings):
    assert (cases["crash wrong"]["verdict"], endings["crash wrong"][0]) == ("crashed", 3)


def test_what_only_the_compiler_refuses_is_compiled(endings):
    status, output = endings["refused_by_the_compiler wrong"]
    assert status == 1 and "CompilationError" in output


@pytest.mark.parametrize("entry", ["default_bound", "helpers_frozen", "named_kernel", "gradient"])
def test_the_script_has_the_data_of_its_case(entry, cases, endings):
    position, *values = cases[f"{entry} wrong"]["samples"][0]
    index, got, want = re.search(r"at (\[.*\]) got (\S+), want (\S+)", endings[f"{entry} wrong"][1][-200:]).groups()
    assert json.loads(index) == position
    assert [float(got), float(want)] == pytest.approx(list(map(float, values)), rel=1e-8)


def test_a_script_holds_only_what_its_case_needs(cases):
    assert "unused_helper" not in cases["input_changed wrong"]["text"]
    assert not re.search("def step|numpy|Autotuner|backward", cases["helpers_frozen wrong"]["text"])
    guarded_calls = ("allocated_by_a_call", "gradient", "masked_result")  # these carry an allocator with guard zones
    limits = dict.fromkeys(guarded_calls, 120) | {"four_bits": 140}  # and this one `pack4` and `unpack4`
    for name, case in cases.items():
        assert case["text"].count("\n") < limits.get(name.split()[0], 80), name
        assert ("pack4" in case["text"]) == name.startswith("four_bits"), name


SPEC = """
    specrun: 1
    tests:
      - name: "say \\"\\"\\" coding: rot13"
        matrix:
          word: ["'; raise SystemExit(9) #\\n\\"\\\\"]
        env: {NOTE: "\\"); raise SystemExit(9) #"}
        setup: from on_the_path import one
        tensors:
          out: {shape: [], dtype: int32}
          large: {shape: [70000]}
        call: one[(1,)](out, len(word))
        expect: {out: 28}
        xfail: {reason: it is ignored}
"""
KERNEL = """
    import triton
    import triton.language as tl

    @triton.jit
    def one(out, value):
        tl.store(out, value)
"""
DISCARDED = """
    specrun: 1
    tests:
      - name: discarded
        kernel: |
          @triton.jit
          def first(x, out):
              tl.load(x + 4)
              tl.store(out, tl.load(x))
        tensors:
          x: {shape: [4]}
          out: {shape: []}
        expect: {out: "x[0]"}
"""
FOR_A_GPU = """
    specrun: 1
    tests:
      - name: for_a_gpu
        tensors:
          x: {shape: [2], values: [1, 2]}
        args: {step: "torch.ones(2, device='cuda')"}
        call: x.cuda() + step
        expect: {result: x + step}
        skip: {when: "target == 'interpreter'", reason: it names the GPU}
"""


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("command"))
    project.write("pytest.ini", "[pytest]\npythonpath = lib\n")
    project.write("lib/on_the_path.py", KERNEL)
    project.write("specs/odd.yaml", SPEC)
    project.write("specs/discarded.yaml", DISCARDED)
    project.write("specs/gpu.yaml", FOR_A_GPU)
    return project


def repro(project, *words):
    return project.command("-m", "specrun", "repro", *words)


@pytest.fixture(scope="module")
def written(here):
    done = repro(here, "specs/odd.yaml", "-o", "bug.py", "--spec-level=basic")
    assert (done.returncode, done.stderr) == (0, "")
    return here.folder / "bug.py"


@pytest.fixture(scope="module")
def discarded(here):
    return repro(here, "specs/discarded.yaml", "--spec-target=interpreter")


def test_text_of_the_spec_stays_text(written):
    nodes = list(ast.walk(ast.parse(written.read_bytes())))
    assert "SystemExit" not in [node.id for node in nodes if isinstance(node, ast.Name)]
    assert "'; raise SystemExit(9) #\n\"\\" in [node.value for node in nodes if isinstance(node, ast.Constant)]


def test_a_script_finds_the_pythonpath_and_its_large_data(written, endings):
    assert len(written.read_text()) < 10_000 and written.with_name("bug.data.json").is_file()
    status, output = endings["bug"]
    assert status == 1 and output.endswith("got 27, want 28\n"), output


def test_a_file_of_the_users_is_not_replaced(here):
    here.write("mine.data.json", "{}\n")
    before = sorted(os.listdir(here.folder))
    done = repro(here, "specs/odd.yaml", "-o", "mine.py", "--no-guards", "--spec-target=gpu", "--spec-level=basic")
    assert done.returncode == 2 and done.stderr.startswith("mine.data.json exists and is not the data of a script")
    assert (here.folder / "mine.data.json").read_text() == "{}\n"
    assert set(os.listdir(here.folder)) - set(before) <= {".specrun"}
    done = repro(here, "specs/discarded.yaml", "-o", "lib/on_the_path.py", "--spec-target=cuda:90")
    assert done.returncode == 2 and done.stderr.startswith("lib/on_the_path.py exists and is not a script that repro")
    assert "def one" in (here.folder / "lib/on_the_path.py").read_text()


def test_a_script_is_replaced_only_while_it_is_unedited(here):
    words, script = ("specs/discarded.yaml", "-o", "again.py", "--spec-target=cuda:90"), here.folder / "again.py"
    assert [repro(here, *words, f"--spec-seed={seed}").returncode for seed in (1, 2)] == [0, 0]
    script.write_text(edited := script.read_text().replace("def _main", "# my fix\ndef _main"))
    done = repro(here, *words)
    assert (done.returncode, script.read_text()) == (2, edited) and "may have been edited" in done.stderr
    script.write_text("# Written by specrun repro. An earlier release wrote no checksum.\n")
    assert repro(here, *words).returncode == 2


def test_a_script_for_a_gpu_is_written_without_one(here):
    done = repro(here, "specs/gpu.yaml")
    assert done.returncode == 0 and done.stderr.startswith("there is no GPU here") != HAS_GPU, done.stderr
    assert "torch.device('cuda'" in done.stdout and "_want = torch.tensor((2.0, 3.0)," in done.stdout


def test_a_script_that_cannot_see_the_fault_does_not_pass(discarded, endings):
    said = r"this script cannot see what specrun found, and only specrun.* can judge it: x: .* read out of bounds.*\n"
    assert discarded.returncode == 0 and re.fullmatch(said, discarded.stderr)
    status, output = endings["discarded"]
    assert status == 2 and re.fullmatch(said, output)
