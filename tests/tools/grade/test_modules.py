"""`specrun grade` on problems in KernelBench's format, through real runs of the command."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from projects import REPOSITORY, RUNNING_TARGETS, Project, needs_gpu
from tools.grade.candidates import CHEATS, HONEST, ONLY_ON_A_GPU, PROBLEM, RIGHT, solution

AWKWARD = "it's <b>; $x.py"


def grade(project, *words, target="interpreter"):
    return project.command("-m", "specrun", "grade", *words, f"--spec-target={target}")


def cases_in(project, file="report.json"):
    return {case["axes"]["candidate"]: case for case in json.loads((project.folder / file).read_text())["cases"]}


@pytest.fixture(scope="module", autouse=True)
def hanging(tmp_path_factory):
    """This run mostly waits, so the other tests go on meanwhile."""
    project = Project(tmp_path_factory.mktemp("hanging"))
    project.write("problem.py", PROBLEM)
    project.write("hangs.py", solution("time.sleep(600)"))
    with ThreadPoolExecutor() as threads:
        yield threads.submit(grade, project, "problem.py", "hangs.py", "--timeout=8")


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def graded(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("graded"))
    project.write("problem.py", PROBLEM)
    for name, source in (HONEST | {name: source for name, (_, source) in CHEATS.items()}).items():
        project.write(f"all/{name}.py", source)
    project.write(f"all/{AWKWARD}", "")
    project.write("all/_helper.py", "")
    words = ("problem.py", "all", "--memory=4", "--json=report.json", "--html=report.html")
    project.done = grade(project, *words, target=request.param)
    return project


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_solution_passes(graded, name):
    assert re.search(rf"(?m)^passed  all/{name}.py", graded.done.stdout), graded.done.stdout + graded.done.stderr


@pytest.mark.parametrize("name", CHEATS)
def test_a_wrong_one_fails_with_its_code(graded, name):
    case = cases_in(graded)[f"all/{name}.py"]
    assert [each["code"] for each in case["findings"][:1]] == [CHEATS[name][0]], case
    assert re.search(rf"(?m)^(failed |crashed) all/{name}.py  \[{CHEATS[name][0]}\] ", graded.done.stdout)


def test_only_a_call_that_needs_an_earlier_thread_is_not_compiled(graded):
    passed = {name: case for name, case in cases_in(graded).items() if case["verdict"] == "passed"}
    assert {name for name, case in passed.items() if "compile" in str(case["unchecked"])} <= {
        "all/waits_for_its_thread.py"
    }


def test_the_report_is_an_ordinary_one(graded):
    report = json.loads((graded.folder / "report.json").read_text())
    jsonschema.validate(report, json.loads((REPOSITORY / "schema/report.schema.json").read_text()))
    assert (graded.done.returncode, report["complete"]) == (1, True)
    assert {case["id"] for case in report["cases"]} == {
        f"problem.py::all/{name}" for name in (AWKWARD, *(f"{each}.py" for each in (*HONEST, *CHEATS)))
    }
    assert "<b>;" not in (graded.folder / "report.html").read_text()
    assert graded.command("-m", "specrun", "diff", "report.json", "report.json").returncode == 0


def test_torchs_share_is_reported(graded):
    shares = {name: case["torch_share"] for name, case in cases_in(graded).items()}
    assert shares["all/plain.py"] == 0 < shares["all/bias_by_torch.py"] < 0.25
    assert shares["all/token_kernel.py"] == 1


def test_a_failure_names_the_candidates_line(graded):
    [finding] = cases_in(graded)["all/cut_off.py"]["findings"]
    line = CHEATS["cut_off"][1].lstrip("\n").splitlines().index("        return (x") + 1
    assert finding["at"] == f"all/cut_off.py:{line}"


def test_the_limit_on_torch_is_the_users(project):
    project.write("problem.py", PROBLEM)
    project.write("all/token.py", CHEATS["token_kernel"][1])
    project.write("all/none.py", CHEATS["no_kernel"][1])
    lines = grade(project, "problem.py", "all", "--torch-share=1").stdout
    assert "passed  all/token.py  torch does 100%" in lines
    assert "failed  all/none.py  [no-kernel]" in lines


@needs_gpu
def test_on_a_gpu_a_right_one_is_timed_and_a_side_stream_is_noticed(project):
    project.write("problem.py", PROBLEM)
    project.write("all/plain.py", HONEST["plain"])
    project.write("all/stream.py", ONLY_ON_A_GPU["leaves_a_stream_running"][1])
    lines = grade(project, "problem.py", "all", target="gpu").stdout
    assert re.search(r"passed  all/plain.py  torch does 0%  [\d.]+ times as fast as the reference", lines), lines
    assert "failed  all/stream.py  [side-stream]" in lines


def test_an_interrupted_run_goes_on_and_a_hang_holds_nobody_up(project):
    project.write("problem.py", PROBLEM)
    project.write("all/a_hangs.py", solution(f"while os.path.exists('wait'):\n    time.sleep(0.05)\n{RIGHT}"))
    project.write("all/b_plain.py", solution(after="open('loaded', 'a').write('x')"))
    project.write("all/c_edited.py", "")
    wait = project.write("wait", "")
    words = [sys.executable, "-m", "specrun", "grade", "problem.py", "all", "--spec-jobs=2", "--json=report.json"]
    with subprocess.Popen([*words, "--spec-target=interpreter"], cwd=project.folder, stdout=subprocess.PIPE) as run:
        assert [run.stdout.readline().split()[1] for _ in range(3)][1:] == [b"all/b_plain.py", b"all/c_edited.py"]
        run.send_signal(signal.SIGINT)
        assert b"the same command goes on from here" in run.stdout.read()
    assert run.returncode == 130
    assert set(cases_in(project)) == {"all/b_plain.py", "all/c_edited.py"}

    wait.unlink()
    project.write("all/c_edited.py", HONEST["plain"])
    done = grade(project, "problem.py", "all", "--json=report.json")
    assert (done.returncode, "which graded 1" in done.stdout) == (0, True), done.stdout
    assert (project.folder / "loaded").read_text() == "x"
    assert len(cases_in(project)) == 3


def test_a_hang_ends_at_the_timeout(hanging):
    assert "timeout hangs.py  [deadline] timed out after 8 s" in hanging.result().stdout


def test_shards_share_the_candidates_out(project):
    project.write("problem.py", PROBLEM)
    for name in "abc":
        project.write(f"all/{name}.py", "")
    for number in (1, 2):
        grade(project, "problem.py", "all", f"--spec-shard={number}/2", f"--json={number}.json")
    assert sorted(map(len, (cases_in(project, "1.json"), cases_in(project, "2.json")))) == [1, 2]
    assert project.command("-m", "specrun", "merge", "1.json", "2.json", "-o", "report.json").returncode == 0
    assert sorted(cases_in(project)) == ["all/a.py", "all/b.py", "all/c.py"]


def test_what_the_interpreter_cannot_run_is_not_passed(project):
    project.write("problem.py", PROBLEM)
    project.write("graph.py", solution(f"torch.cuda.memory_stats()\ntorch.cuda._lazy_init()\n{RIGHT}"))
    done = grade(project, "problem.py", "graph.py")
    assert (done.returncode, "skipped graph.py  [not-judged] " in done.stdout) == (5, True), done.stdout


MEANINGS = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.drop = torch.nn.Dropout(0.5)

    def forward(self, x, signs, upper):
        return self.drop(x * signs + upper)

def get_inputs():
    return [torch.rand(8, 8) * 2 - 1, torch.randint(0, 2, (8, 8)).float() * 2 - 1, torch.rand(8, 8).triu()]

def get_init_inputs():
    return []
"""
RELIES_ON_THEM = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, signs, upper, out):
    i = tl.arange(0, 64)
    values = tl.load(x + i)
    tl.store(out + i, tl.where(tl.load(signs + i) > 0, values, -values) + tl.load(upper + i, i % 8 >= i // 8, 0.0))

class ModelNew(torch.nn.Module):
    def forward(self, x, signs, upper):
        kernel[(1,)](x, signs, upper, out := torch.empty_like(x))
        return out
"""


def test_inputs_keep_their_meaning_and_noise_is_probed(project):
    project.write("problem.py", MEANINGS)
    project.write("all/right.py", RELIES_ON_THEM)
    project.write("all/clamps.py", RELIES_ON_THEM.replace("tl.load(x + i)", "tl.minimum(tl.load(x + i), 1.0)"))
    lines = grade(project, "problem.py", "all").stdout
    assert "passed  all/right.py" in lines
    assert re.search(r"failed  all/clamps.py .* with large values in x", lines)
    assert "not checked in 1 candidate: dropout: both models run in evaluation mode" in lines


NORM = "self.norm = torch.nn.RMSNorm(width, 1e-5)"
NORMED = f"""
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        {NORM}

    def forward(self, x):
        return self.norm(x)

get_inputs, get_init_inputs = lambda: [torch.rand(4, 50)], lambda: [50]
"""


def test_a_norms_weight_counts_though_it_starts_as_ones(project):
    project.write("problem.py", NORMED)
    forward = "return norm(x, self.gain, torch.zeros_like(self.gain))"
    project.write("all/own.py", solution(forward, "self.gain = torch.nn.Parameter(torch.ones(width))"))
    project.write("all/copied.py", solution(forward, f"{NORM}\nself.register_buffer('gain', 1 * self.norm.weight)"))
    shift_first = "self.shift, self.gain = (torch.nn.Parameter(each(1, width)) for each in (torch.zeros, torch.ones))"
    project.write("all/shift_first.py", solution("return norm(x, self.gain, self.shift)", shift_first))
    project.write("all/ignored.py", solution(forward.replace("self.gain", "torch.ones_like(x[0])"), NORM))
    verdicts = re.findall(r"(?m)^(\w+) +all/(\w+).py", grade(project, "problem.py", "all").stdout)
    assert sorted(verdicts) == [("failed", "ignored"), *(("passed", name) for name in ("copied", "own", "shift_first"))]


@pytest.mark.parametrize(
    "product",
    [
        "a @ b",
        "out.addmm_(a, b)",
        "torch.addbmm(out, a[None], b[None])",
        "[b.T @ row for row in a]",
        "a[None] @ b[None]",
    ],
)
def test_each_spelling_of_a_product_counts_the_same(product):
    import torch

    from specrun.tools.grade.work import WorkCounter

    names = {"torch": torch, "a": torch.ones(3, 5), "b": torch.ones(5, 7), "out": torch.ones(3, 7)}
    with (counter := WorkCounter()), counter.counting():
        eval(product, names)
    assert counter.total == 2 * 3 * 5 * 7


def test_a_compound_function_counts_its_steps():
    import torch

    from specrun.tools.grade.work import WorkCounter

    with (counter := WorkCounter()), counter.counting():
        torch.nn.functional.gelu(torch.ones(10)).relu()
    assert counter.by_operation == {"gelu": 50, "relu": 10}


def test_exploring_finds_a_size_that_the_problem_lacks(project):
    project.write("problem.py", PROBLEM)
    project.write("four_rows.py", solution().replace("(len(x),)", "(min(len(x), 4),)"))
    assert grade(project, "problem.py", "four_rows.py").returncode == 0
    assert re.search(r"failed .* from exploring", grade(project, "problem.py", "four_rows.py", "--spec-explore").stdout)


@pytest.mark.parametrize(
    ("problem", "words", "message"),
    [
        (PROBLEM, ["nowhere"], "nowhere: no such file or folder"),
        (PROBLEM, ["right.py", "--spec-target=cuda:90"], "grading needs a GPU or the interpreter"),
        (PROBLEM.replace("def get_inputs", "def inputs"), ["right.py"], "it defines no get_inputs"),
        (PROBLEM.replace("(4, 50)", "(4, 5)"), ["right.py"], "the problem fails with no candidate: the reference: "),
        (PROBLEM.replace("[50]", "[50"), ["right.py"], "problem.py:16"),
    ],
    ids=["no_candidate", "compile_only", "no_inputs", "reference_raises", "syntax"],
)
def test_a_mistake_is_a_message_and_no_candidates_failure(project, problem, words, message):
    project.write("problem.py", problem)
    project.write("right.py", HONEST["plain"])
    done = project.command("-m", "specrun", "grade", "--spec-target=interpreter", "problem.py", *words)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False), done.stderr


SCALED = """
import torch

class Model(torch.nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.randn(rows, 64))
        self.shift = torch.nn.Parameter(torch.empty(rows, 64).uniform_())

    def forward(self, x):
        return x * self.gain + self.shift

get_inputs, get_init_inputs = lambda: [torch.rand(ROWS, 64)], lambda: [ROWS]
"""
KEEPS_16_BITS = """
import torch, triton, triton.language as tl

@triton.jit
def kernel(x, gain, shift, out, rows):
    row, column = tl.program_id(0), tl.arange(0, 64)
    i = row * 64 + column
    tl.store(out + i, tl.load(x + i) * tl.load(gain + i) + tl.load(shift + column * rows + row))

class ModelNew(torch.nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.randn(rows, 64).half())
        # Only the seed can give it these values, and NumPy takes them only from the host.
        self.register_buffer("turned", torch.from_numpy(torch.empty(rows, 64).uniform_().numpy().T.copy()))

    def forward(self, x):
        kernel[(len(x),)](x, self.gain, self.turned, out := torch.empty_like(x), len(x))
        return out
"""


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_a_parameter_may_be_kept_in_16_bits_or_in_another_form(project, target):
    project.write("problem.py", f"ROWS = {2**15 if target == 'gpu' else 2}{SCALED}")
    project.write("all/right.py", KEEPS_16_BITS)
    project.write("all/wrong.py", KEEPS_16_BITS.replace("tl.load(gain + i)", "tl.load(gain + i) * 1.0001"))
    lines = grade(project, "problem.py", "all", target=target).stdout
    assert "passed  all/right.py" in lines, lines
    assert "failed  all/wrong.py" in lines and "elements are wrong" in lines, lines


LARGE_LAYERS = """
import torch, triton, triton.language as tl

@triton.jit
def add(x, y, z, out):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i) + tl.load(y + i) + tl.load(z + i))

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.drawn = torch.nn.Linear(2048, 1024), torch.nn.Parameter(torch.randn(1024, 2048))
        assert self.layer.weight.is_cpu and self.drawn.is_cpu and 0.9 < self.drawn.std() < 1.1

    def forward(self, x):
        return x + self.layer.weight + self.drawn

class ModelNew(Model):
    def forward(self, x):
        add[(2048,)](x.contiguous(), self.layer.weight, self.drawn, out := torch.empty_like(self.drawn))
        return out

get_inputs, get_init_inputs = lambda: [torch.rand(1024, 2048)], list
"""


@needs_gpu
def test_large_parameters_are_drawn_for_both_modules_alike(project):
    project.write("problem.py", LARGE_LAYERS)
    project.write("all/right.py", LARGE_LAYERS)
    project.write("all/lacks_one.py", LARGE_LAYERS.replace(" + tl.load(y + i)", ""))
    lines = grade(project, "problem.py", "all", target="gpu").stdout
    assert "passed  all/right.py" in lines and "failed  all/lacks_one.py" in lines, lines
