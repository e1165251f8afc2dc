"""`vary` finds the bugs that the listed sizes miss, and says at which size."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from projects import RUNNING_TARGETS, Project

HERE = Path(__file__).parent
CAUSES = {entry["name"]: entry["description"] for entry in yaml.safe_load((HERE / "planted.yaml").read_text())["tests"]}


def project_with(folder, file):
    project = Project(folder)
    (folder / "specs").mkdir()
    shutil.copy(HERE / file, folder / "specs")
    return project


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def planted(request, tmp_path_factory):
    return project_with(tmp_path_factory.mktemp("planted"), "planted.yaml").pytest("specs", target=request.param)


@pytest.fixture(scope="module")
def rules_project(tmp_path_factory):
    return project_with(tmp_path_factory.mktemp("rules"), "rules.yaml")


@pytest.fixture(scope="module")
def rules(rules_project):
    return rules_project.pytest("specs", "--spec-json=report.json")


def variant_of(run, entry, variant):
    [case] = [case for name, case in run.cases.items() if re.fullmatch(rf"{entry}\[.*{variant}\]", name)]
    return case


def noted(project, entry):
    lines = (project.folder / f"{entry}.sizes").read_text().splitlines()
    return {tuple(map(int, line.split())) for line in lines}


@pytest.mark.parametrize("entry", CAUSES)
def test_the_right_kernel_passes(planted, entry):
    case = variant_of(planted, entry, "right")
    assert case.status == "passed", case.text


@pytest.mark.parametrize("entry", CAUSES)
def test_the_wrong_kernel_fails_and_names_the_size(planted, entry):
    case = variant_of(planted, entry, "wrong")
    assert re.search(CAUSES[entry], case.headline), case.text


def test_a_failure_gives_the_yaml_that_lists_its_size(planted):
    text = planted["tail[256-wrong]"].text
    assert "  tail  N=4097 variant=wrong  on " in text
    assert "to make it an ordinary case, add to the entry's axes: matrix: {N: [4097]}\n" in text
    assert "rerun:   pytest 'specs/planted.yaml::tail[256-wrong]'" in text


def test_sizes_lie_around_the_block_and_the_specialisations(rules, rules_project):
    assert rules["picked[10]"].status == "passed"
    sizes = {size for (size,) in noted(rules_project, "picked")}
    assert sizes >= {0, 1, 16, 23, 24, 25, 48, 49, 72, 513, 700}
    assert max(sizes) == 700 and len(sizes) < 40


def test_steps_conditions_and_exclude_hold_for_every_size(rules, rules_project):
    points = noted(rules_project, "tied")
    assert all(4 <= size <= 100 and size % 4 == 0 and size % heads == 0 and size != 24 for size, heads in points)
    assert {heads for _, heads in points} == {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    ("entry", "status", "headline"),
    [
        ("rendered", "failed", r"out: its one element is wrong.*; at N=7, from vary"),
        ("waived", "passed", ""),
        ("partly_waived", "passed", ""),
        ("skipped", "passed", ""),
        ("known", "xfailed", "a bug"),
        ("known_and_new", "failed", r".*; at N=7, from vary"),
        ("must_raise", "failed", r".*ValueError.*; at N=2, from vary"),
        ("refused", "passed", ""),
        ("faulty_reference", "failed", r"error in the spec: .*ZeroDivisionError.*; at N=5, from vary"),
        ("faulty_jinja", "failed", r"error in the spec: Jinja: ZeroDivisionError.*; at N=5, from vary"),
        ("faulty_condition", "failed", r"error in the spec: vary: cannot evaluate '60 % N == 0'.* \(with N=0\)"),
        ("crashes", "failed", r"the process crashed: it was killed by SIGSEGV.*; at N=7, from vary"),
    ],
)
def test_each_size_is_judged_as_if_it_were_listed(rules, entry, status, headline):
    case = rules[f"{entry}[10]"]
    assert case.status == status and re.fullmatch(headline, case.headline), case.text


def test_a_setups_own_cu_seqlens_hides_the_generator(rules):
    assert rules["own_cu_seqlens[10]"].status == "passed", rules["own_cu_seqlens[10]"].text


def test_what_was_left_out_is_reported(rules, rules_project):
    report = json.loads((rules_project.folder / "report.json").read_text())
    cases = {case["id"].partition("::")[2]: case for case in report["cases"]}
    assert noted(rules_project, "waived") == {(10,)}
    assert cases["waived[10]"]["waived"] == {"sizes": "too slow"}
    assert cases["partly_waived[10]"]["waived"] == {"sizes": "odd"}
    assert "sizes: some were skipped: unlucky" in cases["skipped[10]"]["unchecked"]
    assert "sizes: no other size of N was found that meets the conditions" in cases["no_other[10]"]["unchecked"]
    assert re.search(r"^specrun: vary: \d+ more sizes passed$", rules.output, re.MULTILINE)


@pytest.mark.parametrize("words", [["--spec-in-process"], ["-n1"]], ids=["in_process", "xdist"])
def test_sizes_and_verdicts_are_the_same_however_it_is_run(rules, rules_project, tmp_path, words):
    if words == ["-n1"]:
        pytest.importorskip("xdist")
    project = project_with(tmp_path, "rules.yaml")
    again = project.pytest("specs", "-k", "picked or rendered", *words)
    assert noted(project, "picked") == noted(rules_project, "picked")
    # Its first lines hold the size and the wrong value.
    assert again["rendered[10]"].text.splitlines()[:4] == rules["rendered[10]"].text.splitlines()[:4]


def test_the_basic_level_runs_only_the_listed_sizes(tmp_path):
    project = project_with(tmp_path, "rules.yaml")
    assert project.pytest("specs", "-k", "rendered", "--spec-level=basic").status == 0
    assert noted(project, "rendered") == {(10,)}
