"""The finding for a tensor that belongs to the caller, and that changed."""

from specrun.compare.mismatch import mismatch
from specrun.engine.run import Spoilt
from specrun.model.notes import Advice, waiver
from specrun.model.outcome import Finding, Kind
from specrun.tensors.convert import bits_of


def spoilt_finding(check: str, spoilt: Spoilt, state: str, hint: Advice) -> Finding:
    name, before, after = spoilt
    changed, hints = bits_of(before) != bits_of(after), (hint, waiver(check))
    return mismatch(Kind.INPUT_CHANGED, name, state, changed, after, before, hints=hints, verbs=("was", "were"))
