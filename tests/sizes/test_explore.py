"""`--spec-explore` finds the input that a spec lacks, blames no right kernel, and says what to do next."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from projects import COMPILING_TARGETS, RUNNING_TARGETS, Project

HERE = Path(__file__).parent
SPEC = yaml.safe_load((HERE / "explored.yaml").read_text())
ENTRIES = {entry["name"]: entry for entry in SPEC["tests"]}
RULED_OUT = {entry["name"]: entry for entry in yaml.safe_load((HERE / "preconditions.yaml").read_text())["tests"]}
ALPHA = "specs/explored.yaml::alpha_dropped_in_args[1024-wrong]"


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def project(tmp_path_factory, target):
    project = Project(tmp_path_factory.mktemp("explored"))
    (project.folder / "specs").mkdir()
    for file in ("explored.yaml", "preconditions.yaml"):
        shutil.copy(HERE / file, project.folder / "specs")
    return project


@pytest.fixture(scope="module")
def explored(project, target):
    return project.pytest("specs", "--spec-explore", "--spec-json=report.json", target=target)


@pytest.fixture(scope="module")
def records(project, explored):
    return json.loads((project.folder / "report.json").read_text())["cases"]


def case_of(run, entry, variant=""):
    [case] = [case for name, case in run.cases.items() if name.partition("[")[0] == entry and variant in name]
    return case


def merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {**old, **{key: merged(old.get(key), value) for key, value in new.items()}}


def hinted(explored, entry, words):
    return yaml.safe_load(re.search(rf"hint: +{words}: (.*)", case_of(explored, entry, "wrong").text)[1])


def run_wrong_ones(project, entries, *options, target):
    spec = {"specrun": 1, "defaults": {"matrix": {"variant": ["wrong"]}}, "tests": entries}
    project.write("pasted.yaml", yaml.safe_dump(spec, sort_keys=False, width=1000))
    return project.pytest("pasted.yaml", *options, target=target)


@pytest.mark.parametrize("entry", ENTRIES)
def test_the_wrong_kernel_fails_and_its_twin_passes(explored, entry):
    right, wrong = (case_of(explored, entry, variant) for variant in ("right", "wrong"))
    assert right.status == "passed", right.text
    assert re.search(f"; with {ENTRIES[entry]['description']}, from exploring$", wrong.headline)
    assert wrong.text.endswith(" --spec-explore")


@pytest.mark.parametrize("entry", RULED_OUT)
def test_what_a_spec_rules_out_is_no_finding(explored, records, entry):
    case = case_of(explored, entry)
    assert case.status == "passed", case.text
    [record] = [each for each in records if each["entry"] == entry]
    if said := RULED_OUT[entry].get("description"):
        assert said in [note["text"] for note in record["notes"] if note["code"] == "precondition"]


def test_the_first_line_pasted_makes_it_an_ordinary_case(project, explored, target):
    entries = [merged(entry, hinted(explored, name, "as an ordinary case")) for name, entry in ENTRIES.items()]
    run = run_wrong_ones(project, entries, target=target)
    assert len(run.named("failed")) == len(ENTRIES), run.output
    for name in ENTRIES:
        case, subject = case_of(run, name), case_of(explored, name, "wrong").headline.split(":")[0]
        if subject == "device fault":  # only an ordinary case is repeated for the line of its stray access
            assert "out of bounds" in case.headline and "\ndevice fault: " in case.text
        else:
            assert case.headline.split(":")[0] == subject


def test_the_second_line_pasted_rules_it_out(project, explored, target):
    rules = {name: hinted(explored, name, "if it need not be right there")["waive"] for name in ENTRIES}
    entries = [entry | {"waive": [*entry["waive"], rules[name]]} for name, entry in ENTRIES.items()]
    run = run_wrong_ones(project, entries, "--spec-explore", "--spec-level=basic", target=target)
    assert len(run.named("passed")) == len(ENTRIES), run.output


def test_the_summary_and_the_report_tell_what_was_done(explored, records):
    figures = re.search(
        r"explored (\d+) cases: (\d+) neighbours tried, (\d+) refused; sides of branches", explored.output
    )
    cases, tried, refused = map(int, figures.groups())
    assert cases >= 2 * len(ENTRIES)
    assert tried > refused > 0
    [finding] = next(each for each in records if each["id"] == ALPHA)["findings"]
    assert [each["code"] for each in finding["advice"]] == ["list-neighbour", "rule-out-neighbour"]


def test_a_finding_is_tried_first_next_time_and_may_be_known(project, explored, target):
    project.write("known.yaml", "specrun_known: 1\nxfail:\n  - {entry: k_tail_unmasked, reason: the tail}\n")
    options = ("--spec-explore", "--spec-known=known.yaml", "-k", "k_tail and wrong")
    run = project.pytest("specs/explored.yaml", *options, target=target)
    assert [case.status for case in run.cases.values()] == ["xfailed"], run.output
    assert "explored 1 case: 1 neighbour tried, 0 refused" in run.output


def test_repro_writes_the_neighbour(project, explored, target):
    done = project.command("-m", "specrun", "repro", ALPHA, "--spec-explore", f"--spec-target={target}", "-o", "bug.py")
    assert done.returncode == 0, done.stderr
    assert "0.75" in (project.folder / "bug.py").read_text()


def test_shrink_goes_on_from_the_neighbour(project, explored, target):
    options = ("--spec-explore", "--axis=M", f"--spec-target={target}", "--spec-level=basic")
    done = project.command("-m", "specrun", "shrink", "specs/explored.yaml::k_tail_unmasked[wrong-32-64]", *options)
    assert done.returncode == 0, done.stderr
    [entry] = yaml.safe_load(done.stdout)
    assert (entry["matrix"]["M"], entry["matrix"]["K"]) == ([1], [1])


FUNCTIONS = """
import pytest, specrun, torch, triton, triton.language as tl

