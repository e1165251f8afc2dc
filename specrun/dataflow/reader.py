"""Evaluates a kernel's statements and expressions to sums, and notes the accesses among them."""

import ast
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from specrun.dataflow.flow import Dataflow, WrittenAccess, possible_pointers
from specrun.dataflow.functions import KernelText, arguments_of, defaults_of, is_constant
from specrun.dataflow.sums import (
    BELOW_ZERO,
    DECISION,
    EITHER,
    LANE,
    LITERAL,
    LOAD,
    ONE,
    PARAMETER,
    PROGRAM,
    ROUND,
    STEP,
    UNKNOWN,
    ZERO,
    Sum,
    alone,
    apply,
    number,
    operands_of,
    parameter,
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
_NOTHING = apply(LITERAL, name="None")
_RETURNED = "return"  # a name that no variable can have


def dataflow_of(kernel: KernelText) -> Dataflow:
    arguments = arguments_of(kernel.node)
    names = {name: number(value) for name, value in kernel.numbers.items()}
    names |= {argument.arg: parameter(argument.arg) for argument in arguments}
    scope = _Scope(Dataflow(), (kernel,), names, [each.arg for each in arguments if not is_constant(each)])
    _run(kernel.node.body, scope, depth=0)
    return scope.flow


@dataclass
class _Scope:
    flow: Dataflow
    functions: tuple[KernelText, ...]  # the kernel, and each helper down to the one that is being read
    names: dict[str, Sum]
    variables: Sequence[str]  # the kernel's parameters that are not constexpr, and so may be pointers
    conditions: tuple[Sum, ...] = ()

    def value(self, node: ast.AST | None) -> Sum:
        if node is None:
            return _NOTHING
        self.flow.values[node] = self._evaluated(node)
        return self.flow.values[node]

    def _evaluated(self, node: ast.AST) -> Sum:
        match node:
            case ast.Constant(value):
                self.flow.words.add(str(value))
                return number(value) if type(value) is int else apply(LITERAL, name=str(value))
            case ast.Name(name):
                return self.names.get(name) or apply("global", name=name)
            case ast.Attribute(owner, name):
                self.flow.words.add(name)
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
                return self._apply("where", [self.value(each) for each in (test, body, orelse)], {}, node)
            case ast.Subscript(owner, index) if (places := _places(index)) is not None:
                return with_dimensions(self.value(owner), places)
            case ast.Subscript(ast.Name(name), ast.Constant(int(place))) if place < len(self._items(name)):
                return self._items(name)[place]
            case ast.ListComp(_, generators):
                for generator in generators:
                    _assign(generator.target, apply(UNKNOWN, self.value(generator.iter)), self)
            case ast.Call():
                return self._call(node)
        children = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
        return self._noted(type(node).__name__, *map(self.value, children), name=ast.dump(node))

    def _items(self, name: str) -> tuple[Sum, ...]:
        return operands_of(self.names.get(name, _NOTHING), "tuple")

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
        self.flow.calls += result.atoms
        return result

    def _call(self, node: ast.Call) -> Sum:
        given = [self.value(argument) for argument in node.args]
        named = {keyword.arg or "": self.value(keyword.value) for keyword in node.keywords}
        self.flow.words.update(map(ast.unparse, node.keywords))
        path = ast.unparse(node.func)
        operation = path.rpartition(".")[2]
        self.flow.words.add(operation)
        helper = self.functions[-1].helper(path)
        if helper and all(helper.node is not caller.node for caller in self.functions):
            return self._inline(helper, given, named)
        is_method = isinstance(node.func, ast.Attribute) and not self._is_module(node.func.value)
        if is_method and isinstance(node.func, ast.Attribute):
            given.insert(0, self.value(node.func.value))
        if given and (operation in _HINTS or operation in ("assume", "static_assert", "device_assert")):
            self.flow.promises.append((ast.unparse(node), given[0]))
        if operation.endswith("_tensor_descriptor") and not operation.startswith("make"):
            operation, is_method = operation.partition("_")[0], True
        if is_method and _is_access(operation) and len(given) > 1 and operands_of(given[1], "tuple"):
            return self._through_descriptor(operation, [*given, *named.values()], node)
        is_known = is_method or _is_access(operation) or path.partition(".")[0] in _KNOWN_CALLERS
        if not is_known or operation == "inline_asm_elementwise":
            self.flow.lost.update(name for each in (*given, *named.values()) for name in possible_pointers(each))
        return self._apply(operation, given, named, node)

    def _inline(self, helper: KernelText, given: list[Sum], named: dict[str, Sum]) -> Sum:
        names = {name: number(value) for name, value in helper.numbers.items()}
        names |= {name: self.value(default) for name, default in defaults_of(helper.node).items()} | named
        names |= dict(zip((argument.arg for argument in arguments_of(helper.node)), given, strict=False))
        scope = replace(self, functions=(*self.functions, helper), names=names)
        _run(helper.node.body, scope, depth=helper.node.lineno * 100)  # so that its loops differ from its caller's
        return scope.names.get(_RETURNED, _NOTHING)

    def _is_module(self, node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and node.id not in self.names

    def _apply(self, operation: str, given: list[Sum], named: dict[str, Sum], node: ast.expr) -> Sum:
        signature = _SIGNATURES.get("atomic" if operation.startswith("atomic_") else operation, ())
        bound = named | dict(zip(signature, given, strict=False))
        operands = [*given, *named.values()]
        if _is_access(operation):
            return self._access(operation, bound, operands, node)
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
                self.flow.tests.append(test)
            case "make_block_ptr" | "make_tensor_descriptor", _:
                return apply("window", *(bound.get(name, _NOTHING) for name in (*_WINDOW, "block_shape", "offsets")))
            case "advance", [window, steps]:
                return _advanced(window, steps, ONE)
        return self._noted(operation, *operands)

    def _access(self, operation: str, bound: dict[str, Sum], operands: list[Sum], node: ast.expr) -> Sum:
        address, mask = bound.get("pointer", _NOTHING), bound.get("mask", _NOTHING)
        masks = [] if mask == _NOTHING or operation == "atomic_cas" else [mask]
        value = bound.get("value") or bound.get("val", _NOTHING)
        if operation == "atomic_cas":  # its mask's place has the new value
            value = apply(EITHER, value, mask)
        access = self._written(operation, address, value, node)
        if window := operands_of(address, "window"):
            checked = bound.get("boundary_check", _NOTHING)
            dimensions = [each.number for each in operands_of(checked, "tuple") or [checked]]
            address, masks = _in_window(window, window[4], dimensions)
        return self._note(replace(access, address=address), masks, operands)

    def _through_descriptor(self, operation: str, operands: list[Sum], node: ast.expr) -> Sum:
        descriptor, offsets, value = (*operands, _NOTHING)[:3]
        access = self._written(operation, descriptor + apply(UNKNOWN, offsets), value, node)
        if window := operands_of(descriptor, "window"):
            address, masks = _in_window(window, offsets, range(len(operands_of(offsets, "tuple"))))
            return self._note(replace(access, address=address, descriptor="device"), masks, operands)
        return self._note(replace(access, descriptor="host"), [], operands)

    def _written(self, operation: str, given: Sum, value: Sum, node: ast.expr) -> WrittenAccess:
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        return WrittenAccess(operation, "", given, given, self.conditions, value, self.functions[-1].file, lines, "")

    def _note(self, access: WrittenAccess, masks: list[Sum], operands: list[Sum]) -> Sum:
        self.flow.tests += masks
        pointers = [name for name in self.variables if name in possible_pointers(access.address)]
        pointers = [name for name in pointers if "ptr" in name.lower()] or pointers
        if len(pointers) != 1:
            self.flow.lost |= access.address.names(PARAMETER)
        pointer = next(iter(pointers), "")  # of several, the first in the signature: pointers come before offsets
        link = self.flow.link(*operands)
        self.flow.every_access[link.atoms[0]] = replace(access, pointer=pointer, conditions=(*self.conditions, *masks))
        return apply(LOAD, access.address, link, name=pointer)


def _advanced(value: Sum, steps: Sum, times: Sum) -> Sum:
    """A block pointer, after `tl.advance`."""
    window, by = operands_of(value, "window"), operands_of(steps, "tuple")
    if not window or len(offsets := operands_of(window[4], "tuple")) != len(by):
        return apply(EITHER, value, apply(UNKNOWN, steps))
    return apply(
        "window", *window[:4], apply("tuple", *(at + step * times for at, step in zip(offsets, by, strict=True)))
    )


def _in_window(window: tuple[Sum, ...], offsets: Sum, checked: Collection[int | None]) -> tuple[Sum, list[Sum]]:
    """The address and the masks that a plain load of this block would have."""
    columns = [operands_of(each, "tuple") or (each,) for each in (*window[1:4], offsets)]
    address, masks = window[0], []
    if len(set(map(len, columns))) > 1:
        return address + apply(UNKNOWN, offsets), []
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


def _run(body: list[ast.stmt], scope: _Scope, depth: int) -> None:
    for statement in body:
        match statement:
            case ast.Assign(targets, value):
                result = scope.value(value)
                for target in targets:
                    _assign(target, result, scope)
            case ast.AnnAssign(target, _, value):
                _assign(target, scope.value(value), scope)
            case ast.AugAssign(target, operator, value):
                _assign(target, scope.binary(operator, scope.value(target), scope.value(value)), scope)
            case ast.Return(value):
                earlier = scope.names.get(_RETURNED)
                scope.names[_RETURNED] = _either(earlier, scope.value(value), scope.conditions, scope.flow)
            case ast.Assert(test):
                scope.flow.promises.append((ast.unparse(statement), scope.value(test)))
            case ast.If():
                _branch(statement, scope, depth)
            case ast.For() | ast.While():
                _loop(statement, scope, depth)
            case ast.With():
                _run(statement.body, scope, depth)
            case ast.Expr(value):
                scope.value(value)


def _assign(target: ast.expr, value: Sum, scope: _Scope) -> None:
    if isinstance(target, ast.Name):
        scope.names[target.id] = apply("tile", value) if _numbers_a_tile(value) else value
    elif isinstance(target, ast.Tuple | ast.List):
        items = operands_of(value, "tuple")
        for place, each in enumerate(target.elts):
            _assign(
                each, items[place] if len(items) == len(target.elts) else apply("item", value, number(place)), scope
            )
    else:  # a part of something, as in `state.row = ...`
        for name in (node.id for node in ast.walk(target) if isinstance(node, ast.Name)):
            scope.names[name] = apply(UNKNOWN, scope.names.get(name, _NOTHING), value)


def _numbers_a_tile(value: Sum) -> bool:
    """As `pid_m` does in a matmul that takes its tiles in groups. It is kept whole, as a program's number is."""
    is_all_program = all(any(alone(atom).names(PROGRAM) for atom in product) for product, _ in value.terms)
    is_split = any(atom.operation == "%" for atom in value.atoms)
    return is_all_program and is_split and len(value.terms) > 1 and not value.names(LANE)


def _either(one: Sum | None, other: Sum, tests: Sequence[Sum], flow: Dataflow, flag: str = "") -> Sum:
    """One of two values, by these tests. `flag` is the parameter that is the whole test, if one is."""
    if one is None or one == other:
        return other
    ones, others = operands_of(one, "tuple"), operands_of(other, "tuple")
    if ones and len(ones) == len(others):
        return apply("tuple", *(_either(*pair, tests, flow, flag) for pair in zip(ones, others, strict=True)))
    is_at_run_time = any(test.names(UNKNOWN) for test in tests)  # every load holds a link
    return apply(
        EITHER, one, other, *([apply(UNKNOWN, apply(DECISION, flow.link(*tests)))] if is_at_run_time else []), name=flag
    )


def _on_side(value: Sum, test: str, side: int) -> Sum:
    """What an earlier branch with the same test left, as in `if HAS_BIAS: bias += row` before a load from it."""
    is_decided = test and value.atom and (value.atom.operation, value.atom.name) == (EITHER, test)
    return operands_of(value, EITHER)[side] if is_decided else value


def _branch(statement: ast.If, scope: _Scope, depth: int) -> None:
    test, before = scope.value(statement.test), scope.conditions
    scope.flow.tests.append(test)
    sides = []
    flag = test.parameter or ""
    for place, (body, condition) in enumerate(((statement.body, test), (statement.orelse, scope.negated(test)))):
        names = {name: _on_side(value, flag, place) for name, value in scope.names.items()}
        side = replace(scope, names=names, conditions=(*before, condition))
        _run(body, side, depth)
        sides.append(side)
    taken, other = sides
    for name, value in (taken.names | other.names).items():
        scope.names[name] = _either(taken.names.get(name), value, [test], scope.flow, flag)
    if isinstance(statement.body[-1], ast.Return):
        scope.conditions = other.conditions
    elif any(isinstance(node, ast.Return) for node in ast.walk(statement)):
        scope.conditions = (*before, apply(UNKNOWN, test))


def _loop(loop: ast.For | ast.While, scope: _Scope, depth: int) -> None:
    assigned = Counter(
        node.id for node in ast.walk(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    counter, times = _counter(loop, scope, depth)
    stepped = dict(_stepped(statement, scope, assigned, times) for statement in loop.body)
    # For each name that a round may hand to the next: a link to what it is before the loop and after a round.
    carried = {name: scope.flow.link(scope.names[name]) for name in assigned if name in scope.names}
    for name, link in carried.items():
        scope.names[name] = stepped.get(name) or apply(EITHER, scope.names[name], apply(UNKNOWN, times, link))
    if isinstance(loop, ast.For):
        _assign(loop.target, counter, scope)
    _run(loop.body, scope, depth + 1)
    if isinstance(loop, ast.While):
        scope.flow.ranges.append(apply(UNKNOWN, scope.value(loop.test)))
    for name in (name for name in assigned if name in scope.names):
        if name in carried:
            scope.flow.links[carried[name].atoms[0]].append(scope.names[name])
        scope.names[name] = apply(EITHER, scope.names[name], *([carried[name]] if name in carried else []))


def _counter(loop: ast.For | ast.While, scope: _Scope, depth: int) -> tuple[Sum, Sum]:
    """The loop's variable, and how often the loop has run."""
    head = loop.iter if isinstance(loop, ast.For) else loop.test
    if not isinstance(head, ast.Call) or not ast.unparse(head.func).endswith("range") or not head.args:
        scope.flow.ranges.append(unknown := apply(UNKNOWN, apply(ROUND, scope.value(head))))
        return unknown, unknown
    given = [*head.args[:3], *(each.value for each in head.keywords if each.arg in ("arg2", "step"))]
    limits = [scope.value(argument) for argument in given]
    start, end, step = (ZERO, *limits, ONE) if len(limits) == 1 else (*limits, ONE)[:3]
    scope.flow.ranges += [start, end, step]
    if ast.unparse(head.func).endswith("static_range"):  # it is unrolled, and so must be short
        scope.flow.promises.append((ast.unparse(head), end))
    for program in (atom for atom in start.atoms if atom.operation == PROGRAM):
        # `range(pid, n, programs)`: together the programs run `range(0, n)`.
        unit = start.factor_of(program)
        programs = [each for each in map(alone, step.atoms) if each * unit == step]
        if start == alone(program) * unit and programs:
            scope.flow.strided_over[program.name] = programs[0]
            return apply(STEP, end, unit, name=str(depth)) * unit, apply(UNKNOWN, start)
    times = apply(STEP, end - start, step, name=str(depth))
    return start + times * step, times


def _stepped(statement: ast.stmt, scope: _Scope, assigned: Counter[str], times: Sum) -> tuple[str, Sum | None]:
    """A name that moves by the same amount in each round, as a pointer does, and its value when a round starts."""
    match statement:
        case ast.AugAssign(ast.Name(name), ast.Add(), step):
            pass
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(_, "advance"), [*_, step])):
            pass
        case _:
            return "", None
    varies = any(isinstance(node, ast.Name) and node.id in assigned for node in ast.walk(step))
    if varies or assigned[name] > 1 or name not in scope.names:
        return name, None
    old, by = scope.names[name], scope.value(step)
    return name, old + times * by if isinstance(statement, ast.AugAssign) else _advanced(old, by, times)
