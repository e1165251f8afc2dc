"""Where in a tensor the wrong elements lie, in words and as a small picture."""

import math

import torch

from specrun.model.outcome import ErrorMap

DENSE = 0.75  # a wrong value is sometimes right by chance, so a region need not be wholly wrong
MAP_ROWS, MAP_COLUMNS = 32, 64
SAMPLES = 5


def describe(wrong: torch.Tensor) -> str:
    """A phrase to follow the count, with its comma; empty where the count says it all."""
    count, total = int(wrong.sum()), wrong.numel()
    if count == total:
        return ""
    first = _extent(wrong.reshape(-1))[0]
    box = [_extent(_along(wrong, dim)) for dim in range(wrong.ndim)]
    fills_box = count >= DENSE * math.prod(stop - start for start, stop in box)
    rows = wrong.reshape(-1, wrong.shape[-1]).any(1)
    if wrong.ndim > 1 and len(rows) > 1 and int(rows.sum()) == 1 and count > 1:
        last = " (the last)" if rows[-1] else ""
        return f", all in one row{last}: {_index([*(str(start) for start, _ in box[:-1]), _slice(box[-1])])}"
    if first > total / 16 and bool(wrong.reshape(-1)[-1]) and count >= DENSE * (total - first):
        return f", all in the tail: the last {total - first}, from {_index(unravel(first, wrong.shape))}"
    if count == 1:
        return f", at {_index(unravel(first, wrong.shape))}"
    if count >= DENSE * total:
        return ", nearly everywhere"
    if not fills_box:
        return ", scattered"
    where = _index([_slice(extent) for extent in box])
    (start, stop), every_row = box[-1], wrong.ndim > 1 and bool(rows.all())
    if every_row and stop == wrong.shape[-1]:
        return f", all in the tail of each row: {where}"
    return f", all in one {'column' if every_row and stop - start == 1 else 'block'}: {where}"


def first_indices(wrong: torch.Tensor) -> list[tuple[int, ...]]:
    found: list[tuple[int, ...]] = []
    flat, start = wrong.reshape(-1).view(torch.uint8), 0
    while len(found) < SAMPLES and start < len(flat) and flat[start:].any():
        start += int(flat[start:].argmax())
        found.append(unravel(start, wrong.shape))
        start += 1
    return found


def error_map(wrong: torch.Tensor) -> ErrorMap:
    plane = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
    bands = plane.tensor_split(min(plane.shape[0], MAP_ROWS))
    by_column = torch.stack([band.sum(0) for band in bands]).tensor_split(min(plane.shape[1], MAP_COLUMNS), dim=1)
    counts = torch.stack([each.sum(1) for each in by_column], dim=1).cpu()
    sizes = torch.tensor([[len(band) * each.shape[1] for each in by_column] for band in bands], device="cpu")
    percents = -(-100 * counts // sizes)  # rounded up, so that one wrong element in a million still shows
    return ErrorMap(tuple(wrong.shape), tuple(tuple(percent / 100 for percent in row) for row in percents.tolist()))


def unravel(offset: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = []
    for size in reversed(shape):
        offset, position = divmod(offset, size)
        index.append(position)
    return tuple(reversed(index))


def _along(wrong: torch.Tensor, dim: int) -> torch.Tensor:
    others = [other for other in range(wrong.ndim) if other != dim]
    return wrong.any(dim=others) if others else wrong


def _extent(marks: torch.Tensor) -> tuple[int, int]:
    ones = marks.view(torch.uint8)
    return int(ones.argmax()), len(ones) - int(ones.flip(0).argmax())


def _slice(extent: tuple[int, int]) -> str:
    start, stop = extent
    return str(start) if stop - start == 1 else f"{start}:{stop}"


def _index(parts: list[str] | tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, parts))}]"
