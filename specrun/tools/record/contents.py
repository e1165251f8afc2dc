"""What a spec must say of a tensor's values, from those that it had before and after a launch."""

from dataclasses import dataclass

import torch

from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tensors.convert import bits_of, name_of
from specrun.tensors.probed import stored_part
from specrun.tools.record.arguments import geometry_of
from specrun.tools.record.seen import SeenTensor

MOST_KEPT = 1024  # elements of an integer tensor that keeps its values
_LOWEST_ADDRESS = 2**32


@dataclass(frozen=True)
class Use:
    """What the kernel's source does with a tensor."""

    may_read: bool
    writes: bool
    only_reads: bool
    counts_on_values: bool  # they are indices, lengths or flags, whatever their dtype
    may_hold_addresses: bool


def on_host(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of its elements, each once."""
    return stored_part(tensor, geometry_of(tensor)).to("cpu", copy=True)


def keeps_its_values(tensor: torch.Tensor, use: Use) -> bool:
    is_whole = not tensor.is_floating_point() or use.counts_on_values
    return is_whole and use.may_read and geometry_of(tensor).stored.count <= MOST_KEPT


def seen_tensor(tensor: torch.Tensor, before: torch.Tensor, use: Use) -> SeenTensor:
    """For after the launch."""
    dtype, geometry = name_of(tensor.dtype), geometry_of(tensor)
    if not before.numel():
        return SeenTensor(dtype, geometry, use.writes)
    # Memory that looks unchanged may have got the same values again: allocators hand out what was just freed.
    kept = torch.tensor(True) if use.only_reads else bits_of(before) == bits_of(on_host(tensor))
    is_output = use.writes or not kept.all()
    if is_output and not use.may_read and not kept.any():
        return SeenTensor(dtype, geometry, is_output)
    if is_output and bool((bits_of(before) == bits_of(before).flatten()[0]).all()):  # such as zeros to add to
        return SeenTensor(dtype, geometry, is_output, _listed(before.flatten()[0]))
    default = "typical()" if is_output else None
    if not use.may_read:
        return SeenTensor(dtype, geometry, is_output, default)
    if use.may_hold_addresses and before.element_size() == 8 and int(bits_of(before).max()) >= _LOWEST_ADDRESS:
        return SeenTensor(dtype, geometry, is_output, PLACEHOLDER)
    if keeps_its_values(tensor, use):
        return SeenTensor(dtype, geometry, is_output, _listed(before))
    if before.is_floating_point() and not (use.counts_on_values and _are_whole(before.double())):
        return SeenTensor(dtype, geometry, is_output, default, _span(before.double()))
    return SeenTensor(dtype, geometry, is_output, _like_integers(before))


def _listed(values: torch.Tensor) -> str:
    return str((values.double() if values.is_floating_point() else values).tolist())


def _are_whole(values: torch.Tensor) -> bool:
    return bool((values.isfinite() & (values == values.round())).all())


def _span(values: torch.Tensor) -> tuple[float, float] | None:
    """Values of one sign may be all that the kernel takes, as for a variance or a decay."""
    finite = values[values.isfinite()]
    low, high = (float(finite.min()), float(finite.max())) if finite.numel() else (0.0, 0.0)
    return None if low < 0 < high or low == high == 0 else (low, high)


def _like_integers(values: torch.Tensor) -> str:
    """Within the same limits; and sorted, or all different, if these are, as offsets and a scatter's places must be."""
    flat = values.flatten().numpy() if not values.is_floating_point() else values.flatten().double().numpy()
    low, high, last = int(flat.min()), int(flat.max()), len(flat) - 1
    if low == high:
        return str(low)
    if (high - low) * last < 2**63 and high < 2**63:
        spread = ("" if high - low == last else f" * {high - low} // {last}") + (f" + {low}" if low else "")
        if (flat[1:] >= flat[:-1]).all():
            return f"arange(){spread}"
        if high - low >= last and len(set(flat.tolist())) > last:
            return f"uniform().flatten().argsort().view({list(values.shape)}){spread}"
    return f"integers({low}, {high + 1})"
