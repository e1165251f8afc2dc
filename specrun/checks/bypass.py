"""A call's kernels have a part in what is compared. It runs once more with every launch left out.

A wrapper may well finish with torch, or compute some of its outputs there. Only if its kernels change none of them
does the comparison say nothing of the kernels.
"""

from collections.abc import Iterable, Iterator, Mapping

import torch

from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.engine import outputs
from specrun.engine.check import Note, RefusedOnTheDevice
from specrun.engine.run import Origin, Run
from specrun.engine.subject import Subject
from specrun.model.case import is_within
from specrun.model.notes import NotChecked, Weak, waiver
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import DeviceFault, SpecError, Unsupported
from specrun.tensors import nested
from specrun.tensors.convert import are_identical, paired_pieces


def check(subject: Subject, run: Run) -> Iterator[Note]:
    judged = {path: got for path, got in _judged(subject, run, run).items() if got.numel()}
    reference = subject.reference(run) if subject.has_reference else None
    if reference and (shared := _in_the_references_memory(run, nested.tensors_in(reference.values))):
        text = f"{shared[0]} and its reference are the same memory, so it is compared with itself"
        if judged.keys() <= set(shared) and not run.assertions:
            yield Finding(Kind.SPEC, text, at=reference.at(shared[0]), hints=(waiver("bypass"),), code="same-memory")
            return
        yield Weak("same-memory", text)  # a table that the call hands back beside its results may be meant so
        judged = {path: got for path, got in judged.items() if path not in shared}
    if judged and run.launches.count and not _asserts_more_than(judged, run):  # `vacuous` tells of no launch
        try:
            yield from _signs_of_a_bypass(subject, run, judged)[:1]
        except Unsupported as why:
            yield NotChecked(why.code, f"bypass: {why}")
        except SpecError:  # a mask needs what the kernels write
            return


def _judged(subject: Subject, first: Run, run: Run) -> dict[str, torch.Tensor]:
    """Of `run`, the outputs that have a reference or that an assert reads."""
    pairs = subject.reference(first).comparable(run) if subject.has_reference else {}
    named = [name for each in first.assertions for name in each.outputs]
    asserted = {path: got for path, got in run.produced.items() if any(is_within(path, name) for name in named)}
    return asserted | {path: pair.got for path, pair in pairs.items()}


def _asserts_more_than(judged: Mapping[str, torch.Tensor], run: Run) -> bool:
    """Such as an arg, a number or what is printed, in which the kernels may well have their part."""
    named = (name for each in run.assertions for name in each.outputs)
    return not all(any(is_within(path, name) for path in judged) for name in named)


def _in_the_references_memory(run: Run, values: Iterable[torch.Tensor]) -> list[str]:
    addresses = {each.untyped_storage().data_ptr() for each in values if each.layout == torch.strided}
    return [path for path, storage in run.storages.items() if storage.data_ptr() in addresses]


def _sign(code: str, text: str, path: str) -> Finding:
    return Finding(Kind.BYPASS, text, path, hints=(waiver("bypass"),), code=code)


def _signs_of_a_bypass(subject: Subject, run: Run, judged: dict[str, torch.Tensor]) -> list[Finding]:
    """Empty if the kernels have a part in any output."""
    bare, gave = _without_kernels(subject, run)
    took_another_way = (bare.guarded.keys(), bare.storages.keys()) != (run.guarded.keys(), run.storages.keys())
    met_an_error = any(Origin.AFTER_ERROR in each for each in bare.origins.values())  # on a GPU it still compiles
    if gave and (took_another_way or met_an_error) and _falls_back(subject, run, judged):
        text = f"a kernel launch raises an exception, which is caught, and {next(iter(judged))} comes from torch"
        return [_sign("fallback", text, next(iter(judged)))]
    signs = []
    for path, got in judged.items():
        if path not in gave:
            return []
        origin = bare.origins.get(path, Origin.KERNEL)
        text = f"{path} is the same with every kernel launch left out, so it does not come from a kernel"
        from_torch = _sign("not-from-a-kernel", text, path)
        is_same = _has_the_bits_of(gave[path], got)
        if not is_same and not compare(path, gave[path], got, Tolerance()).finding:
            # The order of torch's own atomics is chance, and then no two runs agree.
            is_same = not _has_the_bits_of(_without_kernels(subject, run)[1].get(path), gave[path])
        if outputs.is_gradient(path, run.tensors):
            if not is_same:
                return []
        elif Origin.KERNEL not in origin and is_same:
            signs.append(from_torch)
        elif Origin.KERNEL not in origin and Origin.UNWRITTEN | Origin.EARLIER in origin:
            text = f"nothing writes {path}: it is memory in which earlier work left the right values"
            signs.append(_sign("left-in-memory", text, path))
        elif Origin.STALE in origin or not (is_same or Origin.HANDED in origin):
            return []  # a buffer that is kept between calls still holds what the kernels wrote before
        elif needs_no_work(got, run):
            if not is_same:
                return []
        elif is_same:
            signs.append(from_torch)
        else:
            text = f"the values of {path} are there before any kernel runs, and a kernel only copies them"
            signs.append(_sign("only-copied", text, path))
    return signs


def _falls_back(subject: Subject, run: Run, judged: dict[str, torch.Tensor]) -> bool:
    """A launch that is left out may raise nothing, so only a run with the kernels shows this."""
    real = subject.followed(run, with_kernels=True)
    if isinstance(real.error, DeviceFault):
        raise real.error
    origins = [real.origins.get(path, Origin.KERNEL) for path in judged if not outputs.is_gradient(path, run.tensors)]
    return bool(origins) and all(Origin.AFTER_ERROR in each and Origin.KERNEL not in each for each in origins)


def _without_kernels(subject: Subject, run: Run) -> tuple[Run, dict[str, torch.Tensor]]:
    """With its outputs. A call that cannot finish so has none, and needs its kernels."""
    bare = subject.followed(run, with_kernels=False)
    if isinstance(bare.error, DeviceFault):
        raise RefusedOnTheDevice
    if bare.error or not bare.origins:
        return bare, {}
    return bare, _judged(subject, run, bare)


def _has_the_bits_of(one: torch.Tensor | None, other: torch.Tensor) -> bool:
    return one is not None and are_identical(one, other)


def needs_no_work(got: torch.Tensor, run: Run) -> bool:
    """A right kernel may have nothing to do: where it finds nothing, or gives its input back."""
    if got.is_complex():
        return False
    values = got.flatten()
    constant = values[:1] if len(values) > 1 else torch.zeros_like(values)
    if _has_the_values_of(values, constant.expand_as(values)):
        return True
    given = [*(tensor.content for tensor in run.tensors.values()), *nested.tensors_in(run.args)]
    alike = [each for each in given if each.numel() == len(values) and each.layout == torch.strided]
    return any(_has_the_values_of(values, each) for each in alike if not each.is_complex())


def _has_the_values_of(got: torch.Tensor, other: torch.Tensor) -> bool:
    pieces = paired_pieces(got, other.to(got.device))
    return all(torch.equal(mine.double().nan_to_num(), theirs.double().nan_to_num()) for mine, theirs in pieces)
