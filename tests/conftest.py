"""Fixtures shared by all tests: a scratch project, and real pytest runs in it."""

import atexit
import gc
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("projects")

import warm  # noqa: E402
from projects import Project  # noqa: E402
from warm.parent import RARELY  # noqa: E402

gc.set_threshold(RARELY)

# xdist hands out whole modules in this order, so that no worker is left with a long one while the others idle.
# The first pair up: while one module waits for a timeout, the other has work for two cores.
PAIRED = ("checks/test_probes", "pool/test_faults", "sizes/test_explore", "backends/test_self_test")
PAIRED += ("parametrised/test_exploring", "tools/grade/")
SLOWEST = ("test_packaging", "backends/test_tilelang", "tools/", "checks/", "test_pre_commit", "templates/", "test_")
QUICKEST = ("spec/", "cli/", "compare/", "conditions/", "model/", "tensors/", "util/")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    if not warm.IS_OFF:
        node.workerinput["warm"] = str(warm.parents(at_once=True))


def pytest_configure(config):
    if sockets := getattr(config, "workerinput", {}).get("warm"):
        warm.sockets = Path(sockets)


def pytest_collection_modifyitems(items):
    first = PAIRED + SLOWEST

    def place(item):
        module = item.nodeid.removeprefix("tests/")
        if module.startswith(QUICKEST):
            return len(first) + 1
        return next((number for number, start in enumerate(first) if module.startswith(start)), len(first))

    items.sort(key=place)
    gc.freeze()  # torch and all the tests are loaded by now
    atexit.register(gc.unfreeze)  # or Triton reports its own types as leaked


@pytest.fixture(scope="session", autouse=True)
def children_can_be_interrupted():
    """A shell's background job ignores SIGINT, and would hand that down to every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """For a module whose tests all read one run: starting pytest and torch takes seconds."""
    return Project(tmp_path_factory.mktemp("project"))
