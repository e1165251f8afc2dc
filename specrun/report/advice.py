"""Advice in the terms of whoever reads it: the keys of a spec, the keywords of `specrun.check`, or a test's code."""

import json
import textwrap
from collections.abc import Callable, Iterable, Mapping

from specrun.model.notes import Advice, Caveat, SubjectKind

LONGEST_EXPRESSION = 600

# A format string, or a function, that takes the advice's facts. None: such a reader cannot act on it.
Words = str | Callable[..., str] | None


def _tensors(key: str, texts: Mapping[str, str]) -> str:
    """Such as `tensors: {x: {values: "normal()"}}`."""
    parts = []
    for name, text in texts.items():
        if not text.isidentifier():
            text = json.dumps(textwrap.shorten(text, LONGEST_EXPRESSION, placeholder=" ..."))
        parts.append(f"{name}: {{{key}: {text}}}")
    return "tensors: {" + ", ".join(parts) + "}"


def _probes_input(values: Mapping[str, str]) -> str:
    shown = {name: textwrap.shorten(text, LONGEST_EXPRESSION, placeholder=" ...") for name, text in values.items()}
    return "the probe's input: " + ", ".join(f"{name} is {text}" for name, text in shown.items())


# By code: the words for a spec, for a function, and for a launch.
WORDS: dict[str, tuple[Words, Words, Words]] = {
    "waive": (
        "if that is meant: waive: {{check: {check}, reason: ...}}",
        "if that is meant: waive='{check}'",
        None,
    ),
    "use-interpreter": (
        "--spec-target interpreter gives the line and the address of a stray access",
        "TRITON_INTERPRET=1 gives the line and the address of a stray access",
        "with TRITON_INTERPRET=1 the audit gives the line and the address of a stray access",
    ),
    "allow-resizing": (
        "a call may resize what it allocates only with `guard_allocations: false`",
        "a call may resize what it allocates only with guard_allocations=False",
        None,
    ),
    "no-upcast": (
        "give `upcast: false`, or spell out in the reference what it takes from a dtype",
        "give upcast=False, or spell out in the reference what it takes from a dtype",
        None,
    ),
    "declare-dtype": (
        "if that is meant, declare it: tensors: {{{output}: {{dtype: {dtype}}}}}",
        "if that is meant, end the reference with .to(torch.{dtype}), or give waive='form'",
        None,
    ),
    "declare-result": ("declare it in `tensors`", "give waive='form' to accept that", None),
    "declare-arg": ("declare it in `tensors`, with its role", None, None),
    "declare-lock": (
        "if it is a lock, give it `role: scratch`",
        "if it is a lock, let the function allocate it",
        None,
    ),
    "expect-the-update": (
        "name a changed tensor in `expect`",
        "let the reference update its input in place too",
        None,
    ),
    "expect-nan": (
        "if that is right, give {output} a reference, or an assert that tests for it, such as {output}.isnan()",
        None,
        None,
    ),
    "open-values": (
        "leave out `values` to have them tried",
        "leave them out of `fixed` to have them tried",
        None,
    ),
    "keep-input": (
        "find the store that reaches {name}: its caller still needs these values",
        "find the store that reaches {name}: its caller still needs these values; "
        "if it works in place, let the reference update {name} too",
        None,
    ),
    "initialise": (
        "mask the load, or start the tensor from `values` in the spec or from torch.zeros in a call",
        "mask the load, or start the tensor from torch.zeros",
        "write it first, mask the load, or allocate it with torch.zeros",
    ),
    "initialise-sum": (
        "to add to a tensor, start it from `values` in the spec, or from torch.zeros in a call",
        "to add to a tensor, start it from torch.zeros",
        "to add to a tensor, start it from torch.zeros",
    ),
    "kept-state": (
        "the first run was right and a later one is not: is state kept between calls, outside `tensors`?",
        "the first run was right and a later one is not: is state kept between calls?",
        None,
    ),
    "no-backward": (
        None,
        "if the function has no backward pass, detach its inputs, or check it under torch.no_grad()",
        None,
    ),
    "state-gradient": ("give `{name}.grad` in `expect`", "make it differentiable, or pass {name}.detach()", None),
    "list-dtype": ("as an ordinary case: dtypes: [{dtype}]", None, None),
    "list-values": (lambda values: f"as an ordinary case: {_tensors('values', values)}", _probes_input, None),
    "state-domain": (
        lambda values: f"if it need not be right there, state its domain: {_tensors('values', values)}",
        lambda values: f"if it need not be right there, keep the given values: fixed={list(values)}",
        None,
    ),
    "list-layout": (lambda name, layout: f"as an ordinary case: {_tensors('layout', {name: layout})}", None, None),
    "list-expanded": ("as an ordinary case: give the call and the reference {name}[:1].expand_as({name})", None, None),
    "list-cotangent-layout": ("as an ordinary case: layouts: [{layout}]", None, None),
    "refuse-layout": (
        "if it need not take that, raise an error for it, or state: tensors: {{{name}: {{layout: contiguous}}}}",
        "if it need not take that, raise an error for it, or give waive='layouts'",
        None,
    ),
}


def worded(advice: Advice, kind: SubjectKind) -> str:
    """Empty if the advice is of no use to this kind of subject."""
    if advice.text:
        return advice.text
    words = dict(zip(SubjectKind, WORDS[advice.code], strict=True))[kind]
    if words is None:
        return ""
    return words.format(**advice.facts) if isinstance(words, str) else words(**advice.facts)


def with_advice(caveat: Caveat, kind: SubjectKind) -> str:
    advice = worded(caveat.advice, kind) if caveat.advice else ""
    return f"{caveat.text}; {advice}" if advice else caveat.text


def sentences(caveats: Iterable[Caveat], kind: SubjectKind = SubjectKind.SPEC) -> list[str]:
    """Each once, though several checks may have met the same limit."""
    return list(dict.fromkeys(with_advice(caveat, kind) for caveat in caveats))
