"""The pool itself, with real children and stand-ins for GPUs."""

import os
import threading
from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import pytest
import warm

from specrun.model.outcome import Verdict
from specrun.model.settings import Settings
from specrun.model.target import GPU, INTERPRETER, compile_only
from specrun.pool import hardware, slot
from specrun.pool.ahead import HEAD_START, CompileAhead, compiling_order
from specrun.pool.backlog import Backlog, Job
from specrun.pool.fork_servers import ForkServers, Machine, briefing_as_of_now, in_background
from specrun.pool.messages import CannotRun
from specrun.pool.pool import Pool
from specrun.spec import load_spec


def resolved(value):
    future = Future()
    future.set_result(value)
    return future


def jobs_of(project, text):
    spec = load_spec(project.write("cases.yaml", text))
    assert not spec.problems
    return [Job(ref.build) for ref in spec.cases]


def outcomes(servers, jobs):
    pool = Pool(servers, len(jobs))
    try:
        pool.plan(jobs)
        return [pool.outcome(job) for job in jobs]
    finally:
        pool.close()


@pytest.fixture
def start(project, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", warm.popen())
    started = []
    yield lambda **settings: started.append(ForkServers(Settings(project.folder, **settings))) or started[-1]
    for servers in started:
        servers.close()


def test_cases_spread_over_the_visible_gpus(project, start, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    # A child that is not on a GPU hides the variable, so the runners' choice is copied to another.
    choose = hardware.device_first
    monkeypatch.setattr(hardware, "device_first", lambda *args: {"CHOSEN": choose(*args)["CUDA_VISIBLE_DEVICES"]})
    servers = start(target=INTERPRETER, runners=2)
    servers.machine = resolved(replace(servers.machine.result(), gpus=2))
    jobs = jobs_of(
        project,
        f"""
        specrun: 1
        tests:
          - name: meet
            matrix: {{n: [0, 1]}}
            setup: |
              import os, pathlib, time
              def meet(n):
                  print(os.environ["CHOSEN"])
                  pathlib.Path(f"{project.folder}/{{n}}").touch()
                  while not os.path.exists(f"{project.folder}/{{1 - n}}"):
                      time.sleep(0.01)
            call: meet(n)
            timeout: 120
            assert: result is None
        """,
    )
    assert sorted(outcome.stdout for outcome in outcomes(servers, jobs)) == ["4,7\n", "7,4\n"]


def test_kernels_compiled_ahead_are_found_by_the_process_that_needs_them(project, start, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", os.fspath(project.folder / "cache"))
    monkeypatch.setattr(hardware, "may_have_gpu", lambda: True)
    monkeypatch.setattr(hardware, "nvidia_gpus", lambda: [hardware.Gpu("sm_90", 2**36)])
    text = """
        specrun: 1
        tests:
          - {name: without_torch, template: binary, ops: ["+"], dtypes: [int8], layouts: [contiguous, misaligned]}
          - {name: with_torch, template: unary, ops: ["-"], args: {count: torch.tensor(128).item()}}
          - {name: skipped, template: unary, ops: [exp], skip: {when: sm == 90, reason: not here}}
        """
    servers = start(target=None)
    servers.machine.result()
    ahead = CompileAhead(servers, briefing_as_of_now(servers.settings), Future(), jobs_of(project, text))
    for worker in ahead.start(1):
        worker.result()
    assert servers.compiled.kernels == 3
    assert list(project.folder.glob("cache/*/_copy.cubin"))  # the self-test's, as no runner has started yet
    found = outcomes(start(target=compile_only("cuda:90")), jobs_of(project, text))
    assert [(each.verdict, each.cache_hits) for each in found] == [(Verdict.COMPILED, 1)] * 3 + [(Verdict.SKIPPED, 0)]


def test_every_config_of_a_call_is_compiled_ahead_with_its_traced_twin(project, start, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", os.fspath(project.folder / "cache"))
    monkeypatch.setattr(hardware, "may_have_gpu", lambda: True)
    monkeypatch.setattr(hardware, "nvidia_gpus", lambda: [hardware.Gpu("sm_90", 2**36)])
    text = """
        specrun: 1
        tests:
          - name: two_tuners
            setup: |
              def tuned(*values):
                  @triton.autotune([triton.Config({"VALUE": value}) for value in values], key=[])
                  @triton.jit
                  def mark(out, VALUE: tl.constexpr):
                      tl.store(out + tl.program_id(0), VALUE)
                  return mark[(2,)]
            tensors: {out: {shape: [2]}}
            call: (tuned(2, 3)(out), tuned(4, 5)(out))
            expect: {out: 4}
        """
    servers = start(target=None, jobs=2)
    servers.machine.result()
    ahead = CompileAhead(servers, briefing_as_of_now(servers.settings), resolved(GPU), jobs_of(project, text))
    ahead.start(1)[0].result()
    assert len(list(project.folder.glob("cache/*/traced.cubin"))) == 4
    assert servers.compiled.kernels == 8
    [found] = outcomes(start(target=compile_only("cuda:90")), jobs_of(project, text))
    assert (found.verdict, found.cache_hits, found.cache_misses) == (Verdict.COMPILED, 4, 0)


def test_the_first_case_of_a_late_entry_is_compiled_early_but_not_before_all_others():
    entries = ["long"] * 2 * HEAD_START + ["late"] * 2
    order = compiling_order([Job(None, entry=entry) for entry in entries])
    assert order.index(2 * HEAD_START) == HEAD_START + 1
    order.remove(2 * HEAD_START)
    assert order == [*range(2 * HEAD_START), 2 * HEAD_START + 1]


@pytest.mark.parametrize(
    "error", ["torch.OutOfMemoryError('another runner holds it')", "RuntimeError('Triton Error [CUDA]: out of memory')"]
)
def test_a_case_that_runs_out_of_memory_in_company_runs_again_alone(project, start, error):
    jobs = jobs_of(
        project,
        f"""
        specrun: 1
        tests:
          - name: hungry
            setup: |
              import pathlib
              def allocate():
                  if not (mark := pathlib.Path("{project.folder}/tried")).exists():
                      mark.touch()
                      raise {error}
            call: allocate()
            assert: result is None
        """,
    )
    assert [outcome.verdict for outcome in outcomes(start(target=INTERPRETER, runners=2), jobs)] == [Verdict.PASSED]


def test_a_child_that_cannot_start_in_company_is_started_again_alone(project, start, monkeypatch):
    started, real = [], slot.ChildProcess

    def start_child(*arguments):
        started.append(arguments)
        if len(started) == 3:
            raise CannotRun("the GPU cannot be opened: CUDA error: out of memory")
        return real(*arguments)

    monkeypatch.setattr(slot, "ChildProcess", start_child)
    dies = "{name: dies, matrix: {n: [1, 2, 3]}, setup: 'import os; os._exit(1)', call: n, assert: result}"
    jobs = jobs_of(project, f"{{specrun: 1, tests: [{dies}]}}")
    found = outcomes(start(target=compile_only("cuda:90"), runners=2), jobs)
    assert [outcome.verdict for outcome in found] == [Verdict.CRASHED] * 3
    assert len(started) >= 4


def test_runners_open_a_gpu_two_at_a_time_and_the_first_work_meanwhile(project, monkeypatch):
    opening, may_finish, working = (threading.Semaphore(0) for _ in range(3))

    def start_runner(*args, **kwargs):
        opening.release()
        may_finish.acquire()
        return SimpleNamespace(target=GPU, work=working.release)

    monkeypatch.setattr("specrun.pool.pool.Runner", start_runner)
    settings = Settings(project.folder, runners=4)
    machine = resolved(Machine(GPU, gpus=1))
    pool = Pool(SimpleNamespace(settings=settings, machine=machine, full=None, compiled=None), 100)
    assert [opening.acquire(timeout=seconds) for seconds in (60, 60, 0.2)] == [True, True, False]
    may_finish.release()
    assert (working.acquire(timeout=60), opening.acquire(timeout=60)) == (True, True)
    pool.close()
    may_finish.release(3)
    assert not opening.acquire(timeout=0.2), "a runner opened after the run had ended"


@pytest.mark.parametrize(("waiting", "takers", "taken"), [(1000, 2, 32), (1000, 16, 8), (20, 2, 5), (2, 2, 1)])
def test_a_runner_leaves_work_for_the_others(waiting, takers, taken):
    backlog, jobs = Backlog(), [Job(None) for _ in range(waiting)]
    backlog.add(jobs)
    in_background(backlog.outcome, jobs[0])
    backlog.takers = takers
    assert backlog.take(32) == jobs[:taken]
    backlog.close(EOFError())
