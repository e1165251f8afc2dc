"""A binary from Triton's cache is never that of another kernel, or of other settings."""

import pytest

BUILTIN = """
from triton.language import core
from helper import inner

@core.builtin
def own(_semantic=None):
    return _semantic.to_tensor({own})

@core.builtin
def helped(_semantic=None):
    return _semantic.to_tensor(inner())
"""
SPEC = """
specrun: 1
defaults:
  tensors: {out: {shape: [1], dtype: int32}}
tests:
  - name: builtin
    matrix: {name: [own, helped]}
    kernel: |
      from extension import {{ name }}

      @triton.jit
      def store(out):
          tl.store(out, {{ name }}())
    ir: {stage: ttir, contains: arith.constant 1111}
  - name: plain_global
    kernel: |
      VALUE = 3

      @triton.jit
      def store(out):
          tl.store(out, VALUE)
    expect: {out: 3}
"""


@pytest.fixture(scope="module")
def run(shared_project):
    def run(own=1111, helped=1111, **env):
        shared_project.write("specs/extension.py", BUILTIN.format(own=own))
        shared_project.write("specs/helper.py", f"def inner():\n    return {helped}\n")
        return shared_project.pytest("specs", target="cuda:90", env=env)

    shared_project.write("specs/cached.yaml", SPEC)
    return run


def test_an_edited_builtin_is_compiled_anew(run):
    assert run().named("passed") == ["builtin[own]", "builtin[helped]"]
    assert run(helped=22).named("passed") == ["builtin[own]"]
    assert run(own=22).named("passed") == ["builtin[helped]"]


def test_what_a_variable_allowed_is_refused_without_it(run):
    assert run(TRITON_ALLOW_NON_CONSTEXPR_GLOBALS="1")["plain_global"].status == "passed"
    assert "Cannot access global variable VALUE" in run()["plain_global"].text


def test_a_truncated_file_in_the_cache_is_made_anew(project):
    entry = "{name: %s, kernel: '@triton.jit\n\ndef %s(out): tl.store(out, 1)', resources: {spills: 0}}"
    entries = ", ".join(entry % (kind, kind) for kind in ("cubin", "json", "whole"))
    project.write(
        "specs/cut.yaml", f"{{specrun: 1, defaults: {{tensors: {{out: {{shape: []}}}}}}, tests: [{entries}]}}"
    )
    env = {"TRITON_CACHE_DIR": str(project.folder / "cache")}
    assert project.pytest("specs", target="cuda:90", env=env).status == 0
    for kind in ("cubin", "json"):
        [file] = project.folder.glob(f"cache/*/{kind}.{kind}")
        file.write_bytes(file.read_bytes()[:-20])
    result = project.pytest("specs", target="cuda:90", env=env)
    assert result.status == 0 and "1 of 3 launches found" in result.output, result.output
