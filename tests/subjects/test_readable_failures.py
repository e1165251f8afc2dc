"""Failures that once were too long to read, or said too little."""

import pytest

SPEC = """
specrun: 1
tests:
  - name: long_message
    setup: |
      def fail():
          raise ValueError("start " + "x" * 2_000_000 + " end\\n" + "y" * 2_000_000)
    call: fail()
    assert: "True"
  - name: much_printed
    call: print("first\\n" + "line\\n" * 200_000 + "middle\\n" + "line\\n" * 200_000 + "last")
    assert: "'middle' in stdout"
  - name: failed_pass
    kernel: |
      @triton.jit
      def convert(x, out):
          tl.store(out, tl.load(x).to(tl.float8e4nv, fp_downcast_rounding="rtz").to(tl.float32))
    tensors: {x: {shape: []}, out: {shape: []}}
    expect: {out: x}
    ir: {stage: ttgir, contains: tt.store}
  - name: aborted
    setup: |
      import os
      def abort():
          os.write(2, b"python: Layout.cpp:158: void f(): Assertion `rank == 2' failed.\\n")
          os.abort()
    call: abort()
    assert: "True"
  - name: huge_input
    tensors: {x: {shape: [1000000, 1000000]}}
    call: x.sum()
    assert: "True"
  - name: huge_output
    tensors: {out: {shape: [1000000, 1000000], dtype: int8}}
    call: out.zero_()
    expect: {out: 0}
  - name: no_gpus
    call: abs(1)
    assert: "True"
    skip: {when: gpus == 0, reason: no GPU}
"""


@pytest.fixture(scope="module")
def result(shared_project):
    shared_project.write("specs/a.yaml", SPEC)
    return shared_project.pytest("--spec-jobs=1")


def test_a_long_message_keeps_its_start_and_its_end(result):
    case = result["long_message"]
    assert case.headline.startswith("ValueError: start xxx") and "xxx end" in case.headline
    assert "characters are left out]" in case.headline and len(case.text) < 5_000


def test_printed_text_is_cut_after_the_case_has_seen_it(result):
    case = result["much_printed"]
    assert case.status == "passed" and len(case.printed) < 20_000
    assert "first\n" in case.printed and "last\n" in case.printed and "characters are left out]" in case.printed


def test_a_compiler_crash_names_its_pass_and_its_cause(result):
    assert result["failed_pass"].headline == (
        "RuntimeError: PassManager::run failed in the pass ConvertTritonGPUToLLVM: "
        "LLVM ERROR: Unsupported rounding mode for conversion."
    )
    assert "killed by SIGABRT (Aborted): Assertion `rank == 2' failed" in result["aborted"].headline


def test_a_tensor_that_cannot_fit_is_named_with_its_size(result):
    start = "error in the spec: tensors.{}: shape [1000000, 1000000] of {}, and this machine has "
    assert result["huge_input"].headline.startswith(start.format("x", "float32 needs 3,725 GiB"))
    assert result["huge_output"].headline.startswith(start.format("out", "int8 needs 931 GiB"))
    assert len(result["huge_output"].text.splitlines()) < 6


def test_the_interpreter_has_no_gpus(result):
    assert result["no_gpus"].status == "skipped"
