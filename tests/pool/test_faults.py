"""One fault, one failure; and no process outlives pytest."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import warm

FAULTS = """
specrun: 1
defaults:
  setup: |
    import ctypes, os, signal, subprocess, sys, time

    @triton.jit
    def mark(out):
        tl.store(out, 1.0)

    def stall(block):
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() if block else ())
        time.sleep(600)

    def die_leaving_a_fork():
        if os.fork() == 0:
            time.sleep(600)
        os._exit(7)
  tensors:
    out: {shape: []}
  expect: {out: 1}
tests:
  - name: fault
    timeout: 4
    matrix:
      how:
        abort: print("last words") or os.abort()
        segfault: ctypes.string_at(0)
        exit: sys.exit(0)
        fork: die_leaving_a_fork()
        stall: stall(False)
        deaf: stall(True)
      variant: [wrong, right]
    call: "({{ how }}) if variant == 'wrong' else mark[(1,)](out)"
"""
CRASH_AMONG_OTHERS = FAULTS.partition("  - name")[0] + (
    "  - {name: case, matrix: {n: [0, 1, 2, 3, 4, 5]}, call: 'os.abort() if n == 2 else mark[(1,)](out)'}\n"
)
WAITING = FAULTS.partition("  - name")[0] + (
    "  - name: waits\n    call: (subprocess.Popen(['sleep', '600']), open('started', 'w').close(), stall(True))\n"
)


@pytest.fixture(scope="module")
def run(shared_project):
    shared_project.write("specs/faults.yaml", FAULTS)
    return shared_project.pytest("specs", "--spec-runners=2")


@pytest.mark.parametrize(
    ("how", "headline"),
    [
        ("abort", "the process crashed: it was killed by SIGABRT (Aborted)"),
        ("segfault", "the process crashed: it was killed by SIGSEGV (Segmentation fault)"),
        ("exit", "SystemExit: 0"),
        ("fork", "the process crashed: it exited with status 7"),
        ("stall", "timed out after 4 s"),
        ("deaf", "timed out after 4 s"),
    ],
)
def test_a_fault_costs_its_own_case(run, how, headline):
    assert run[f"fault[{how}-wrong]"].headline == headline
    assert run[f"fault[{how}-right]"].status == "passed"


def test_reports_keep_pytests_order_though_cases_run_side_by_side(run):
    hows = ("abort", "segfault", "exit", "fork", "stall", "deaf")
    assert list(run.cases) == [f"fault[{how}-{variant}]" for how in hows for variant in ("wrong", "right")]


def test_what_a_lost_child_printed_and_where_it_stood_are_reported(run):
    assert "last words" in run["fault[abort-wrong]"].printed
    assert " in stall" in run["fault[stall-wrong]"].printed


def processes_in(folder):
    def works_there(process):
        try:
            return (process / "cwd").resolve(strict=True) == folder
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if works_there(process)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_pytest(project, by):
    project.write("specs/waits.yaml", WAITING)
    command = [sys.executable, "-m", "pytest", "specs", "--spec-target=interpreter"]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.DEVNULL) as process:
        assert wait_until((project.folder / "started").exists)
        assert len(processes_in(project.folder)) >= 4
        os.kill(process.pid, by)
    assert wait_until(lambda: not processes_in(project.folder), 20)


def assert_only_the_crash_failed(result):
    assert (result.named("failed"), len(result.named("passed"))) == (["case[2]"], 5), result.output
    assert re.search(r"specrun: on the interpreter .*; passed: 5, crashed: 1", result.output)


def test_xdist_workers_on_this_machine(project):
    project.write("specs/cases.yaml", CRASH_AMONG_OTHERS)
    assert_only_the_crash_failed(project.pytest("specs", "-n", "2"))


def test_xdist_workers_over_sockets(project):
    project.write("specs/cases.yaml", CRASH_AMONG_OTHERS)
    serve = (
        "import execnet.gateway_base as base, execnet.script.socketserver as server; "
        "listener = server.bind_and_listen('127.0.0.1:0', base.get_execmodel('main_thread_only')); "
        "print('port', listener.getsockname()[1], flush=True); "
        "server.execmodel = base.get_execmodel('main_thread_only'); server.debug = 0; server.startserver(listener)"
    )
    with ExitStack() as stack:
        workers = []
        for _ in range(2):
            server = subprocess.Popen(
                warm.python(["-c", serve], os.environ), cwd=project.folder, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(server)
            stack.callback(server.kill)
            port = next(line for line in server.stdout if line.startswith("port")).split()[1]
            workers += ["--tx", f"socket=127.0.0.1:{port}//chdir={project.folder}"]
        assert_only_the_crash_failed(project.pytest("-otestpaths=specs", "--dist=load", *workers))


LATE_RUNNERS = """
import gc
import threading

import pytest

from specrun.pool.processes import ForkServerProcess
from specrun.pool.slot import ChildSlot

reap, close, is_reaped = ForkServerProcess._reap, ChildSlot.close, threading.Event()
ForkServerProcess._reap = lambda server: (reap(server), is_reaped.set())
ChildSlot.close = lambda slot: (slot._child and is_reaped.wait(60), close(slot))


@pytest.hookimpl(trylast=True)
def pytest_unconfigure():
    for thread in threading.enumerate():
        if thread.name == "specrun":
            thread.join()
    gc.collect()
"""


def test_runners_that_end_after_their_server_leave_nothing_open(project):
    """As on a busy machine. With `-W error`, a socket that is left open fails a run in which every case has passed."""
    project.write("specs/right.yaml", CRASH_AMONG_OTHERS.replace("n == 2", "n < 0"))
    project.write("conftest.py", LATE_RUNNERS)
    project.cold = True  # a socket may be freed only as Python ends
    result = project.pytest("specs", "--spec-runners=2", "-Werror")
    assert (result.status, len(result.named("passed"))) == (0, 6), result.output
    assert "ResourceWarning" not in result.output
