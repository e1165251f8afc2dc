"""Each output is built like its reference, and agrees with it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch

from specrun.checks.logic import logic_of, origin_of
from specrun.compare import lean
from specrun.compare.default import Allowance
from specrun.compare.integers import has_fractions
from specrun.compare.mismatch import Comparison
from specrun.compare.tolerance import Tolerance
from specrun.compare.values import Known, compare
from specrun.engine import granted
from specrun.engine.check import Note
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.case import Role
from specrun.model.notes import Advice, Weak
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import SpecError
from specrun.tensors.convert import bits_of, name_of, rounded

BESIDE_TORCH = 2  # a kernel may lose twice what its reference does, up to twice the bound
FOR_A_TOTAL = 1.5  # times the bound at most, since some of torch's own totals are too narrow as well
MOST_REMEMBERED = 2**28  # elements of one output; a copy of more would cost too much memory


class _Compared(NamedTuple):
    bits: torch.Tensor
    want: torch.Tensor
    terms: tuple[object, ...]
    comparison: Comparison


_latest: WeakKeyDictionary[Reference, dict[str, _Compared]] = WeakKeyDictionary()  # by output


def check(subject: Subject, run: Run) -> Iterator[Note]:
    reference = subject.reference(run)
    for pair in reference.pairs(run):
        if isinstance(pair, Finding):
            yield pair
            continue
        if pair.path in run.poisoned and pair.fits:
            pair = pair._replace(got=_without_poison(pair, run.poisoned[pair.path]))
            if run.poisoned[pair.path].all():
                yield Weak("nothing-written", f"no element of {pair.path} was written, so none was compared")
        tolerance = subject.tolerance(pair.path, run)
        pair = _in_whole_numbers(subject, run, pair, tolerance)
        comparison = _remembered(subject, run, pair, tolerance)
        yield from filter(None, (comparison.finding, comparison.measurement, comparison.weakness, comparison.gap))


def _remembered(subject: Subject, run: Run, pair: Pair, tolerance: Tolerance) -> Comparison:
    """A rerun mostly gives the very bits that the run before it gave, and then the same answer holds."""
    path, got, want = pair
    latest = _latest.setdefault(subject.reference(run), {})
    terms = (tolerance, run.launches.uses_tf32, run.launches.roundings, got.dtype, got.device)
    is_kept = path not in run.masks and got.is_floating_point() and got.numel() <= MOST_REMEMBERED
    last = latest.get(path) if is_kept else None
    if last and last.want is want and last.terms == terms and torch.equal(last.bits, bits_of(got)):
        return last.comparison
    comparison = judged(subject, run, pair, tolerance)
    if is_kept:
        latest[path] = _Compared(bits_of(got).clone(), want, terms, comparison)
    return comparison


def judged(subject: Subject, run: Run, pair: Pair, tolerance: Tolerance) -> Comparison:
    """An error that the output's own dtype does not explain passes only as rounding that the kernel asks for."""
    reference, dtype = subject.reference(run), pair.got.dtype
    known = Known(
        sensitivity=lambda: reference.sensitivities.get(pair.path),
        among=run.masks.get(pair.path),
        may_be_tf32=run.launches.uses_tf32,
    )

    def under(format_: str | None, *, is_right: bool = False) -> Comparison:
        if not dtype.is_floating_point:
            return granted.compared(pair, tolerance, known, reference, granted.tie_in(format_, tolerance))
        tie = granted.tie_in(format_ if is_right else None, tolerance)
        allowance = granted.allowance(run, dtype, tolerance, format_, is_right)
        terms = replace(known, origin=_float32_state(run, pair) if format_ in granted.HALVES else None)
        comparison = granted.compared(pair, tolerance, replace(terms, allowance=allowance), reference, tie)
        if comparison.finding and is_right and not tolerance.precision:
            most = FOR_A_TOTAL if run.launches.roundings.totals else BESIDE_TORCH
            factor = min(most, _for_what_torch_loses(pair, reference, known, allowance))
            allowance = allowance.beside_a_loss(factor)
            comparison = granted.compared(pair, tolerance, replace(terms, allowance=allowance), reference, tie)
        return comparison

    def granting(*, logic_is_right: bool, imitated: frozenset[str] = frozenset()) -> Comparison:
        format_ = granted.granted_format(run, dtype, logic_is_right=logic_is_right, imitated=imitated)
        return under(format_, is_right=logic_is_right)

    if not tolerance.is_default:  # the format tells only how large a zero may have become by rounding
        stated = under(granted.granted_format(run, dtype, logic_is_right=True) if dtype.is_floating_point else None)
        return stated if stated.finding else replace(stated, finding=_lost_update(run, pair, tolerance))
    plain = under(None)
    if not plain.finding or plain.finding.kind is not Kind.VALUES or dtype.is_complex or not granted.formats_in(run):
        return plain
    if (at_best := granting(logic_is_right=True)).finding:
        return at_best
    logic = logic_of(subject, run)
    if pair.path in logic.wrong:
        return plain
    if pair.path in logic.right:
        return granting(logic_is_right=True, imitated=logic.imitated) if logic.imitated else at_best
    return replace(granting(logic_is_right=False), gap=logic.gap)


