"""The functions that a tensor's `values` and `live` may call, as far as they can be known without torch."""

from specrun.model.case import Case
from specrun.util.python import called_names, values_read

# With their parameters, by which validation checks a call.
GENERATORS = {
    "normal": "mean=0, std=1",
    "uniform": "low=0, high=1",
    "integers": "low, high",
    "arange": "",
    "edges": "",
    "typical": "",
    "cu_seqlens": "total, shortest=0, longest=None",
    "seqlens": "longest, shortest=0, page=None",
    "page_table": "lengths, page, pages, padding=None",
    "live_slots": "table, lengths, page, dims=(0, 1)",
    "routing": "experts, padding=None",
    "permutation": "count=None, padding=None",
}
VALUES_NAMES = (*GENERATORS, "lowest", "highest")
# These need no shape, and every expression sees them.
PACKERS = {
    "pack4": "values, dtype=None, dim=-1, order=None",
    "unpack4": "packed, dtype=None, dim=-1, order=None, signed=False",
}
# Kernels and their helpers are often called so, and a name that `setup` defines comes first.
YIELDING = frozenset(("cu_seqlens", "seqlens", "page_table", "live_slots", "routing", "permutation", *PACKERS))
INVALID_SIZES = "invalid-sizes"  # the code of the finding when a generator has no valid values for what it is given


def structured_tensors(case: Case) -> set[str]:
    """Those whose elements keep a rule among them, and those that are computed from such. None may be overwritten."""
    definitions = {name: argument.value.text for argument in case.args for name in argument.names}
    definitions |= {spec.name: spec.values.text if spec.values else "None" for spec in case.tensors}
    found = {name for name, text in definitions.items() if called_names(text) & YIELDING}
    while more := {name for name, text in definitions.items() if values_read(text) & found} - found:
        found |= more
    return found & {spec.name for spec in case.tensors}
