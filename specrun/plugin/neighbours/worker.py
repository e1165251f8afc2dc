"""A pytest that runs one test after another with the parameters that it is sent, and reports nothing itself."""

import gc
import inspect
import os
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import pytest
import torch

from specrun.audit.audited import Audited
from specrun.audit.listening import listen
from specrun.model.location import Location
from specrun.model.options import chosen_level
from specrun.model.outcome import Kind
from specrun.parametrised.comparisons import Comparisons, hear_other_libraries
from specrun.parametrised.parameters import changed, flattened
from specrun.parametrised.runs import End, Invocation, ListedSet, RunRequest, RunResult
from specrun.parametrised.ties import stated_in
from specrun.parametrised.watching import WatchedRun
from specrun.plugin.audit import start_before_conftests, started_audit
from specrun.plugin.known import audit_rules
from specrun.plugin.neighbours.rerun import Seeding, node_of, parameters_of
from specrun.pool.wire import Wire
from specrun.subjects.device import device_fault
from specrun.subjects.launch.quiet import is_gpu_open

# The options that would have a worker start others, wait for a user, or overwrite what the run writes.
_SWITCHED_OFF: dict[str, object] = {
    **dict.fromkeys(("spec_explore", "spec_audit", "usepdb", "trace", "cacheclear", "looponfail", "forked"), False),
    **dict.fromkeys(("spec_explore_time", "spec_json", "spec_html", "spec_record", "xmlpath", "debug"), None),
    **dict.fromkeys(("htmlpath", "report_log", "allure_report_dir"), None),
    **{"numprocesses": 0, "dist": "no", "maxfail": 0, "log_file": os.devnull, "capture": "no", "tbstyle": "short"},
    "timeout_method": "signal",  # pytest-timeout's other method ends the process, which would pass for a crash
}


def main(wire: Wire) -> None:
    invocation: Invocation = wire.receive()
    os.chdir(invocation.folder)
    os.environ.clear()
    os.environ.update(invocation.environment)
    os.mkdir(invocation.scratch)
    torch.set_num_threads(1)  # there is a worker for each core
    hear_other_libraries()
    gc.enable()
    pytest.main(list(invocation.words), plugins=[NeighbourWorker(wire, invocation)])


class _Elsewhere(pytest.Item):
    """Given as the next test, it has all fixtures torn down but those of the session."""

    def runtest(self) -> None:
        pass


