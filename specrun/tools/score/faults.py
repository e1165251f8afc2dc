"""The faults that are planted: for a node of a kernel's syntax tree, what a slip would have made of it."""

import ast
import copy
import math
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from specrun.dataflow.functions import in_module
from specrun.dataflow.reader import dataflow_of
from specrun.dataflow.sums import LANE, LITERAL, LOAD, PROGRAM, ROUND, STEP, Atom
from specrun.tools.score.syntax import argument, called, mask_of, names_in

_POSITIONS = (LANE, PROGRAM, STEP, ROUND, "num_programs")
_ACCESSES = ("load", "store", "atomic_add")


class Roles:
    """What each expression in a kernel holds: data, or a position. Each has its own slips."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._function, self._flow = function, dataflow_of(in_module(function, ast.Module([], [])))
        self.strides = [each.arg for each in function.args.args if "stride" in each.arg.lower()]
        accesses = (node for node in ast.walk(function) if isinstance(node, ast.Call) and called(node) in _ACCESSES)
        addresses = [call.args[0] for call in accesses if call.args]
        self._pointers = set(map(_base, addresses)) - {""}
        # A helper gets its offsets as parameters.
        self._offsets = {_base(each.right) for each in addresses if isinstance(each, ast.BinOp)} - {""}

    def is_data(self, node: ast.AST) -> bool:
        """It depends on something loaded, or is a float."""
        return any(atom.operation == LOAD or _is_float(atom) for atom in self._behind(node))

    def is_position(self, node: ast.AST) -> bool:
        """A comparison of which one side is a position bounds a range, even if the other side was loaded."""
        if isinstance(node, ast.Compare):
            return any(map(self.is_position, (node.left, *node.comparators)))
        moves = any(
            atom.operation in _POSITIONS or (not atom.operands and atom.name in self._offsets)
            for atom in self._behind(node)
        )
        return moves and not self.is_data(node)

    def is_pointer(self, node: ast.AST) -> bool:
        return _base(node) in self._pointers

    def wide_accumulator(self, name: str) -> str | None:
        """For a name that starts as a block of float32: how the kernel spells float16."""
        for statement in ast.walk(self._function):
            match statement:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    starts = ast.walk(value) if name in names_in(target) and called(value) in ("zeros", "full") else ()
                    for node in starts:
                        if isinstance(node, ast.Attribute) and node.attr in ("float32", "float64"):
                            return f"{ast.unparse(node.value)}.float16"
        return None

    def _behind(self, node: ast.AST) -> set[Atom]:
        """A loop's counter is a position, even if the loop's end was loaded."""
        values = (self._flow.values[each] for each in ast.walk(node) if each in self._flow.values)
        return self._flow.behind(values, short_of=(STEP, ROUND))


def _is_float(atom: Atom) -> bool:
    """Whole numbers are no atoms, so a literal that starts with a digit is a float."""
    return atom.operation == "float" or (atom.operation == LITERAL and atom.name[:1].isdigit())


def _base(node: ast.AST) -> str:
    """`x` of `x + row * stride + cols`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _base(node.left)
    return node.id if isinstance(node, ast.Name) else ""


class Fault(StrEnum):
    MASK = "mask dropped"
    OFF_BY_ONE = "off by one"
    OTHER = "wrong `other`"
    STRIDE = "wrong stride"
    PROGRAM = "wrong program id"
    LOOP = "loop one short"
    CAST = "64-bit cast removed"
    ACCUMULATOR = "narrower accumulator"
    ATOMIC = "atomic made plain"
    BARRIER = "barrier removed"
    OPERATOR = "changed operator"
    CONSTANT = "changed constant"
    TERM = "dropped term"
    STORE = "dropped store"


class Slip(NamedTuple):
    fault: Fault
    new: str | ast.AST  # in place of the node
    bolder: ast.AST | None = None  # the same fault, so large that no result which it reaches stays as it was


_OPERATORS: dict[type[ast.operator], type[ast.operator]] = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Div: ast.Mult, ast.FloorDiv: ast.Mod, ast.Mod: ast.FloorDiv},
    **{ast.LShift: ast.RShift, ast.RShift: ast.LShift},
    **{ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd, ast.BitXor: ast.BitOr},
}
_BY_ONE: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
_OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {
    **{ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}
}
_PAIRS = ("max min", "maximum minimum", "argmax argmin", "atomic_max atomic_min", "exp exp2", "log log2", "sqrt rsqrt")
_MISTAKEN_FOR = {
    one: other
    for pair in (*_PAIRS, "sin cos", "floor ceil", "cumsum cumprod")
    for one, other in (pair.split(), pair.split()[::-1])
}
_PLAIN = {"add": "{} + {}", "and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}", "xchg": "{1}"}
_BOLD = 100  # every dtype holds it
_TINY, _HUGE = 1e-3, 1e4  # constants beyond these stand for "nearly 0" and "infinite"


