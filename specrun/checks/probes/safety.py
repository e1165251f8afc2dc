"""Keeps a probe's values from sending a kernel into an endless loop, or to a wild address."""

import re
from weakref import WeakKeyDictionary

from specrun.backends.steering import FLOATS, INTEGERS, Steering, steering_of
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import Change
from specrun.model.signals import SpecError, Unsupported

_NOT_FINITE = re.compile(r"\b(nan|inf)\b")
_steerings: WeakKeyDictionary[Run, Steering] = WeakKeyDictionary()


def require_safe(subject: Subject, first: Run, change: Change) -> None:
    assert change.probe
    if first not in _steerings:
        _steerings[first] = steering_of(first.kernels)
    steering = _steerings[first]
    for name, expression in change.probe.values:
        kind = FLOATS if subject.tensors[name].dtype.is_floating_point else INTEGERS
        if kind in steering.loops:
            raise Unsupported(f"a loop in the kernel ends by the {kind} that it loads")
        if kind in steering.addresses and (kind == INTEGERS or _NOT_FINITE.search(expression)):
            raise Unsupported(f"the kernel makes addresses from the {kind} that it loads")
    foreseen = subject.foresee(change, first)
    if first.kernels and not steering.loops and not steering.addresses:
        return
    # What the reference cannot take, such as an index past the end of a table, is no valid input.
    try:
        reference = subject.reference(foreseen)
    except SpecError:
        raise Unsupported("the reference refuses these inputs") from None
    if reference.casts_out_of_range:
        raise Unsupported("the reference casts these inputs to integers that cannot hold them")
    if len(reference.comparable(foreseen)) < len(subject.reference(first).comparable(first)) and not subject.is_call:
        raise Unsupported("the size of an output depends on these inputs")
