"""`specrun watch` as a real process, while files are saved around it."""

import os
import re
import signal
import subprocess

import pytest
import warm

SPEC = """
specrun: 1
tests:
  - name: library
    kernel: library.kernels:mark
    tensors: {out: {shape: []}}
    expect: {out: 1}
  - name: templated
    template: mine
    tensors: {out: {shape: []}}
    expect: {out: 2}
"""
KERNELS = """
import triton
import triton.language as tl
from .values import VALUE

@triton.jit
def mark(out):
    tl.store(out, VALUE)
"""
VALUES = "import triton.language as tl\nVALUE = tl.constexpr({})\n"
TEMPLATE = "@triton.jit\ndef mark(out):\n    tl.store(out, {})\n"


@pytest.fixture
def next_round(project):
    project.write("pytest.ini", "[pytest]\npythonpath = src\n")
    project.write("specs/marks.yaml", SPEC)
    project.write("src/library/__init__.py", "")
    project.write("src/library/kernels.py", KERNELS)
    project.write("src/library/values.py", VALUES.format(1))
    project.write("templates/mine.py.j2", TEMPLATE.format(2))
    command = warm.python(["-m", "specrun", "watch", "specs", "--spec-target=interpreter"], os.environ)
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as process:

        def next_round():
            """The verdicts and problems up to the round's last line. A round that never comes ends the process."""
            lines = []
            signal.signal(signal.SIGALRM, lambda *_: process.kill())
            signal.alarm(120)
            for line in process.stdout:
                if line.endswith("watching\n"):
                    break
                lines.append(line.strip().replace("specs/marks.yaml", ""))
            signal.alarm(0)
            return [line for line in lines if re.match(r"(passed|failed) |:\d+:\d+: ", line)]

        yield next_round
        process.kill()


def test_each_save_reruns_just_the_cases_that_it_affects(project, next_round):
    assert next_round() == ["passed ::library", "passed ::templated"]

    # The same size and the same whole second: Python alone would run the old bytecode.
    values = project.folder / "src/library/values.py"
    second = values.stat().st_mtime_ns // 10**9 * 10**9
    draft = project.write("draft", VALUES.format(7))
    os.utime(draft, ns=(second, second))
    draft.replace(values)
    assert next_round() == ["failed ::library"]

    project.write("templates/mine.py.j2", TEMPLATE.format(3))
    assert next_round() == ["failed ::templated"]

    project.write("specs/marks.yaml", "# every line moves\n" + SPEC.replace("{out: 2}", "{out: 3}"))
    assert next_round() == ["passed ::templated"]

    project.write("specs/marks.yaml", SPEC.replace("template:", "templat:"))
    assert next_round() == [":8:5: unknown key 'templat' in an entry; did you mean 'template'?"]

    project.write("specs/new.yaml", SPEC.partition("  - name: templated")[0].replace("{out: 1}", "{out: 7}"))
    assert next_round() == ["passed specs/new.yaml::library"]


def test_a_file_that_appears_is_noticed(project, next_round):
    next_round()
    for module in (project.folder / "src/library/values.py", project.folder / "src/library"):
        away = module.rename(project.folder / "away")
        assert "passed ::library" not in next_round()
        away.rename(module)
        assert next_round() == ["passed ::library"]

    project.write("specs/marks.yaml", SPEC.replace("template: mine", "template: later"))
    assert "unknown template 'later'" in next_round()[0]
    project.write("draft", TEMPLATE.format("1 + 1")).rename(project.folder / "templates/later.py.j2")
    assert next_round() == ["passed ::templated"]


def test_a_path_that_does_not_exist_is_refused(project):
    done = project.command("-m", "specrun", "watch", "spces")
    assert (done.returncode, done.stderr.strip()) == (1, "spces:1:1: no such file or folder")
