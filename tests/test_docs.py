"""The docs' examples run, and their links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from projects import HAS_GPU, REPOSITORY, Project

PAGES = [page for pattern in ("*.md", "docs/*.md", "examples/*/*.md") for page in sorted(REPOSITORY.glob(pattern))]
# A spec that a page introduces by its path is a wrong one, and the next block is its failure.
FAILING = re.compile(r"In\s`(specs/\w+\.yaml)`:\n\n```yaml\n(.*?)^```.*?^```\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def specs_in(page):
    failing = [text for _, text, _ in FAILING.findall(page.read_text())]
    specs = [block for block in blocks(page, "yaml") if block.startswith("specrun: 1") and "\ntests:" in block]
    return [text for text in specs if text not in failing]


def assert_shows(shown, reported):
    """A line of dots stands for lines left out."""
    lines = [line for line in shown.splitlines() if line.strip() != "..."]
    real = re.sub(r"Triton \d\S*", "Triton 3.9.0", reported.text).splitlines()
    assert lines == [line for line in real if line in lines], reported.text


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


def test_the_mistakes_in_the_docs_give_the_messages_that_they_show(project):
    tutorial = REPOSITORY / "docs/tutorial.md"
    spec, kernel = specs_in(tutorial)[0], blocks(tutorial, "python")[0]
    project.write("kernels.py", kernel)
    project.write("unmasked.py", kernel.replace("), mask=i < n)", "))"))
    project.write("specs/scale.yaml", spec.replace("triton.cdiv(n, BLOCK)", "n // BLOCK"))
    project.write("specs/mask.yaml", spec.replace("kernels.py", "unmasked.py").replace("name: scale", "name: mask"))
    failing = [found for page in PAGES for found in FAILING.findall(page.read_text())]
    assert {"specs/total.yaml", "specs/softmax.yaml"} <= {path for path, _, _ in failing}
    for path, text, _ in failing:
        project.write(path, text)

    result = project.pytest(
        "specs", "-k", "float32-129 or not (scale or mask)", target=None, env={"TRITON_INTERPRET": "1"}
    )

    for name in ("scale[float32-129]", "mask[float32-129]"):
        assert f"```\n{result[name].headline}\n```" in tutorial.read_text()
    whole = (REPOSITORY / "docs/endings.md").read_text().partition("## Reading a failure")[2].split("```\n")[1]
    assert_shows(whole, result["scale[float32-129]"])
    for path, _, shown in failing:
        (name,) = [name for name in result.named("failed") if name.startswith(Path(path).stem)]
        assert_shows(shown, result[name])


def test_exploring_finds_the_bug_in_the_readmes_example(project):
    project.write("specs/shift.yaml", specs_in(REPOSITORY / "README.md")[0])
    result = project.pytest("specs", "--spec-explore", target=None, env={"TRITON_INTERPRET": "1"})
    for page in ("README.md", "docs/exploring.md"):
        (shown,) = re.findall(r"^```\n(out: .*?from exploring\n.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)
        assert_shows(shown, result["shift[256-1.0]"])


def test_the_workflows_commands_pass_on_a_right_kernel(project):
    jobs = yaml.safe_load((REPOSITORY / "examples/ci/kernels.yml").read_text())["jobs"]
    commands = [step.get("run", "") for job in jobs.values() for step in job["steps"]]
    ours = [command for command in commands if command.startswith(("pytest", "specrun"))]
    assert len(ours) == 6
    project.write("specs/add.yaml", "specrun: 1\ntests: [{name: add, template: binary, ops: [+], dtypes: [int32]}]")
    for command in ours:
        assert command in (REPOSITORY / "docs/targets.md").read_text()
        if "diff" in command:
            shutil.copy(project.folder / "new.json", project.folder / "main.json")
        done = project.command("-m", *(command if HAS_GPU else command.replace("gpu", "interpreter")).split())
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_hand_written_example_runs_itself(project):
    done = project.command(project.write("test_example.py", blocks(REPOSITORY / "docs/audit.md", "python")[0]))
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout


def test_the_example_of_check_passes(project):
    result = project.pytest(project.write("test_check.py", blocks(REPOSITORY / "docs/audit.md", "python")[1]))
    assert result["test_double"].status == "passed", result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
