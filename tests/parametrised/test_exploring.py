"""`--spec-explore` on the hand-written tests in `suites/`, through real runs of pytest."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from projects import RUNNING_TARGETS, Project

AWKWARD = "test_reads_past_the_end[it's [a] $b::c \\xe9-wrong]"


class Suites(Project):
    def __init__(self, folder, target):
        super().__init__(folder)
        shutil.copytree(Path(__file__).parent / "suites", folder, dirs_exist_ok=True)
        self.env = {"TRITON_INTERPRET": "1"} if target == "interpreter" else {}

    def run(self, *words):
        return self.pytest("--spec-jobs=2", *words, target=None, env=self.env)

    def report(self):
        cases = json.loads((self.folder / "report.json").read_text())["cases"]
        return {case["id"].partition("::")[2]: case for case in cases}


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def suites(request, tmp_path_factory):
    return Suites(tmp_path_factory.mktemp("project"), request.param)


@pytest.fixture(scope="module")
def result(suites):
    reports = ["--spec-json=report.json", "--spec-html=report.html"]
    return suites.run("test_faults.py", "test_noise.py", "--spec-explore", "-vv", *reports)


def dismissals(result, test):
    """Why the neighbours of a test were no findings, by their parameters."""
    lines = re.findall(rf"(?m)^  ([a-z ,]+): (?:TRITON_INTERPRET=1 )?pytest '\S+::{test}\[.*?' (.*)$", result.output)
    return {" ".join(shlex.split(options)).replace("--spec-neighbour=", ""): why for why, options in lines}


def test_just_the_wrong_tests_fail(result):
    wrong = [name for name in result.cases if name.endswith("wrong]")]
    assert (result.status, len(wrong)) == (1, 6), result.output
    assert result.named("failed") == wrong
    assert len(result.named("passed")) == len(result.cases) - len(wrong) - len(result.named("xfailed"))


@pytest.mark.parametrize(
    "test, headline",
    [
        (AWKWARD, r"with shape\[\d\]=\d in place of \d: x: .* read out of bounds"),
        (
            "test_has_one_program[50-wrong]",
            r"with n=65 in place of 50: .* fails grossly: it compares 0 with .* at \[64\]",
        ),
        ("test_ignores_a_factor[1.0-wrong]", r"with factor=0.75 in place of 1.0: .* fails grossly"),
        ("test_has_another_path_for_float16[dtype0-wrong]", r"with dtype=float16 in place of float32: .* grossly"),
        ("test_drops_the_tail[data0-wrong]", r"with data.n=6[35] in place of 64: .* fails grossly"),
        (
            "test_divides_by_no_length[12-starts0-wrong]",
            r"with starts=\[0, 5, 5, 12\] in place of \[0, 5, 12\]: .* NaN",
        ),
    ],
)
def test_a_finding_names_the_nearest_parameters(result, test, headline):
    assert re.match(headline, result[test].headline), result[test].text


@pytest.mark.parametrize(
    "test, neighbour, why",
    [
        ("test_reference_raises_after_the_kernel_has_strayed", "n=9", "refused"),
        ("test_reference_asserts_after_the_kernel_has_strayed", "n=9", "refused"),
        ("test_skips_what_it_cannot_take", "n=9", "refused"),
        ("test_chooses_a_block_that_holds_all", "n=17", "refused"),
        ("test_tolerance_at_its_edge", "n=33", "failed by too little"),
        ("test_values_are_too_small_for_float16", "dtype=float16", "failed by too little"),
        ("test_answer_is_a_parameter", "n=11", "failed against an answer"),
        ("test_answer_is_a_parameter", "result=22.5", "failed against an answer"),
        ("test_answer_follows_from_a_parameter", "shift=2", "failed against an answer"),
        ("test_answer_follows_from_a_parameter", "times=3", "failed against an answer"),
        ("test_answer_follows_from_a_parameter", "shift=2 times=3", "failed against an answer"),
        ("test_reference_is_written_for_the_value", "factor=1.0", "failed against an answer"),
        ("test_answer_is_part_of_a_formula", "n=11", "failed against an answer"),
        ("test_grid_is_a_parameter", "n=129", "failed with sizes that do not fit"),
        ("test_reference_is_not_told_what_to_ignore", "n=9", "failed against an answer"),
        ("test_reference_has_no_answer", "starts=[0, 5, 5, 12]", "had no defined answer"),
        ("test_ties_on_some_data", "n=1", "failed only on some random data"),
    ],
)
def test_noise_is_counted_with_its_reason(result, test, neighbour, why):
    assert dismissals(result, test).get(neighbour, "").startswith(why), dismissals(result, test)


def test_a_test_that_launches_nothing_runs_once(suites, result):
    assert (suites.folder / "runs.txt").read_text() == "8\n"


def test_the_summary_counts_the_neighbours_and_lists_each_fault(result):
    assert re.search(
        r"specrun: explore: \d+ neighbours of 27 tests in \S+ s: 6 with a finding, \d+ passed", result.output
    )
    assert re.search(r"specrun: 6 faults:\n  kernels.py:\d+ in scale_kernel: with shape", result.output)
    assert "not explored" not in result.output


@pytest.mark.parametrize("test", [AWKWARD, "test_has_one_program[50-wrong]"])
def test_the_command_reruns_just_that_neighbour(suites, result, test):
    words = shlex.split(result[test].text.rpartition("rerun:")[2])
    again = suites.run(*words[words.index("pytest") + 1 :])
    assert again.named("failed") == list(again.cases) == [test], again.output
    assert ("read out of bounds" if test == AWKWARD else "zu weit auseinander") in again[test].text


def test_a_neighbour_of_no_parameter_is_a_usage_error(suites):
    done = suites.run("test_faults.py::test_ignores_a_factor", "--spec-neighbour=factr=2.0")
    assert done.status == 4
    assert "test_ignores_a_factor[1.0-right] has no parameter 'factr'; did you mean 'factor'?" in done.output


def test_the_reports_hold_the_findings(suites, result):
    case = suites.report()["test_has_one_program[50-wrong]"]
    (finding,) = case["findings"]
    assert (case["verdict"], finding["code"]) == ("failed", "gross")
    assert finding["details"][-1].endswith("--spec-neighbour=n=65") and "def scale_kernel" in case["kernel"]
    assert suites.report()["test_has_one_program[50-right]"]["verdict"] == "passed"
    assert "with n=65 in place of 50" in (suites.folder / "report.html").read_text()


def test_known_failures_name_a_test_or_a_kernel_under_xdist(suites, result):
    written = suites.command("-m", "specrun", "known", "report.json").stdout
    assert written.count("strict: false") == 6
    suites.write("written.yaml", written.replace("test_has_one", "other").replace("test_divides", "another"))
    suites.write(
        "known.yaml",
        """
        specrun_known: 1
        xfail:
          - {entry: mean_kernel, file: kernels.py, reason: divides by zero}
          - {entry: "test_has_one_program[50-wrong]", file: test_faults.py, reason: another fault, match: race}
        """,
    )
    known = ["--spec-known=written.yaml", "--spec-known=known.yaml"]
    done = suites.run(
        "test_faults.py", "-k", "wrong and (factor or length or one_program)", "-n1", "--spec-explore", *known
    )
    assert done.named("xfailed") == ["test_ignores_a_factor[1.0-wrong]", "test_divides_by_no_length[12-starts0-wrong]"]
    assert done["test_has_one_program[50-wrong]"].headline == result["test_has_one_program[50-wrong]"].headline


def test_a_crash_or_a_hang_costs_only_its_neighbour(suites):
    suites.write(
        "impatient.py",
        """
        from specrun.parametrised import search
        search.SLOWEST, search.SPARE_SECONDS, search.SPARE_SECONDS_ON_A_GPU = 3, 5, 20
        """,
    )
    elsewhere = suites.write("elsewhere/pytest.ini", "[pytest]\npython_files = test_accidents.py")
    words = (".", "-c", elsewhere, "--confcutdir=.", "--spec-explore", "-vv", "-pimpatient")
    done = suites.run(*words, "-k", "crashes")
    assert done.named("failed") == ["test_crashes[8-wrong]"], done.output
    assert "with n=1 in place of 8: the process crashed: it was killed by SIGSEGV" in done["test_crashes[8-wrong]"].text
    assert dismissals(done, "test_crashes")["n=1"] == "refused"
    assert "not explored" not in done.output
    # Apart, since a new worker, as after a crash, is given three times as long for its first run.
    done = suites.run(*words, "-k", "hangs", "--spec-jobs=1")
    assert (done.status, done.named("passed")) == (0, ["test_hangs[8]"]), done.output
    assert dismissals(done, "test_hangs")["n=1"] == "timed out"
    assert "not explored" not in done.output


def test_the_first_failure_of_an_unchanged_test_ends_the_run_under_x(suites):
    suites.write("test_red.py", "def test_red():\n    assert False")
    done = suites.run("test_faults.py::test_has_one_program", "test_red.py", "--spec-explore", "-x")
    assert (done.status, len(done.named("passed")), done.named("failed")) == (1, 2, ["test_red"])
    assert "specrun: not explored in 2 tests: the run ended first" in done.output


def test_a_worker_that_cannot_start_is_an_error_of_the_run(suites):
    text = "import os\nos.mkdir('once')\nfrom test_noise import test_skips_what_it_cannot_take"
    suites.write("test_once.py", text)
    done = suites.run("test_once.py", "--spec-explore")
    assert (done.status, len(done.named("passed"))) == (3, 1)
    assert "specrun: cannot explore: pytest did not start" in done.output and "FileExistsError" in done.output
