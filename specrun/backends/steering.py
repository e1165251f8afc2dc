"""Reads a kernel's source to tell whether what it loads can decide how long it runs, or where it reads and writes."""

import ast
import inspect
import textwrap
from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from specrun.backends.launched import Launched, plain_function

FLOATS, INTEGERS = "floats", "integers"
_POINTER = "a pointer to "
_FORM = ("dtype", "shape", "numel", "type")
_ACCESSES = ("load", "store", "atomic_")

Marks = frozenset[str]  # what a value was made from: loaded FLOATS or INTEGERS, or a pointer to them
_NONE: Marks = frozenset()


@dataclass
class Steering:
    """Which of FLOATS and INTEGERS steer each."""

    loops: set[str] = field(default_factory=set)
    addresses: set[str] = field(default_factory=set)


def steering_of(kernels: set[Launched]) -> Steering:
    steering = Steering()
    for function, dtypes in kernels:
        marks: dict[str, Marks] = defaultdict(frozenset)
        for name, dtype in dtypes:
            marks[name] |= {_POINTER + (FLOATS if dtype.is_floating_point else INTEGERS)}
        _Walk(function, dict(marks), steering, ()).returned()
    return steering


def sources_of(function: Any, met: set[Any]) -> str:
    """Of a kernel and the helpers that it names."""
    if function in met or _is_tritons(function):
        return ""
    met.add(function)
    helpers = filter(None, (plain_function(function.__globals__.get(name)) for name in function.__code__.co_names))
    return _source(function) + "".join(sources_of(helper, met) for helper in helpers)


def _source(function: Any) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except OSError:
        return ""


def _is_tritons(function: Any) -> bool:
    return str(function.__module__).startswith("triton.")


def _loaded(marks: Marks) -> Marks:
    return marks & {FLOATS, INTEGERS}


class _Walk:
    """Follows the marks through one function, statement by statement."""

    def __init__(self, function: Any, names: dict[str, Marks], steering: Steering, callers: tuple[Any, ...]) -> None:
        self.function, self.names, self.steering, self.callers = function, names, steering, (*callers, function)
        self.result = _NONE

    def returned(self) -> Marks:
        try:
            definitions = ast.parse(_source(self.function)).body
        except SyntaxError:  # a string in it is indented less than the function
            definitions = []
        for definition in definitions:
            self._block(getattr(definition, "body", []), _NONE)
        return self.result

    def _block(self, statements: list[ast.stmt], control: Marks) -> None:
        """`control` marks the conditions under which the statements run."""
        for node in statements:
            if isinstance(node, ast.If):
                self._either((node.body, node.orelse), control | _loaded(self._marks(node.test)))
            elif isinstance(node, ast.For | ast.While):
                for _ in range(3):  # for what one turn hands to the next
                    self.steering.loops |= _loaded(self._marks(node.iter if isinstance(node, ast.For) else node.test))
                    if isinstance(node, ast.For):
                        self._assign(node.target, self._marks(node.iter))
                    self._either((node.body, []), control)
            elif isinstance(node, ast.With):
                self._block(node.body, control)
            elif isinstance(node, ast.Assign):
                marks = self._marks(node.value) | control
                for target in node.targets:
                    self._assign(target, marks)
            elif isinstance(node, ast.AugAssign | ast.AnnAssign):
                self._assign(node.target, self._marks(node) | control)
            elif isinstance(node, ast.Return):
                self.result |= self._marks(node) | control
            else:
                self._marks(node)

    def _either(self, blocks: tuple[list[ast.stmt], ...], control: Marks) -> None:
        before, merged = self.names, dict[str, Marks]()
        for block in blocks:
            self.names = dict(before)
            self._block(block, control)
            for name, marks in self.names.items():
                merged[name] = merged.get(name, _NONE) | marks
        self.names = merged

    def _assign(self, target: ast.expr, marks: Marks) -> None:
        self.names |= {node.id: marks for node in ast.walk(target) if isinstance(node, ast.Name)}

    def _marks(self, node: ast.AST) -> Marks:
        if isinstance(node, ast.Name):
            return self.names.get(node.id, _NONE)
        if isinstance(node, ast.Attribute) and node.attr in _FORM:
            return _NONE
        if isinstance(node, ast.Call):
            return self._call(node)
        return _NONE.union(*map(self._marks, ast.iter_child_nodes(node)))

    def _call(self, node: ast.Call) -> Marks:
        owner, positional = self._marks(node.func), [self._marks(each) for each in node.args]
        named = {str(each.arg): self._marks(each.value) for each in node.keywords}
        given = owner.union(*positional, *named.values())
        path = ast.unparse(node.func).split(".")
        helper = plain_function(
            reduce(lambda found, name: getattr(found, name, None), path[1:], self.function.__globals__.get(path[0]))
        )
        if helper and helper not in self.callers and not _is_tritons(helper):
            names = dict(zip(helper.__code__.co_varnames, positional, strict=False)) | named
            return _Walk(helper, names, self.steering, self.callers).returned()
        if not path[-1].startswith(_ACCESSES):
            return given
        address = owner | (positional[0] if positional else named.get("pointer", _NONE))
        self.steering.addresses |= _loaded(address)
        return frozenset(mark.removeprefix(_POINTER) for mark in address - _loaded(address)) | _loaded(given)
