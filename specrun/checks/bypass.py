"""A call's kernels have a part in what is compared. It runs once more with every launch left out.

A wrapper may well finish with torch, or compute some of its outputs there. Only if its kernels change none of them
does the comparison say nothing of the kernels.
"""

from collections.abc import Iterable, Iterator

import torch

from specrun.compare.tolerance import Tolerance
from specrun.compare.values import compare
from specrun.engine import outputs
from specrun.engine.check import NotChecked, Note, RefusedOnTheDevice, Weak
from specrun.engine.reference import Pair
from specrun.engine.run import Origin, Run
from specrun.engine.subject import Subject
from specrun.model.signals import DeviceFault, SpecError, Unsupported
from specrun.tensors.convert import bits_of


def check(subject: Subject, run: Run) -> Iterator[Note]:
    reference = subject.reference(run)
    pairs = {path: pair for path, pair in reference.comparable(run).items() if pair.got.numel()}
    if shared := _in_the_references_memory(run, outputs.tensors_in("", reference.values).values()):
        yield Weak(f"{shared} and its reference are the same memory, so it is compared with itself")
    elif pairs and run.launches.count:  # `vacuous` tells of a call that launches nothing
        try:
            yield from map(Weak, _signs_of_a_bypass(subject, run, pairs)[:1])
        except Unsupported as why:
            yield NotChecked(f"bypass: {why}")
        except SpecError:  # a mask needs what the kernels write
            return


def _in_the_references_memory(run: Run, values: Iterable[torch.Tensor]) -> str | None:
    addresses = {each.untyped_storage().data_ptr() for each in values if each.layout == torch.strided}
    return next((path for path, storage in run.storages.items() if storage.data_ptr() in addresses), None)


def _signs_of_a_bypass(subject: Subject, run: Run, pairs: dict[str, Pair]) -> list[str]:
    """Empty if the kernels have a part in any output."""
    bare, gave = _without_kernels(subject, run)
    took_another_way = (bare.guarded.keys(), bare.storages.keys()) != (run.guarded.keys(), run.storages.keys())
    met_an_error = any(Origin.AFTER_ERROR in each for each in bare.origins.values())  # on a GPU it still compiles
    if gave and (took_another_way or met_an_error) and _falls_back(subject, run, pairs):
        return [f"a kernel launch raises an exception, which is caught, and {next(iter(pairs))} comes from torch"]
    signs = []
    for path, (_, got, _) in pairs.items():
        if path not in gave:
            return []
        origin = bare.origins.get(path, Origin.KERNEL)
        is_same = _has_the_bits_of(gave[path], got)
        if not is_same and not compare(path, gave[path], got, Tolerance()).finding:
            # The order of torch's own atomics is chance, and then no two runs agree.
            is_same = not _has_the_bits_of(_without_kernels(subject, run)[1].get(path), gave[path])
        if outputs.is_gradient(path, run.tensors):
            if not is_same:
                return []
        elif Origin.KERNEL not in origin and is_same:
            signs.append(f"{path} is the same with every kernel launch left out, so it does not come from a kernel")
        elif Origin.KERNEL not in origin and Origin.UNWRITTEN | Origin.EARLIER in origin:
            signs.append(f"nothing writes {path}: it is memory in which earlier work left the right values")
        elif Origin.STALE in origin or not (is_same or Origin.HANDED in origin):
            return []  # a buffer that is kept between calls still holds what the kernels wrote before
        elif _needs_no_work(got, run):
            if not is_same:
                return []
        elif is_same:
            signs.append(f"{path} is the same with every kernel launch left out, so it does not come from a kernel")
        else:
            signs.append(f"the values of {path} are there before any kernel runs, and a kernel only copies them")
    return signs


def _falls_back(subject: Subject, run: Run, pairs: dict[str, Pair]) -> bool:
    """A launch that is left out may raise nothing, so only a run with the kernels shows this."""
    real = subject.followed(run, with_kernels=True)
    if isinstance(real.error, DeviceFault):
        raise real.error
    origins = [real.origins.get(path, Origin.KERNEL) for path in pairs if not outputs.is_gradient(path, run.tensors)]
    return bool(origins) and all(Origin.AFTER_ERROR in each and Origin.KERNEL not in each for each in origins)


def _without_kernels(subject: Subject, run: Run) -> tuple[Run, dict[str, torch.Tensor]]:
    """With its outputs. A call that cannot finish so has none, and needs its kernels."""
    bare = subject.followed(run, with_kernels=False)
    if isinstance(bare.error, DeviceFault):
        raise RefusedOnTheDevice
    if bare.error or not bare.origins:
        return bare, {}
    return bare, {path: pair.got for path, pair in subject.reference(run).comparable(bare).items()}


def _has_the_bits_of(one: torch.Tensor | None, other: torch.Tensor) -> bool:
    if one is None or one.dtype != other.dtype:
        return False
    return torch.equal(one, other) if one.is_complex() else torch.equal(bits_of(one), bits_of(other))


def _needs_no_work(got: torch.Tensor, run: Run) -> bool:
    """A right kernel may have nothing to do: where it finds nothing, or gives its input back."""
    if got.is_complex():
        return False
    values = got.flatten().cpu().double().nan_to_num()
    if not values.any() or (len(values) > 1 and (values == values[0]).all()):
        return True
    given = [*(tensor.content for tensor in run.tensors.values()), *outputs.tensors_in("", run.args).values()]
    alike = (each for each in given if each.numel() == len(values) and each.layout == torch.strided)
    return any(
        not each.is_complex() and torch.equal(each.flatten().cpu().double().nan_to_num(), values) for each in alike
    )