def _updated_from(run: Run, pair: Pair) -> torch.Tensor | None:
    """What a tensor held before the run, if the run is to change that a little."""
    tensor = run.tensors.get(pair.path)
    if not tensor or tensor.role is not Role.INOUT or not pair.got.is_floating_point() or not pair.fits:
        return None
    return tensor.content if origin_of(pair, run, among=[tensor]) is not None else None


def _float32_state(run: Run, pair: Pair) -> torch.Tensor | None:
    """Such as master weights, which are kept in float32 so that only their update is rounded to 16 bits."""
    return _updated_from(run, pair) if pair.got.dtype == torch.float32 else None


def _lost_update(run: Run, pair: Pair, tolerance: Tolerance) -> Finding | None:
    """A tolerance that is wider than a whole update accepts a kernel that makes none."""
    origin = _updated_from(run, pair)
    if origin is None or pair.path in run.masks or compare(pair.path, origin, pair.want, tolerance).finding:
        return None
    flat = (each.to(pair.got.device).reshape(-1) for each in (pair.got.detach(), pair.want, origin))
    if not (how := lean.of_the_step(*flat)):
        return None
    details = (f"tolerance: {tolerance} would accept its old values, so it is also held to the size of its update",)
    return Finding(Kind.VALUES, f"{pair.path}: {how}", pair.path, details=details, code="biased-update")


def _for_what_torch_loses(pair: Pair, reference: Reference, known: Known, allowance: Allowance) -> float:
    """By how much the bound grows, since the reference has itself large errors in the case's own dtypes."""
    own = (reference.in_own_dtypes() or {}).get(pair.path) if reference.is_upcast else None
    if own is None or own.shape != pair.got.shape or not own.is_floating_point():
        return 1.0
    if own.itemsize == 1 < pair.got.itemsize:  # torch has rounded to float8 a result that is to be kept wider
        return 1.0
    own = rounded(own.to(pair.got.device), pair.got.dtype)
    measured = compare(pair.path, own, pair.want, Tolerance(), replace(known, allowance=allowance)).measurement
    return max(1.0, BESIDE_TORCH * measured.bound_used) if measured else 1.0


def _in_whole_numbers(subject: Subject, run: Run, pair: Pair, tolerance: Tolerance) -> Pair:
    """A fraction does not say whether the kernel should round it or cut it off, unless the kernel only casts."""
    path, got, want = pair
    is_integer = not (got.is_floating_point() or got.is_complex() or got.dtype == torch.bool)
    if not is_integer or not want.is_floating_point() or not pair.fits or not has_fractions(want):
        return pair
    inputs = [tensor.content for tensor in run.tensors.values() if tensor.dtype.is_floating_point]
    if _is_a_plain_cast(want, inputs):
        return Pair(path, got, want.double().trunc())
    # Without floats the kernel has nothing to round. And a call whose result should be a float has `form` to answer to.
    is_undeclared = path not in run.tensors and not subject.declared(path, run).dtype and subject.makes("form")
    if not inputs or is_undeclared or (tolerance.atol or 0) >= 0.5:
        return pair
    message = f"{path} is {name_of(got.dtype)}, but its reference has fractions"
    hint = Advice("round-the-reference", "end the reference with .round(), .trunc() or .floor(), to say which is right")
    raise SpecError(message, subject.reference(run).at(path), hints=(hint,))


def _is_a_plain_cast(want: torch.Tensor, inputs: list[torch.Tensor]) -> bool:
    """The reference holds an input's values, in any order."""
    values = want.double()
    values = values[values.isfinite() & (values != values.trunc())]
    return any(bool(torch.isin(values.to(each.device), each.double()).all()) for each in inputs)


def _without_poison(pair: Pair, poisoned: torch.Tensor) -> torch.Tensor:
    """Elements that were never written are another check's to report."""
    right = rounded(pair.want.to(pair.got.device), pair.got.dtype).expand(pair.got.shape)
    return torch.where(poisoned, bits_of(right), bits_of(pair.got)).view(pair.got.dtype)
