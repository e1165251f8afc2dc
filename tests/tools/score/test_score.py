"""`specrun score` as a command: a thin spec of a library's kernel, and that spec after taking the advice."""

import json
import re
import textwrap
from types import SimpleNamespace

import pytest
from projects import RUNNING_TARGETS, Project, needs_gpu

LIBRARY = """
    import triton
    import triton.language as tl

    @triton.jit
    def squared(v):
        unused = -v
        return v * v
    @triton.jit
    def copy(x, out, N, SQUARE: tl.constexpr, BLOCK: tl.constexpr):
        unused = -N  # </td><script>alert(1)</script>
        start = 0
        while start < N:
            cols = tl.arange(0, BLOCK) + start
            mask = cols < N
            v = tl.load(x + cols, mask=mask, other=0)
            if SQUARE:
                v = squared(v)
            tl.store(out + cols, v, mask=mask)
            start += BLOCK
        tl.debug_barrier()
"""
SPEC = """
    specrun: 1
    tests:
      - name: copy
        kernel: library.kernels:copy
        matrix: {N: 8, SQUARE: false}
        tensors: {x: {shape: [N]}, out: {shape: [N]}}
        args: {BLOCK: 8}
        grid: [1]
        expect: {out: x * x if SQUARE else x}
"""
MARKS = """
harmless:
  - kernel: copy
    line: while start<N:   # as typed
    becomes: ["while start < N - 1:", "while start < N - 7:"]
    reason: <b>accepted</b>
""".replace("while start<N:   # as typed", '"while start<N:  # as typed"')
QUICKLY = ("--spec-level=basic", "--spec-jobs=1")


def score(project, *words, target="interpreter"):
    done = project.command("-m", "specrun", "score", f"--spec-target={target}", "--json=score.json", *words)
    report = project.folder / "score.json"
    data = json.loads(report.read_text()) if report.exists() else {"kernels": []}
    report.unlink(missing_ok=True)
    mutants = {(each["before"], each["after"]): each for kernel in data["kernels"] for each in kernel["mutants"]}
    return SimpleNamespace(status=done.returncode, out=done.stdout, err=done.stderr, data=data, mutants=mutants)


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def runs(request, tmp_path_factory):
    project, target = Project(tmp_path_factory.mktemp("score")), request.param
    # On a GPU only the trace sees a stray load whose value is thrown away.
    words = QUICKLY if target == "interpreter" else ("--spec-level=standard", "--spec-jobs=3")
    project.write("library/__init__.py", "")
    library, spec = (
        project.write("library/kernels.py", LIBRARY),
        project.write("copy.spec.yaml", SPEC + MARKS.replace("\n", "\n    ")),
    )
    before = library.read_bytes(), library.stat().st_mtime_ns
    thin = score(project, *words, "--fail-under=90", "--html=page.html", "--lcov=lcov.info", target=target)
    assert thin.data["kernels"], thin.out + thin.err
    advice = textwrap.indent(thin.data["advice"][0]["text"], "    ")
    spec.write_text("# Every line has moved.\n" + re.sub(r"    matrix: .*\n", advice, spec.read_text()))
    advised = score(project, *words, "--fail-under=90", "--no-advice", target=target)
    is_untouched = (library.read_bytes(), library.stat().st_mtime_ns) == before
    return SimpleNamespace(project=project, target=target, thin=thin, advised=advised, is_untouched=is_untouched)


def test_a_thin_spec_is_under_the_mark_and_the_advice_lifts_it_over(runs):
    assert (runs.thin.status, runs.advised.status) == (1, 0), runs.advised.out
    assert "that is under the 90% of --fail-under" in runs.thin.out
    assert runs.is_untouched


def test_gaps_are_named_at_their_lines(runs):
    for gap in (
        "library/kernels.py:5: squared was never called",
        "library/kernels.py:9: the parameter `N` was always 8",
        "library/kernels.py:12: the loop `while start < N:` never ran twice",
        "library/kernels.py:15: the mask `mask` was never partly false",
        "library/kernels.py:16: the branch `SQUARE` was never compiled",
    ):
        assert gap in runs.thin.out
        assert gap not in runs.advised.out


