"""Says whether wrong values come from the logic or from rounding, and which line rounds. Each takes a run to show."""

import math
from contextlib import suppress
from dataclasses import replace

from specrun.checks.logic import WRONG, examined, logic_of, rms_error, widened
from specrun.engine.granted import formats_in, rms_of
from specrun.engine.reference import Pair
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.change import NO_LINE, Widening
from specrun.model.location import Location, place
from specrun.model.notes import Advice
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Unsupported

GONE, STAYS = 1 / 8, 1 / 2  # shares of the real run's error
MOST_LINES = 16  # each costs a compile
SMALL = 1 / 16  # of the reference's RMS; a larger error may as well come from code that only this dtype reaches
_FLOAT8_DOT = "an H100 or H200 adds up a float8 tl.dot with about 14 bits unless it has max_num_imprecise_acc=0"


def logic_or_rounding(subject: Subject, run: Run, findings: list[Finding]) -> list[Finding] | None:
    first, *rest = findings
    if first.check != "values" or first.kind is not Kind.VALUES or first.code or not formats_in(run):
        return None
    pair = subject.reference(run).comparable(run).get(first.output or "")
    if pair is None or pair.got.is_complex() or pair.want.is_complex():
        return None
    path, tolerance = pair.path, subject.tolerance(pair.path, run)
    if tolerance.exact or tolerance.ulp is not None or (tolerance.atol == 0 and not tolerance.rtol):
        return None  # such a tolerance counts the digits of the case's own dtypes
    logic = logic_of(subject, run) if tolerance.is_default else examined(subject, run, [path])
    error, left = rms_error(pair, run), logic.left.get(path, math.nan)
    if path in logic.wrong and (tolerance.is_default or left >= STAYS * error):
        hints = (WRONG, *(each for each in first.hints if each.code not in ("widen-tolerance", "tf32")))
        return [replace(first, hints=hints, code="logic"), *(replace(each, hints=()) for each in rest)]
    if path not in logic.right or not left <= GONE * error < math.inf:
        return None
    at, what = _line_that_rounds(subject, run, pair, logic.bits[path], error)
    roundings = run.launches.roundings
    if at:
        text = f"this is rounding, and most of it comes from the {what} at {place(at)}"
    elif roundings.atomics:
        text = f"this is rounding: the error goes when the atomics add in a wider dtype than {min(roundings.atomics)}"
    elif not logic.may_differ and error <= SMALL * float(rms_of(pair.want)):
        text = "this is rounding: the error goes when all rounding is taken out, though no one line has most of it"
    else:
        return None
    hints = (
        Advice("rounding", text),
        *_remedies(run),
        *(each for each in first.hints if each.code == "widen-tolerance"),
    )
    return [replace(first, hints=hints, code="rounding"), *rest]


def _line_that_rounds(subject: Subject, run: Run, pair: Pair, bits: int, error: float) -> tuple[Location | None, str]:
    """Wide values flow on, so many lines may cure the error. The last of them is where the digits are lost."""
    try:
        lines = widened(subject, run, Widening(bits, NO_LINE)).launches.narrow_lines
    except Unsupported:
        return None, ""
    best, least = None, STAYS * error
    for line in list(lines)[-MOST_LINES:][::-1]:
        with suppress(Unsupported):  # a value that a loop carries must keep its type
            other = subject.reference(run).comparable(widened(subject, run, Widening(bits, line))).get(pair.path)
            if other and (left := rms_error(other, run)) <= least and (best is None or left <= STAYS * least):
                best, least = line, left
        if best and least <= error / 4:
            break
    return (subject.locate(*best), lines[best]) if best else (None, "")


def _remedies(run: Run) -> list[Advice]:
    roundings, found = run.launches.roundings, []
    if roundings.totals:
        found.append(Advice("narrow-total", f"a loop keeps a running total in {min(roundings.totals)}; use float32"))
    if "tf32" in roundings.dots:
        found.append(
            Advice("tf32", 'a float32 tl.dot rounds its operands to TF32 unless it has input_precision="ieee"')
        )
    if "float8" in roundings.dots:
        found.append(Advice("imprecise-accumulation", _FLOAT8_DOT))
    return found
