"""The dtypes and values that a kernel's tensors may have, by what it does with their elements."""

import re
from functools import lru_cache

from specrun.dataflow.flow import conjuncts
from specrun.dataflow.sums import (
    BELOW_ZERO,
    EITHER,
    LANE,
    LOAD,
    PARAMETER,
    PROGRAM,
    STEP,
    UNKNOWN,
    Atom,
    Sum,
    alone,
    operands_of,
)
from specrun.model.dtypes import DType
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tools.scaffold.source.kernel import ReadKernel
from specrun.tools.scaffold.source.shapes import Shapes, text_of

_KEEP_THE_DTYPE = (EITHER, "where", "maximum", "minimum", "abs", "trans", "tuple", "item", "attribute")
_TAKE_16_BITS = (*_KEEP_THE_DTYPE, "to", "dot", "zeros_like", BELOW_ZERO, LOAD)
_TAKE_INTEGERS = (
    "//",
    "%",
    "&",
    "==",
    "not",
    "BitOr",
    "BitXor",
    "LShift",
    "RShift",
    "cdiv",
    "xor_sum",
    "histogram",
    "rand",
    "randn",
    "randint",
    "umulhi",
    "gather",
    "dot_scaled",
    "inline_asm_elementwise",
)
_REARRANGE = (
    "reshape",
    "view",
    "trans",
    "permute",
    "expand_dims",
    "broadcast_to",
    "interleave",
    "join",
    "split",
    "item",
    "cat",
)
_TAKE_POSITIVES = ("log", "log2", "sqrt", "rsqrt", "sqrt_rn")
_NO_DTYPE_OF_ITS_OWN = (PARAMETER, PROGRAM, LANE, STEP, BELOW_ZERO, "literal", "global", UNKNOWN, "*", "float")
_STARTS = {"atomic_add": "0", "atomic_max": "-inf", "atomic_min": "inf"}
_16_BITS = ("float16", "bfloat16")


def dtypes_of(kernel: ReadKernel) -> list[str] | None:
    """Those that the float tensors may share. None if the source does not tell."""
    flow = kernel.flow
    named = [dtype for dtype in _16_BITS if dtype in flow.words]
    is_particular = any(re.match(r"float8|bitcast=True|pointer_type", word) for word in flow.words)
    if is_particular or len(named) > 1 or any("dtype" in text or ".type" in text for text, _ in flow.promises):
        return None
    accumulators = [alone(atom).names("attribute") for atom in flow.calls if atom.operation in ("zeros", "full")]
    if any(re.fullmatch(r"u?int\d+", word) for words in accumulators for word in words):
        return None
    integers = _integer_inputs(kernel)
    refusing = [atom for atom in flow.calls if atom.operation not in _TAKE_16_BITS and atom.operands]
    narrow = {name for atom in refusing for operand in atom.operands for name in _narrow_loads(operand)}
    looped = (alone(atom) for each in flow.accesses for atom in each.value.atoms if atom.operation == EITHER)
    narrow |= {name for value in looped if value.names(STEP) for name in _narrow_loads(value)}
    sums_widely = all(not words.isdisjoint({"float32", "float64", *named}) for words in accumulators)
    takes_16_bits = narrow <= integers and sums_widely and any(map(flow.reads, kernel.pointers))
    if named:
        return named if takes_16_bits else None
    return ["float16", "float32"] if takes_16_bits else ["float32"]


def fields_of(pointer: str, shapes: Shapes) -> tuple[dict[str, str], str]:
    """The tensor's `dtype` and `values` where the defaults will not do, and the reason for a TODO among them."""
    kernel, flow = shapes.kernel, shapes.kernel.flow
    operations = {access.operation for access in flow.of(pointer)}
    atomics = operations - {"load", "store"}
    if (size := gathered_size(pointer, shapes)) is not None:
        return {"dtype": "int64", "values": f"integers(0, {size})"}, ""
    if pointer in steering_inputs(kernel):
        return {"dtype": PLACEHOLDER, "values": PLACEHOLDER}, "its values may be indices, lengths, flags or bits"
    if len(atomics) > 1 or not atomics <= _STARTS.keys():
        return {"dtype": PLACEHOLDER, "values": PLACEHOLDER}, f"what {' and '.join(sorted(atomics))} start from"
    if atomics:  # a sum that is kept in 16 bits would be too rough
        return {"dtype": "float32", "values": _STARTS[atomics.pop()]}, ""
    if pointer in kernel.supplied.zeroed:
        return {"values": "0"}, ""
    if "load" in operations:
        arguments = (each for atom in flow.calls if atom.operation in _TAKE_POSITIVES for each in atom.operands)
        if any(pointer in _loads(argument) for argument in arguments if not _has_a_square(argument)):
            return {"values": "uniform(0.5, 2)"}, ""
        return ({"role": "inout"} if "store" in operations else {}), ""
    stores = [each for each in shapes.accesses if each.access.pointer == pointer]
    is_gathered = any(one.index.gathered_by for each in stores for one in each.dimensions or ())
    is_partial = stores and (is_gathered or not any(each.is_whole for each in stores))
    dtypes = {_stored_dtype(each.access.value) for each in stores}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    return ({"dtype": dtype} if dtype else {}) | ({"values": "0"} if is_partial else {}), ""