def test_a_survivor_is_shown_as_a_diff_of_its_line(runs):
    shown = """
      library/kernels.py:13: survived
        - cols = tl.arange(0, BLOCK) + start
        + cols = tl.arange(0, BLOCK) - start  # changed operator; advice 1
    """
    assert textwrap.indent(textwrap.dedent(shown), "  ") in runs.thin.out


def test_each_survivor_with_advice_is_gone_once_that_is_taken(runs):
    advised = [key for key, mutant in runs.thin.mutants.items() if mutant["advice"] == 1]
    assert ("mask = cols < N", "mask = cols <= N") in advised
    assert {runs.advised.mutants[key]["status"] for key in advised} == {"killed", "changes only discarded lanes"}


def test_what_counts(runs):
    def statuses(before, after):
        return tuple(run.mutants[before, after]["status"] for run in (runs.thin, runs.advised))

    load = "v = tl.load(x + cols, mask=mask, other=0)"
    assert statuses("unused = -N", "unused = N") == ("same code", "same code")
    assert statuses(load, "v = tl.load(x, mask=mask, other=0)") == ("does not compile", "does not compile")
    assert statuses("unused = -v", "unused = v") == ("same code", "same code")  # also where it is never reached
    assert statuses("return v * v", "return v") == ("survived", "killed")
    assert statuses(load, load.replace("other=0", "other=1")) == ("survived", "changes only discarded lanes")
    counts = [mutant["status"] for mutant in runs.thin.mutants.values()]
    assert runs.thin.data["score"] == 100 * counts.count("killed") / (counts.count("killed") + counts.count("survived"))


def test_a_loop_without_end_kills_its_mutant_and_nothing_else(runs):
    endless = runs.thin.mutants["start += BLOCK", "pass"]
    assert endless["status"] == "killed" and "a loop does not end" in endless["remark"]
    assert runs.thin.mutants["tl.store(out + cols, v, mask=mask)", "pass"]["remark"].startswith("out: ")


def test_only_a_gpu_judges_a_barrier(runs):
    status = runs.thin.mutants["tl.debug_barrier()", "pass"]["status"]
    assert status == ("survived" if runs.target == "gpu" else "not judged")


def test_a_mark_excuses_a_survivor_and_says_when_it_is_no_longer_needed(runs):
    marked = runs.thin.mutants["while start < N:", "while start < N - 1:"]
    assert (marked["status"], marked["remark"]) == ("marked harmless", "<b>accepted</b>")
    assert "copy.spec.yaml:14: this mark fits no mutant" in runs.thin.out
    assert (
        "copy.spec.yaml:17: this mutant is marked harmless, but copy.spec.yaml::copy[17-True] kills it"
        in runs.advised.out
    )


def test_results_outlast_an_edit_that_adds_a_case(runs):
    assert runs.thin.data["reused"] == 0 < runs.thin.data["killed"] <= runs.advised.data["reused"]


def test_lcov_has_lines_and_branches(runs):
    lines = (runs.project.folder / "lcov.info").read_text().splitlines()
    assert lines[:2] == ["TN:specrun", "SF:library/kernels.py"] and lines[-1] == "end_of_record"
    assert {"FNDA:0,squared", "FNDA:1,copy", "DA:6,0", "DA:16,1", "DA:17,0", "LF:13", "LH:10"} <= set(lines)
    assert [line.rpartition(",")[2] for line in lines if line.startswith("BRDA:16,")] == ["0", "1"]


def test_the_page_shows_the_source_and_keeps_users_text_as_text(runs):
    page = (runs.project.folder / "page.html").read_text()
    assert "<script" not in page and "<b>" not in page
    assert "&lt;script&gt;alert(1)" in page and "&lt;b&gt;accepted" in page
    assert re.search(r'<tr class="unreached">\s*<td class="number">17</td>\s*<td class="text"> +v = squared', page)
    assert "cols <del>&lt;</del><ins>&lt;=</ins> N" in page


@pytest.fixture(scope="module")
def varied(shared_project):
    spec = """
        specrun: 1
        tests:
          - name: add
            kernel: |
              @triton.jit
              def add(x, y, out, x_stride, y_stride, N):
                  i = tl.program_id(0) * 8 + tl.arange(0, 8)
                  total = tl.load(x + i * x_stride, mask=i < N) + tl.load(y + i * y_stride, mask=i < N)
                  tl.store(out + i, total, mask=i < N)
            vary: {N: [1, 64]}
            tensors: {x: {shape: [N]}, y: {shape: [N]}, out: {shape: [N]}}
            args: {x_stride: x.stride(0), y_stride: y.stride(0)}
            grid: ["triton.cdiv(N, 8)"]
            expect: {out: x + y}
    """
    shared_project.write("add.spec.yaml", spec)
    return score(shared_project, "--spec-jobs=1")


