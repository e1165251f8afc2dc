"""`specrun audit -- COMMAND` checks every process of a program, and leaves the program as it is."""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from projects import REPOSITORY, RUNNING_TARGETS, Project

AUDIT = [sys.executable, "-m", "specrun", "audit"]
KNOWN = """
    specrun_known: 1
    xfail:
      - {entry: increment, file: kernels.py, reason: it reaches the base}
      - {entry: in_subprocess, file: family.py, reason: at other sizes}
    skip:
      - {entry: accumulate, file: kernels.py, reason: it waits for another stream}
    """


def start(project, *words, env=None):
    """In a process group of its own, and with a temporary folder that shows what is left behind."""
    (temporary := project.folder / "temporary").mkdir(exist_ok=True)
    env = os.environ | {"TMPDIR": str(temporary)} | (env or {})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*AUDIT, *words], cwd=project.folder, env=env, text=True, start_new_session=True, **pipes)


def finish(process, given=""):
    try:
        out, err = process.communicate(given, timeout=600)
    finally:
        process.kill()
    return SimpleNamespace(status=process.returncode, out=out, err=err)


def audit(project, *command):
    return project.command("-m", "specrun", "audit", *command)


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def family(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("family"))
    shutil.copytree(Path(__file__).parent / "suites", project.folder, dirs_exist_ok=True)
    project.write("known.yaml", KNOWN)
    files = ("--spec-known=known.yaml", "--spec-json=r.json", "--spec-html=r.html")
    env = {"TRITON_INTERPRET": "1"} if request.param == "interpreter" else {}
    process = start(project, *files, "--", sys.executable, "family.py", env=env)
    shown = ""
    while "launch:  in_parent" not in shown and (line := process.stderr.readline()):
        shown += line
    modes = [each.stat().st_mode & 0o777 for each in project.folder.glob("temporary/specrun-audit-*")]
    process.stdin.close()
    err = shown + process.stderr.read()
    with process:
        report = json.loads((project.folder / "r.json").read_text())
    return SimpleNamespace(project=project, status=process.returncode, shown=shown, err=err, report=report, modes=modes)


def test_each_process_is_checked_and_the_findings_outlive_a_kill(family):
    assert {case["id"]: case["verdict"] for case in family.report["cases"]} == {
        "family.py::in_fork": "failed",
        "family.py::in_parent": "failed",
        "family.py::in_spawn": "failed",
        "family.py::in_subprocess": "passed",
        "kernels.py::accumulate": "skipped",
        "kernels.py::increment": "xfailed",
    }, family.err
    assert family.status == 1 and "the command itself was ended by signal 9" in family.err
    assert not family.report["complete"]


def test_a_fault_is_shown_once_and_while_the_program_runs(family):
    for kernel, count in (("in_fork", "1 element is"), ("in_spawn", "2 elements are"), ("in_parent", "3 elements are")):
        assert f"specrun: x: {count} written out of bounds" in family.shown
        assert family.err.count(f"launch:  {kernel}[") == family.err.count(f" in {kernel}: x: {count} written") == 1
    assert "at:      family.py:25\n" in family.shown and "specrun: 3 faults:\n" in family.err


def test_one_summary_counts_each_launch_once(family):
    assert ": 6 kernels, 11 launches, 5 with a finding, 1 not checked;" in family.err
    assert "  in_fork (family.py:23): 6 launches, 2 with a finding\n" in family.err
    assert "specrun: not checked:" not in family.err


def test_the_reports_serve_the_other_commands(family):
    project = family.project
    jsonschema.validate(family.report, json.loads((REPOSITORY / "schema/report.schema.json").read_text()))
    assert "2 elements are written out of bounds" in (project.folder / "r.html").read_text()
    assert "- entry: in_spawn\n    file: family.py\n" in project.command("-m", "specrun", "known", "r.json").stdout


