"""Runs scripts with specrun out of reach, each in a fork of a process that has loaded torch, and prints their ends."""

import json
import os
import runpy
import sys
import tempfile
import traceback

import torch

sys.modules["specrun"] = None
torch.set_num_threads(1)
if "TRITON_INTERPRET" in os.environ:
    import triton.language  # noqa: F401


def run(script):
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as exit:
        return exit.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    return 0


results = {}
for script in sys.argv[1:]:
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        if not (child := os.fork()):
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            status = run(script)
            sys.stdout.flush()
            os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        results[script] = status, output.read()
print(json.dumps(results))
