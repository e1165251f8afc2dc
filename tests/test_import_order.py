"""Each row of packages imports only from itself and the rows above it. A type's name means one thing."""

import ast
from collections import defaultdict

import pytest
from projects import REPOSITORY

ROWS = [
    {"model", "util", "conditions", "dataflow"},
    {"spec"},
    {"search"},
    {"tensors", "compare"},
    {"backends"},
    {"engine"},
    {"checks"},
    {"subjects"},
    {"pool"},
    {"tools"},
    {"known", "report", "audit", "parametrised", "grading", "plugin", "cli", "api", "__init__", "__main__"},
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


def type_names(file):
    """Of its public classes, and of its aliases such as `Point = tuple[int, ...]`."""
    for node in ast.parse(file.read_text()).body:
        match node:
            case ast.ClassDef(name) | ast.Assign([ast.Name(name)]) if name[0].isupper() and not name.isupper():
                yield name


def test_no_two_types_have_one_name():
    homes = defaultdict(list)
    for file in FILES:
        for name in type_names(file):
            homes[name].append(str(file.relative_to(PACKAGE)))
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
