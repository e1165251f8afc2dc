"""Evaluates a kernel's expressions to sums, and notes the accesses among them."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from specrun.tools.scaffold.source.accesses import Access, Reading, possible_pointers
from specrun.tools.scaffold.source.sums import (
    BELOW_ZERO,
    LANE,
    LITERAL,
    LOAD,
    ONE,
    PARAMETER,
    PROGRAM,
    ZERO,
    Sum,
    apply,
    number,
    operands_of,
    with_dimensions,
)

_SYMBOLS = {ast.BitAnd: "&", ast.And: "&", ast.FloorDiv: "//", ast.Mod: "%", ast.Eq: "==", ast.NotEq: "=="}
_HINTS = ("multiple_of", "max_contiguous", "max_constancy")
_KNOWN_CALLERS = ("tl", "triton", "libdevice", "min", "max", "float")  # they store through no pointer
_WINDOW = ("base", "shape", "strides")
# The parameters that matter here, so that they may be given by name.
_SIGNATURES = {
    "load": ("pointer", "mask"),
    "store": ("pointer", "value", "mask"),
    "atomic": ("pointer", "val", "mask"),
    "make_block_ptr": (*_WINDOW, "offsets", "block_shape"),
    "make_tensor_descriptor": (*_WINDOW, "block_shape"),
}
NOTHING = apply(LITERAL, name="None")


@dataclass
class Evaluator:
    reading: Reading
    names: dict[str, Sum]
    helpers: Mapping[str, Callable[["Evaluator", list[Sum], dict[str, Sum]], Sum]]
    variables: Sequence[str]  # the kernel's parameters that are not constexpr, and so may be pointers
    conditions: tuple[Sum, ...] = ()

    def value(self, node: ast.AST | None) -> Sum:
        match node:
            case None:
                return NOTHING
            case ast.Constant(value):
                self.reading.words.add(str(value))
                return number(value) if type(value) is int else apply(LITERAL, name=str(value))
            case ast.Name(name):
                return self.names.get(name) or apply("global", name=name)
            case ast.Attribute(owner, name):
                self.reading.words.add(name)
                return self._noted("attribute", self.value(owner), name=name)
            case ast.Tuple(items) | ast.List(items):
                return apply("tuple", *map(self.value, items))
            case ast.UnaryOp(ast.USub(), operand):
                return ZERO - self.value(operand)
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return self.negated(self.value(operand))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return self.binary(operator, self.value(left), self.value(right))
            case ast.BoolOp(ast.And(), items):
                return self._noted("&", *map(self.value, items))
            case ast.IfExp(test, body, orelse):
                return self._apply("where", [self.value(each) for each in (test, body, orelse)], {}, node.lineno)
            case ast.Subscript(owner, index) if (places := _places(index)) is not None:
                return with_dimensions(self.value(owner), places)
            case ast.Call():
                return self._call(node)
        children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return self._noted(type(node).__name__, *map(self.value, children), name=ast.dump(node))

    def binary(self, operator: ast.AST, left: Sum, right: Sum) -> Sum:
        match operator:
            case ast.Add():
                return left + right
            case ast.Sub():
                return left - right
            case ast.Mult():
                return left * right
            case ast.Lt() | ast.LtE():
                return self._noted(BELOW_ZERO, left - right - number(isinstance(operator, ast.LtE)))
            case ast.Gt() | ast.GtE():
                return self._noted(BELOW_ZERO, right - left - number(isinstance(operator, ast.GtE)))
            case ast.FloorDiv() if (left - right + ONE).parameter:
                return apply("cdiv", left - right + ONE, right)
        return self._noted(_SYMBOLS.get(type(operator), type(operator).__name__), left, right)

    def negated(self, value: Sum) -> Sum:
        if below := operands_of(value, BELOW_ZERO):
            return apply(BELOW_ZERO, ZERO - below[0] - ONE)
        return self._noted("not", value)

    def _noted(self, operation: str, *operands: Sum, name: str = "") -> Sum:
        result = apply(operation, *operands, name=name)
        self.reading.calls += result.atoms
        return result

    def _call(self, node: ast.Call) -> Sum:
        given = [self.value(argument) for argument in node.args]
        named = {keyword.arg or "": self.value(keyword.value) for keyword in node.keywords}
        self.reading.words.update(map(ast.unparse, node.keywords))
        path = ast.unparse(node.func)
        operation = path.rpartition(".")[2]
        self.reading.words.add(operation)
        if path in self.helpers:
            return self.helpers[path](self, given, named)
        is_method = isinstance(node.func, ast.Attribute) and not self._is_module(node.func.value)
        if is_method and isinstance(node.func, ast.Attribute):
            given.insert(0, self.value(node.func.value))
        if given and (operation in _HINTS or operation in ("assume", "static_assert", "device_assert")):
            self.reading.promises.append((ast.unparse(node), given[0]))
        if operation.endswith("_tensor_descriptor") and not operation.startswith("make"):
            operation, is_method = operation.partition("_")[0], True
        if is_method and _is_access(operation) and len(given) > 1 and operands_of(given[1], "tuple"):
            return self._through_descriptor(operation, [*given, *named.values()], node.lineno)
        is_known = is_method or _is_access(operation) or path.partition(".")[0] in _KNOWN_CALLERS
        if not is_known or operation == "inline_asm_elementwise":
            self.reading.lost.update(name for each in (*given, *named.values()) for name in possible_pointers(each))
        return self._apply(operation, given, named, node.lineno)

    def _is_module(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id not in self.names

    def _apply(self, operation: str, given: list[Sum], named: dict[str, Sum], line: int) -> Sum:
        signature = _SIGNATURES.get("atomic" if operation.startswith("atomic_") else operation, ())
        bound = named | dict(zip(signature, given, strict=False))
        operands = [*given, *named.values()]
        if _is_access(operation):
            return self._access(operation, bound, line)
        match operation, operands:
            case "program_id", [axis]:
                return self._noted(PROGRAM, name=str(axis.number))
            case "arange", [start, end]:
                return start + apply(LANE, end - start, name="0")
            case "constexpr" | "multiple_of" | "max_contiguous" | "max_constancy", [value, *_]:
                return value
            case "to" | "cast", [value, dtype, *rest]:
                target = dtype.atom.name if dtype.atom and dtype.atom.operation == "attribute" else ""
                is_an_index = target in ("int32", "int64") and not value.names(LOAD) and not rest
                return value if is_an_index else self._noted("to", value, name=target)
            case "where", [test, *_]:
                self.reading.tests.append(test)
            case "make_block_ptr" | "make_tensor_descriptor", _:
                return apply("window", *(bound.get(name, NOTHING) for name in (*_WINDOW, "block_shape", "offsets")))
            case "advance", [window, steps]:
                return advanced(window, steps, ONE)
        return self._noted(operation, *operands)

    def _access(self, operation: str, bound: dict[str, Sum], line: int) -> Sum:
        address, mask = bound.get("pointer", NOTHING), bound.get("mask", NOTHING)
        masks = [] if mask == NOTHING or operation == "atomic_cas" else [mask]
        if window := operands_of(address, "window"):
            checked = bound.get("boundary_check", NOTHING)
            dimensions = [each.number for each in operands_of(checked, "tuple") or [checked]]
            address, masks = _in_window(window, window[4], dimensions)
        return self._note(operation, address, masks, bound.get("value") or bound.get("val", NOTHING), line)

    def _through_descriptor(self, operation: str, given: list[Sum], line: int) -> Sum:
        descriptor, offsets, value = (*given, NOTHING)[:3]
        if window := operands_of(descriptor, "window"):
            address, masks = _in_window(window, offsets, range(len(operands_of(offsets, "tuple"))))
            return self._note(operation, address, masks, value, line, "device")
        return self._note(operation, descriptor + apply("unknown", offsets), [], value, line, "host")

    def _note(self, operation: str, address: Sum, masks: list[Sum], value: Sum, line: int, descriptor: str = "") -> Sum:
        self.reading.tests += masks
        pointers = [name for name in self.variables if name in possible_pointers(address)]
        pointers = [name for name in pointers if "ptr" in name.lower()] or pointers
        if len(pointers) != 1:
            self.reading.lost |= address.names(PARAMETER)
        # Of several, the first in the signature: pointers come before offsets.
        for pointer in pointers[:1]:
            access = Access(operation, pointer, address, (*self.conditions, *masks), value, line, descriptor)
            self.reading.accesses.append(access)
        return apply(LOAD, address, name=pointers[0] if pointers else "")


def advanced(value: Sum, steps: Sum, times: Sum) -> Sum:
    """A block pointer, after `tl.advance`."""
    window, by = operands_of(value, "window"), operands_of(steps, "tuple")
    if not window or len(offsets := operands_of(window[4], "tuple")) != len(by):
        return apply("either", value, apply("unknown", steps))
    return apply(
        "window", *window[:4], apply("tuple", *(at + step * times for at, step in zip(offsets, by, strict=True)))
    )


def _in_window(window: tuple[Sum, ...], offsets: Sum, checked: Collection[int | None]) -> tuple[Sum, list[Sum]]:
    """The address and the masks that a plain load of this block would have."""
    columns = [operands_of(each, "tuple") or (each,) for each in (*window[1:4], offsets)]
    address, masks = window[0], []
    if len(set(map(len, columns))) > 1:
        return address + apply("unknown", offsets), []
    for dimension, (size, stride, block, start) in enumerate(zip(*columns, strict=True)):
        index = start + apply(LANE, block, name=str(len(columns[0]) - 1 - dimension))
        address += index * stride
        masks += [apply(BELOW_ZERO, index - size)] if dimension in checked else []
    return address, masks


def _is_access(operation: str) -> bool:
    return operation in ("load", "store") or operation.startswith("atomic_")


def _places(index: ast.expr) -> tuple[int, ...] | None:
    """Where `[:, None]` and its like put each dimension; None for any other index."""
    words = [ast.unparse(item) for item in (index.elts if isinstance(index, ast.Tuple) else [index])]
    if not set(words) <= {":", "None"}:
        return None
    return tuple(place for place, word in enumerate(reversed(words)) if word == ":")
