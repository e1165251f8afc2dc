"""Idle children take over reruns of a case's autotune configs. The case's clock is put forward, so no test waits."""

import json

import pytest

SPEC = """
specrun: 1
defaults:
  setup: |
    import os, pathlib, time
    from specrun.subjects.spec import helping

    FOLDER = pathlib.Path("marks")
    FOLDER.mkdir(exist_ok=True)
    try:
        os.symlink(str(os.getpid()), FOLDER / "owner")
    except FileExistsError:
        pass
    IS_HELPER = os.readlink(FOLDER / "owner") != str(os.getpid())
    blocks, skipped = [], []
    helping.on_the_clock = lambda: time.monotonic() + sum(skipped)

    @triton.autotune(
        [triton.Config({"BLOCK": 2**n}, pre_hook=lambda args: blocks.append(args["BLOCK"])) for n in range(1, 7)], []
    )
    @triton.jit
    def double(x, out, WRONG_AT: tl.constexpr, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, 2 * tl.load(x + i), mask=(i > 0) | (BLOCK != WRONG_AT))

    def doubled(x, wrong_at=0, in_a_helper=lambda out: None):
        blocks.clear()
        double[lambda meta: (64 // meta["BLOCK"],)](x, out := torch.empty_like(x), wrong_at)
        is_a_rerun = len(blocks) == 1
        if is_a_rerun and triton.knobs.runtime.interpret:
            if IS_HELPER and any(pathlib.Path(".specrun").glob("reruns-*/*")):  # after its warm-up
                (FOLDER / f"helper-{blocks[0]}").touch()
                in_a_helper(out)
            elif not IS_HELPER:
                (FOLDER / f"own-{blocks[0]}").touch()
                skipped.append(1000 if blocks[0] == 4 else 0)
                while blocks[0] == 8 and not (FOLDER / "helper-64").exists():
                    time.sleep(0.01)
        return out
  tensors: {x: {shape: [64]}}
  expect: {result: 2 * x}
  timeout: 120
tests:
  - name: tuned
    call: CALL
"""


def run(project, call):
    project.write("specs/tuned.yaml", SPEC.replace("CALL", call))
    result = project.pytest("specs", "--spec-jobs=2", "--spec-json=report.json")
    assert not list((project.folder / ".specrun").glob("reruns-*"))
    return result["tuned"], {each.name for each in (project.folder / "marks").iterdir()} - {"owner"}


def test_each_config_is_rerun_once_and_a_helper_has_the_last(project):
    case, marks = run(project, "doubled(x)")
    assert case.status == "passed", case.text
    assert sorted(int(mark.partition("-")[2]) for mark in marks) == [2, 4, 8, 16, 32, 64]
    assert {"own-8", "helper-64"} <= marks
    [reported] = json.loads((project.folder / "report.json").read_text())["cases"]
    assert not reported["unchecked"]


def test_no_helper_is_called_while_compilers_fill_the_cores(project):
    busy = "helping.compile_workers.fill_every_core = lambda lock_file: True"
    no_offer = "helping.Offer = None"  # so that making one is an error
    spec = SPEC.replace("    blocks, skipped =", f"    {busy}\n    {no_offer}\n    blocks, skipped =")
    project.write("specs/tuned.yaml", spec.replace("CALL", "doubled(x)"))
    project.write("marks/helper-64", "")  # for which the case would wait
    case = project.pytest("specs", "--spec-jobs=2")["tuned"]
    assert case.status == "passed", case.text


def test_a_wrong_config_that_a_helper_took_fails_the_case(project):
    case, marks = run(project, "doubled(x, wrong_at=64)")
    assert "never written" in case.headline and "BLOCK=64" in case.headline
    assert {"helper-64", "own-64"} <= marks


def test_a_failure_that_only_a_helper_saw_stands(project):
    case, _ = run(project, "doubled(x, in_a_helper=torch.Tensor.neg_)")
    assert case.status == "failed" and "BLOCK=64" in case.headline


@pytest.mark.parametrize("trouble", ["os._exit(1)", "torch.empty(2**50)"], ids=["dies", "lacks memory"])
def test_a_helper_in_trouble_leaves_its_rerun_to_the_case(project, trouble):
    case, marks = run(project, f'"doubled(x, in_a_helper=lambda out: {trouble})"')
    assert case.status == "passed", case.text
    assert {"helper-64", "own-64"} <= marks
