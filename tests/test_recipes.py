"""Each recipe passes, and catches the mistakes that its page names."""

import re

import pytest
from projects import REPOSITORY, RUNNING_TARGETS, Project

SECTIONS = (REPOSITORY / "docs/recipes.md").read_text().split("\n## ")[1:]
SPECS = {
    re.search(r"- name: (\w+)", section)[1]: (re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1], section)
    for section in SECTIONS
}
MISTAKES = {
    f"{name}_{number}": (name, *mistake)
    for name, (_, section) in SPECS.items()
    for number, mistake in enumerate(re.findall(r"With `(.*?)` in place of `(.*?)`.*:\n\n```\n(.*)\n```", section))
}


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recipes"))
    # In the interpreter, test_docs.py runs the right ones, as it does every spec of the docs.
    for name, (spec, _) in SPECS.items() if request.param == "gpu" else ():
        project.write(f"specs/{name}.yaml", spec)
    for twin, (name, wrong, right, _) in MISTAKES.items():
        spec = SPECS[name][0]
        assert spec.count(right) == 1
        project.write(f"specs/{twin}.yaml", spec.replace(right, wrong).replace(f"name: {name}", f"name: {twin}"))
    return project.pytest("specs", "-W", "error::specrun.WeakCheck", "--spec-runners=1", target=request.param)


def test_each_recipe_has_a_mistake():
    assert {name for name, *_ in MISTAKES.values()} == SPECS.keys()
    assert len(SPECS) == 11


@pytest.mark.parametrize("twin", MISTAKES)
def test_the_mistake_fails_with_the_words_that_the_page_shows(run, twin):
    [case] = [case for name, case in run.cases.items() if name.partition("[")[0] == twin]
    assert case.status == "failed", run.output
    line = r"\d+".join(map(re.escape, MISTAKES[twin][-1].split("...")))
    assert re.search(f"^{line}", case.text, re.MULTILINE), case.text


def test_only_the_mistakes_fail(run):
    assert all(case.status == "passed" for name, case in run.cases.items() if name.partition("[")[0] not in MISTAKES)
