"""Where the ids of reports and known failures start. That is pytest's rootdir, unless it follows the user about."""

from pathlib import Path

import pytest

from specrun.spec.discovery import unconfigured_root


def is_configured(config: pytest.Config) -> bool:
    """Whether something fixes the rootdir. Otherwise pytest takes the working directory."""
    return bool(config.inipath or config.getoption("rootdir") or (config.rootpath / "setup.py").is_file())


def project_root(config: pytest.Config) -> Path:
    return config.rootpath if is_configured(config) else unconfigured_root(config.rootpath)


def id_prefix(config: pytest.Config) -> str:
    """What makes an id of one of pytest's node ids."""
    return "".join(f"{part}/" for part in config.rootpath.relative_to(project_root(config)).parts)


def template_folders(config: pytest.Config) -> list[Path]:
    roots = dict.fromkeys((config.rootpath, project_root(config)))
    return [root / folder for root in roots for folder in config.getini("specrun_templates")]
