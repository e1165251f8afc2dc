"""NumPy references for the template `block` and its ops. NumPy, as shapes are needed before torch has loaded."""

import numpy as np

FOLDS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def result_shape(reference, shape, shape_y):
    with np.errstate(all="ignore"):
        return np.shape(reference(np.zeros(shape, np.int64), np.zeros(shape_y, np.int64)))


def rows_written(placement, steps):
    return {"accumulated": 1, "reused": 2, "running": steps + 1}.get(placement, steps)


def each_step(reference, source, xs, ys, is_uint64):
    xs, ys = xs.cpu().numpy(), ys.cpu().numpy()
    pairs = enumerate(zip(xs.astype(np.uint64) if is_uint64 else xs, ys, strict=True))
    with np.errstate(all="ignore"):
        return np.stack([reference(sourced(source, x, step), y) for step, (x, y) in pairs])


def sourced(source, x, step):
    """The block that the kernel makes of the memory `x`."""
    at = positions_in(x)
    match source:
        case "loaded" | "reduced" | "product":
            return x
        case "masked":
            return np.where(at < x.size - x.size // 3, x, 1)
        case "transposed":
            return x.reshape(x.shape[::-1]).T
        case "row":
            return x.ravel()[at % x.shape[-1]]
        case "scalar":
            return np.full_like(x, x.flat[0])
        case "arange":
            return (at - x.size // 2 + step).astype(x.dtype)
        case "constant":
            return np.full_like(x, 3)
    raise ValueError(f"there is no source '{source}'")


def placed(results, placement, fold, start):
    """What the kernel stores, given the result of each step."""
    if placement == "branch":
        results[1] = 1
    if placement not in ("accumulated", "running", "reused"):
        return results
    totals = FOLDS[fold].accumulate(np.concatenate([np.full_like(results[:1], start), results]))
    if placement == "reused":
        return np.stack([totals[-1], totals[-1] + 1])
    return totals if placement == "running" else totals[-1:]


def positions_in(x):
    return np.arange(x.size).reshape(x.shape)


def backwards(scan, x, axis):
    return np.flip(scan(np.flip(x, axis), axis), axis)


def last_nonzero(x, axis):
    """At each place the latest element that is not zero: a scan whose operands must not be swapped."""
    places = np.indices(x.shape)[axis]
    return np.take_along_axis(x, np.maximum.accumulate(np.where(x != 0, places, 0), axis), axis)


def recurrence(gain, x, axis):
    """h[i] = gain[i] * h[i - 1] + x[i]"""
    gain, h = np.moveaxis(gain, axis, 0), np.moveaxis(x, axis, 0).copy()
    for i in range(1, len(h)):
        h[i] += gain[i] * h[i - 1]
    return np.moveaxis(h, 0, axis)


def counts(x, bins):
    return (np.reshape(x, (-1, 1)) == np.arange(bins)).sum(0)


def normalised_exp(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)
