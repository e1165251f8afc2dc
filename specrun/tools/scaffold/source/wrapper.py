"""A Python function around one kernel: whether it takes tensors of the shapes that its kernel takes."""

import ast
import builtins
from collections.abc import Iterator
from typing import NamedTuple

from specrun.tools.scaffold.source.decorators import is_kernel
from specrun.tools.scaffold.source.kernel import Kernel


class Tensor(NamedTuple):
    shape: list[str]


class Launch(NamedTuple):
    kernel: Kernel
    arguments: dict[str, ast.expr]


def launches_in(function: ast.FunctionDef, module: ast.Module) -> Iterator[Launch]:
    kernels = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef) and is_kernel(node)}
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Subscript(ast.Name(name)), given, keywords) if name in kernels:
                kernel = Kernel.read(kernels[name], module)
                plain = next((at for at, each in enumerate(given) if isinstance(each, ast.Starred)), len(given))
                arguments = dict(zip(kernel.parameters, given[:plain], strict=False))
                yield Launch(kernel, arguments | {each.arg: each.value for each in keywords if each.arg})


class Wrapper:
    """The function's variables, if its tensors have these shapes. A size is the name of its axis; None is unknown."""

    def __init__(self, function: ast.FunctionDef, shapes: dict[str, list[str]]) -> None:
        self.names: dict[str, object] = {name: Tensor(shape) for name, shape in shapes.items()}
        self.fits = True  # no size or stride is asked for that such a tensor lacks
        self.demands: list[str] = []  # what it checks, and those tensors may not meet
        for statement in function.body:
            self._run(statement)

    def _run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([target], value):
                self._assign(target, self.value(value))
            case ast.Assert(test):
                self.demands += [] if self.value(test) is True else [f"assert {ast.unparse(test)}"]
            case ast.If(test, [ast.Raise()], []):
                self.demands += [] if self.value(test) is False else [f"if {ast.unparse(test)}: raise"]
            case ast.With(_, body):
                for each in body:
                    self._run(each)
            case _:
                for node in ast.walk(statement):
                    if isinstance(node, ast.Assert | ast.Raise):
                        self.demands.append(ast.unparse(node))
                    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        self.names[node.id] = None
                    elif isinstance(node, ast.Call | ast.Subscript):
                        self.value(node)

    def _assign(self, target: ast.expr, value: object) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self.names[ast.unparse(target)] = value
            return
        items = value if isinstance(value, list) else [None] * len(target.elts)
        self.fits &= len(items) == len(target.elts)
        for each, item in zip(target.elts, items, strict=False):
            self._assign(each, item)

    def value(self, node: ast.expr) -> object:
        match node:
            case ast.Name(name):
                return self.names.get(name)
            case ast.Constant(int(number)):
                return number
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
            case ast.UnaryOp(ast.Not(), operand) if isinstance(truth := self.value(operand), bool):
                return not truth
            case ast.Tuple(items) | ast.List(items):
                return list(map(self.value, items))
            case ast.BoolOp(ast.And(), items):
                return all(self.value(item) is True for item in items) or None
            case ast.Compare(left, operators, rest) if len({type(each) for each in operators}) == 1:
                first, *others = map(self.value, (left, *rest))
                is_same = first == "device" or (_is_known(first) and all(other == first for other in others))
                return {ast.Eq: True, ast.NotEq: False}.get(type(operators[0])) if is_same else None
            case ast.Subscript(owner, index) if isinstance(sizes := self.value(owner), list):
                return self._item(sizes, self.value(index))
            case ast.Attribute(owner, name) if isinstance(tensor := self.value(owner), Tensor):
                return self._member(tensor, name, [])
            case ast.Call(ast.Attribute(owner, name), given) if isinstance(tensor := self.value(owner), Tensor):
                return self._member(tensor, name, list(map(self.value, given)))
            case ast.Call(function, given):
                return self._call(function, list(map(self.value, given)), node)
        return None

    def _call(self, function: ast.expr, given: list[object], node: ast.expr) -> object:
        name = ast.unparse(function).rpartition(".")[2]
        if name == "next_power_of_2" and given:
            return f"triton.next_power_of_2({given[0]})"
        if name.endswith("_like") and given:
            return given[0]
        if name == "len" and given and isinstance(given[0], list):
            return len(given[0])
        is_own = isinstance(function, ast.Name) and not hasattr(builtins, name)
        if is_own and any(isinstance(each, Tensor) for each in given):  # it may check them
            self.demands.append(ast.unparse(node))
        return None

    def _member(self, tensor: Tensor, name: str, given: list[object]) -> object:
        rank = len(tensor.shape)
        match name, given:
            case "shape" | "size", []:
                return tensor.shape
            case "size" | "stride", [index]:
                strides = [*[None] * (rank - 1), 1][:rank]
                return self._item([*(tensor.shape if name == "size" else strides)], index)
            case "numel", []:
                return " * ".join(tensor.shape)
            case "ndim" | "dim", []:
                return rank
            case "is_cuda" | "is_contiguous", []:
                return True
            case "device" | "dtype", []:
                return name
            case "contiguous" | "clone", []:
                return tensor
            case "view" | "reshape", [-1, *rest] if rest == tensor.shape[1:]:
                return tensor
        return None

    def _item(self, items: list[object], index: object) -> object:
        if not isinstance(index, int):
            return None
        self.fits &= -len(items) <= index < len(items)
        return items[index] if -len(items) <= index < len(items) else None


def _is_known(value: object) -> bool:
    return all(map(_is_known, value)) if isinstance(value, list) else value is not None
