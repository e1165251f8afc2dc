"""`parent.py LIBRARY LISTENER` imports a library once, then forks a Python for each proxy that connects."""

import atexit
import fcntl
import functools
import gc
import importlib.metadata
import importlib.util
import marshal
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

# No plugin of pytest belongs here: pytest warns of those that were imported before it could rewrite them.
_PYTEST = ["pytest", "_pytest.junitxml", "pdb", "yaml", "jinja2.sandbox", "jsonschema", "unittest"]
_PYTEST += ["readline", "execnet"]
_TORCH = ["torch", "numpy.random", "numpy.ma", "sympy", "yaml"]  # torch imports SymPy for the first gradient
_TORCH += ["torch.distributed.fsdp", "torch.fx.experimental.symbolic_shapes"]  # for `assert_close` or a custom op
_OWN = ["spec.loading", "pool.pool", "pool.in_process", "report.files", "report.text", "tools.explore.specs"]
IMPORTS = {"pytest": _PYTEST, "torch": [*_TORCH, *_PYTEST], "server": [*_TORCH, "ml_dtypes"]}  # for JAX and TileLang
OWN_IMPORTS = {
    "pytest": _OWN,
    "torch": [*_OWN, "subjects.spec.front", "subjects.launch.marks"],
    "server": ["pool.fork_server", "subjects.spec.front", "tools.grade.grader", "tools.explore.judging"],
}
BACKEND, SWITCHES = "specrun.backends.triton", "specrun.backends.switches"
BACKEND_IMPORTS = ["interpreter", "compiling", "trace.compiled", "absent_gpu", "autotune", "cache_key", "promises"]
BACKEND_IMPORTS += ["libdevice", "sources", "torch_compile", "startup", "recompiling", "widening", "unloading"]
RARELY = 50_000  # new objects between collections. At Python's 700, those took a tenth of all the tests' time
LIFELINE = 0
MOST_DESCRIPTORS = 16


class Request(NamedTuple):
    received: list[int]  # the proxy's descriptors
    words: list[str]
    numbers: list[int]  # that the descriptors have in the proxy
    folder: str
    environment: dict[str, str]


def command(address, words, descriptors=()):
    numbers = ",".join(map(str, (0, 1, 2, *descriptors)))
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("proxy.py")), str(address), numbers, *words]


def redirecting_popen(folder, workers_library="pytest"):
    """A `Popen` that starts specrun's fork server, and xdist's workers, from the parents that listen in `folder`."""

    class Popen(subprocess.Popen):
        # On a GPU, a second fork server follows, which must do without torch.
        fork_server = None

        def __init__(self, args, *more, **options):
            match args:
                case [sys.executable, "-c", code, *_] if "specrun.pool.fork_server" in code:
                    if not Popen.fork_server:
                        args, Popen.fork_server = command(folder / "server", args[1:], options["pass_fds"]), self
                case [sys.executable, "-u", *_, "-c", code] if "exec(eval(sys.stdin.readline()))" in code:
                    args = command(folder / workers_library, ["-c", code])
            super().__init__(args, *more, **options)

        def terminate(self):
            if self is Popen.fork_server:
                Popen.fork_server = None
            super().terminate()

    return Popen


class TritonAhead:
    """Has Triton imported for the interpreter and for the compiler. A process gets the one that it would import.

    With each goes a copy of specrun's backend, since that holds on to the Triton that it has imported.
    """

    def __init__(self, of_the_backend):
        self.knobs, self.fingerprint, self.of_the_backend = _tritons_variables(), None, of_the_backend
        self.switches = {}  # by a copy of the backend, what its import has added to those that specrun knows
        self.modules = {is_interpreted: self._imported(is_interpreted) for is_interpreted in (False, True)}

    def _imported(self, is_interpreted):
        with mock.patch.dict(os.environ, TRITON_INTERPRET=str(int(is_interpreted))):
            importlib.import_module("triton.compiler.code_generator")
            importlib.import_module("triton.runtime.interpreter")
            if self.of_the_backend:
                self._import_the_backend()
        # Its hash of its own installation reads hundreds of megabytes.
        cache = sys.modules["triton.runtime.cache"]
        self.fingerprint = self.fingerprint or cache.triton_key()
        cache.triton_key = lambda: self.fingerprint
        vars(sys.modules["triton"]).setdefault("_C", sys.modules["triton._C"])
        return {package: _taken_out(package) for package in ("triton", BACKEND)}

    def _import_the_backend(self):
        known = sys.modules[SWITCHES].KNOWN
        count = len(known)
        for module in self.of_the_backend:
            importlib.import_module(f"{BACKEND}.{module}")
        self.switches[sys.modules[BACKEND]], known[count:] = known[count:], []

    def find_spec(self, name, path, target=None):
        if name == "triton":
            is_plain = _tritons_variables() == self.knobs and os.environ.get("TRITON_INTERPRET", "0") in ("0", "1")
            modules = is_plain and self.modules[os.environ.get("TRITON_INTERPRET") == "1"][name]
        elif name == BACKEND:
            triton = sys.modules.get("triton")
            modules = next((each[name] for each in self.modules.values() if each["triton"]["triton"] is triton), None)
        else:
            return None
        loader = SimpleNamespace(create_module=lambda spec: None, exec_module=lambda _: self._hand_over(modules))
        return ModuleSpec(name, loader, origin=modules[name].__file__) if modules else None

    def _hand_over(self, modules):
        sys.modules.update(modules)
        if BACKEND in modules:
            sys.modules[SWITCHES].KNOWN.extend(self.switches[modules[BACKEND]])


