"""What must hold after a run: a want and a bound for each element, and the spec's `assert` and `ir`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from specrun.checks import logic, values
from specrun.compare.default import for_rounding
from specrun.compare.errors import Bounds, Rule
from specrun.compare.integers import NEARLY_WHOLE
from specrun.compare.tolerance import Tolerance
from specrun.engine import outputs
from specrun.engine.counted import counted
from specrun.engine.granted import TIE
from specrun.engine.reference import Pair, Reference
from specrun.engine.run import Run
from specrun.engine.subject import Subject
from specrun.engine.untouched import left_alone
from specrun.model.case import Role, is_within
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes
from specrun.tensors.convert import as_tensor, is_coded, rounded
from specrun.tools.repro.lines import Lines, literal
from specrun.util.python import free_names


def wanted(subject: Subject, run: Run) -> dict[str, Any]:
    """By output: a `Pair`, whose `got` has the right dtype and shape, or else plain data that it must equal."""
    if not subject.has_reference:
        return {}
    reference = subject.reference(run)
    pairs = {each.path: each for each in reference.pairs(run) if isinstance(each, Pair)}
    found: dict[str, Any] = {}
    for key, value in reference.values.items():  # for what the run failed to give
        for path, want in nested.leaves(key, value):
            if not any(is_within(path, known) for known in pairs) and not outputs.is_gradient(path, run.tensors):
                found[path] = Pair(path, want, want) if isinstance(want, torch.Tensor) else want
    for path, pair in (pairs | found).items():
        if isinstance(pair, Pair):
            dtype, shape = pair.got.dtype, pair.got.shape if pair.fits else pair.want.shape
            if outputs.is_result(path) and path not in run.tensors:
                dtype = subject.declared(path, run).dtype or reference.dtype_of(path) or dtype
            found[path] = Pair(path, torch.empty(shape, dtype=dtype), pair.want.cpu().expand(shape))
    return found


def comparison(lines: Lines, subject: Subject, run: Run, pair: Pair, got: str) -> Iterator[str]:
    """`got` is the script's expression for the output."""
    path, dtype, exact = pair.path, pair.got.dtype, pair.want
    tolerance, count = subject.tolerance(path, run), exact.numel()
    if dtype.is_complex:
        got, dtype = f"torch.view_as_real({got}.resolve_conj())", dtype.to_real()
        exact = torch.view_as_real(exact.to(torch.complex128).resolve_conj())
    coded = dtype if is_coded(dtype) else run.tensors[path].coded if path in run.tensors else None
    if coded:
        got, dtype, exact = f"_bytes({got}, {coded})", torch.uint8, as_bytes(exact)
    allowed, limit = None, None
    if dtype.is_floating_point:
        if path in run.masks and not pair.got.is_complex():  # what does not count has no part in the bound
            exact = exact.double().masked_fill(~run.masks[path].cpu(), math.nan)
        want = rounded(exact, dtype)
        rule = _rule(subject, run, pair.path, tolerance, dtype)
        bounds = Bounds(rule, want, exact)
        if not tolerance.exact:
            allowed = bounds.of(slice(0, want.numel())).view(want.shape)
        if tolerance.rms is not None:
            limit = repr(tolerance.rms * bounds.scale.rms)
        elif rule.tolerance.is_default and not tolerance.max_mismatched_ratio and rule.allowance.typical < math.inf:
            limit = f"{rule.allowance.typical_of(int(want.double().isfinite().sum())):.3f} * _bound"
    elif tolerance.atol and dtype != torch.bool:
        got, want, allowed = f"{got}.double()", exact.double(), as_tensor(float(tolerance.atol))
    else:
        want = exact.to(dtype)
        if exact.is_floating_point() and dtype != torch.bool:  # 0.9999 may be cut off, or be meant as 1
            wide = exact.double()
            up = torch.where((wide - wide.round()).abs() <= NEARLY_WHOLE, wide.round() - wide.trunc(), 0)
            if up.any():
                got, want, allowed = f"{got}.double()", want.double() + up / 2, up.abs() / 2
        if allowed is None and dtype != torch.bool and not tolerance.exact and run.inspected and not run.error:
            allowed = _room_at_ties(subject.reference(run), path, want)
    counts = None if pair.got.is_complex() or not run.inspected else counted(subject, run).get(path)
    if counts is not None and allowed is None:
        allowed = as_tensor(-1.0)  # the bits must match
    arguments = [repr(path), got, "_want"]
    if (live := _live_reference(lines, run, path)) and not pair.got.is_complex():
        live = f"_bytes({live}, {coded})" if coded else live
        yield f"_want = {live}.to({want.dtype}).expand({tuple(want.shape)})"
    else:
        stored = lines.tensor(f"{path}, want", want)
        yield f"_want = _bytes({stored}, {coded})" if coded else f"_want = {stored}"
    if allowed is not None:
        kept_as = torch.float64 if want.dtype == torch.float64 else torch.float32
        allowed = (allowed * (1 + 2.0**-23)).clamp_max(torch.finfo(kept_as).max).to(kept_as)
        if _must_be_left_alone_in_part(subject, run, path):
            allowed = torch.where(left_alone(subject.reference(run), run, path), 0, allowed)
        if counts is not None:
            allowed = torch.where(counts.cpu(), allowed, math.inf)
        yield f"_bound = {lines.tensor(f'{path}, bound', allowed)}"
        arguments.append("_bound")
    if may_differ := tolerance.allowed_mismatches(count):
        cap = tolerance.max_mismatched_error
        arguments += [f"may_differ={may_differ}", *([] if cap is None else [f"by={cap!r}"])]
    yield f"_check({', '.join(arguments)})"
    if limit:
        yield f"_check_rms({path!r}, {got}, _want, {limit})"


