"""Each row of packages imports only from itself and the rows above it."""

import ast

import pytest
from projects import REPOSITORY

ROWS = [
    {"model", "util", "conditions"},
    {"spec"},
    {"tensors", "compare"},
    {"backends"},
    {"engine"},
    {"checks"},
    {"subjects"},
    {"pool"},
    {"tools"},
    {"known", "report", "plugin", "cli", "api", "__init__", "__main__"},
]
ROW_OF = {package: number for number, row in enumerate(ROWS) for package in row}
PACKAGE = REPOSITORY / "specrun"
FILES = sorted(PACKAGE.rglob("*.py"))


def package_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_has_a_row():
    assert {package_of(file) for file in FILES} == ROW_OF.keys()


@pytest.mark.parametrize("package", sorted(ROW_OF))
def test_nothing_is_imported_from_a_later_row(package):
    later = [
        f"{file.relative_to(REPOSITORY)} imports {module}"
        for file in FILES
        if package_of(file) == package
        for module in imported_modules(file)
        if module.startswith("specrun.") and ROW_OF[module.split(".")[1]] > ROW_OF[package]
    ]
    assert later == []