def test_on_a_gpu_the_report_has_each_kernels_resources_for_diff(family):
    [case] = [case for case in family.report["cases"] if case["entry"] == "in_subprocess"]
    on_a_gpu = family.report["targets"][0]["mode"] == "gpu"
    assert [binary["kernel"] for binary in case["binaries"]] == ["in_subprocess"] * on_a_gpu


def test_the_temporary_folder_is_private_and_is_removed(family):
    assert family.modes == [0o700] and not list(family.project.folder.glob("temporary/specrun*"))


def test_a_program_may_import_triton_before_torch(project):
    shutil.copy(Path(__file__).parent / "suites" / "kernels.py", project.folder)
    code = "import triton, kernels; kernels.increment[(2,)](kernels.randn(31), 16)"
    done = finish(start(project, sys.executable, "-c", code, env={"TRITON_INTERPRET": "1"}))
    assert done.status == 1 and "x: 1 element is read out of bounds" in done.err, done.err


def test_streams_arguments_and_the_users_sitecustomize_stay_the_programs(project):
    project.write("site/sitecustomize.py", "import sys; sys.mine = 'mine'")
    code = "import sys, sitecustomize; print(input(), sys.argv[1:], sitecustomize.sys.mine, sys.path); sys.exit(7)"
    command, env = [sys.executable, "-c", code, "--", "--spec-json=a b"], {"PYTHONPATH": "site"}
    done = finish(start(project, *command, env=env), "typed\n")
    plain = subprocess.run(
        command, cwd=project.folder, env=os.environ | env, input="typed\n", capture_output=True, text=True
    )
    assert (done.status, done.out) == (7, plain.stdout) and "typed ['--', '--spec-json=a b'] mine" in done.out


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        (["--", "true"], 5, "nothing was checked, so the exit status is 5: the audit saw no launch"),
        (["--", "sh", "-c", "kill -TERM $$"], -signal.SIGTERM, "launched a Triton kernel"),
        (["--", "sh", "-c", 'rm -r "${SPECRUN_AUDIT:?}"'], 1, "findings may be missing"),
        (["--", "sh", "-c", 'mkdir "${SPECRUN_AUDIT:?}/1.journal"'], 1, "missing"),
        (["--spec-json=r.json", "sh", "-c", "rm -f r.json; sleep 0.3; rm -f r.json; mkdir r.json"], 3, "cannot write"),
        (["--", "no-such-command"], 127, "specrun: cannot run no-such-command: No such file or directory"),
        (["--"], 2, "give a command"),
        (["--spec-known=pytest.ini", "--", "true"], 2, "pytest.ini:1"),
        (["--spec-json=pytest.ini", "--", "true"], 2, "pytest.ini exists and is not a report"),
    ],
)
def test_how_it_ends(project, command, status, said):
    done = audit(project, *command)
    assert (done.returncode, done.stdout) == (status, "") and said in done.stderr


def test_each_signal_reaches_the_program_once(project):
    """The first is sent to the whole group, as Ctrl-C is. A second copy of it would be heard before SIGUSR2."""
    code = """
        import signal
        signals = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR2]
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        print("ready", flush=True)
        while True:
            got = signal.sigwait(signals)
            print(got.name, flush=True)
            if got == signal.SIGTERM:
                raise SystemExit(9)
        """
    process = start(project, "--", sys.executable, project.write("server.py", code))
    heard = [process.stdout.readline()]
    for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR2), (os.kill, signal.SIGINT)):
        send(process.pid, number)
        heard.append(process.stdout.readline())
    process.terminate()
    done = finish(process)
    assert ("".join(heard) + done.out).split() == ["ready", "SIGINT", "SIGUSR2", "SIGINT", "SIGTERM"]
    assert done.status == 9


