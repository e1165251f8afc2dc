"""A result is reused until something that it depends on changes."""

from dataclasses import replace

import pytest

from specrun.model.checks import Level
from specrun.model.outcome import Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.target import GPU, INTERPRETER
from specrun.spec import load_spec
from specrun.tools.score.cache import ResultCache
from specrun.tools.score.model import Covered, PassingCase, Rendering

SPEC = "specrun: 1\ntests:\n  - {name: e, setup: import reference, call: '1', expect: {result: reference.ONE}}\n"


def remembered(
    folder, spec=SPEC, reference="ONE = 1", kernel="def k(): pass", target=INTERPRETER, fresh=False, **settings
):
    """Whether the result of the run before is found."""
    (folder / "e.yaml").write_text(spec)
    (folder / "reference.py").write_text(reference)
    [ref] = load_spec(folder / "e.yaml").cases
    covered = Covered(Verdict.PASSED, seen={Rendering("k", kernel, "e.yaml", (1,)): frozenset()})
    memory = ResultCache(replace(Settings(folder), **settings), target, fresh=fresh)
    results = memory.results(sample := PassingCase(ref.build(), ref, Outcome(Verdict.PASSED), covered))
    was_kept, results["mutant"] = "mutant" in results, ["kills"]
    memory.save(sample)
    return was_kept


@pytest.mark.parametrize(
    "change",
    [
        {"spec": SPEC.replace("name: e,", "name: e, tolerance: {atol: 9},")},
        {"reference": "ONE = 1.0"},
        {"kernel": "def k(): return"},
        {"target": GPU},
        {"level": Level.BASIC},
        {"seed": 1},
        {"fresh": True},
    ],
)
def test_a_change_that_matters_is_run_anew(tmp_path, change):
    assert [remembered(tmp_path), remembered(tmp_path, "# moved\n" + SPEC)] == [False, True]
    assert not remembered(tmp_path, **change)


def test_a_damaged_file_costs_only_time(tmp_path):
    remembered(tmp_path)
    [file] = (tmp_path / "score").iterdir()
    file.write_text(file.read_text()[:20])
    assert [remembered(tmp_path), remembered(tmp_path)] == [False, True]