def test_a_survivor_meets_few_of_the_sizes_of_vary(varied):
    cases = int(re.search(r"reached by (\d+) cases", varied.out)[1])
    survivors = [mutant for mutant in varied.mutants.values() if mutant["status"] == "survived"]
    assert cases > 20 and survivors, varied.out
    assert varied.data["runs"] < cases * len(survivors)
    assert all("wrong stride" in mutant["fault"] for mutant in survivors)  # no fault of the tail is among them


def test_advice_gives_two_tensors_the_same_layout(varied):
    assert "layout_x: strided, layout_y: strided" in varied.out
    assert re.search(r"specrun: ideas for advice: (\d+) of \1\n", varied.err)
    assert all(mutant["advice"] for mutant in varied.mutants.values() if mutant["status"] == "survived")


def test_advice_tries_an_option_at_a_size_of_another_entry(project):
    spec = """
        specrun: 1
        defaults:
          kernel: |
            @triton.jit
            def total(x, out, N, SQUARE: tl.constexpr, BLOCK: tl.constexpr):
                result = 0.0
                for start in range(0, N, BLOCK):
                    i = start + tl.arange(0, BLOCK)
                    v = tl.load(x + i, mask=i < N, other=0)
                    if SQUARE:
                        result += tl.sum(v * v)
                    else:
                        result += tl.sum(v)
                tl.store(out, result)
          tensors: {x: {shape: [N]}, out: {shape: []}}
          args: {BLOCK: "min(512, triton.next_power_of_2(N))"}
          grid: [1]
        tests:
          - {name: long, matrix: {N: 600}, args: {SQUARE: false}, expect: {out: x.sum()}}
          - {name: squares, matrix: {N: 5}, args: {SQUARE: true}, expect: {out: x.square().sum()}}
    """
    project.write("total.spec.yaml", spec)
    run = score(project, *QUICKLY)
    mutant = run.mutants["result += tl.sum(v * v)", "result = tl.sum(v * v)"]
    advice = run.data["advice"][mutant["advice"] - 1]
    assert "`squares`" in advice["what"] and "{N: 600}" in advice["text"]


@pytest.mark.parametrize("target", RUNNING_TARGETS)
def test_the_self_test_of_an_empty_cache_adds_no_kernel_to_the_score(project, target):
    spec = """
        specrun: 1
        tests:
          - name: one
            kernel: |
              @triton.jit
              def one(out):
                  tl.store(out, 1.0)
            tensors: {out: {shape: []}}
            expect: {out: 1.0}
    """
    # In the command, chance decides whether the child that covers a case is the one to make the self-test.
    script = f"""
        from pathlib import Path
        from specrun.model.settings import Settings
        from specrun.model.target import {target.upper()}
        from specrun.pool.fork_servers import ForkServers
        from specrun.spec import load_spec
        from specrun.tools.score.lab import opened_lab

        [case] = load_spec(Path("one.spec.yaml")).cases
        with opened_lab(ForkServers(Settings(Path("work").resolve(), {target.upper()})), print) as lab:
            print([function.name for function in lab.cover(case.build()).seen])
    """
    project.cold = True  # a warm parent has made the self-test already
    project.write("one.spec.yaml", spec)
    done = project.command(project.write("cover.py", script), env={"TRITON_CACHE_DIR": str(project.folder / "empty")})
    assert done.stdout == "['one']\n", done.stdout + done.stderr


def test_a_failing_spec_is_not_scored(project):
    project.write("library/kernels.py", LIBRARY)
    project.write("copy.spec.yaml", SPEC.replace("else x}", "else -x}"))
    run = score(project, *QUICKLY)
    assert (run.status, run.mutants) == (1, {})
    assert "1 of 1 case fails without a mutant, so nothing is scored" in run.err
    assert "rerun:   pytest 'copy.spec.yaml::copy[8-False]'" in run.out


@needs_gpu
def test_no_mutant_is_left_in_tritons_cache(runs):
    assert runs.project.pytest(target=runs.target).status == 0