class NeighbourWorker:
    def __init__(self, wire: Wire, invocation: Invocation) -> None:
        self._wire, self._invocation = wire, invocation
        self._items: dict[str, pytest.Function] = {}
        self._run: WatchedRun | None = None
        self._error: BaseException | None = None
        self._undo = ExitStack()  # never closed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        """pytest-cov starts here, and would erase the run's data. A crash would take captured output with it."""
        vars(early_config.known_args_namespace).update(cov_source=[], capture="no")
        with mock.patch.object(tempfile, "tempdir", self._invocation.scratch):  # a worker may be killed at any time
            start_before_conftests(early_config)
        yield

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        vars(config.option).update({name: value for name, value in _SWITCHED_OFF.items() if name in config.option})
        config.option.basetemp = os.path.join(self._invocation.scratch, "tmp_path")
        config.option.pyargs, config.args = False, list(self._invocation.files)
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        rules = audit_rules(config)
        level = chosen_level(config.option, config.getini("specrun_level"))
        self._audit = started_audit(config, level, rules)
        self._audit.serve(self._tell_of, lambda target: False)
        listen(self._undo, lambda launch: self._run.around(launch) if self._run else None)
        self._seed, self._seeding = config.option.spec_seed, Seeding(config.option.spec_seed)
        config.pluginmanager.register(self._seeding)

    def _tell_of(self, audited: Audited) -> None:
        """At once, since the launch may end this process."""
        if self._run and audited.outcome.findings and audited.count == 1:
            self._wire.send(_portable(audited))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, pytest.Function) and parameters_of(item):
            self._items[node_of(item)] = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:  # in collection, which pytest will print
            return True
        self._wire.send([_listed(item) for item in self._items.values()])
        elsewhere = _Elsewhere.from_parent(session, name="specrun")
        gc.freeze()  # which keeps each later collection of garbage short
        while request := self._wire.receive():
            self._wire.send(result := self._perform(request, elsewhere))
            if not result.spoils_process:
                self._free_memory()
        session.ihook.pytest_runtest_protocol(item=elsewhere, nextitem=None)
        os._exit(0)  # before other plugins write their reports

    def _perform(self, request: RunRequest, elsewhere: pytest.Item) -> RunResult:
        if (item := self._items.get(request.node)) is None:
            return RunResult(End.RAISED)
        parameters, started = parameters_of(item), time.monotonic()
        listed = dict(parameters)
        self._audit.take()
        if request.without_launches:
            self._audit.close()
        self._run = run = WatchedRun(request, getattr(inspect.unwrap(item.function), "__code__", None), self._wire.send)
        self._error, self._seeding.seed = None, self._seed + request.draw
        try:
            parameters.update(changed(listed, dict(request.changes)))
            with _shifted_seeds(request.draw):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=elsewhere)
        except (Exception, pytest.exit.Exception) as error:  # a dataclass may refuse its new fields
            self._error = error
        finally:
            self._run = None
            parameters.update(listed)
        audited = () if request.without_launches else tuple(map(_portable, self._audit.take()))
        return replace(self._result(run, audited), seconds=time.monotonic() - started)

    def _result(self, run: WatchedRun, audited: tuple[Audited, ...]) -> RunResult:
        has_lost_the_gpu = is_gpu_open() and device_fault() is not None
        is_assertion = isinstance(self._error, AssertionError | pytest.fail.Exception)
        result = run.result(self._error, is_assertion, has_lost_the_gpu)
        kinds = {finding.kind for each in audited for finding in each.outcome.findings}
        has_scribbled = is_gpu_open() and Kind.STRAY_WRITE in kinds  # on anything that later runs rely on
        is_spoilt = has_lost_the_gpu or has_scribbled or run.request.without_launches
        return replace(result, audited=audited, spoils_process=is_spoilt)

    def _free_memory(self) -> None:
        """The other workers need it. A traceback holds the test's tensors."""
        self._error = sys.last_value = sys.last_traceback = None
        vars(sys).pop("last_exc", None)
        if is_gpu_open():
            gc.collect()
            torch.cuda.empty_cache()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        if self._run is None:
            return (yield)
        with self._run.comparisons.listening():
            return (yield)

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        if op == "==" and Comparisons.current:
            Comparisons.current.meet_as_values(left, right)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """Other plugins see a pass, and so neither run the test again nor spend time on its traceback."""
        if call.excinfo and call.when != "teardown":
            self._error = self._error or call.excinfo.value
        if call.when != "setup":
            call.excinfo = None


def _listed(item: pytest.Function) -> ListedSet:
    is_marked = any(mark.name in ("skip", "xfail") for mark in item.iter_markers())
    at = Location(str(item.path), (item.location[1] or 0) + 1)
    function = node_of(item).removesuffix(item.name) + item.originalname
    return ListedSet(node_of(item), function, at, flattened(parameters_of(item)), is_marked, stated_in(item.function))


def _portable(audited: Audited) -> Audited:
    return replace(audited, function=None, text=audited.source)


@contextmanager
def _shifted_seeds(shift: int) -> Iterator[None]:
    """So that a test which sets its own seed draws other data too."""

    def shifted(set_seed: Callable[[int], object]) -> Callable[[int], object]:
        return lambda seed: set_seed((int(seed) + shift) % 2**63)

    with ExitStack() as stack:
        for module, name in ((torch, "manual_seed"), (torch.cuda, "manual_seed"), (torch.cuda, "manual_seed_all")):
            if shift:
                stack.enter_context(mock.patch.object(module, name, shifted(getattr(module, name))))
        yield
