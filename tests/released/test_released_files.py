"""What a release wrote still opens, and means the same. Each folder here is named for the commit that wrote it."""

import gzip
import io
import json
import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pytest
from projects import REPOSITORY

from specrun.cli import main

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/report.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def test_its_specs_templates_and_known_failures_give_the_same_verdicts(release, project):
    shutil.copytree(release, project.folder, dirs_exist_ok=True)
    result = project.pytest("specs", "--spec-known=known.yaml", "--spec-json=now.json", "-Werror::specrun.WeakCheck")
    then, now = (json.loads((project.folder / name).read_text())["cases"] for name in ("report.json", "now.json"))
    expected = {case["id"]: "xfailed" if case["verdict"] == "failed" else case["verdict"] for case in then}
    # The release's interpreter could not compute in bfloat16.
    expected |= {name: "passed" for name, verdict in expected.items() if verdict == "skipped" and "bfloat16" in name}
    assert {case["id"]: case["verdict"] for case in now} == expected, result.output
    assert set(expected.values()) >= {"passed", "xfailed"}


def test_its_report_opens_whole(release, tmp_path, capsys):
    assert main(["merge", str(release / "report.json"), "-o", str(tmp_path / "again.json")]) == 0
    then, again = (json.loads(path.read_text()) for path in (release / "report.json", tmp_path / "again.json"))
    assert holds_all_of(again, then)
    assert again["runs"][0]["level"] == then["runs"][0].get("level", "basic")
    assert main(["known", str(release / "report.json")]) == 0
    assert capsys.readouterr().out == (release / "known.yaml").read_text()


def holds_all_of(new, old):
    if isinstance(old, dict):
        return all(holds_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


@pytest.fixture(scope="module")
def built_in_ids():
    with chdir(REPOSITORY), redirect_stdout(io.StringIO()) as listed:
        assert main(["list", "specs"]) == 0
    return set(listed.getvalue().splitlines())


def test_the_ids_of_its_built_in_specs_still_exist(release, built_in_ids):
    then = gzip.decompress((release / "built_in_ids.txt.gz").read_bytes()).decode().splitlines()
    assert len(then) > 6000
    assert set(then) - built_in_ids == set()
