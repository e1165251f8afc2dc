"""What a comparison gives, and the finding for a tensor with wrong elements."""

from dataclasses import dataclass

import torch

from specrun.compare import pattern
from specrun.compare.errors import Rule
from specrun.model.notes import Advice, NotChecked, Weak
from specrun.model.outcome import Finding, Kind, Measurement, Sample


@dataclass(frozen=True)
class Comparison:
    finding: Finding | None = None
    measurement: Measurement | None = None
    weakness: Weak | None = None
    gap: NotChecked | None = None
    rule: Rule | None = None  # that floats were judged by


def mismatch(
    kind: Kind,
    name: str,
    state: str,
    wrong: torch.Tensor,
    got: torch.Tensor | None,
    want: torch.Tensor | None,
    details: tuple[str, ...] = (),
    hints: tuple[Advice, ...] = (),
    verbs: tuple[str, str] = ("is", "are"),
    among: torch.Tensor | None = None,
) -> Finding:
    """A finding that counts, places and samples the marked elements. Without `got` they hold poison.

    With `among`, the tensors hold only the elements that this mask selects from the output.
    """
    count = int(wrong.sum())
    placed = wrong if among is None else torch.zeros_like(among).masked_scatter(among, wrong)
    subject = f"{count} of {wrong.numel()} elements" if wrong.numel() > 1 else "its one element"
    message = f"{name}: {subject} {verbs[count > 1]} {state}{pattern.describe(placed)}"
    samples = tuple(
        Sample(place, "(poison)" if got is None else _text(got[index]), "" if want is None else _text(want[index]))
        for place, index in zip(pattern.first_indices(placed), pattern.first_indices(wrong), strict=True)
    )
    return Finding(kind, message, name, None, samples, details, hints, pattern.error_map(placed))


def _text(element: torch.Tensor) -> str:
    """With just enough digits to tell neighbours of the dtype apart."""
    if not element.is_floating_point():
        return str(element.cpu().item())
    value = float(element)
    return repr(value) if element.dtype == torch.float64 else f"{value:.{9 if element.dtype.itemsize == 4 else 5}g}"
