"""A scratch project, in which pytest runs as a process of its own."""

import importlib.metadata
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import emulated_gpu
import pytest
import warm
from packaging.version import Version

REPOSITORY = Path(__file__).resolve().parent.parent
HAS_GPU = os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd")
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
RUNNING_TARGETS = ["interpreter", pytest.param("gpu", marks=needs_gpu)]
COMPILING_TARGETS = ["emulated", pytest.param("gpu", marks=needs_gpu)]  # they run compiled kernels


def triton_version():
    """Of the installed Triton, such as (3, 9, 0), without importing it."""
    return Version(importlib.metadata.version("triton")).release


@dataclass(frozen=True)
class Reported:
    status: str  # passed, failed, skipped, xfailed or error
    text: str  # the failure's report, or the reason
    printed: str

    @property
    def headline(self):
        return self.text.partition("\n")[0]


@dataclass(frozen=True)
class Result:
    status: int
    output: str
    cases: dict[str, Reported]  # by the id within its file, in the order reported

    def __getitem__(self, name):
        assert name in self.cases, self.output
        return self.cases[name]

    def named(self, status):
        return [name for name, case in self.cases.items() if case.status == status]


class Project:
    """Set `cold` for a test of what Python imports, or of how processes start and end; see the package `warm`."""

    def __init__(self, folder):
        self.folder, self.cold = folder, False
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def command(self, *words, env=None, timeout=600):
        """Runs `python WORDS` in the project."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST")}
        environment = inherited | {"COLUMNS": "200"} | (env or {})
        words = [str(word) for word in words]
        return subprocess.run(
            [sys.executable, *words] if self.cold else warm.python(words, environment, self.folder),
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def pytest(self, *words, target="interpreter", env=None):
        if target == "emulated":
            target, env = None, emulated_gpu.environment() | (env or {})
        report = self.folder / "junit.xml"
        report.unlink(missing_ok=True)
        options = [f"--junitxml={report}", "-ojunit_logging=all", *([f"--spec-target={target}"] if target else [])]
        options += ["-pno:hypothesispytest", "-pno:platformdirs"]  # slow to load, and of no use here
        done = self.command("-m", "pytest", *options, *words, env=env)
        elements = ElementTree.parse(report).iter("testcase") if report.exists() else ()
        return Result(done.returncode, done.stdout + done.stderr, {each.get("name"): _read(each) for each in elements})


def _read(element):
    printed = "".join(each.text or "" for each in element if each.tag.startswith("system-"))
    for child in element:
        if child.tag in ("failure", "error"):
            return Reported("failed" if child.tag == "failure" else "error", child.text or "", printed)
        if child.tag == "skipped":
            return Reported("xfailed" if "xfail" in child.get("type", "") else "skipped", child.get("message"), printed)
    return Reported("passed", "", printed)
