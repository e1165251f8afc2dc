import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from specrun.cli import COMMANDS
from specrun.cli.run import pytest_arguments
from specrun.util.resources import data_folder


def test_version(specrun):
    assert re.fullmatch(r"specrun \d+\.\d+\S*\n", specrun("--version").out)


def test_without_a_command_all_are_listed(specrun):
    status, _, err = specrun()
    assert status == 2 and all(f"\n  {name} " in err for name in COMMANDS)


def test_an_unknown_command(specrun):
    assert specrun("valdiate") == (2, "", "specrun: unknown command 'valdiate'; did you mean 'validate'?\n")


def test_list(specrun):
    Path("specs/empty.yaml").write_text("")
    assert specrun("list") == (
        1,
        "specs/good.yaml::fill[int8]\nspecs/good.yaml::fill[float32]\n",
        "specs/empty.yaml:1:1: the file is empty; a spec holds 'specrun: 1' and 'tests'\n",
    )


def test_a_closed_pipe_is_no_error_to_print(project):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "specrun", "list"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_that_shows_only_ascii(project):
    Path("specs/good.yaml").write_text(Path("specs/good.yaml").read_text().replace("name: fill", "name: é"), "utf-8")
    command, variables = [sys.executable, "-m", "specrun", "list"], os.environ | {"PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output(command, env=variables).startswith(b"specs/good.yaml::\\xe9[int8]\n")


def test_render(specrun):
    source = "@triton.jit\ndef fill(out):\n    tl.store(out, tl.full([], 1, tl.int8))\n"
    assert specrun("render", "specs/good.yaml::fill[int8]") == (0, source, "")


def test_render_names_what_lies_elsewhere(specrun):
    Path("a.yaml").write_text("specrun: 1\ntests: [{name: a, setup: n = 1, kernel: lib:k, call: k(n), assert: '1'}]")
    assert specrun("render", "a.yaml").out == "n = 1\n\n\n# kernel: lib:k\n\n\n# call: k(n)\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fill[int9]", "specs/good.yaml has no case 'fill[int9]'; did you mean 'fill[int8]'?"),
        ("other", "specs/good.yaml has no case 'other'; 'specrun list specs/good.yaml' prints the ids"),
        ("fill", "'specs/good.yaml::fill' means 2 cases; name one, such as 'specs/good.yaml::fill[int8]'"),
    ],
)
def test_an_id_that_means_no_one_case(specrun, name, message):
    assert specrun("render", f"specs/good.yaml::{name}") == (1, "", message + "\n")


def test_schema(specrun):
    printed = json.loads(specrun("schema").out)
    assert printed == json.loads(Path(specrun("schema", "--path").out.strip()).read_text())
    assert printed["required"] == ["specrun", "tests"]


@pytest.mark.parametrize("words", [["specs"], ["-x", "specs/good.yaml::fill[int8]"], ["-q", "typo.yaml"], ["typo"]])
def test_run_with_a_path_is_plain_pytest(project, words):
    assert pytest_arguments(words) == words


@pytest.mark.parametrize("words", [[], ["-k", "specs"], ["--spec-json", "specs/out.json"], ["--tb", "short", "-q"]])
def test_run_without_a_path_takes_the_built_in_specs(project, words):
    assert pytest_arguments(words)[-len(words) - 1 :] == [*words, str(data_folder("specs"))]


def test_run_finds_a_built_in_path(project):
    assert pytest_arguments(["specs/core"])[-1] == str(data_folder("specs") / "core")


def test_run_gives_pytests_output_and_status(project):
    command = [sys.executable, "-m", "specrun", "run", "--collect-only", "-q", "specs"]
    assert "specs/good.yaml::fill[int8]\n" in subprocess.run(command, capture_output=True, text=True).stdout
    assert subprocess.run([*command, "-k", "nothing"], capture_output=True).returncode == 5
