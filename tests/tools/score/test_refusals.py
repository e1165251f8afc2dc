"""What `specrun score` refuses before it runs anything."""

import pytest

from specrun.cli import main

SPEC = "specrun: 1\ntests:\n  - {name: one, call: '1', expect: {result: 1}}\n"


@pytest.mark.parametrize(
    ("words", "more", "status", "message"),
    [
        (["--spec-target=cuda:90"], "", 2, "--spec-target cuda:90 runs no kernel, so it kills no mutant"),
        (["-k", "other"], "", 2, "-k: no case matches 'other'"),
        (["--json", "one.spec.yaml"], "", 2, "one.spec.yaml exists and is not what --json writes"),
        (["--html", "out", "--lcov", "./out"], "", 2, "--html and --lcov must name different files"),
        (["absent.yaml"], "", 1, "no such file or folder"),
        ([], "harmless: {line: a = b, becomes: pass}\n", 1, "one.spec.yaml:4:11: "),
        ([], 'harmless: {line: a = b, becomes: pass, reason: ""}\n', 1, "reason"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, monkeypatch, capsys, words, more, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.spec.yaml").write_text(SPEC + more)
    assert main(["score", *words]) == status
    assert message in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("one.spec.yaml", SPEC + more)]


@pytest.mark.parametrize("percent", ["101", "-1", "nan", "ninety"])
def test_the_threshold_is_a_percentage(capsys, percent):
    with pytest.raises(SystemExit):
        main(["score", f"--fail-under={percent}"])
    assert f"'{percent}' is not a number from 0 to 100" in capsys.readouterr().err