def slips(node: ast.AST, roles: Roles, *, in_loop: bool) -> Iterator[Slip]:
    match node:
        case ast.Call():
            yield from _in_access(node)
            yield from _in_call(node, roles)
        case ast.BinOp():
            yield from _in_arithmetic(node, roles)
        case ast.Compare(ops=[_]):
            yield from _in_comparison(node, roles)
        case ast.BoolOp(values=values):
            yield from (Slip(Fault.TERM, value) for value in values if len(values) == 2)
        case ast.UnaryOp(op=ast.USub() | ast.Invert() | ast.Not()) if number(node) is None:
            yield Slip(Fault.OPERATOR, node.operand)
        case ast.AugAssign() | ast.Assign():
            yield from _in_update(node, roles, in_loop)
        case ast.Expr(value=call) if called(call) == "store" or called(call).startswith("atomic_"):
            yield Slip(Fault.STORE, ast.Pass())
        case ast.Expr(value=call) if called(call) in ("debug_barrier", "barrier", "thread_barrier"):
            yield Slip(Fault.BARRIER, ast.Pass())


def number(node: ast.AST | None) -> float | None:
    """The value of a literal such as `2`, `-1.0` or `-float("inf")`."""
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return value
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value="inf" | "+inf" | "-inf" as text)]):
            return float(str(text))
        case ast.UnaryOp(op=ast.USub()) if (positive := number(node.operand)) is not None:
            return -positive
    return None


def in_constant(value: float) -> Iterator[Slip]:
    if isinstance(value, int):
        yield Slip(Fault.CONSTANT, repr(value + 1))
    elif abs(value) >= _HUGE:
        yield Slip(Fault.CONSTANT, "0.0")
    elif abs(value) >= _TINY or not value:
        yield Slip(Fault.CONSTANT, repr(2 * value or 1.0))


def _changed(node: ast.AST, **fields: object) -> ast.AST:
    new = copy.copy(node)
    vars(new).update(fields)
    return new


def _without(call: ast.Call, *dropped: ast.AST | None) -> ast.AST:
    keywords = [each for each in call.keywords if each.value not in dropped]
    return _changed(call, args=[each for each in call.args if each not in dropped], keywords=keywords)


def _with(call: ast.Call, old: ast.expr, text: str) -> ast.AST:
    new = ast.parse(text, mode="eval").body
    keywords = [ast.keyword(each.arg, new) if each.value is old else each for each in call.keywords]
    return _changed(call, args=[new if each is old else each for each in call.args], keywords=keywords)


def _in_access(call: ast.Call) -> Iterator[Slip]:
    name, mask = called(call), mask_of(call)
    other = argument(call, "other", 2) if name == "load" else None
    if mask:
        yield Slip(Fault.MASK, _without(call, mask, other))
    if checked := argument(call, "boundary_check", 99):
        yield Slip(Fault.MASK, _without(call, checked, argument(call, "padding_option", 99)))
    if mask and other and (value := number(other)) is not None:
        bolder = _with(call, other, repr(int(math.copysign(_BOLD, -value)) if value else _BOLD))
        yield Slip(Fault.OTHER, _with(call, other, "0" if value else "1"), bolder)
    if name.startswith("atomic_") and name != "atomic_cas" and len(call.args) >= 2:
        language, operation = ast.unparse(call.func).removesuffix(name), name.removeprefix("atomic_")
        pointer, operand = map(ast.unparse, call.args[:2])
        masked = f", mask={ast.unparse(mask)}" if mask else ""
        formula = _PLAIN.get(operation, f"{language}{operation}imum({{}}, {{}})")
        updated = formula.format(f"{language}load({pointer}{masked})", f"({operand})")
        yield Slip(Fault.ATOMIC, f"{language}store({pointer}, {updated}{masked})")


