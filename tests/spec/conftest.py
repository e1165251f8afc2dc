import textwrap

import pytest

from specrun.spec import load_spec

# The least that makes an entry valid.
BASE = {"call": "abs(1)", "expect": "{result: 1}"}


class Folder:
    """A scratch folder, which is also the working directory, to write specs in."""

    def __init__(self, path):
        self.path = path

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return file

    def load(self, entry, defaults="", *, base=True):
        """A spec with one entry named `t`, whose keys start on line 4."""
        entry, defaults = (textwrap.dedent(text).strip("\n") for text in (entry, defaults))
        extra = [f"{key}: {value}" for key, value in BASE.items() if base and f"{key}:" not in entry + defaults]
        text = "specrun: 1\ntests:\n  - name: t\n" + textwrap.indent("\n".join([entry, *extra]), "    ")
        text += "\ndefaults:\n" + textwrap.indent(defaults, "  ") if defaults else ""
        return load_spec(self.write("spec.yaml", text + "\n"))

    def cases(self, *args, **kwargs):
        spec = self.load(*args, **kwargs)
        assert [str(problem) for problem in spec.problems] == []
        return [case.build() for case in spec.cases]

    def case(self, *args, **kwargs):
        (case,) = self.cases(*args, **kwargs)
        return case

    def ids(self, *args, **kwargs):
        return [case.name for case in self.cases(*args, **kwargs)]

    def message(self, *args, **kwargs):
        (problem,) = self.load(*args, **kwargs).problems
        return problem.message


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path)