def _taken_out(package):
    modules = {name: each for name, each in sys.modules.items() if f"{name}.".startswith(f"{package}.")}
    for name in modules:
        if not name.startswith("triton._C"):  # an extension is loaded only once, and knows no mode
            del sys.modules[name]
    owner, _, name = package.rpartition(".")
    if modules and owner:
        delattr(sys.modules[owner], name)
    return modules


def _tritons_variables():
    """Those that it may read as it is imported."""
    later = ("TRITON_INTERPRET", "TRITON_CACHE_DIR")
    return {name: value for name, value in os.environ.items() if name.startswith("TRITON_") and name not in later}


def read_plugins_metadata():
    """Each pytest reads the entry points of all installed packages twice, and lists the files of its plugins."""
    kind = importlib.metadata.PathDistribution

    def kept(original):
        read = functools.cache(lambda path: original.fget(kind(path)))
        return property(lambda package: read(package._path))

    kind.entry_points, kind.files = kept(kind.entry_points), kept(kind.files)
    for package in importlib.metadata.distributions():
        if package.entry_points.select(group="pytest11"):
            list(map(str, package.files or ()))


def warm_up(library, folder):
    gc.disable()
    for module in IMPORTS[library]:
        with suppress(ModuleNotFoundError):  # readline, execnet and ml_dtypes are optional
            importlib.import_module(module)
    # pytest would rewrite all modules of an installed wheel, and warn of those that it is too late for.
    is_a_checkout = Path(importlib.util.find_spec("specrun").origin).is_relative_to(Path(__file__).parents[2])
    for module in OWN_IMPORTS[library] if is_a_checkout else ():
        importlib.import_module(f"specrun.{module}")
    if library != "pytest":
        assert not {"triton", "torch._dynamo"} & sys.modules.keys()
        sys.meta_path.insert(0, TritonAhead(BACKEND_IMPORTS if library == "server" and is_a_checkout else ()))
    if library != "server":
        read_plugins_metadata()
        if is_a_checkout:  # which compiles the templates that most tests use
            sys.modules["specrun.spec"].load_spec(Path(__file__).parents[2] / "specs/core/arith.yaml")
    for finalizer in weakref.finalize._registry:  # or each fork would take back torch's operators as it ends
        finalizer.atexit = False
    subprocess.Popen = redirecting_popen(folder, "torch" if library == "torch" else "pytest")
    gc.freeze()
    gc.set_threshold(RARELY)
    gc.enable()


def serve(listener):
    """Returns only in a fork, with what its proxy asks for."""
    running = {}  # for each process, the connection to its proxy
    exits, bell = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(bell.fileno())
    while True:
        ready, _, _ = select.select([LIFELINE, listener, exits, *running.values()], [], [])
        for pid, connection in list(running.items()):
            if connection in ready or LIFELINE in ready:  # nobody waits for it any more
                os.kill(pid, signal.SIGTERM)
                running.pop(pid).close()
        if LIFELINE in ready:
            leave(listener)
        if exits in ready:
            exits.recv(4096)
            report_exits(running)
        if listener in ready:
            connection, _ = listener.accept()
            try:
                request = receive(connection)
            except (EOFError, OSError):  # the proxy was killed before it had asked
                connection.close()
                continue
            if (pid := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, exits, bell, connection, *running.values()):
                    each.close()
                return request
            running[pid] = connection
            for descriptor in request.received:
                os.close(descriptor)


def leave(listener):
    shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)  # the other parent does so too
    os._exit(0)


def receive(connection):
    _, received, _, _ = socket.recv_fds(connection, 1, MOST_DESCRIPTORS)
    with connection.makefile("rb") as stream:
        return Request(received, *marshal.load(stream))


def report_exits(running):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG)) != (0, 0):
            pid, status = ended
            if pid in running:
                with running.pop(pid) as connection, suppress(OSError):
                    connection.sendall(b"%d" % os.waitstatus_to_exitcode(status))


def python_path(environment):
    return list(filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)))


def take_place_of_proxy(request):
    received, _, numbers, folder, environment = request
    os.setsid()
    # First out of the way, since one may have arrived under the number that another needs.
    moved = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(moved, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    # An audit's own folder is left out: that follows a process only from its start.
    folders = [each for each in python_path(environment) if each not in sys.path and not each.endswith("audit/startup")]
    sys.path[1:1] = folders
    if startup := next(filter(os.path.exists, (f"{each}/sitecustomize.py" for each in folders)), None):
        runpy.run_path(startup)
    if "torch" in sys.modules:  # or every run would draw the same numbers, and hide a seed that was never set
        sys.modules["torch"].default_generator.seed()
        sys.modules["numpy"].random.seed()


def run(words):
    match words:
        case ["-m", module, *arguments]:
            sys.argv[1:], sys.path[0] = arguments, os.getcwd()
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *arguments]:
            sys.argv[:], sys.path[0] = ["-c", *arguments], ""
            exec(code, {"__name__": "__main__"})
        case [script, *arguments]:
            sys.argv[1:], sys.path[0] = arguments, os.path.dirname(script)
            runpy.run_path(script, run_name="__main__")


def exit_quickly(status):
    """As Python does, except that it frees no object: that would copy nearly every page of the parent."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main(library, descriptor):
    listener = socket.socket(fileno=int(descriptor))
    if LIFELINE in select.select([LIFELINE, listener], [], [])[0]:  # no test needed this library
        leave(listener)
    warm_up(library, Path(listener.getsockname()).parent)
    request = serve(listener)
    take_place_of_proxy(request)
    try:
        run(request.words)
    except SystemExit as ending:
        if isinstance(ending.code, int):
            exit_quickly(ending.code)
        raise
    exit_quickly(0)


if __name__ == "__main__":
    # Python maps and unmaps a piece of its stack whenever a call crosses that piece's end. So make one large piece.
    main.__code__ = main.__code__.replace(co_stacksize=2**17)
    main(*sys.argv[1:])
