"""Runs scripts with specrun out of reach, each in a fork of a process that has loaded torch.

Beside each script it leaves what that printed (.out) and its exit status (.status).
"""

import os
import re
import runpy
import sys
import traceback
from collections import defaultdict
from pathlib import Path

import torch
import torch.fx.experimental.symbolic_shapes  # every backward pass would import it anew

sys.modules["specrun"] = None
torch.set_num_threads(1)


def in_a_fork(function, *arguments):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        status = function(*arguments)
    except SystemExit as exit:
        status = exit.code
    except Exception:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    os._exit(status or 0)


def run(script):
    output = os.open(script.with_suffix(".out"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    runpy.run_path(str(script), run_name="__main__")


def run_all(interprets, scripts):
    if interprets:
        os.environ["TRITON_INTERPRET"] = interprets
        import triton.language  # noqa: F401
    for script in scripts:
        script.with_suffix(".status").write_text(str(in_a_fork(run, script)))


groups = defaultdict(list)
for path in map(Path, sys.argv[1:]):
    fixed = re.search(r"\['TRITON_INTERPRET'\] = '(\d)'\n", path.read_text())
    groups[fixed and fixed[1]].append(path)
sys.exit(any(in_a_fork(run_all, *group) for group in groups.items()))
