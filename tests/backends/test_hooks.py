"""The table of patches: the way it is put in place, its page in the docs, and that there is no patch beside it."""

import ast
import sys
from enum import Flag
from types import ModuleType

import pytest
from projects import REPOSITORY

from specrun.backends.wrapping import Handler, Hook, How, Table
from specrun.model.signals import LostHook

When = Flag("When", "A B")


@pytest.fixture
def library(monkeypatch):
    """A module with one function, and the handlers beside it."""
    module = ModuleType("toy")
    module.__version__, module.greet = "1.2", lambda: "hello"
    module.a, module.b = (lambda original: f"a({original()})"), (lambda original: f"b({original()})")
    monkeypatch.setitem(sys.modules, "toy", module)
    monkeypatch.setitem(sys.modules, "own.handlers", module)
    return module


def table(name="greet", needs=""):
    handlers = (Handler(How.AROUND, When.A, "handlers.a"), Handler(How.AROUND, When.B, "handlers.b"))
    return Table("Toy", "own", [Hook(("toy:",), (name,), "to be polite", handlers, needs)])


@pytest.mark.parametrize("order", [(When.A, When.B), (When.B, When.A)])
def test_one_wrapper_calls_the_handlers_in_the_order_of_the_row(library, order):
    original, hooks = library.greet, table()
    with hooks.active(order[0]):
        with hooks.active(order[1]):
            assert (library.greet(), library.greet.__wrapped__) == ("a(b(hello))", original)
        assert library.greet() == f"{order[0].name.lower()}(hello)"
    assert library.greet is original


def test_a_patch_that_a_library_lays_on_top_stays_and_no_handler_runs_twice(library):
    hooks = table()
    with hooks.active(When.A):
        beneath = library.greet
        library.greet = lambda: f"theirs({beneath()})"
    assert library.greet() == "theirs(hello)"
    with hooks.active(When.A):
        assert library.greet() == "a(theirs(hello))"


def test_a_wrapper_that_was_imported_by_name_works_in_later_cases(library):
    hooks = table()
    with hooks.active(When.A):
        imported = library.greet
    with hooks.active(When.B):
        assert imported() == "b(hello)"


def test_a_missing_target_is_named_with_the_version_unless_the_row_does_not_apply(library):
    with pytest.raises(LostHook, match=r"cannot hook toy\.wave in Toy 1\.2"), table("wave").active(When.A):
        pass
    with table("wave", needs="toy:wave").active(When.A):
        assert library.greet() == "hello"


def test_the_docs_have_the_table_of_the_code(project):
    script = REPOSITORY / "scripts" / "hooks_table.py"
    done = project.command("-c", f"import runpy; print(runpy.run_path({str(script)!r})['table'](), end='')")
    page = (REPOSITORY / "docs" / "architecture.md").read_text()
    assert done.stdout.count("\n") > 50, done.stderr
    assert page.endswith(done.stdout), "run: python scripts/hooks_table.py"


SNAPSHOTS = """
import importlib, pkgutil, sys, torch, triton, triton.language as tl, triton.runtime.interpreter
import triton.compiler.code_generator, triton.language.extra.libdevice

modules = [each for name, each in sys.modules.items() if name.partition(".")[0] == "triton"]
owners = {*modules, *(each for module in modules for each in vars(module).values() if isinstance(each, type))}

def functions():
    members = {(id(owner), name): each for owner in owners for name, each in vars(owner).items()}
    return {key: each for key, each in members.items() if callable(each) or isinstance(each, property)}

def changed(before=functions()):
    now = functions()
    return {key for key in now.keys() | before.keys() if now.get(key) is not before.get(key)}

import specrun
from specrun.backends.triton import TritonBackend, hooks
from specrun.model.target import GPU, INTERPRETER, compile_only

for module in pkgutil.walk_packages(specrun.backends.triton.__path__, "specrun.backends.triton."):
    importlib.import_module(module.name)
assert not changed(), changed()

def require_only_rows():
    rows = {key for key, site in hooks.TABLE._sites.items() if site in hooks.TABLE._in_place}
    assert changed() and changed() <= rows, changed() - rows

@triton.jit
def double_kernel(x, out):
    tl.store(out + tl.arange(0, 4), 2 * tl.load(x + tl.arange(0, 4)))

def double(x):
    out = torch.empty_like(x)
    double_kernel[(1,)](x, out)
    if triton.knobs.runtime.interpret:
        require_only_rows()
    return out

specrun.check(double, lambda x: 2 * x, torch.randn(4), level="basic")
assert not changed(), changed()
every_other = ~(hooks.CONDITIONS[GPU.mode] | hooks.INTERPRETER | hooks.NO_GPU | hooks.OFFLINE)
for target in (GPU, INTERPRETER, compile_only("cuda:90")):
    with hooks.active(every_other):  # so each row finds its target and its handlers
        (backend := TritonBackend()).begin_case(target)
        require_only_rows()
        backend.end_case("")
assert not changed(), changed()
"""


def test_a_case_changes_in_triton_only_what_the_table_lists_and_puts_that_back(project):
    project.cold = True
    done = project.command(project.write("snapshots.py", SNAPSHOTS))
    assert done.returncode == 0, done.stderr


def test_no_source_patches_a_name_that_it_has_from_triton():
    found = []
    for file in (REPOSITORY / "specrun").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        tritons = {
            (alias.asname or alias.name).partition(".")[0]
            for node in imports
            for alias in node.names
            if (getattr(node, "module", None) or alias.name).partition(".")[0] == "triton"
        }
        owners = [node.value for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            if ast.unparse(call.func).endswith(("setattr", "wrap", "wrap_while", "replaced", "patch.object")):
                owners += call.args[:2]
        for owner in map(ast.unparse, owners):
            if owner.partition(".")[0] in tritons and "knobs" not in owner:  # knobs are there to be set
                found.append(f"{file.relative_to(REPOSITORY)}: {owner}")
    # That one patches nothing: in a fork, it makes of Triton what an import without TRITON_INTERPRET would have made.
    assert set(found) == {f"specrun/backends/triton/recompiling.py: {owner}" for owner in ("tl.tensor", "tl.core")}
