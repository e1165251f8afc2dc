"""Reads the code under test and its reference for the values that they single out, as a fuzzer takes a dictionary.

It follows each input by name through assignments, calls, launches and loads, but not through arithmetic: `y` holds the
elements of `label` after `y = tl.load(label + row)`, and `y - 1` does not. What it cannot follow it leaves out, so a
clue may be missing, and is seldom wrong.
"""

import ast
import inspect
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch

from specrun.backends.kernel_code import enclosing, unwrapped
from specrun.backends.launched import plain_function
from specrun.search.entries import outermost_call
from specrun.search.plain import EPSILON
from specrun.search.sightings import Clues, Sentinel
from specrun.util.python import definition_of
from specrun.util.tracebacks import is_plumbing

DEEPEST = 6  # calls within calls
MOST_PROCESSORS = 160  # of an NVIDIA GPU; a grid is often capped at their number
IGNORED_LABEL = -100  # torch's default
_KEEP_ELEMENTS = frozenset(
    """to long int float double item tolist contiguous view reshape flatten squeeze unsqueeze expand clone detach cpu
    cast t transpose permute list tuple broadcast_to expand_dims unique""".split()  # noqa: SIM905
)
_FOLDED: dict[type, Any] = {ast.Mult: int.__mul__, ast.Pow: int.__pow__, ast.LShift: int.__lshift__}
_SWAPPED: dict[type, type] = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}


class Held(NamedTuple):
    """What an expression may be: an input by its name, a constant, or a scalar input with its value."""

    name: str = ""
    value: Any = None


Holdings = frozenset[Held]
_NOTHING: Holdings = frozenset()


class ClueReader:
    def __init__(self, tensors: Iterable[str], scalars: Mapping[str, object]) -> None:
        self.clues, self.by_reference = Clues(), False
        self.tensors = frozenset(tensors)
        self.inputs = {name: frozenset([Held(name)]) for name in self.tensors}
        self.inputs |= {name: frozenset([Held(name, value)]) for name, value in scalars.items() if _is_plain(value)}
        self._read: set[object] = set()

    def read_args(self, args: Iterable[tuple[str, str]], names: Mapping[str, Any]) -> None:
        for name, text in args:
            if name not in self.inputs:
                self.inputs[name] = _Body(self, dict(self.inputs), names, 0).held(_parsed(text))

    def read_launch(self, kernel: Any) -> None:
        """Of a kernel that takes the inputs by their names."""
        self.by_reference = False
        self.enter(kernel, [], self.inputs, 0)

    def read_both(self, call: str | None, references: Iterable[str], names: Mapping[str, Any]) -> None:
        left: list[dict[str, object]] = []
        written: list[dict[str, object]] = []
        for text, self.by_reference in (*([(call, False)] if call else []), *((each, True) for each in references)):
            body = _Body(self, dict(self.inputs), names, 0)
            body.held(tree := _parsed(text))
            left.append(body.left_out.get(outermost_call(tree), {}))
            written.append(body.literals_in(outermost_call(tree)))
        if call and len(left) > 1:
            self.clues.defaults, self.clues.literals = self._shared(left), self._shared(written)

    def _shared(self, arguments: list[dict[str, object]]) -> dict[str, object]:
        first, *others = arguments
        same = (name for name, value in first.items() if all((name, value) in each.items() for each in others))
        return {name: first[name] for name in same if name not in self.inputs}

    def enter(self, callee: Any, given: list[Holdings], named: Mapping[str, Holdings], depth: int) -> dict[str, object]:
        """Returns the parameters that keep a plain default."""
        if isinstance(callee, partial) and not callee.args:
            fixed = {
                name: frozenset([Held("", each)] if _is_plain(each) else []) for name, each in callee.keywords.items()
            }
            return self.enter(callee.func, given, fixed | dict(named), depth)
        if (
            backward := getattr(getattr(callee, "__self__", None), "backward", None)
            if inspect.ismethod(callee)
            else None
        ):
            self.enter(backward, [], {}, depth + 1)  # of an autograd function, for its thresholds
        function, skipped = _function_behind(callee)
        node = definition_of(function) if function else None
        key = (function, tuple(given), frozenset(named.items()), self.by_reference)
        if node is None or depth > DEEPEST:
            return {}
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
        bound = {**named, **dict(zip((each.name for each in parameters), given, strict=False))}
        held: dict[str, Holdings] = {}
        left: dict[str, object] = {}
        for each in parameters:
            default = unwrapped(each.default)
            if not depth and not self.by_reference and each.annotation is not each.empty:
                self.clues.annotations[each.name] = str(each.annotation)
            if each.name in bound:
                held[each.name] = bound[each.name]
                if default is None and not depth and not self.by_reference:
                    self.clues.optional |= {one.name for one in bound[each.name]} & self.tensors
            elif default is None:
                left[each.name] = None
            elif _is_plain(default):
                held[each.name], left[each.name] = frozenset([Held("" if depth else each.name, default)]), default
        if key not in self._read:
            self._read.add(key)
            _Body(self, held, function.__globals__ | enclosing(function), depth + 1).run(node)
        return left

    def compared(self, left: Holdings, operator: type, right: Holdings) -> None:
        for one, how, other in ((left, operator, right), (right, _SWAPPED.get(operator, operator), left)):
            for value in (each.value for each in other if each.value is not None):
                if type(value) is int:
                    self.clues.thresholds |= {each.value for each in other if not each.name and type(each.value) is int}
                for each in (each for each in one if each.name):
                    # Two scalars that are compared mark nothing in each other.
                    if each.value is None or Held("", value) in other:
                        self._mark(each.name, how, value)

    def _mark(self, name: str, how: type, value: Any) -> None:
        if how in (ast.Eq, ast.NotEq, ast.In, ast.NotIn):
            self.clues.sentinels.add(Sentinel(name, value, self.by_reference))
        elif how in _SWAPPED and not isinstance(value, str | bool):
            self.clues.limits.add((name, value))
            edge = value - 1 if how in (ast.Lt, ast.GtE) and type(value) is int else value
            if type(value) is float and 0 < value <= EPSILON:  # `t < 1e-5` is how floats are asked for zero
                edge = 0.0
            if edge in (0, -1, -math.inf):
                self.clues.sentinels.add(Sentinel(name, edge, self.by_reference))