def test_a_process_that_is_not_followed_runs_as_it_would_and_is_named(project):
    venv.create(project.folder / "bare")
    project.write("broken/triton.py", "")
    project.write("child.py", "import os; print(sorted({'PYTHONPATH', 'SPECRUN_AUDIT', 'MINE'} & set(os.environ)))")
    project.write("replaces.sh", "export PYTHONPATH=src")
    project.write("adds.sh", '# not PYTHONPATH=src\nexport PYTHONPATH="src:${PYTHONPATH}"')
    project.write("tool", f"#!{sys.executable}").chmod(0o700)
    project.write("has no suffix", f"#!/bin/sh\nPYTHONPATH=src {sys.executable} -c ''").chmod(0o700)
    parent = """
        import os, subprocess, sys
        def run(command, **how):
            subprocess.run(command, check=True, **how)

        run([sys.executable, "child.py", "--token=secret"], env={"MINE": "1"})
        os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-u", "-I", "-m", "keyword"])
        os.system(f"PYTHONPATH=. {sys.executable} -m child")
        for python in ("bare/bin/python", sys.executable):
            run([python, "-c", "import triton"], env={**os.environ, "PYTHONPATH": "broken"})
        run(["sh", "replaces.sh"])
        run(["sh", "adds.sh"])
        run(["../tool"], env={}, cwd="bare")
        run("TOKEN=secret './has no suffix' 2>/dev/null", shell=True)
        run(["true", "-I/usr/include/python3.12", "-I/opt/include", "main.py"], env={"PATH": os.defpath})
        run([sys.executable, "-I", "-m", "token"], env={"SPECRUN_AUDIT": ""})
        """
    done = audit(project, "--spec-json=r.json", "--", sys.executable, project.write("parent.py", parent))
    assert (done.returncode, done.stdout) == (5, "['MINE']\n['PYTHONPATH', 'SPECRUN_AUDIT']\n"), done.stderr
    python, notes = Path(sys.executable).name, json.loads((project.folder / "r.json").read_text())["runs"][0]["notes"]
    starts = [
        f"a process of {project.folder}/bare/bin/python: this version of specrun is not installed for that Python",
        "the process `has no suffix`: its PYTHONPATH was replaced;",
        f"the process `{python} -m child`: its PYTHONPATH was replaced;",
        f"the process `{python} -m keyword`: Python's option -I keeps the audit out",
        f"the process `{python} child.py`: it was given an environment of its own",
        f"the process `{python}`: the audit cannot start in it: ",
        "the process `replaces.sh`: its PYTHONPATH was replaced;",
        "the process `tool`: it was given an environment of its own",
    ]
    for text, wanted in zip(sorted(note["text"] for note in notes), starts, strict=True):
        assert text.startswith(wanted) and f"specrun: not checked: {text}\n" in done.stderr


def test_processes_that_outlive_the_command_are_named_before_they_have_launched(project):
    """Both wait for the end of their input. The second has not come as far as Python."""
    code = """
        import os, signal, subprocess, sys
        os.close(1), os.close(2)
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.close(writing)
            os._exit(len(sys.stdin.read()))
        os.close(writing), os.read(reading, 1)
        subprocess.Popen([f"read line; : {sys.executable} late.py"], shell=True)
        """
    with start(project, "--", sys.executable, project.write("leaves.py", code)) as process:
        said = ""
        while "the exit status is 5" not in said and (line := process.stderr.readline()):
            said += line
    assert said.count("it is still running") == 2 and "leaves.py`" in said and "late.py`" in said


def test_the_status_survives_closed_streams_and_an_ignored_sigchld():
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.closerange(1, 3)

    assert subprocess.run([*AUDIT, "sh", "-c", "exit 7"], preexec_fn=prepare, timeout=600).returncode == 7


def test_the_interpreter_can_be_chosen_after_torch_is_imported(project):
    code = "import os, sys, torch; os.environ['TRITON_INTERPRET'] = '1'; import triton; print(triton.language.sum)"
    assert "InterpretedFunction" in audit(project, "--", sys.executable, "-c", code).stdout
