from pathlib import Path
from typing import NamedTuple

import pytest

from specrun.cli import main

GOOD = """\
specrun: 1
tests:
  - name: fill
    dtypes: [int8, float32]
    template: fill
"""
FILES = {
    "pytest.ini": "[pytest]\n",
    "specs/good.yaml": GOOD,
    "templates/fill.py.j2": "@triton.jit\ndef fill(out):\n    tl.store(out, tl.full([], 1, {{ dtype | tl }}))\n",
    "templates/fill.yaml": "tensors:\n  out: {shape: []}\nexpect: {out: 1}\n",
    "unrelated.yaml": "not: a spec\n",
}


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory: one valid spec, and the template that it uses."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return tmp_path


@pytest.fixture
def specrun(project, capsys):
    return lambda *words: Result(main(words), *capsys.readouterr())
