"""The outputs are right when all rounding is taken out. That shows the wrong arithmetic which rounding hides.

The code runs again on the same values, first in 32 bits if anything in it is narrower, and then in 64 bits if that
leaves the question open. `compare/default.py` says what may be left.

Such a run is not the user's own, so it is believed only with care. It convicts only if no rounding is left in it, and
only if the real output bears it out. An output that no run could judge is reported as not checked.
"""

import math
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakKeyDictionary

import torch

from specrun.compare import default, lean
from specrun.compare.default import Allowance, format_of
from specrun.compare.masks import selected
from specrun.compare.tolerance import RELATIVE, Tolerance
from specrun.compare.values import Known
from specrun.engine import granted, pins
from specrun.engine.check import Note, RefusedOnTheDevice
from specrun.engine.counted import nudged
from specrun.engine.reference import Pair
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.backends import Ability
from specrun.model.case import Role
from specrun.model.change import Change, Labels, Probe, Widening
from specrun.model.checks import Level
from specrun.model.notes import Advice, NotChecked, waiver
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import DeviceFault, SpecError, Unsupported
from specrun.tensors.convert import name_of, paired_pieces, rounded
from specrun.tensors.operand import Operand

WRONG = Advice("logic", "the logic is wrong: the error stays when all rounding is taken out")
SMALL_UPDATE = 1 / 8  # of the RMS of what is updated
NO_WORSE = 1.25  # a run whose errors stay below so many times those of a run that was shown right needs no proof
_CONTRADICTS = 6  # well above 1, since a rounding that leans the other way may cancel part of an error
_SAMPLE = 4096
_ZERO = 2.0**-44
_NUDGE = 2.0**-23  # breaks an exact tie, as in the sign of 0.9 * m + 0.1 * g, and moves nothing else


@dataclass
class Logic:
    """An output that is neither right nor wrong could not be judged, and `gap` says why."""

    errors: dict[str, float]  # by output, the RMS error of the real run
    right: set[str] = field(default_factory=set)
    wrong: dict[str, Finding] = field(default_factory=dict)
    left: dict[str, float] = field(default_factory=dict)  # the RMS error without rounding
    bits: dict[str, int] = field(default_factory=dict)  # of the run that left that
    imitated: frozenset[str] = frozenset()  # the narrow formats that the reference itself casts to
    may_differ: bool = False  # the code may have taken another path than in the real run
    gap: NotChecked | None = None

    def note(self, why: Unsupported) -> None:
        self.gap = self.gap or NotChecked(why.code, f"logic: {why}", check="logic")


_found: WeakKeyDictionary[Subject, dict[Labels, Logic]] = WeakKeyDictionary()


def check(subject: Subject, run: Run) -> Iterator[Note]:
    if not subject.makes("values"):
        return
    open_ones = [pair for pair in _judged(subject, run) if not _is_settled(run, pair)]
    if not open_ones:
        return
    try:
        logic = logic_of(subject, run)
    except DeviceFault:  # the real run was right, and this one was not asked for
        raise RefusedOnTheDevice from None
    for finding in logic.wrong.values():
        details = (*finding.details, "in the case's own dtypes, rounding hides this error")
        yield replace(finding, details=details, hints=(WRONG, waiver("logic")), code="logic")
    unjudged = [pair for pair in open_ones if pair.path not in logic.right and pair.path not in logic.wrong]
    yield from filter(None, (_biased_update(run, pair) for pair in unjudged))
    if logic.gap and unjudged:
        yield logic.gap
    elif logic.may_differ:
        yield NotChecked("other-path", "logic: the kernel asks whether a dtype is float32, and may act otherwise then")


def logic_of(subject: Subject, run: Run) -> Logic:
    """Of the outputs that have the default tolerance."""
    found, configs = _found.setdefault(subject, {}), _configs(run)
    if configs in found:
        return found[configs]
    errors = {pair.path: rms_error(pair, run) for pair in _judged(subject, run)}
    for other in found.values() if subject.level is not Level.THOROUGH else ():
        if not other.wrong and all(error <= NO_WORSE * other.errors.get(path, 0) for path, error in errors.items()):
            return other
    found[configs] = examined(subject, run, errors.keys())
    return found[configs]


