"""All the mutants of one function's text."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from specrun.tools.score.faults import Fault, Roles, Slip, in_constant, number, slips
from specrun.tools.score.syntax import REMARKS, called, heading, mask_of, names_in, parsed, replaced, statements

# Of a call: how many of its first arguments are values. The rest are axes, shapes, dtypes and hints.
_VALUES_FIRST = {
    **dict.fromkeys(("arange", "zeros", "program_id", "num_programs", "inline_asm_elementwise"), 0),
    **dict.fromkeys(("sum", "max", "min", "argmax", "argmin", "cumsum", "cumprod", "reduce", "associative_scan"), 1),
    **dict.fromkeys(("reshape", "view", "permute", "trans", "expand_dims", "broadcast_to", "sort", "flip"), 1),
    **dict.fromkeys(("multiple_of", "max_contiguous", "max_constancy", "softmax", "xor_sum", "topk", "cast"), 1),
    "load": 2,
    "make_block_ptr": 4,
    "make_tensor_descriptor": 3,
}
_NO_VALUES = {"axis", "dim", "other", "dtype", "order", "block_shape", "boundary_check", "num_stages", "out_dtype"}


class Edit(NamedTuple):
    fault: Fault
    line: int  # within the function, from 1
    statement: int  # its position among the function's `statements`
    before: str  # the statement, on one line
    after: str
    text: str  # the whole function
    bolder: str = ""  # likewise; see `Slip`
    mask: str = ""  # of the load whose `other` is changed


@lru_cache(maxsize=256)
def edits_of(text: str) -> list[Edit]:
    function = parsed(text)
    roles, listed = Roles(function), list(statements(function.body))
    looped = {each for loop in listed if isinstance(loop, ast.For | ast.While) for each in statements(loop.body)}
    edits: dict[tuple[int, str], Edit] = {}
    for position, statement in enumerate(listed):
        for node, slip in _slips_in(statement, roles, listed, in_loop=statement in looped):
            after, mutated = _applied(function, statement, node, slip.new)
            bolder = _applied(function, statement, node, slip.bolder)[1] if slip.bolder else ""
            mask = ast.unparse(mask_of(node) or node) if bolder else ""
            line = getattr(node, "lineno", statement.lineno)
            edit = Edit(slip.fault, line, position, heading(statement), after, mutated, bolder, mask)
            if edit.after != edit.before:
                edits.setdefault((position, after), edit)
    return list(edits.values())


def _applied(function: ast.AST, statement: ast.stmt, node: ast.AST, new: str | ast.AST) -> tuple[str, str]:
    """The statement and the function as they would be. The tree is left as it was."""
    source = new if isinstance(new, str) else ast.unparse(new)
    stand_in = ast.parse(source).body[0] if node is statement else ast.parse(source, mode="eval").body
    root = function if node is statement else statement
    replaced(root, node, stand_in)
    texts = heading(stand_in if isinstance(stand_in, ast.stmt) else statement), ast.unparse(function)
    replaced(root, stand_in, node)
    return texts


def _slips_in(
    statement: ast.stmt, roles: Roles, listed: list[ast.stmt], *, in_loop: bool
) -> Iterator[tuple[ast.AST, Slip]]:
    if isinstance(statement, ast.Assert | ast.AnnAssign) and not roles.is_data(statement):
        return  # a `constexpr` is mostly a size or a dtype
    yield from ((statement, slip) for slip in slips(statement, roles, in_loop=in_loop))
    own = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr)]
    nodes = [node for child in own for node in _values_in(child, roles)]
    for node in nodes:
        value = number(node)
        found = slips(node, roles, in_loop=in_loop) if value is None else in_constant(value)
        if isinstance(statement, ast.While) and node is statement.test:  # one more trip is mostly masked
            found = (slip for slip in found if not _widens(slip.new))
        yield from ((node, slip) for slip in found)
    yield from _swapped_strides(statement, nodes, roles, listed)


def _widens(new: object) -> bool:
    return isinstance(new, ast.Compare) and isinstance(new.ops[0], ast.LtE | ast.GtE)


def _values_in(node: ast.AST, roles: Roles) -> Iterator[ast.AST]:
    """The parts of an expression that compute something."""
    if called(node) in REMARKS:
        return
    yield node
    children: list[ast.AST] = list(ast.iter_child_nodes(node))
    match node:
        case _ if number(node) is not None:
            children = []
        case ast.Subscript():
            children = [node.value]
        case ast.Compare() if not roles.is_position(node):  # a threshold may move a little and do no harm
            children = [each for each in children if number(each) is None]
        case ast.Call():
            children = [node.func, *_value_arguments(node)]
    for child in children:
        yield from _values_in(child, roles)


def _value_arguments(call: ast.Call) -> list[ast.expr]:
    name, args = called(call), call.args
    if name == "full":
        args = args[1:2]
    elif name in _VALUES_FIRST and not (name in ("max", "min") and isinstance(call.func, ast.Name)):
        # A method such as `x.sum(0)` has its value before the dot.
        args = [each for each in args[: _VALUES_FIRST[name]] if number(each) is None]
    return [*args, *(each.value for each in call.keywords if each.arg not in _NO_VALUES)]


def _swapped_strides(
    statement: ast.stmt, nodes: list[ast.AST], roles: Roles, listed: list[ast.stmt]
) -> Iterator[tuple[ast.AST, Slip]]:
    """Each for the next in its statement. Where there is no other, the last that a kernel uses becomes the first."""
    used = [node for node in nodes if isinstance(node, ast.Name) and node.id in roles.strides]
    if len({node.id for node in used}) > 1:
        for node, following in zip(used, [*used[1:], used[0]], strict=True):
            yield node, Slip(Fault.STRIDE, following.id)
    elif used:
        users = [each for each in listed if not hasattr(each, "body") and names_in(each) & {*roles.strides}]
        if users and statement is users[-1]:
            yield used[0], Slip(Fault.STRIDE, min(names_in(users[0]) & {*roles.strides}))


def with_trap(text: str, position: int) -> str:
    """The function, such that it does not compile if that statement is compiled."""
    function = parsed(text)
    statement = list(statements(function.body))[position]
    replaced(function, statement, ast.parse("specrun_trap()").body[0])
    return ast.unparse(function)
