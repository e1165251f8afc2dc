"""The pytest plugin. Until it meets a spec it imports next to nothing, starts nothing and prints nothing."""

import argparse
import sys
from pathlib import Path

import pytest

from specrun.model.options import add_options, chosen_level, is_exploring
from specrun.plugin.ending import Ending, FunctionSkips
from specrun.plugin.function_gaps import FunctionGaps
from specrun.plugin.summary import Summary

_RUN = "specrun-run"
_IDLE = ("collectonly", "setuponly", "setupplan", "showfixtures")  # options with which no test runs


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest rewrites the asserts in a plugin's whole package. Where it cannot keep the result, each run pays for that.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("specrun")
    add_options(parser.getgroup("specrun", "Triton kernel specs").addoption)
    parser.addini("specrun_files", "glob patterns of the spec files to collect", type="args", default=[])
    parser.addini("specrun_templates", "folders that hold templates", type="args", default=["templates"])
    parser.addini("specrun_level", "how much is checked: basic, standard (the default) or thorough")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    option = early_config.known_args_namespace
    if _is_auditing(option) and not any(getattr(option, name, False) for name in _IDLE):
        from specrun.plugin.audit import start_before_conftests

        start_before_conftests(early_config)


def pytest_configure(config: pytest.Config) -> None:
    try:
        chosen_level(config.option, config.getini("specrun_level"))
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(FunctionGaps(), "specrun-function-gaps")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summary(config), "specrun-summary")
    if not hasattr(config, "workerinput") and not _runs_nothing(config):
        config.pluginmanager.register(Ending(), "specrun-ending")
    config.pluginmanager.register(FunctionSkips(), "specrun-function-skips")
    if config.option.spec_where is not None or config.option.spec_shard:
        from specrun.plugin.selection import Selection

        config.pluginmanager.register(Selection(), "specrun-selection")
    if config.option.spec_record is not None and not _runs_nothing(config):
        from specrun.plugin.recording import Recording

        config.pluginmanager.register(Recording(config), "specrun-recording")
    if config.option.spec_known:
        from specrun.plugin.known import KnownFailures

        config.pluginmanager.register(KnownFailures(config), "specrun-known")
    if _is_auditing(config.option) and not _runs_nothing(config):
        from specrun.plugin.audit import Audit
        from specrun.plugin.audit_summary import AuditSummary

        config.pluginmanager.register(Audit(config), "specrun-audit")
        config.pluginmanager.register(AuditSummary(), "specrun-audit-summary")
    if is_exploring(config.option) and not config.option.spec_neighbour and not _runs_nothing(config):
        from specrun.plugin.neighbours import gate

        gate.register(config)
    if config.option.spec_neighbour:
        from specrun.plugin.neighbours.rerun import Rerun

        config.pluginmanager.register(Rerun(config), "specrun-neighbour")
    if (config.option.spec_json or config.option.spec_html) and not _runs_nothing(config):
        from specrun.plugin import reports

        reports.register(config)


def _is_auditing(option: argparse.Namespace) -> bool:
    return bool(option.spec_audit or option.spec_neighbour or is_exploring(option))


def _runs_nothing(config: pytest.Config) -> bool:
    return any(config.getoption(name, False) for name in _IDLE)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in (".yaml", ".yml"):
        return None
    from specrun.plugin.root import project_root
    from specrun.spec.discovery import is_spec_file

    config, named = parent.config, parent.session.isinitpath(file_path)
    if not is_spec_file(file_path, named=named, patterns=config.getini("specrun_files"), root=project_root(config)):
        return None
    from specrun.plugin.session import Session

    if not config.pluginmanager.has_plugin(_RUN):
        config.pluginmanager.register(Session(config), _RUN)
    from specrun.plugin.items import SpecFile

    return SpecFile.from_parent(parent, path=file_path, run=config.pluginmanager.get_plugin(_RUN))


def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """A failed self-test ends the run, even if it came from a test that is expected to fail."""
    signals = sys.modules.get("specrun.model.signals")
    if signals and call.excinfo and call.excinfo.errisinstance(signals.LostHook):
        item.session.shouldfail = str(call.excinfo.value)
