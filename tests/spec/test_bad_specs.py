"""Each `bad/NAME.yaml` gives exactly the messages in `bad/NAME.txt`. Drop in such a pair to add a test."""

from pathlib import Path

import pytest
import yaml

from specrun.spec import load_spec
from specrun.spec.yaml import reader

BAD = Path(__file__).parent / "bad"


@pytest.mark.parametrize("loader", [reader.LOADER, yaml.BaseLoader], ids=["default_parser", "python_parser"])
@pytest.mark.parametrize("path", sorted(BAD.glob("*.yaml")), ids=lambda path: path.stem)
def test_messages(path, loader, monkeypatch):
    monkeypatch.chdir(BAD)
    monkeypatch.setattr(reader, "LOADER", loader)
    spec = load_spec(path)
    assert spec.problems and not spec.cases
    assert [str(problem) for problem in spec.problems] == path.with_suffix(".txt").read_text("utf-8").splitlines()


def test_a_mistake_in_the_defaults_is_reported_once(folder):
    text = "specrun: 1\ndefaults: {call: f(), assert: result}\ntests: [{name: a}, {name: b}]"
    problems = load_spec(folder.write("spec.yaml", text)).problems
    assert list(map(str, problems)) == ["spec.yaml:2:18: unknown name 'f' (in entry 'a')"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"specrun: 1\ndescription: caf\xe9\n", "spec.yaml:2:17: byte 0xe9 is not UTF-8; save the file as UTF-8"),
        (b"specrun: 1\n# \x1b[31m\n", "spec.yaml:2:3: the invisible character U+001B is not allowed; delete it"),
        (b'specrun: 1\ntests: [{name: a}]\n"\\e[2J": 1', "spec.yaml:3:1: unknown key '\\x1b[2J' in the file"),
    ],
)
def test_odd_bytes(folder, content, message):
    (problem,) = load_spec(folder.write("spec.yaml", content)).problems
    assert str(problem).startswith(message)


def test_a_file_that_cannot_be_read(folder):
    (folder.path / "folder.yaml").mkdir()
    assert [str(load_spec(folder.path / name).problems[0]) for name in ("absent.yaml", "folder.yaml")] == [
        "absent.yaml:1:1: cannot read the file: No such file or directory",
        "folder.yaml:1:1: cannot read the file: it is not a regular file",
    ]
