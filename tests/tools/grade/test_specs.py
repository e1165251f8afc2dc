"""A spec as the problem, the function `specrun.grade`, and timing with a simulated device's clock."""

import json
import re

import pytest
from projects import REPOSITORY, RUNNING_TARGETS, Project

PROBLEM = """
specrun: 1
tests:
  - name: swish
    matrix: {n: [64, 100, 7]}
    setup: |
      def reference(x):
          return x * x.sigmoid()
    tensors: {x: {shape: [n], grad: true}}
    call: swish(x)
    expect: {result: reference(x)}
    skip: {when: n == 7, reason: not asked for}
"""
SWISH = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, upstream, out, n, BACKWARD: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    v = tl.load(x + i, i < n)
    s = tl.sigmoid(v)
    tl.store(out + i, tl.load(upstream + i, i < n) * s * (1 + v * (1 - s)) if BACKWARD else v * s, i < n)

def launched(x, upstream, backward):
    kernel[(triton.cdiv(len(x), 64),)](x, upstream, out := torch.empty_like(x), len(x), backward)
    return out

class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x := x.contiguous())
        return launched(x, x, False)

    @staticmethod
    def backward(ctx, upstream):
        return launched(ctx.saved_tensors[0], upstream.contiguous(), True)

swish = Swish.apply
"""
ONE_BLOCK = SWISH.replace("triton.cdiv(len(x), 64)", "1")
CANDIDATES = {
    "right": SWISH,
    "one_block": ONE_BLOCK,
    "own_reference": SWISH.replace("else v * s", "else s") + "reference = torch.sigmoid\n",
    "misnamed": SWISH.replace("swish =", "swosh ="),
}


def grade(project, *words, target="interpreter"):
    return project.command("-m", "specrun", "grade", "swish.yaml", *words, f"--spec-target={target}")


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def graded(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("graded"))
    project.write("swish.yaml", PROBLEM)
    for name, source in CANDIDATES.items():
        project.write(f"all/{name}.py", source)
    project.done = grade(project, "all", "--json=report.json", "-v", target=request.param)
    return project


def test_each_candidate_gets_one_verdict(graded):
    verdicts = re.findall(r"(?m)^(\w+) +all/(\w+).py(?:  \[(\S+)\])?", graded.done.stdout)
    assert sorted(verdicts) == [
        ("failed", "misnamed", "no-solution"),
        ("failed", "one_block", "unwritten"),
        ("failed", "own_reference", "logic"),
        ("passed", "right", ""),
    ], graded.done.stdout + graded.done.stderr
    assert "it defines no swish; did you mean 'Swish'?" in graded.done.stdout
    assert "  swish.yaml:3  swish  n=100  on " in graded.done.stdout


def test_the_report_has_each_case_of_each_candidate(graded):
    cases = {case["id"]: case["verdict"] for case in json.loads((graded.folder / "report.json").read_text())["cases"]}
    assert len(cases) == 3 * len(CANDIDATES)
    verdicts = [cases[f"swish.yaml::all/one_block.py::swish[{n}]"] for n in (64, 100, 7)]
    assert verdicts == ["passed", "failed", "skipped"]


def test_a_candidate_replaces_the_specs_own_solution_in_the_call_alone(project):
    own = PROBLEM.replace("def reference", "def swish").replace("reference(x)", "swish(x + 0)")
    project.write("swish.yaml", own.replace("[64, 100, 7]", "[64]"))
    project.write("all/right.py", SWISH)
    project.write("all/wrong.py", SWISH.replace("else v * s", "else s"))
    assert project.command("-m", "specrun", "validate", "swish.yaml").returncode == 0
    lines = grade(project, "all").stdout
    assert "passed  all/right.py" in lines and "failed  all/wrong.py  [logic]" in lines


REPLAYS = (
    SWISH
    + """
seen = {}

def swish(x):
    key = (x.shape, x.dtype, x[7].item())
    if key not in seen:
        seen[key] = Swish.apply(x)
    return seen[key].clone()
