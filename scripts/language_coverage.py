"""Lists the public functions of the installed `triton.language` and `tl.math` that no spec exercises.

A function is exercised if the source of a case names it, and that case is meant to run on an NVIDIA sm_90 with the
installed Triton: it is not skipped there and expects no exception.
"""

import argparse
import ast
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

import triton
import triton.language as tl

from specrun.conditions.rules import first_applying
from specrun.model.case import Case
from specrun.model.target import Mode, Target
from specrun.spec import load_spec
from specrun.spec.project import find_project
from specrun.util.resources import data_folder

REQUIRED_SHARE = 0.95
REASONS = {"make_block_ptr": "from Triton 3.9 it only raises an error, which the specs expect"}
CALLED_CLASSES = ("range", "static_range", "condition")  # the other classes are types
TARGET = Target(Mode.COMPILE, "cuda", "sm_90", triton=triton.__version__)


def public_functions() -> set[str]:
    """`tl.exp` and `tl.math.exp` count as one."""
    found = {name: getattr(tl, name) for name in tl.__all__} | vars(tl.math)
    return {name for name, value in found.items() if name in CALLED_CLASSES or _is_public_function(name, value)}


def _is_public_function(name: str, value: object) -> bool:
    function = getattr(value, "fn", value)
    return not name.startswith("_") and inspect.isfunction(function) and function.__module__.startswith("triton.")


def cases_in(paths: Iterable[Path]) -> Iterator[Case]:
    for path in paths:
        project = find_project(path)
        for file in project.specs_under(path) if path.is_dir() else [path]:
            spec = load_spec(file, project.template_dirs)
            if spec.problems:
                raise SystemExit("\n".join(map(str, spec.problems)))
            yield from (case.build() for case in spec.cases if case.backend == "triton")


def names_exercised(case: Case) -> set[str]:
    if first_applying(case.skip, case, TARGET) or first_applying(case.raises, case, TARGET):
        return set()
    return {name for source in case.sources for name in _names_in(source.text)}


@cache
def _names_in(source: str) -> frozenset[str]:
    attributes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    return frozenset(node.attr for node in attributes if ast.unparse(node.value) in ("tl", "tl.math"))


def report(public: set[str], exercised: set[str], reasons: Mapping[str, str]) -> tuple[list[str], bool]:
    """The lines to print, and whether the coverage is enough."""
    missing = sorted(public - exercised)
    covered = len(public) - len(missing)
    share = covered / len(public)
    lines = [f"Triton {triton.__version__}: {covered} of {len(public)} public functions are exercised ({share:.1%})"]
    lines += [f"  {name}: {reasons.get(name, 'NO REASON IS STATED')}" for name in missing]
    return lines, share >= REQUIRED_SHARE and all(name in reasons for name in missing)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="spec files or folders (default: the built-in specs)")
    cases = cases_in(parser.parse_args().paths or [data_folder("specs")])
    lines, enough = report(public_functions(), {name for case in cases for name in names_exercised(case)}, REASONS)
    print("\n".join(lines))
    return 0 if enough else 1


if __name__ == "__main__":
    sys.exit(main())