def _stored_dtype(value: Sum) -> str | None:
    atom = value.atom
    if atom and atom.operation == "to" and re.match(r"u?int", atom.name):
        return DType.parse(atom.name)
    return {"argmax": "int32", "argmin": "int32", BELOW_ZERO: "bool"}.get(atom.operation) if atom else None


def gathered_size(pointer: str, shapes: Shapes) -> str | None:
    """Of the dimension that the tensor's values index, if any values below it will do."""
    flow = shapes.kernel.flow
    users = [each for each in shapes.accesses if pointer in each.access.address.names(LOAD)]
    sizes = {size for index, size in shapes.sizes.items() if index.gathered_by == pointer}
    is_told = all(each.access.pointer in shapes.shapes for each in users)
    # Two programs must not store to one place, so the indices of a plain store would have to differ.
    scatters = any(each.access.operation in ("store", "atomic_xchg") for each in users)
    has_more_uses = any(pointer in each.names(LOAD) for each in (*flow.ranges, *(one for _, one in flow.promises)))
    if not sizes or not is_told or scatters or has_more_uses or flow.writes(pointer):
        return None
    return text_of(sizes.pop())


def steering_inputs(kernel: ReadKernel) -> set[str]:
    """The tensors that hold integers or flags, or on whose values an address, a loop or an assert depends."""
    flow = kernel.flow
    values = [*(each.address for each in flow.accesses), *flow.ranges, *(each for _, each in flow.promises)]
    return _integer_inputs(kernel).union(*(value.names(LOAD) for value in values))


def _integer_inputs(kernel: ReadKernel) -> set[str]:
    flow = kernel.flow
    values = [*(access.address for access in flow.accesses), *flow.ranges]
    values += [part for test in flow.tests for part in conjuncts(test) if part.atom]
    values += [each for atom in flow.calls if atom.operation in _TAKE_INTEGERS for each in atom.operands]
    casts = (atom.operands[0] for atom in flow.calls if atom.operation == "to" and "int" in atom.name)
    values += [each for each in casts if operands_of(each, LOAD)]
    compared = (atom.operands[0] for atom in flow.calls if atom.operation == BELOW_ZERO)
    values += [each for each in compared if any(atom.operation in (LANE, PROGRAM, STEP) for atom in each.atoms)]
    return {name for value in values for name in _loads(value, through=(EITHER, "where", "int", *_REARRANGE))}


def _loads(value: Sum, through: tuple[str, ...] = ("float",)) -> set[str]:
    """The tensors whose elements are its own factors, or are so but for such operations or casts."""
    found, atoms = set(), list(value.atoms)
    for atom in atoms:
        if atom.operation == LOAD:
            found.add(atom.name)
        elif atom.operation in through or (atom.operation == "to" and any(word in atom.name for word in through)):
            atoms += [inner for each in _values_of(atom) for inner in each.atoms if inner not in atoms]
    return found


def _values_of(atom: Atom) -> tuple[Sum, ...]:
    return atom.operands[1:] if atom.operation == "where" else atom.operands


def _has_a_square(value: Sum) -> bool:
    return any(len(set(product)) < len(product) for product, _ in value.terms)


def _passes_on(atom: Atom) -> bool:
    """Whether it is as narrow as its operands."""
    return atom.operation in _KEEP_THE_DTYPE or (atom.operation == "to" and atom.name not in ("float32", "float64"))


@lru_cache(maxsize=4096)
def _is_wide(atom: Atom) -> bool:
    if atom.operation == EITHER and any(map(_narrow_loads, atom.operands)):
        return False
    if _passes_on(atom):
        return any(_is_wide(inner) for each in _values_of(atom) for inner in each.atoms)
    return atom.operation not in (*_NO_DTYPE_OF_ITS_OWN, LOAD, "zeros_like")


@lru_cache(maxsize=4096)
def _narrow_loads(value: Sum) -> frozenset[str]:
    """The tensors in whose dtype the value is. Most of Triton's functions refuse 16 bits, or would sum in them."""
    if any(map(_is_wide, value.atoms)):
        return frozenset()
    inner = (
        each for atom in value.atoms if _passes_on(atom) and atom.operation != "attribute" for each in _values_of(atom)
    )
    return frozenset({atom.name for atom in value.atoms if atom.operation == LOAD}).union(*map(_narrow_loads, inner))