"""
)


@pytest.mark.parametrize("level", ["basic", "standard"])
def test_a_waiver_allows_a_replay_only_where_it_applies(project, level):
    problem = PROBLEM.replace(", grad: true", "").replace("[64, 100, 7]", "[64, 100]")
    project.write("swish.yaml", problem + "    waive: {check: second-call, when: n == 64, reason: may cache}\n")
    project.write("all/replays.py", REPLAYS)
    project.write("all/right.py", SWISH)
    lines = grade(project, "all", "--json=report.json", f"--spec-level={level}").stdout
    assert "passed  all/right.py" in lines and "failed  all/replays.py  [replayed]" in lines
    cases = {case["id"]: case["verdict"] for case in json.loads((project.folder / "report.json").read_text())["cases"]}
    assert [cases[f"swish.yaml::all/replays.py::swish[{n}]"] for n in (64, 100)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("more", "words", "ending"), [("    vary: {n: [1, 200]}\n", [], "from vary"), ("", ["--spec-explore"], "exploring")]
)
def test_other_sizes_are_tried(project, more, words, ending):
    project.write("swish.yaml", PROBLEM.replace("[64, 100, 7]", "[64]") + more)
    project.write("one_block.py", ONE_BLOCK)
    assert re.search(
        rf"failed  one_block.py  \[unwritten\] .*n=65.* {ending}", grade(project, "one_block.py", *words).stdout
    )


def test_an_entry_without_a_call_is_refused(project):
    project.write("swish.yaml", "specrun: 1\ntests: [{name: add, template: binary, ops: [+], dtypes: [int32]}]")
    done = grade(project, project.write("right.py", SWISH))
    assert (done.returncode, done.stderr) == (
        2,
        "swish.yaml:2: entry 'add' has no `call`, so a candidate has nothing to supply\n",
    )


LOOP = """
import os, pathlib, sys, specrun
right, wrong = (pathlib.Path(name).read_text() for name in ("right.py", "wrong.py"))
marked = right + "import os; open('parents', 'a').write(f'{os.getppid()} ')"
for sources in ([wrong, marked, "(", marked], [pathlib.Path("wrong.py"), marked]):
    print([(each.passed, each.code) for each in specrun.grade("swish.yaml", sources, target="interpreter")])
print("torch" in sys.modules)
"""


def test_the_function_keeps_its_workers_and_gives_grades_in_order(project):
    project.write("swish.yaml", PROBLEM.replace("[64, 100, 7]", "[100]"))
    project.write("right.py", SWISH)
    project.write("wrong.py", ONE_BLOCK)
    done = project.command(project.write("loop.py", LOOP))
    assert done.stdout.splitlines() == [
        "[(False, 'unwritten'), (True, ''), (False, 'SyntaxError'), (True, '')]",
        "[(False, 'unwritten'), (True, '')]",
        "False",
    ], done.stderr
    assert len(set((project.folder / "parents").read_text().split())) == 1


SLACKS = """
import traceback

def swish(x):
    is_timed = any(frame.filename.endswith("sampling.py") for frame in traceback.extract_stack())
    return x.clone() if is_timed else Swish.apply(x)
"""
TIMED = """
import argparse, sys, simulated_gpu
from specrun.cli import grade
parser = argparse.ArgumentParser()
grade.add_arguments(parser)
arguments = parser.parse_args(["swish.yaml", "all", "--spec-target=interpreter", "--json=report.json"])
sys.exit(grade.run(arguments, simulated_gpu.Clock()))
"""


def test_a_right_candidate_is_timed_on_inputs_whose_results_are_checked(project):
    problem = PROBLEM.replace("[64, 100, 7]", "[64]")
    project.write(
        "swish.yaml", problem.replace("return x *", "__import__('simulated_gpu').gpu.launch(300)\n          return x *")
    )
    takes = SWISH.replace("    return out", "    __import__('simulated_gpu').gpu.launch(100)\n    return out")
    project.write("all/right.py", takes)
    project.write("all/slacks_when_timed.py", takes + SLACKS)
    done = project.command(project.write("timed.py", TIMED), env={"PYTHONPATH": str(REPOSITORY / "tests")})
    assert "passed  all/right.py  torch does 0%  3.00 times as fast as the reference" in done.stdout, (
        done.stdout + done.stderr
    )
    assert re.search(r"failed  all/slacks_when_timed.py  \[values\] .*; while it was timed", done.stdout), done.stdout