def _in_call(call: ast.Call, roles: Roles) -> Iterator[Slip]:
    name, args = called(call), call.args
    if name in _MISTAKEN_FOR:
        field = "attr" if isinstance(call.func, ast.Attribute) else "id"
        yield Slip(Fault.OPERATOR, _changed(call, func=_changed(call.func, **{field: _MISTAKEN_FOR[name]})))
    elif name == "program_id" and (axis := argument(call, "axis", 0)) and number(axis) is not None:
        yield Slip(Fault.PROGRAM, _with(call, axis, "0" if number(axis) else "1"))
    elif name in ("range", "static_range") and args:
        end, step = args[min(1, len(args) - 1)], ast.unparse(args[2]) if len(args) > 2 else "1"
        yield Slip(Fault.LOOP, _with(call, end, f"({ast.unparse(end)}) - ({step})"))
    elif name == "cdiv" and len(args) == 2:
        yield Slip(Fault.OFF_BY_ONE, ast.BinOp(args[0], ast.FloorDiv(), args[1]))
    elif name == "where" and len(args) == 3:
        kept = args[2] if number(args[1]) is not None else args[1]
        yield Slip(Fault.MASK if roles.is_position(args[0]) else Fault.TERM, kept)
    elif name == "abs" and args:
        yield Slip(Fault.OPERATOR, args[0])
    elif name == "dot" and (accumulator := argument(call, "acc", 2)):
        yield Slip(Fault.TERM, _without(call, accumulator))
    elif name in ("to", "cast") and args and ast.unparse(args[-1]).endswith("int64"):
        yield Slip(Fault.CAST, args[0] if len(args) == 2 else getattr(call.func, "value", call))


def _in_arithmetic(node: ast.BinOp, roles: Roles) -> Iterator[Slip]:
    sides = [node.left, node.right]
    strides = [side for side in sides if isinstance(side, ast.Name) and side.id in roles.strides]
    if isinstance(node.op, ast.Mult) and strides:
        yield Slip(Fault.STRIDE, node.left if strides[-1] is node.right else node.right)
    elif isinstance(node.op, ast.BitAnd) and all(map(roles.is_position, sides)):
        yield from (Slip(Fault.MASK, side) for side in sides)
    elif isinstance(node.op, ast.Mult):
        if not roles.is_position(node):  # which, divided, would be no address
            yield Slip(Fault.OPERATOR, _changed(node, op=ast.Div()))
        yield Slip(Fault.TERM, node.right if number(node.left) is not None else node.left)
    elif type(node.op) in _OPERATORS:
        yield Slip(Fault.OPERATOR, _changed(node, op=_OPERATORS[type(node.op)]()))
        yield Slip(Fault.TERM, node.left)
        if isinstance(node.op, ast.Add) and not roles.is_pointer(node):
            yield Slip(Fault.TERM, node.right)


def _in_comparison(node: ast.Compare, roles: Roles) -> Iterator[Slip]:
    """`x > 0` and `x >= 0` mostly give the same on data, so only positions are put off by one."""
    operator, bound = type(node.ops[0]), node.comparators[0]
    if operator in _BY_ONE and roles.is_position(node):
        yield Slip(Fault.OFF_BY_ONE, _changed(node, ops=[_BY_ONE[operator]()]))
        if operator is ast.Lt:
            yield Slip(Fault.OFF_BY_ONE, _changed(node, comparators=[ast.BinOp(bound, ast.Sub(), ast.Constant(1))]))
    elif operator in _OPPOSITES:
        yield Slip(Fault.OPERATOR, _changed(node, ops=[_OPPOSITES[operator]()]))


def _in_update(node: ast.AugAssign | ast.Assign, roles: Roles, in_loop: bool) -> Iterator[Slip]:
    target = node.target if isinstance(node, ast.AugAssign) else node.targets[0]
    if not isinstance(target, ast.Name):
        return
    if isinstance(node, ast.AugAssign):
        yield Slip(Fault.TERM, ast.Pass())
        if operator := {**_OPERATORS, ast.Mult: ast.Div}.get(type(node.op)):
            yield Slip(Fault.OPERATOR, _changed(node, op=operator()))
        if in_loop and roles.is_data(target):
            yield Slip(Fault.OPERATOR, f"{target.id} = {ast.unparse(node.value)}")
    total = ast.BinOp(target, node.op, node.value) if isinstance(node, ast.AugAssign) else node.value
    # Rounding each step is what a narrower one does, and unlike another dtype it always compiles.
    is_sum = target.id in names_in(total) and (isinstance(total, ast.BinOp) or called(total) == "dot")
    if in_loop and is_sum and (narrow := roles.wide_accumulator(target.id)):
        yield Slip(Fault.ACCUMULATOR, f"{target.id} = ({ast.unparse(total)}).to({narrow}).to({target.id}.dtype)")
