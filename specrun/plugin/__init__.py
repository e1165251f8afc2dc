"""The pytest plugin. Until it meets a spec it imports next to nothing, starts nothing and prints nothing."""

from pathlib import Path

import pytest

from specrun.model.options import add_options, chosen_level
from specrun.plugin.summary import Summary

_RUN = "specrun-run"


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("specrun", "Triton kernel specs").addoption)
    parser.addini("specrun_files", "glob patterns of the spec files to collect", type="args", default=[])
    parser.addini("specrun_templates", "folders that hold templates", type="args", default=["templates"])
    parser.addini("specrun_level", "how much is checked: basic, standard (the default) or thorough")


def pytest_configure(config: pytest.Config) -> None:
    try:
        chosen_level(config.option, config.getini("specrun_level"))
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summary(config), "specrun-summary")
    if config.option.spec_where is not None or config.option.spec_shard:
        from specrun.plugin.selection import Selection

        config.pluginmanager.register(Selection(), "specrun-selection")
    if config.option.spec_record is not None and not _runs_nothing(config):
        from specrun.plugin.recording import Recording

        config.pluginmanager.register(Recording(config), "specrun-recording")
    if config.option.spec_known:
        from specrun.plugin.known import KnownFailures

        config.pluginmanager.register(KnownFailures(config), "specrun-known")
    if config.option.spec_audit and not _runs_nothing(config):
        from specrun.plugin.audit import Audit
        from specrun.plugin.audit_summary import AuditSummary

        config.pluginmanager.register(Audit(config), "specrun-audit")
        config.pluginmanager.register(AuditSummary(), "specrun-audit-summary")
    if (config.option.spec_json or config.option.spec_html) and not _runs_nothing(config):
        from specrun.plugin import reports

        reports.register(config)


def _runs_nothing(config: pytest.Config) -> bool:
    return any(config.getoption(name, False) for name in ("collectonly", "setuponly", "setupplan", "showfixtures"))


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
