"""Nothing is stored to an input, even if it is put back: another launch may be reading it meanwhile."""

from collections.abc import Iterator

from specrun.checks.traced.shared import affected, deed, gaps, named, program_of, quoted, seen_in_trace, trace_of
from specrun.engine.check import Note
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.notes import Advice, Weak
from specrun.model.outcome import Finding, Kind


def check(subject: Subject, run: Run) -> Iterator[Note]:
    yield from gaps(subject, run, "inputs")
    inputs = [name for name, tensor in run.tensors.items() if tensor.role is Role.IN]
    inputs += [each.path for each in run.arg_tensors if each.is_read_by_reference]
    for name, (element, count, access, has_integer_atomics) in trace_of(subject, run).stores.items():
        if name not in inputs:
            continue
        if has_integer_atomics:
            yield Weak("input-as-lock", f"the input {name} is changed by atomics and put back", Advice("declare-lock"))
            continue
        message = f"{named(element)}: {program_of(access)} {deed(subject, access)}, though {name} is an input"
        details = (*quoted(subject, (access.file, access.line)), f"{affected(count, name)}, but all end as they began")
        hint = "keep the changed values in registers or in a tensor of their own: others may be reading this one"
        at = subject.locate(access.file, access.line)
        finding = Finding(Kind.INPUT_CHANGED, message, name, at, details=details, hints=(Advice("own-tensor", hint),))
        yield seen_in_trace(finding, run)