def examined(subject: Subject, run: Run, paths: Collection[str]) -> Logic:
    # The level basic makes no such run of its own, but needs one to excuse or to explain a mismatch.
    if not subject.makes("logic") and subject.level is not Level.BASIC:
        return Logic({})
    pairs = {path: pair for path, pair in subject.reference(run).comparable(run).items() if path in paths}
    logic, open_ones = Logic({path: rms_error(pair, run) for path, pair in pairs.items()}), set(pairs)
    is_narrow = bool(granted.formats_in(run) - {"float32", "float64"}) or run.launches.roundings.any
    working: Widening | None = None
    for bits in (32, 64) if is_narrow else (64,):
        # Code that the disguise confuses may do without it, but not overrule what was found on the real path.
        ways = [Widening(bits, disguise=disguise_of(run, bits))]
        ways += [] if working and working.disguise else [Widening(bits)]
        unjudged, working = set(open_ones), None
        for widening in dict.fromkeys(ways):
            if unjudged and (judged := _judge_all(subject, run, widening, [pairs[path] for path in unjudged], logic)):
                unjudged, working = unjudged - judged.keys(), working or widening
                open_ones -= {path for path, is_final in judged.items() if is_final}
        if working is None:
            break
        if bits == 32 and logic.wrong and _has_stated_floats(subject):
            wrong = [pairs[path] for path in logic.wrong]
            open_ones -= _judge_all(subject, run, replace(working, redrawn=True), wrong, logic).keys()
    return logic


def widened(subject: Subject, run: Run, widening: Widening) -> Run:
    """A run that raised nothing. Raises `Unsupported` if there can be none."""
    require_wider_kernels(subject, run, widening)
    if not subject.reference(run).is_upcast:
        raise Unsupported("without upcasting, the reference has the rounding of the case's dtypes", "not-upcast")
    if not subject.has_time_for_a_run():
        raise Unsupported("too little of its timeout is left", "no-time")
    change = Change(configs=_configs(run), probe=Probe("all rounding taken out", widening=widening))
    try:
        with warnings.catch_warnings(action="ignore"):
            wide = subject.run(change)
            if wide.error is None and widening.line is None:
                subject.reference(wide)
    except SpecError:
        raise Unsupported("the reference, or what makes the inputs, fails on wider floats", "reference-fails") from None
    if isinstance(wide.error, DeviceFault):
        raise wide.error
    if wide.error:
        raise Unsupported(f"on wider floats the code raises {type(wide.error).__name__}", "input-refused")
    return wide


def require_wider_kernels(subject: Subject, run: Run, widening: Widening) -> None:
    if Ability.WIDENS not in subject.backend.abilities:
        raise Unsupported("only Triton's kernels can run without their rounding", "backend")
    assembly = run.launches.roundings.assembly
    if assembly - {"float32"} or (assembly and widening.bits == 64):  # the compiler may abort on wider operands
        raise Unsupported("inline assembly cannot take wider floats", "assembly")


def disguise_of(run: Run, bits: int) -> str:
    """Of the dtypes that are widened, the one that kernels most often ask for: a 16-bit one if there is any."""
    floats = (each.dtype for each in run.tensors.values() if each.dtype.is_floating_point)
    narrow = [dtype for dtype in floats if dtype.itemsize * 8 < bits]
    return name_of(min(narrow, key=lambda dtype: dtype.itemsize != 2)) if narrow else ""


def rms_error(pair: Pair, run: Run) -> float:
    """From the rounded reference; infinite if a value is finite on one side only."""
    got, want = _counted(pair, run)
    total = 0.0
    for mine, right in paired_pieces(got, want):
        mine, right = mine.double(), (rounded(right, got.dtype) if got.is_floating_point() else right).double()
        error = (mine - right).masked_fill_((mine == right) | (mine.isnan() & right.isnan()), 0)
        total += float(error.square_().sum().nan_to_num(math.inf, math.inf))
    return math.sqrt(total / max(len(got), 1))


def allowance_of(subject: Subject, run: Run, wide: Run, dtype: torch.dtype, count: int) -> Allowance:
    """For an output of so many elements, which has `dtype` in the real run."""
    on_bits, precision = run.launches.roundings.on_bits, format_of(dtype)
    if on_bits or precision == "float8":  # then the result is meant for the case's 16 bits
        precision = granted.coarsest({precision, *granted.formats_in(run)} & granted.HALVES or {precision})
    # A few elements, such as a loss, do not show whether an error swings about zero.
    has_functions = subject.reference(wide).has_functions and count >= lean.SHORTEST_ROW
    return default.for_logic(precision, has_functions=has_functions, works_on_bits=on_bits)


