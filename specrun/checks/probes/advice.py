"""What a probe's failure adds: the input, the line that makes it an ordinary case, and the line that rules it out."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from specrun.compare import pattern
from specrun.engine.run import Run
from specrun.model.change import Probe
from specrun.model.notes import Advice, waiver
from specrun.model.outcome import Finding, Kind
from specrun.tensors.layouts import CONSTANT, EXPANDED

SHOWN_VALUES = 6


def advised(check: str | None, run: Run, findings: list[Finding]) -> Iterator[Finding]:
    probe = run.change.probe
    assert probe
    first, *rest = findings
    # A comparison's hints are about the tolerance, which for most probes is not the author's.
    kept = () if first.kind is Kind.VALUES else first.hints
    details, hints = (*first.details, *_inputs(run, probe)), (*kept, *_hints(check, run, probe))
    yield replace(first, details=details, hints=hints, change=run.change)
    yield from (replace(each, hints=(), change=run.change) for each in rest)


def _inputs(run: Run, probe: Probe) -> Iterator[str]:
    for name, _ in probe.values:
        yield f"{name} holds {_summary(run.tensors[name].content)}"
    for name, _ in probe.layouts:
        shape, strides, misalignment = run.tensors[name].geometry[:3]
        start = ", and starts one element off alignment" if misalignment else ""
        yield f"{name} has shape {list(shape)} and strides {list(strides)}{start}"
    for path, geometry in run.cotangent_geometries.items() if probe.cotangent else ():
        yield f"the cotangent of {path} has shape {list(geometry.shape)} and strides {list(geometry.strides)}"


def _summary(content: torch.Tensor) -> str:
    values, form = content.reshape(-1).double(), ".4g" if content.is_floating_point() else ".0f"
    first = ", ".join(format(value, form) for value in values[:SHOWN_VALUES].tolist())
    parts = [first + (", ..." if len(values) > SHOWN_VALUES else "")]
    if len(finite := values[values.isfinite()]):
        parts.append(f"from {float(finite.min()):{form}} to {float(finite.max()):{form}}")
    for word, marks in (("NaN", values.isnan()), ("infinite", values.isinf()), ("zero", values == 0)):
        if marks.any():
            place = list(pattern.first_indices(marks.view(content.shape))[0])
            parts.append(f"{int(marks.sum())} of {len(values)} {word}, first at {place}")
    return "; ".join(parts)


def _hints(check: str | None, run: Run, probe: Probe) -> Iterator[Advice]:
    if probe.widening and probe.widening.redrawn:  # 16 bits cannot hold these values
        yield Advice("list-dtype", facts={"dtype": "float32"})
    if probe.stale:
        yield Advice("mask-the-load", "zero times NaN is NaN: mask the load, so that what lies there enters no sum")
    elif probe.values:
        yield Advice("list-values", facts={"values": dict(probe.values)})
    if probe.values:
        usual = {
            name: "normal()" if run.tensors[name].dtype.is_floating_point else "typical()" for name, _ in probe.values
        }
        yield Advice("state-domain", facts={"values": usual})
        return
    for name, layout in probe.layouts:
        if layout == EXPANDED:
            yield Advice("list-expanded", facts={"name": name})
        else:
            yield Advice("list-layout", facts={"name": name, "layout": layout})
        yield Advice("refuse-layout", facts={"name": name})
        return
    if probe.cotangent in (CONSTANT, EXPANDED):
        hint = "`result.sum().backward()` gives a cotangent with strides of 0; call .contiguous() on it"
        yield Advice("expanded-cotangent", hint)
    elif probe.cotangent:
        yield Advice("list-cotangent-layout", facts={"layout": probe.cotangent})
    if probe.second_call:
        hint = "look for a cache whose key leaves out the values, or a workspace that is not cleared between calls"
        yield Advice("stale-state", hint)
    if check:
        yield waiver(check)