def _room_at_ties(reference: Reference, path: str, want: torch.Tensor) -> torch.Tensor | None:
    """An integer may lie as far off as a tie that goes the other way would put it."""
    others = (each.get(path) for each in reference.at_ties(TIE, halves=True))
    gaps = [
        (each.cpu().double() - want.double()).abs() for each in others if each is not None and each.shape == want.shape
    ]
    room = torch.stack(gaps).amax(0).nan_to_num(0, 0) if gaps else torch.zeros(())
    return torch.where(room >= 1, room, -1) if (room >= 1).any() else None


def _rule(subject: Subject, run: Run, path: str, tolerance: Tolerance, dtype: torch.dtype) -> Rule:
    """The one that this output was judged by."""
    reference = subject.reference(run)
    pair = reference.comparable(run).get(path) if run.inspected and not run.error else None
    allowance, origin = for_rounding(dtype, at_most=tolerance.precision), None
    if pair is None or not pair.got.is_floating_point():
        return Rule(tolerance, allowance)
    if run.change.widening and tolerance.is_default:
        floats = [each.dtype for each in subject.tensors.values() if each.dtype.is_floating_point]
        narrow = subject.tensors[path].dtype if path in subject.tensors else min(floats, key=lambda each: each.itemsize)
        allowance, origin = logic.allowance_of(subject, run, run, narrow, pair.got.numel()), logic.origin_of(pair, run)
        allowance = replace(allowance, worst=min(allowance.worst, allowance.common_factor))
    elif not run.change.probe and (judged := values.judged(subject, run, pair, tolerance)).rule:
        tolerance, allowance = judged.rule.tolerance, judged.rule.allowance
        if judged.finding and judged.finding.code == "one-sided":
            allowance = for_rounding(dtype, at_most="float32")
    slopes = reference.sensitivities.get(path) if tolerance.is_default else None
    return Rule(tolerance, allowance, None if slopes is None else slopes.cpu().expand(pair.got.shape), origin)


def _must_be_left_alone_in_part(subject: Subject, run: Run, path: str) -> bool:
    is_updated = path in run.tensors and run.tensors[path].role is Role.INOUT
    return is_updated and subject.makes("untouched") and not run.change.probe


def _live_reference(lines: Lines, run: Run, path: str) -> str | None:
    """One that reads another output must follow that output when the kernel is mended."""
    case = lines.scope.case
    read = free_names(case.expect[path].text) if path in case.expect else frozenset()
    if not {"after", "result"} & (read - lines.own) or "cotangent" in read or path in run.masks:
        return None
    names = sorted(read & {*lines.own, "before", "after", "result"})
    given = ", ".join(f"{name}=before.{name}" if name in run.tensors else f"{name}={name}" for name in names)
    return f"_reference(lambda {given}: {lines.expression(case.expect[path])}, upcast={case.upcast})"


def equality(path: str, want: Any) -> str:
    """For a part of the result that is no tensor, and that the run did not give."""
    text, message = literal(want) or repr(as_tensor(want).tolist()), f"{path}: is not {want!r}"
    if isinstance(want, float):
        return f"assert math.isclose({path}, {text}, rel_tol=1e-3), {message!r}"
    return f"assert {path} == {text}, {message!r}"


def assertions(lines: Lines) -> Iterator[str]:
    for each in lines.scope.case.asserts:
        given = sorted(
            free_names(each.text) & {*lines.own, "before", "after", *(["result"] if lines.scope.case.call else [])}
        )
        function = f"lambda {', '.join(f'{name}={name}' for name in given)}: {lines.expression(each)}"
        message = f"assert: `{' '.join(each.text.split())}` is false"
        yield f"assert _holds(_evaluated({function})), {message!r}"


def instructions(subject: Subject) -> Iterator[str]:
    for rule in subject.ir_rules:
        counts = "1, math.inf" if rule.count is None else f"{rule.count}, {rule.count}"
        yield from (f"_check_ir({rule.stage!r}, {pattern!r}, {counts})" for pattern in rule.contains)
        yield from (f"_check_ir({rule.stage!r}, {pattern!r}, 0, 0)" for pattern in rule.lacks)