def origin_of(pair: Pair, run: Run, among: Iterable[Operand] | None = None) -> torch.Tensor | None:
    """The input of which this output is a small update, as a weight is of itself after an optimiser's step."""
    tensors = among or run.tensors.values()
    floats = (each for each in tensors if each.dtype.is_floating_point and each.role is not Role.OUT)
    alike = [each for each in floats if each.geometry.shape == pair.want.shape]
    if not alike or not pair.want.ndim:
        return None
    count = pair.want.numel()
    places = torch.arange(0, count, math.ceil(count / _SAMPLE) | 1, device="cpu")

    def sample(values: torch.Tensor) -> torch.Tensor:
        return values.take(places.to(values.device)).double().cpu()

    want = sample(pair.want) if pair.want.itemsize > 1 else None
    for tensor in alike:
        # A function of one input may lie near it, as sin(x) does, and be no update.
        if want is not None and tensor.dtype.itemsize > 1 and (len(alike) > 1 or tensor.role is Role.INOUT):
            update = (want - sample(tensor.content)).nan_to_num(0.0, 0.0, 0.0)
            if 0 < update.norm() <= SMALL_UPDATE * want.nan_to_num(0.0, 0.0, 0.0).norm():
                content: torch.Tensor = tensor.content
                return content
    return None


def _judged(subject: Subject, run: Run) -> list[Pair]:
    pairs = subject.reference(run).comparable(run).values()
    real = (each for each in pairs if each.got.numel() and not each.got.is_complex() and not each.want.is_complex())
    return [each for each in real if subject.tolerance(each.path, run).is_default]


def _configs(run: Run) -> Labels:
    """A tuning ends with each kernel's first config."""
    return run.change.configs or next(iter(pins.rounds(run.launches)), ())


def _is_settled(run: Run, pair: Pair) -> bool:
    if not pair.got.is_floating_point() or pair.got.dtype == torch.float64:
        return True
    origin = origin_of(pair, run)
    if origin is not None:
        _, origin = _counted(pair._replace(want=origin), run)
    return default.settles(*_counted(pair, run), origin)


def _biased_update(run: Run, pair: Pair) -> Finding | None:
    """What the real run alone can show of an update that is smaller than the bound."""
    if (origin := origin_of(pair, run)) is None:
        return None
    _, origin = _counted(pair._replace(want=origin), run)
    if not (how := lean.of_an_update(*_counted(pair, run), origin)):
        return None
    return Finding(Kind.VALUES, f"{pair.path}: {how}", pair.path, hints=(waiver("logic"),), code="biased-update")


def _mask(path: str, run: Run) -> torch.Tensor | None:
    mask = run.masks.get(path)
    if path in run.poisoned:
        return ~run.poisoned[path] if mask is None else mask & ~run.poisoned[path]
    return mask


def _counted(pair: Pair, run: Run) -> tuple[torch.Tensor, torch.Tensor]:
    """Flat, and on one device."""
    got, want = pair.got.detach(), pair.want.to(pair.got.device).expand(pair.got.shape)
    mask = _mask(pair.path, run)
    return (got.reshape(-1), want.reshape(-1)) if mask is None else (selected(got, mask), selected(want, mask))


def _has_stated_floats(subject: Subject) -> bool:
    floats = (each for each in subject.tensors.values() if each.dtype.is_floating_point and each.role is not Role.OUT)
    return any(each.name not in subject.freedom.values for each in floats)


def _judge_all(subject: Subject, run: Run, widening: Widening, pairs: list[Pair], logic: Logic) -> dict[str, bool]:
    """For each output that one more run could judge, whether that is final."""
    judged = {}
    try:
        wide = widened(subject, run, widening)
        logic.may_differ |= wide.launches.roundings.may_differ and widening.bits == 32
        for pair in pairs:
            try:
                judged[pair.path] = _judge(subject, run, wide, pair, logic)
            except Unsupported as why:
                logic.note(why)
    except Unsupported as why:
        logic.note(why)
    except torch.OutOfMemoryError as error:
        subject.note_shortage(error)
        logic.note(Unsupported("memory is short", "no-memory"))
    return judged


