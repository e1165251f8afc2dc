"""The axes that the elementwise templates share: data, sources and placements. Their setup runs this file."""

import numpy as np

LOOPS = ("loop", "pipelined", "unrolled", "carried")
ONE_VALUE = ("argument", "constant", "literal")
TURNS = 4


def block_size(placement, count):
    if placement == "scalar":
        return 1
    whole = 1 << max(count - 1, 0).bit_length()
    size = whole // TURNS if placement in (*LOOPS, "branch") else whole
    return min(max(size, 16 if placement == "tile" else 1), 1024)


def program_count(placement, count, block):
    return 1 if placement in LOOPS else -(-count // block) * (2 if placement == "alternate" else 1)


def drawn(data, position, typical, edges, uniform, integers):
    """The values of the operand at this position, from its tensor's generators."""
    if data == "typical":
        return typical()
    if data not in ("edges", "normal_edges", "spread"):
        raise ValueError(f"the axis data is '{data}', not one of typical, edges, normal_edges and spread")
    sample = edges()
    if data == "spread":
        return sample.new_tensor(_spread(_distinct(sample.numpy()), uniform, integers))
    distinct = _distinct(sample.numpy())
    if data == "normal_edges" and sample.is_floating_point():
        subnormal = np.unique(abs(distinct))[1:3]
        distinct = distinct[~np.isin(abs(distinct), subnormal)]
    # In order, so that operands meet in every combination whatever the seed.
    index = np.arange(sample.numel()).reshape(sample.shape)
    return sample.new_tensor(distinct[index // len(distinct) ** position % len(distinct)])


def _distinct(values):
    """By their bits, which tell the zeros apart."""
    return np.unique(values.view(np.uint64)).view(values.dtype)


def _spread(edges, uniform, integers):
    if edges.dtype.kind == "f":
        exponents = np.log2(edges[np.isfinite(edges) & (edges > 0)])
        return np.copysign(np.exp2(uniform(exponents.min(), exponents.max()).numpy()), uniform(-1, 1).numpy())
    low, high = int(edges.min()), int(edges.max())
    values = integers(low, high + 1).numpy()
    return values >> integers(-high.bit_length(), high.bit_length()).numpy().clip(0).astype(values.dtype)


def known_value(source, value):
    return value if source in ONE_VALUE else None


def sourced(source, value, loaded, x=None):
    """An operand's tensor holds what the kernel makes in place of loading it, so the reference need not know."""
    if source == "loaded":
        return loaded
    if source == "scalar":
        return loaded.reshape(-1)[0]
    if source == "x":
        return x
    if source in ONE_VALUE:
        return value
    return eval(source, {"index": np.arange(np.prod(loaded.shape, dtype=int)).reshape(loaded.shape)})
