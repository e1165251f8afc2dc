"""The reference means the same in float64 and int64 as in the case's own dtypes.

`finfo(x.dtype)`, a default `eps`, `rand_like` and the top bit of a uint64 all change with the dtype.

To tell a change of meaning from rounding, the reference runs in the case's dtypes while each step is repeated in 64
bits.
"""

from collections.abc import Iterator

import torch

from specrun.compare.tolerance import Tolerance
from specrun.compare.values import Known, compare
from specrun.engine.check import Note
from specrun.engine.reference import Pair
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.model.notes import Advice, NotChecked
from specrun.model.outcome import Finding, Kind
from specrun.tensors.convert import rounded


def check(subject: Subject, run: Run) -> Iterator[Note]:
    changed = changed_by_upcasting(subject, run)
    if changed is None:
        yield NotChecked(
            "reference-fails", "upcast: the reference fails in the case's own dtypes, or computes outside torch"
        )
    for path in changed or ():
        message = f"upcasting changes what the reference of {path} means"
        at, hints = subject.reference(run).at(path), (Advice("no-upcast"),)
        yield Finding(Kind.SPEC, message, at=at, hints=hints, code="upcast-changes-meaning")


def changed_by_upcasting(subject: Subject, run: Run) -> list[str] | None:
    """The outputs whose reference disagrees with itself by more than rounding explains; None if that is unknown."""
    reference, dtypes = subject.reference(run), {tensor.dtype for tensor in run.tensors.values()}
    if not reference.is_upcast or dtypes <= {torch.float64, torch.int64, torch.bool}:
        return []
    wide = reference.comparable(run)
    if reshaped := [path for path in reference.comparable(run, reference.narrow or {}) if path not in wide]:
        return reshaped  # as by view(torch.int16)

    def differing(pairs: dict[str, Pair]) -> list[str]:
        both = [path for path in pairs if path in wide]
        return [path for path in both if _differs(pairs[path], wide[path], subject.tolerance(path, run))]

    # Nearly always the plain evaluation agrees, and spares the slow one. torch can do little with uint64.
    if reference.narrow is None and torch.uint64 not in dtypes:
        return None
    if reference.narrow is not None and not differing(reference.comparable(run, reference.narrow)):
        return []
    evaluated = reference.narrow_and_exact()
    if evaluated is None:
        return None
    narrow, exact = (reference.comparable(run, values) for values in evaluated)
    return [path for path in differing(exact) if path in narrow and _sides_with(narrow[path], exact[path], wide[path])]


def _as_output(pair: Pair) -> torch.Tensor:
    return rounded(pair.want.to(pair.got.device), pair.got.dtype).expand(pair.got.shape)


def _differs(pair: Pair, wide: Pair, stated: Tolerance) -> bool:
    if pair.got.is_complex() or pair.want.is_complex():
        return False
    other = _as_output(pair)
    return all(
        compare(pair.path, other, wide.want, tolerance, Known(may_truncate=True, may_accept_zeros=True)).finding
        for tolerance in (Tolerance(), stated)
    )


def _sides_with(narrow: Pair, exact: Pair, wide: Pair) -> bool:
    """Whether the narrow values lie by the exact ones, where those lie furthest from the wide ones.

    If not, the exact ones only lack a cast that the reference makes on purpose.
    """
    gap, rounding = _distance(exact, wide), _distance(exact, narrow)
    furthest = gap >= gap.max() / 2
    return bool((rounding[furthest] <= gap[furthest] / 4).double().mean() > 0.5)


def _distance(first: Pair, second: Pair) -> torch.Tensor:
    one, other = _as_output(first).double(), _as_output(second).double()
    same = (one == other) | (one.isnan() & other.isnan())
    return (one - other).abs().nan_to_num(torch.finfo(torch.float64).max).masked_fill(same, 0)
