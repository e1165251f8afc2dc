"""The docs' examples run, and their links lead somewhere."""

import re

import pytest
from projects import REPOSITORY, Project

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")), *sorted(REPOSITORY.glob("examples/*/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def specs_in(page):
    return [block for block in blocks(page, "yaml") if block.startswith("specrun: 1") and "\ntests:" in block]


@pytest.fixture(scope="module")
def documented(tmp_path_factory):
    """A project with every spec of the docs, and the files that the docs have their reader write."""
    project = Project(tmp_path_factory.mktemp("docs"))
    project.write("kernels.py", blocks(REPOSITORY / "docs/tutorial.md", "python")[0])
    for page in PAGES:
        for number, text in enumerate(specs_in(page)):
            project.write(f"specs/{page.stem}-{number}.yaml", text)
        for name, text in re.findall(r"`(templates/[\w.]+)`:\n\n```\w+\n(.*?)^```", page.read_text(), re.M | re.S):
            project.write(name, text)
    return project


def test_every_spec_in_the_docs_passes(documented):
    # With one runner, the fewest children import JAX and TileLang.
    result = documented.pytest("specs", "-W", "error::specrun.WeakCheck", "-v", "--spec-runners=1")
    assert result.status == 0, result.output
    for page in PAGES:
        for number in range(len(specs_in(page)) if page.stem != "backends" else 0):
            assert re.search(rf"specs/{page.stem}-{number}.yaml::\S+ PASSED", result.output)


def test_the_tutorials_mistakes_give_the_messages_that_it_shows(project):
    tutorial = REPOSITORY / "docs/tutorial.md"
    spec, kernel = specs_in(tutorial)[0], blocks(tutorial, "python")[0]
    project.write("kernels.py", kernel)
    project.write("unmasked.py", kernel.replace("), mask=i < n)", "))"))
    project.write("specs/grid.yaml", spec.replace("triton.cdiv(n, BLOCK)", "n // BLOCK"))
    project.write("specs/mask.yaml", spec.replace("kernels.py", "unmasked.py").replace("name: scale", "name: mask"))
    result = project.pytest("specs", "-k", "float32-129")
    for name in ("scale[float32-129]", "mask[float32-129]"):
        assert f"```\n{result[name].headline}\n```" in tutorial.read_text()


def test_the_hand_written_example_runs_itself(project):
    done = project.command(project.write("test_example.py", blocks(REPOSITORY / "docs/checks.md", "python")[0]))
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
