"""The configs of a tuner are compiled on other cores, and a long case says what it is doing."""

import os
import re
import time
from functools import partial

import pytest
from projects import Project, needs_gpu

from specrun.backends import compile_workers, locks

TUNED = """
specrun: 1
tests:
  - name: tuned
    setup: |
      @triton.autotune([triton.Config({"BLOCK": block}) for block in (2, 4, 8, 16, 32)], key=[])
      @triton.heuristics({"LAST": lambda arguments: arguments["BLOCK"] == 32})
      @triton.jit
      def copy(x, out, BLOCK: tl.constexpr, LAST: tl.constexpr):
          tl.static_assert(not LAST)
          i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
          tl.store(out + i, tl.load(x + i))

      def copied(x):
          {{ before }}
          out = torch.empty_like(x)
          copy[lambda meta: (64 // meta["BLOCK"],)](x, out)
          return out
    matrix: {before: [BEFORE]}
    tensors: {x: {shape: [64]}}
    call: copied(x)
    expect: {result: x}
"""
# A run does not wait for its compilers' count, which on a busy machine can come after the last case.
UNTIL_COUNTED = """
import time
from specrun.pool.pool import Pool

start, pools = Pool.__init__, []

def noting(self, *arguments):
    pools.append(self)
    start(self, *arguments)

Pool.__init__ = noting

def pytest_runtest_teardown():
    deadline = time.monotonic() + 30
    while not pools[0].ahead.kernels and time.monotonic() < deadline:
        time.sleep(0.01)
"""
# The case goes on only once its line has been shown.
WAITING = """
specrun: 1
tests:
  - name: slow
    timeout: 60
    setup: |
      import os, pathlib, time
      def wait(arguments):
          pathlib.Path("waiting").touch()
          while not os.path.exists("shown"):
              time.sleep(0.01)

      @triton.autotune([triton.Config({}), triton.Config({}, num_warps=2, pre_hook=wait)], key=[])
      @triton.jit
      def mark(out):
          tl.store(out, 1)
    tensors: {out: {shape: []}}
    call: mark[(1,)](out)
    expect: {out: 1}
"""
CONFTEST = """
import os, pathlib
from specrun.plugin import progress

call, progress.FIRST_SECONDS = progress.Progress.__call__, 0

def once_it_waits(self):
    if os.path.exists("waiting") and not os.path.exists("shown"):
        call(self)
        pathlib.Path("shown").touch()

progress.Progress.__call__ = once_it_waits
"""


@pytest.mark.parametrize(
    ("target", "before", "kernels"),
    [
        ("cuda:90", "pass", 4),
        pytest.param("gpu", "pass", 8, marks=needs_gpu),
        pytest.param("gpu", "assert x.is_cuda", 8, marks=needs_gpu),  # so only the real run reveals the kernel
    ],
)
def test_other_processes_compile_each_config_once(tmp_path, target, before, kernels):
    project = Project(tmp_path)
    project.write("specs/tuned.yaml", TUNED.replace("BEFORE", before))
    project.write("conftest.py", UNTIL_COUNTED)
    run = project.pytest("specs", "--spec-jobs=3", target=target, env={"TRITON_CACHE_DIR": str(tmp_path / "cache")})
    assert run.status == 0, run.output
    compiled, by_others = map(int, re.search(r"(\d+) kernels compiled in .*, (\d+) of them ahead", run.output).groups())
    of_self_test = 2 if target == "gpu" else 0  # its one kernel, and the traced copy
    assert 0 < by_others <= compiled <= kernels == len(list(tmp_path.glob("cache/*/*.cubin"))) - of_self_test


def test_a_long_case_says_what_it_is_doing(project):
    project.write("specs/slow.yaml", WAITING)
    project.write("conftest.py", CONFTEST)
    run = project.pytest("specs")
    line = r"^specrun: after \d+ s, specs/slow.yaml::slow is tuning config 2 of mark \(num_warps=2 "
    assert run.status == 0 and re.search(line, run.output, re.MULTILINE), run.output


@pytest.fixture
def start(tmp_path):
    compile_workers.limit_to(2)
    yield partial(compile_workers.start, lock_file=str(tmp_path / "lock"))
    compile_workers.dismiss_all()
    compile_workers.compiled_since_last_asked()
    compile_workers.limit_to(None)


def test_workers_share_their_seats_and_do_each_task_once(start, tmp_path):
    def note(line):
        with open(tmp_path / "log", "a") as log:
            print(line, file=log)

    def task(name):
        note(f"+ {name}")
        time.sleep(0.02)
        note(f"- {name}")
        return True

    for workers in [start([partial(task, f"{letter}{number}") for number in range(4)]) for letter in "ab"]:
        workers.wait()
    lines, busy = (tmp_path / "log").read_text().splitlines(), 0
    assert sorted(lines) == [f"{sign} {letter}{number}" for sign in "+-" for letter in "ab" for number in range(4)]
    for line in lines:
        busy += 1 if line.startswith("+") else -1
        assert busy <= 2


@pytest.mark.parametrize("stated", [None, "glibc.malloc.perturb=0"])
def test_only_workers_get_huge_pages_and_the_users_own_tunables_stay(start, tmp_path, monkeypatch, stated):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    if stated:
        monkeypatch.setenv("GLIBC_TUNABLES", stated)
    start([lambda: (tmp_path / "seen").write_text(os.environ["GLIBC_TUNABLES"])]).wait()
    assert (stated or "hugetlb=1") in (tmp_path / "seen").read_text()
    assert os.environ.get("GLIBC_TUNABLES") == stated


def test_workers_are_seen_to_fill_the_cores_until_they_end(start, tmp_path):
    def task(name):
        (tmp_path / name).touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.01)

    fill_every_core = partial(compile_workers.fill_every_core, str(tmp_path / "lock"))
    assert not fill_every_core()
    workers = start([partial(task, name) for name in "ab"])
    while not ((tmp_path / "a").exists() and (tmp_path / "b").exists()):
        time.sleep(0.01)
    were_full = fill_every_core()
    (tmp_path / "go").touch()
    workers.wait()
    assert were_full and not fill_every_core()


def test_a_task_that_raises_or_dies_costs_no_other(start, tmp_path):
    start([lambda: 1 / 0, partial(os._exit, 1), partial(os._exit, 1), (tmp_path / "done").touch]).wait()
    assert (tmp_path / "done").exists()


def test_another_process_sees_a_claim_only_while_it_is_held(start, tmp_path):
    lock_file = str(tmp_path / "lock")

    def look(name):
        (tmp_path / name).write_text(str(locks.is_held(lock_file, "claim")))

    with locks.if_first(lock_file, "claim"):
        start([partial(look, "during")]).wait()
    start([partial(look, "after")]).wait()
    assert [(tmp_path / name).read_text() for name in ("during", "after")] == ["True", "False"]
