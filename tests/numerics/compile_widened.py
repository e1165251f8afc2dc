"""Compiles cases for a GPU that is not there, as they are and without rounding. Prints the roundings in each."""

import json
import sys
from pathlib import Path

from specrun.backends.protocol import Depth
from specrun.model.change import NO_LINE, Change, Probe, Widening
from specrun.model.outcome import Outcome, Verdict
from specrun.model.settings import Settings
from specrun.model.target import parse_target
from specrun.pool import tasks
from specrun.spec import load_spec
from specrun.subjects.context import Context
from specrun.util.capture import Capture

target = parse_target("cuda:90")
context = Context(target, tasks.enter(target), Settings(Path.cwd()), Capture())
found = {}


def described(run):
    roundings = {key: sorted(value) for key, value in vars(run.launches.roundings).items() if isinstance(value, set)}
    flags = {key: True for key, value in vars(run.launches.roundings).items() if value is True}
    return repr(run.error) if run.error else {key: value for key, value in roundings.items() if value} | flags


def compile_each_way(subject):
    def run(widening):
        return subject.run(Change(probe=Probe("", widening=widening)))

    found[subject.case.name] = {
        "real": described(subject.run(Change())),
        "wide": [described(run(Widening(bits, disguise="bfloat16"))) for bits in (32, 64)],
        "lines": list(run(Widening(32, NO_LINE)).launches.narrow_lines.values()),
    }
    return Outcome(Verdict.COMPILED)


from specrun.subjects.spec import front  # noqa: E402  Triton must not load before the target is entered

for file in (*Path(__file__).parent.glob("*.yaml"), *Path.cwd().glob("*.yaml")):
    for case in load_spec(file).cases:
        if case.name in sys.argv[1:]:
            front._outcome(case.build(), context, Depth.COMPILE, compile_each_way)
Path("found.json").write_text(json.dumps(found))
