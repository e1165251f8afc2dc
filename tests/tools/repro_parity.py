"""Holds the helpers that scripts carry against the runner's own, on every dtype, layout and kind of bound."""

import itertools
import math
import re
from pathlib import Path

import torch

from specrun.compare.tolerance import RELATIVE, Tolerance
from specrun.compare.values import compare
from specrun.model.case import LAYOUTS
from specrun.model.dtypes import DTYPES
from specrun.tensors import fills, layouts, values
from specrun.tensors.convert import bits_of
from specrun.tools import repro

folder = Path(repro.__file__).parent
features = {word for file in folder.glob("*.j2") for word in re.findall(r'"(\w+)"', file.read_text())}
text = repro.TEMPLATES.get_template("helpers.py.j2").render(has=lambda *_: True, features=features)
script = {"SEED": 11, "DEVICE": torch.device("cpu"), "FILL": "marked"}
exec(f"import contextlib, dataclasses, inspect, math, types, zlib, torch, triton, numpy as np\n{text}", script)

for dtype in (getattr(torch, name) for name in DTYPES):
    draws = {"normal": (1, 3), "uniform": (1, 9), "integers": (0, 9), "arange": (), "edges": (), "typical": ()}
    for shape in ((), (5, 13)):
        theirs, ours = values.Generators("x", shape, dtype, 11), script["Draw"]("x", shape, dtype)
        for name, arguments in draws.items():
            want = values.fitted(getattr(theirs, name)(*arguments), shape, dtype)
            got = script["rounded"](script["as_tensor"](getattr(ours, name)(*arguments)), dtype)
            assert torch.equal(bits_of(got), bits_of(want)), (dtype, shape, name)
    for fill in ("high", "low", "marked"):
        script["FILL"] = fill
        marks = [fills.poison_bits(dtype, fills.Fill(fill)), fills.guard_bits(dtype, fills.Fill(fill), 2)]
        assert [script["mark"](dtype), script["mark"](dtype, 3)] == marks, (dtype, fill)

for shape, layout in itertools.product([(), (7,), (0, 3), (2, 5), (4, 5), (1, 4, 5), (3, 4, 5), (2, 1, 9)], LAYOUTS):
    assert tuple(script["strides_of"](shape, layout)) == layouts.geometry(shape, layout).strides, (shape, layout)


def passes(got, bounds):
    try:
        script["check"]("out", got, lambda: want, **({"atol": math.inf} if "rms" in bounds else {}), **bounds)
    except AssertionError:
        return False
    return True


torch.manual_seed(0)
kinds = [{}, {"exact": True}, {"rtol": 1e-3, "atol": 1e-5}, {"ulp": 2}, {"rms": 1e-3}]
kinds += [{"rtol": 1e-4, "max_mismatched_ratio": 0.3}]
script["sensitivity"] = lambda reference, **how: torch.zeros_like(want)
verdicts = set()
for dtype, bounds in itertools.product((torch.float16, torch.float32, torch.float8_e4m3fn, torch.int16), kinds):
    for size, special in itertools.product([0, *(3.0**-power for power in range(1, 14))], (None, math.nan, -0.0)):
        want = torch.randn(16, dtype=torch.float64) * 8
        want[0] = 0
        got = want * (1 + size * torch.randn(16))
        got[0] = 0 if special is None else special
        got = got.to(dtype)
        verdicts.add(right := compare("out", got, want, Tolerance(**bounds)).finding is None)
        assert passes(got, bounds) == right, (dtype, bounds, size, special)
for dtype, step in itertools.product((torch.float16, torch.bfloat16, torch.float32, torch.float64), range(1, 24)):
    want = torch.randn(128, dtype=torch.float64) * 8
    got = (want * (1 + RELATIVE[dtype] * step / 20)).to(dtype)  # through the default bound, in small steps
    verdicts.add(right := compare("out", got, want, Tolerance()).finding is None)
    assert passes(got, {}) == right, (dtype, step)
assert verdicts == {True, False}
print("alike")