def _judge(subject: Subject, run: Run, wide: Run, real: Pair, logic: Logic) -> bool:
    """Enters what this run shows of one output. True if that is final; raises `Unsupported` if it shows nothing."""
    path, reference, widening = real.path, subject.reference(wide), wide.change.widening
    assert widening
    pair = reference.comparable(wide).get(path)
    if pair is None or pair.got.shape != real.got.shape or pair.got.is_floating_point() != real.got.is_floating_point():
        raise Unsupported("on wider floats the code gives another result", "other-result")
    logic.imitated |= {format_of(dtype) for dtype in reference.casts if dtype.is_floating_point and dtype.itemsize < 4}
    tolerance = subject.tolerance(path, run)
    tolerance = replace(tolerance, precision=None) if tolerance.is_default else Tolerance()
    known = Known(sensitivity=lambda: subject.reference(run).sensitivities.get(path), among=_mask(path, run))
    if real.got.is_floating_point():
        pair = _within_range(pair, real.got.dtype)
        allowance = allowance_of(subject, run, wide, real.got.dtype, real.got.numel())
        # An approximation errs by a share of its whole result.
        origin = None if run.launches.roundings.on_bits else origin_of(pair, wide)
        known = replace(known, allowance=allowance, origin=origin)
    else:
        known = replace(known, may_truncate=True)
    finding = granted.compared(pair, tolerance, known, reference).finding
    if finding and _are_both_zero(pair, run):
        finding = None
    if finding and real.got.is_floating_point():
        nearby = (reference.varied(partial(nudged, draw, sign * _NUDGE)) for draw in range(2) for sign in (1, -1))
        pair = granted.nearest(pair, [(each or {}).get(path) for each in nearby])
        finding = granted.compared(pair, tolerance, known, reference).finding
    is_final = finding is None
    if finding and known.allowance and widening.bits == 32:  # float32's own rounding is still in this run
        factor = max(known.allowance.common_factor, default.CONSTANTS)
        lenient = replace(known.allowance, summed=RELATIVE[torch.float32], typical=math.inf, common_factor=factor)
        finding = granted.compared(pair, tolerance, replace(known, allowance=lenient), reference).finding
    if widening.redrawn:
        if finding or not real.got.is_floating_point():
            raise Unsupported("other values show nothing", "other-values")
        del logic.wrong[path], logic.left[path]
        logic.gap = None
        logic.note(Unsupported("it is right only on stated values that are not rounded to 16 bits", "exact-inputs"))
        return True
    if finding:
        _require_belief(subject, run, wide, real, pair)
    logic.left[path], logic.bits[path] = rms_error(pair, run), widening.bits
    if finding:
        logic.right.discard(path)
        logic.wrong[path] = logic.wrong.get(path) or replace(finding, change=wide.change)
    else:
        logic.right.add(path)
        logic.wrong.pop(path, None)
    return is_final


def _are_both_zero(pair: Pair, run: Run) -> bool:
    """Where all terms cancel, what is left is the rounding of the reference itself."""
    size = max(float(granted.rms_of(each)) for each in (pair.got, pair.want))
    inputs = (each.content for each in run.tensors.values() if each.dtype.is_floating_point)
    return size < _ZERO and any(size < _ZERO * float(granted.rms_of(each)) for each in inputs)


def _within_range(pair: Pair, dtype: torch.dtype) -> Pair:
    """The real output saturates or overflows at the end of its dtype, and the real run has been judged on that."""
    highest = torch.finfo(dtype).max
    if pair.got.dtype == dtype or pair.got.itemsize < 4:
        return pair
    return Pair(pair.path, pair.got.clamp(-highest, highest), pair.want.double().clamp(-highest, highest))


def _require_belief(subject: Subject, run: Run, wide: Run, real: Pair, pair: Pair) -> None:
    """For a run without rounding that is wrong."""
    roundings = run.launches.roundings
    if wide.launches.roundings.any or (pair.got.is_floating_point() and pair.got.itemsize < 4):
        raise Unsupported("some rounding stays on wider floats, as in a tensor that is no input", "still-rounds")
    if wide.launches.roundings.narrow_tensors - subject.reference(wide).narrow_tensors:
        raise Unsupported("the code reads a rounded table of its own, and its reference does not", "still-rounds")
    is_given_both_operands = sum(each.dtype in (torch.int8, torch.uint8) for each in run.tensors.values()) > 1
    may_quantise = roundings.integer_dots and not is_given_both_operands
    if may_quantise and not subject.reference(run).at_ties(granted.TIE, halves=False):
        raise Unsupported("the kernel rounds to integers for a dot, and its reference does not", "quantises")
    (got, want), (wide_got, wide_want) = _counted(real, run), _counted(pair, run)
    if roundings.on_bits and got.is_floating_point():
        fits_narrow = got.itemsize < 4 and torch.equal(rounded(wide_got, got.dtype).double(), wide_got.double())
        if fits_narrow or "tf32" in roundings.dots:
            raise Unsupported("the kernel may round by hand, on the bits of a float", "rounds-by-hand")
    # Had the real run this error too, it would lie about as near to the wrong values as to the right ones.
    wrong = want.double() + (wide_got.double() - wide_want.double())
    wrong = torch.where(wide_want.double().isfinite(), wrong, wide_got.double())
    if _distance(got, wrong) > _CONTRADICTS * _distance(got, want.double()):
        raise Unsupported("on wider floats the code computes something else", "other-result")


def _distance(got: torch.Tensor, other: torch.Tensor) -> float:
    mine, theirs = got.double(), (rounded(other, got.dtype) if got.is_floating_point() else other).double()
    same = (mine == theirs) | (mine.isnan() & theirs.isnan())
    return float((mine - theirs).abs().masked_fill(same, 0).nan_to_num(math.inf, math.inf).sum())
