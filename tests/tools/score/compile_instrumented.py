"""Compiles a spec's one case for a GPU as `specrun score` would, and prints what its PTX holds."""

import json
import sys
from pathlib import Path

import torch

from specrun.model.outcome import Verdict
from specrun.model.settings import Settings
from specrun.model.target import compile_only
from specrun.pool import tasks
from specrun.spec import load_spec
from specrun.subjects.context import Context
from specrun.util.capture import Capture

target = tasks.enter(compile_only("cuda:90"))

from specrun.backends.triton.swap import calls  # noqa: E402
from specrun.backends.triton.swap.swapping import Swap, swapped  # noqa: E402
from specrun.subjects.spec.front import run_case  # noqa: E402
from specrun.tools.score.sites import sites_of  # noqa: E402

flags = torch.zeros(64, dtype=torch.int8)
calls._flags = lambda: flags
case = load_spec(Path(sys.argv[1])).cases[0].build()
context = Context(target, target, Settings(Path.cwd()), Capture.on_new_files())
with swapped(Swap(lambda text: sites_of(text).instrumented(0), calls.start(on_gpu=True))):
    instrumented = run_case(case, context)
plain = run_case(case, context)
print(json.dumps([[each.message for each in outcome.findings] for outcome in (instrumented, plain)]))
sys.exit(instrumented.verdict is not Verdict.COMPILED)