class _Body:
    def __init__(self, reader: ClueReader, held: dict[str, Holdings], names: Mapping[str, Any], depth: int) -> None:
        self._reader, self._held, self._names, self._depth = reader, held, names, depth
        self.left_out: dict[ast.AST | None, dict[str, object]] = {}  # by call

    def run(self, node: ast.AST) -> None:
        match node:
            case ast.Assign([*targets], value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, value)
            case ast.For(target, iterated, body) | ast.comprehension(target, iterated, body):
                self._assign(target, iterated, is_loop=True)
                for each in body:
                    self.run(each)
            case ast.Assert() | ast.Raise():  # what is refused is no clue
                pass
            case ast.expr():
                self.held(node)
            case _:
                for child in ast.iter_child_nodes(node):
                    self.run(child)

    def _assign(self, target: ast.expr, value: ast.expr, *, is_loop: bool = False) -> None:
        match target, value:
            case ast.Tuple([_, item]), ast.Call(ast.Name("enumerate"), [items, *_]):
                self._assign(item, items, is_loop=True)
            case ast.Tuple(targets), ast.Call(ast.Name("zip"), values) | ast.Tuple(values):
                for pair in zip(targets, values, strict=False):
                    self._assign(*pair)
            case ast.Name(name), _:
                held = self.held(value)
                self._held[name] = frozenset(each for each in held if each.name) if is_loop else held
            case _:
                self.held(value)

    def held(self, node: ast.expr) -> Holdings:
        """Notes the comparisons on the way."""
        with suppress(ValueError, TypeError):
            if _is_plain(value := ast.literal_eval(node)):
                return frozenset([Held("", value)])
        match node:
            case ast.Name(name) if name in self._held:
                return self._held[name]
            case ast.Name() | ast.Attribute() if _is_plain(value := self._object(node)):
                return frozenset([Held("", value)])
            case ast.Attribute(_, "multi_processor_count"):
                self._reader.clues.thresholds.add(MOST_PROCESSORS)
            case ast.UnaryOp(ast.USub(), operand):
                numbers = (each for each in self.held(operand) if not each.name and not isinstance(each.value, str))
                return frozenset(Held("", -each.value) for each in numbers)
            case ast.Subscript(owner, index):
                self.held(index)
                return frozenset(each for each in self.held(owner) if each.value is None)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return _NOTHING.union(*map(self.held, items))
            case ast.IfExp(test, one, other):
                self.held(test)
                return self.held(one) | self.held(other)
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                if self._depth == 1 and not self._reader.by_reference:  # in the very function that the spec calls
                    self._reader.clues.optional |= {each.name for each in self.held(left)} & self._reader.tensors
                return _NOTHING
            case ast.Compare(left, operators, others):
                sides = [self.held(each) for each in (left, *others)]
                for place, how in enumerate(operators):
                    self._reader.compared(sides[place], type(how), sides[place + 1])
                return _NOTHING
            case ast.BinOp(ast.Constant(int(size)), ast.FloorDiv(), ast.Call(ast.Attribute(_, "element_size"))):
                return frozenset(Held("", size // each) for each in (2, 4))
            case ast.BinOp(ast.Constant(int(one)), operator, ast.Constant(int(other))) if type(operator) in _FOLDED:
                return frozenset([Held("", _FOLDED[type(operator)](one, other))] if 0 <= other <= 4096 else [])
            case ast.BinOp(left, ast.Div(), right) if self._reader.by_reference:
                self.held(left)
                self._reader.clues.divisors |= {each.name for each in self.held(right)}
                return _NOTHING
            case ast.Call():
                return self._call(node)
        children = list(ast.iter_child_nodes(node))
        for child in sorted(children, key=lambda each: not isinstance(each, ast.comprehension)):
            self.run(child)
        return _NOTHING

    def _call(self, node: ast.Call) -> Holdings:
        callee = node.func.value if isinstance(node.func, ast.Subscript) else node.func  # `kernel[grid](...)`
        if isinstance(node.func, ast.Subscript):
            self.run(node.func.slice)
        word = getattr(callee, "attr", getattr(callee, "id", ""))
        if word == "float" and node.args and isinstance(text := getattr(node.args[0], "value", None), str):
            return frozenset([Held("", float(text))]) if text.lstrip("+-") == "inf" else _NOTHING
        plain = node.args[: next((at for at, each in enumerate(node.args) if isinstance(each, ast.Starred)), None)]
        given = [self.held(each) for each in plain]
        named = {each.arg: self.held(each.value) for each in node.keywords if each.arg}
        self.left_out[node] = self._reader.enter(self._object(callee), given, named, self._depth)
        if len(plain) < len(node.args) or len(named) < len(node.keywords):
            self.left_out[node] = {}
        if isinstance(callee, ast.Attribute) and not inspect.ismodule(self._object(callee.value)):
            given.insert(0, self.held(callee.value))
        self._note_known(word, given, named)
        if word == "load" and node.args:
            return self._pointed_at(node.args[0])
        return given[0] if word in _KEEP_ELEMENTS and given else _NOTHING

    def literals_in(self, call: ast.Call | None) -> dict[str, object]:
        """By parameter. One that is given by position must be the only one of its value, by which it is found again."""
        if call is None:
            return {}
        function, skipped = _function_behind(self._object(call.func))
        names = list(inspect.signature(function).parameters)[skipped:] if function else []
        texts = [ast.unparse(each) for each in call.args]
        positional = zip(names, call.args, strict=False)
        given = {name: each for name, each in positional if texts.count(ast.unparse(each)) == 1}
        given |= {each.arg: each.value for each in call.keywords if each.arg}
        return {name: each.value for name, each in given.items() if isinstance(each, ast.Constant)}

    def _note_known(self, word: str, given: list[Holdings], named: Mapping[str, Holdings]) -> None:
        """Functions that compare."""
        compared = self._reader.compared
        if word in ("cross_entropy", "nll_loss"):
            labels = given[1] if len(given) > 1 else named.get("target", _NOTHING)
            compared(labels, ast.Eq, named.get("ignore_index", frozenset([Held("", IGNORED_LABEL)])))
        elif word in ("isinf", "isneginf", "isfinite") and given:
            compared(given[0], ast.Eq, frozenset([Held("", -math.inf)]))
        elif word in ("eq", "ne") and len(given) > 1:
            compared(given[0], ast.Eq, given[1])
        elif word == "embedding" and given and "padding_idx" in named:
            compared(given[0], ast.Eq, named["padding_idx"])
        elif word in ("min", "max", "minimum", "maximum") and len(given) == 2:
            numbers = (each.value for side in given for each in side if not each.name)
            self._reader.clues.thresholds |= {each for each in numbers if type(each) is int}

    def _pointed_at(self, address: ast.expr) -> Holdings:
        """The pointer comes first in a sum."""
        while isinstance(address, ast.BinOp) and isinstance(address.op, ast.Add | ast.Sub):
            address = address.left
        return frozenset(each for each in self.held(address) if each.name in self._reader.tensors)

    def _object(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name not in self._held:
                return unwrapped(self._names.get(name))
            case ast.Attribute(owner, name):
                found = self._object(owner)
                if inspect.ismodule(found):  # not through `getattr`, which may import or warn
                    return unwrapped(vars(found).get(name))
                return getattr(found, name, None) if isinstance(found, type) else None
        return None


def _is_plain(value: object) -> bool:
    return type(value) in (bool, int, float, str)


def _parsed(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def _function_behind(callee: Any) -> tuple[Any, int]:
    """The user's own function that a call leads to, and how many of its parameters the caller does not give."""
    owner, skipped = getattr(callee, "__self__", None) if inspect.ismethod(callee) else None, 0
    if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
        callee, skipped = owner.forward, int(owner.setup_context is torch.autograd.Function.setup_context)
    elif isinstance(callee, torch.nn.Module):
        callee, skipped = type(callee).forward, 1
    function = plain_function(callee) or (inspect.unwrap(callee) if inspect.isfunction(callee) else None)
    is_users = inspect.isfunction(function) and not is_plumbing(function.__code__.co_filename)
    return (function if is_users else None), skipped
