"""What a probe's failure adds: the input, the line that makes it an ordinary case, and the line that rules it out."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import replace

import torch

from specrun.engine.run import Run
from specrun.model.change import Probe
from specrun.model.outcome import Finding, Kind
from specrun.tensors.layouts import CONSTANT, EXPANDED

SHOWN_VALUES = 6
LONGEST_EXPRESSION = 600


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
            place = marks.view(content.shape).nonzero()[0].tolist()
            parts.append(f"{int(marks.sum())} of {len(values)} {word}, first at {place}")
    return "; ".join(parts)


def _hints(check: str | None, run: Run, probe: Probe) -> Iterator[str]:
    if probe.twin:
        yield "as an ordinary case: dtypes: [float32]"
    if probe.values:
        yield f"as an ordinary case: {_tensors('values', dict(probe.values))}"
        usual = {
            name: "normal()" if run.tensors[name].dtype.is_floating_point else "typical()" for name, _ in probe.values
        }
        yield f"if it need not be right there, state its domain: {_tensors('values', usual)}"
        return
    for name, layout in probe.layouts:
        yield _ordinary_layout(name, layout)
        yield f"if it need not take that, raise an error for it, or state: {_tensors('layout', {name: 'contiguous'})}"
        return
    if probe.cotangent in (CONSTANT, EXPANDED):
        yield "`result.sum().backward()` gives a cotangent with strides of 0; call .contiguous() on it"
    elif probe.cotangent:
        yield f"as an ordinary case: layouts: [{probe.cotangent}]"
    if probe.second_call:
        yield "look for a cache whose key leaves out the values, or a workspace that is not cleared between calls"
    if check:
        yield waiver(check)


def waiver(check: str) -> str:
    return f"if that is meant: waive: {{check: {check}, reason: ...}}"


def _ordinary_layout(name: str, layout: str) -> str:
    if layout == EXPANDED:
        return f"as an ordinary case: give the call and the reference {name}[:1].expand_as({name})"
    return f"as an ordinary case: {_tensors('layout', {name: layout})}"


def _tensors(key: str, texts: dict[str, str]) -> str:
    quoted = {
        name: text
        if text.isidentifier()
        else json.dumps(textwrap.shorten(text, LONGEST_EXPRESSION, placeholder=" ..."))
        for name, text in texts.items()
    }
    return "tensors: {" + ", ".join(f"{name}: {{{key}: {text}}}" for name, text in quoted.items()) + "}"
