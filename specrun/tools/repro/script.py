"""Puts a script together: the user's source, one recorded run, and the helpers that the run names."""

import builtins
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from specrun.model.case import Case
from specrun.model.outcome import Outcome
from specrun.model.target import Mode, Target
from specrun.tools.dependencies import foreign_modules
from specrun.tools.repro.source import RANDOM, needed_parts, users_source
from specrun.util.python import module_names
from specrun.util.wording import printable

SCRIPT_MARK = "# Written by specrun repro."
DATA_MARK = "specrun_repro_data"
CANNOT_JUDGE = 2  # the script's exit status where only specrun can see the fault
_STANDARD = (
    *("base64", "builtins", "collections", "contextlib", "ctypes", "faulthandler", "gc", "io", "json", "math", "os"),
    *("pathlib", "re", "runpy", "sys", "tempfile", "traceback", "types", "zlib"),
)
_PACKING = Path(__file__).parents[2] / "tensors" / "packing.py"
_FUTURE = re.compile(r"^from __future__ import .*", re.MULTILINE)


@dataclass(frozen=True)
class RecordedRun(Outcome):
    """A child's answer: one run as source."""

    preparations: tuple[str, ...] = ()  # statements that come before the user's source
    main: str = ""
    packed: Mapping[str, str] = field(default_factory=dict)  # tensors that are too long to read
    needs_a_gpu_for: str = ""  # what only specrun's interpreter can run


@dataclass(frozen=True)
class Script:
    case: Case
    title: str
    outcome: Outcome  # the case's own, whatever its `xfail` says
    recording: RecordedRun
    seed: int
    runs_on: Target | None  # None: the GPU if there is one, else the interpreter
    search_path: str  # source for `sys.path`, if it needs another
    unseen: str = ""  # what to say in place of `passed`, if the script cannot see the fault
    notes: tuple[str, ...] = ()  # for whoever asked for it

    def noting(self, note: str) -> "Script":
        return replace(self, notes=(*self.notes, note))

    def data(self) -> str:
        return json.dumps({DATA_MARK: 1, **self.recording.packed}, indent=0)

    def text(self, data_file: str | None = None) -> str:
        """`data_file` names a file beside the script that holds `data()`."""
        recording, whole = self.recording, users_source(self.case)
        source = "\n\n".join(needed_parts(_FUTURE.sub("", whole), module_names(recording.main)[0]))
        seeding = [f"torch.manual_seed({self.seed})"] if foreign_modules(source) or RANDOM.search(source) else []
        start = "\n".join([*recording.preparations, *seeding])
        packing = _PACKING.read_text().replace("import torch\n", "")  # which every script imports at its top
        available = Path(__file__).with_name("helpers.py.in").read_text() + packing
        wanted = module_names(f"{start}\n{recording.main}")[0] - module_names(source)[1]
        helpers = "\n".join(needed_parts(available, wanted))
        for name in module_names(source)[1] & vars(builtins).keys():  # such as a kernel that is called `sum`
            helpers = re.sub(rf"(?<![\w.]){name}(?=[(,)])", f"builtins.{name}", helpers)
        if wanted & {"_compile_only", "_record"}:  # needed as soon as the user's source runs, or `_main` is defined
            body, late = [helpers, start, source, recording.main], []
        else:
            body, late = [*seeding, source, recording.main, helpers], [*recording.preparations]
        end = [*self._data(data_file), *late, "_main()", *self._last_words()]
        code = "\n\n".join(filter(None, [*body, "\n".join(end)]))
        found = [f"specrun found: {finding.message}" for finding in self.outcome.findings[:1]]
        # Below the second line, where no text can pass for the declaration of an encoding.
        heading = [f"{SCRIPT_MARK} It replays one run of a case.", "#"]
        heading += [f"# {printable(line)}" for line in (self.title, *found)]
        return "\n".join([*heading, *_FUTURE.findall(whole), *self._imports(code), "", code, ""])

    def _imports(self, code: str) -> list[str]:
        """Triton reads the environment when it is imported, so that is set first."""
        mode = self.runs_on.mode if self.runs_on else None
        lines = [f"os.environ[{name!r}] = {value!r}" for name, value in self.case.env.items()]
        lines += [f"sys.path[:] = {self.search_path}"] if self.search_path else []
        device = {None: "'cuda' if torch.cuda.is_available() else 'cpu'", Mode.GPU: "'cuda'"}.get(mode, "'cpu'")
        interprets = {None: "'1' if device.type == 'cpu' else '0'", Mode.INTERPRETER: "'1'"}.get(mode, "'0'")
        lines += ["import torch", f"device = _DEVICE = torch.device({device})"]
        lines += [f"os.environ['TRITON_INTERPRET'] = {interprets}", "import triton, triton.language as tl"]
        read = module_names("\n".join([*lines, code]))[0]
        numpy = ["import numpy as np"] if "np" in read else []
        return [f"import {', '.join(name for name in _STANDARD if name in read)}", *lines, *numpy]

    def _data(self, file: str | None) -> list[str]:
        if file:
            return [f"_DATA = json.loads(pathlib.Path(sys.argv[0]).with_name({file!r}).read_text())"]
        return [f"_DATA = {dict(self.recording.packed)!r}"] if self.recording.packed else []

    def _last_words(self) -> list[str]:
        if self.unseen:
            return [f"sys.stdout.write({self.unseen + chr(10)!r})", f"sys.exit({CANNOT_JUDGE})"]
        if self.runs_on and self.runs_on.mode is Mode.COMPILE:
            return ['print("passed as far as compiling shows")']
        return ["""print("passed" if _DEVICE.type == "cuda" else "passed in Triton's interpreter")"""]
