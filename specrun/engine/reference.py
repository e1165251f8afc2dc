"""The right values for one run, and how they pair up with what the run produced."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from specrun.compare.masks import in_full
from specrun.engine import outputs
from specrun.engine.run import Run
from specrun.model.location import Location
from specrun.model.outcome import Finding, Kind
from specrun.model.signals import Caught, SpecError
from specrun.tensors import nested
from specrun.tensors.coded import as_bytes, comparable_bytes
from specrun.tensors.convert import as_tensor, is_coded, rounded
from specrun.tensors.dead import still_dead
from specrun.tensors.operand import Operand

# Is given the name and a copy of each float tensor that the reference reads, and gives what it reads instead.
Variation = Callable[[str, torch.Tensor], torch.Tensor]


class Pair(NamedTuple):
    path: str
    got: torch.Tensor
    want: torch.Tensor

    @property
    def fits(self) -> bool:
        """Only a scalar reference broadcasts."""
        return self.want.shape in ((), self.got.shape)


class Reference(ABC):
    values: dict[str, Any]  # by output; a gradient is None if nothing depends on the tensor
    stated: frozenset[str]  # the outputs that the author gave; any other gradient is autograd's
    differentiable: frozenset[str]  # the tensors among the values that depend on one with a gradient
    launched: set[str]  # each distinct kernel launch that the reference itself made
    is_upcast: bool
    # These five are known only for a probe's run.
    casts_out_of_range = False  # from a float to an integer, which has no defined result
    leaves_ties_open = False  # it sorts or selects, with no promise of the order of equal values
    looks_for_nan = False  # as nansum and isnan do
    has_a_running_product = False  # as cumprod gives
    reduces = False  # many elements to one, other than by a matrix product
    # And these three only for a run without rounding.
    narrow_tensors: frozenset[int] = frozenset()  # the sizes of those that it reads though they are no inputs
    has_functions = True  # transcendental ones, which a kernel may approximate
    casts: Collection[torch.dtype] = ()  # the dtypes that it would have cast to

    @abstractmethod
    def at(self, path: str) -> Location | None:
        """Where the reference of this output was written."""

    @property
    @abstractmethod
    def narrow(self) -> Mapping[str, Any] | None:
        """The stated values in the inputs' own dtypes; None if they cannot be evaluated so."""

    @abstractmethod
    def narrow_and_exact(self) -> tuple[Mapping[str, Any], Mapping[str, Any]] | None:
        """`narrow`, and what it would be if no step rounded or overflowed; None if that cannot be followed."""

    @property
    @abstractmethod
    def sensitivities(self) -> Mapping[str, torch.Tensor]:
        """By output, the RMS change of each element for a unit relative change of the float inputs."""

    @abstractmethod
    def varied(
        self, variation: Variation, *, selections_too: bool = False, replaced: Mapping[str, torch.Tensor] | None = None
    ) -> dict[str, torch.Tensor] | None:
        """By output, the values and gradients for other inputs; None if the reference fails on those.

        `selections_too` also varies the scores of each argmax, top-k and sort within it. The inputs in `replaced`
        hold those values instead, and are not varied.
        """

    @abstractmethod
    def at_ties(self, share: float, *, halves: bool) -> list[dict[str, torch.Tensor]]:
        """By output, the values when all that it rounds is first moved by this share, in each of several directions.

        Empty if it rounds nothing. With `halves`, an exact half that is given to `round` moves too.
        """

    @abstractmethod
    def at_close_calls(self, share: float) -> list[dict[str, torch.Tensor]]:
        """By output, the values when comparisons and choices that are within this share go the other way."""

    @abstractmethod
    def in_own_dtypes(self) -> dict[str, torch.Tensor] | None:
        """By output, the values and gradients without upcasting; None if the reference fails so."""

    @abstractmethod
    def without_slope(self, names: Collection[str], variation: Variation) -> dict[str, torch.Tensor]:
        """Of these inputs, the elements for which autograd finds no gradient: all, where it cannot follow."""

    def dtype_of(self, path: str) -> torch.dtype | None:
        """Without upcasting."""
        for key, value in (self.narrow or {}).items():
            if (tensor := nested.tensors_by_path(key, value).get(path)) is not None:
                return tensor.dtype
        return None

    def pairs(self, run: Run, values: Mapping[str, Any] | None = None) -> Iterator[Pair | Finding]:
        """A finding stands for an output that is not built like its reference, or is text that differs."""
        for key, want in (self.values if values is None else values).items():
            if outputs.is_gradient(key, run.gradients):
                if (gradient := run.gradients[key.removesuffix(".grad")]) is not None:
                    yield from self._pair(run, key, gradient, 0 if want is None else want)
                continue
            try:
                got = outputs.select(key, run.result, run.after)
            except Caught as missing:
                yield missing.finding
                continue
            for each in outputs.pairs(key, got, want):
                yield from [each] if isinstance(each, Finding) else self._pair(run, *each)

    def comparable(self, run: Run, values: Mapping[str, Any] | None = None) -> dict[str, Pair]:
        return {each.path: each for each in self.pairs(run, values) if isinstance(each, Pair) and each.fits}

    def _pair(self, run: Run, path: str, got: Any, want: Any) -> Iterator[Pair | Finding]:
        if isinstance(got, str) or isinstance(want, str):
            if got != want:
                yield Finding(Kind.VALUES, f"{path}: is {got!r}, not {want!r}")
            return
        try:
            want = as_tensor(want)
            got, want = _in_bytes_if_coded(run.tensors.get(path), got, want)
        except (TypeError, ValueError, RuntimeError) as error:
            raise SpecError(f"expect.{path}: {error}", self.at(path)) from error
        for name, tensor in run.tensors.items():
            if name == path or outputs.is_result(path):
                want = still_dead(tensor, run.after.get(name), got, want)
        if path in run.masks:
            want = in_full(want, run.masks[path])
        if isinstance(got, float):  # it has lost its dtype, and was most likely computed in the reference's
            dtype = self.dtype_of(path) or torch.float32
            yield Pair(path, rounded(as_tensor(got), dtype if dtype.is_floating_point else torch.float64), want)
            return
        try:
            got = as_tensor(got)
        except (TypeError, ValueError):
            yield Finding(Kind.MISSING, f"{path}: is a {type(got).__name__}, not a tensor", path)
        else:
            yield Pair(path, got, want)


def _in_bytes_if_coded(tensor: Operand | None, got: Any, want: torch.Tensor) -> tuple[Any, torch.Tensor]:
    if tensor and tensor.coded:
        return comparable_bytes(got, want, tensor.coded)
    if isinstance(got, torch.Tensor) and is_coded(got.dtype):
        return comparable_bytes(got, want, got.dtype)
    if isinstance(got, torch.Tensor) and got.dtype == torch.uint8 and is_coded(want.dtype):
        return comparable_bytes(got, want, want.dtype)
    return got, as_bytes(want) if want.dtype == torch.float4_e2m1fn_x2 else want