@triton.jit
def scale_kernel(x, out, n, factor):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i, i < n) * factor, i < n)

def scale(x, factor, round_up=triton.cdiv):
    x = x.contiguous()
    out = torch.empty_like(x)
    scale_kernel[(round_up(x.numel(), 64),)](x, out, x.numel(), factor)
    return out

X = torch.randn(64, device="{device}")

def test_right():
    outcome = specrun.check(scale, lambda x, factor: x * factor, X, 1.0, explore=True, waive="explore-sizes")
    assert outcome.explored.tried > 3

@triton.jit
def put_kernel(x, places, out):
    tl.store(out + tl.load(places + tl.program_id(0)), tl.load(x + tl.program_id(0)))

def test_permutation():
    def put(x, places):
        put_kernel[(len(x),)](x.contiguous(), places.contiguous(), out := torch.empty_like(x.contiguous()))
        return out

    places = torch.tensor([2, 0, 3, 1], device=X.device)
    others = ["explore-values", "explore-dtypes", "explore-layouts", "explore-far"]
    outcome = specrun.check(put, lambda x, places: x[places.argsort()], X[:4], places, explore=True, waive=others)
    assert outcome.explored.tried > 3 and not outcome.spoils_process

def test_size():
    specrun.check(lambda x: scale(x, 2.0, lambda n, block: max(n // block, 1)), lambda x: 2 * x, X, explore=True)

def test_factor():
    specrun.check(lambda x, factor: scale(x, factor**2), torch.mul, X, 1.0, explore=True, waive="explore-sizes")

def test_layout():
    def double(x):
        scale_kernel[(1,)](x, out := torch.empty(64, device=x.device), 64, 2.0)
        return out

    specrun.check(double, lambda x: 2 * x, X, explore=True, waive="explore-sizes")
"""


def test_a_function_is_explored_like_a_spec(tmp_path, target):
    project = Project(tmp_path)
    project.write("test_functions.py", FUNCTIONS.format(device="cuda" if target == "gpu" else "cpu"))
    run = project.pytest(target=target)
    assert run.named("passed") == ["test_right", "test_permutation"], run.output
    assert "; with size_64=65, from exploring" in run["test_size"].text, run.output
    assert "x=float32[65]" in run["test_size"].text
    assert "; with factor=0.75, from exploring" in run["test_factor"].text
    assert "if it need not be right there: waive='explore-layouts'" in run["test_layout"].text
    assert "specrun: explored 2 functions: " in run.output


def test_a_cap_that_is_computed_is_a_threshold():
    from specrun.tools.explore.clues import ClueReader

    def block_for(x, n):
        most = 65536 // x.element_size()
        return min(most, n) if n < 2**20 else min(n, 1 << 7)

    reader = ClueReader(["x"], {})
    reader.read_both("block_for(x, len(x))", [], {"block_for": block_for})
    assert reader.clues.thresholds == {128, 16384, 32768, 2**20}


SABOTAGE = """
from specrun.tools.explore import judging
judging.VisitJudge._reference_accepts = lambda *given: 1 / 0  # only neighbours get there
"""


def test_a_neighbour_that_specrun_itself_fails_on_is_reported(tmp_path):
    project = Project(tmp_path)
    entry = ENTRIES["alpha_dropped_in_args"] | {"setup": SABOTAGE}
    project.write("specs/a.yaml", yaml.safe_dump(SPEC | {"tests": [entry]}))
    run = project.pytest("specs", "--spec-explore", "-k", "right")
    assert re.search(r"not checked in 1 case: explored not every neighbour: .*ZeroDivisionError", run.output), (
        run.output
    )


@pytest.mark.parametrize("on", COMPILING_TARGETS)
def test_a_neighbours_wild_store_is_withheld_and_gets_its_line(tmp_path, on):
    project = Project(tmp_path)
    project.write(
        "specs/a.yaml",
        """
        specrun: 1
        tests:
          - name: copy
            matrix: {variant: [right, wrong], flag: [false]}
            kernel: |
              @triton.jit
              def copy(x, out, flag: tl.constexpr):
                  i = tl.arange(0, 4).to(tl.int64)
                  tl.store(out + i + flag * {{ 2**45 if variant == "wrong" else 0 }}, tl.load(x + i) + flag)
            tensors: {x: {shape: [4]}, out: {shape: [4]}}
            expect: {out: x + flag}
            waive: {check: [explore-values, explore-dtypes, explore-layouts, explore-shapes], reason: they take time}
        """,
    )
    result = project.pytest("specs", "--spec-explore", target=on)
    assert result.named("passed") == ["copy[right-False]"], result.output
    wrong = result["copy[wrong-False]"]
    assert wrong.headline.startswith("out: 4 elements are written out of bounds"), wrong.text
    assert "with flag=True" in wrong.headline and "at:      specs/a.yaml:9" in wrong.text
