"""Reads a kernel's body once, through both sides of each branch."""

import ast
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

from specrun.tools.scaffold.source.accesses import Reading
from specrun.tools.scaffold.source.expressions import NOTHING, Evaluator, advanced
from specrun.tools.scaffold.source.sums import (
    EITHER,
    LANE,
    ONE,
    PROGRAM,
    STEP,
    ZERO,
    Sum,
    alone,
    apply,
    number,
    operands_of,
    parameter,
)

_RETURNED = "return"  # a name that no variable can have


def arguments_of(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def defaults_of(function: ast.FunctionDef) -> dict[str, ast.expr]:
    positional = [*function.args.posonlyargs, *function.args.args]
    pairs = [
        *zip(reversed(positional), reversed(function.args.defaults), strict=False),
        *zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True),
    ]
    return {argument.arg: default for argument, default in pairs if default}


def is_constant(argument: ast.arg) -> bool:
    return argument.annotation is not None and "constexpr" in ast.unparse(argument.annotation)


def read_kernel(function: ast.FunctionDef, module: ast.Module) -> Reading:
    arguments, shared = arguments_of(function), _numbers(module)
    helpers = {
        node.name: partial(_inline, node, shared)
        for node in module.body
        if isinstance(node, ast.FunctionDef) and node.name != function.name
    }
    names = shared | {argument.arg: parameter(argument.arg) for argument in arguments}
    scope = Evaluator(Reading(), names, helpers, [argument.arg for argument in arguments if not is_constant(argument)])
    _run(function.body, scope, depth=0)
    return scope.reading


def _numbers(module: ast.Module) -> dict[str, Sum]:
    """The whole numbers that the file names, as in `BLOCK = tl.constexpr(64)`."""
    found = {}
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                text = ast.unparse(value).rpartition("constexpr(")[2].removesuffix(")")
                with suppress(ValueError):
                    found[name] = number(int(text))
    return found


def _inline(
    function: ast.FunctionDef, shared: dict[str, Sum], caller: Evaluator, given: list[Sum], named: dict[str, Sum]
) -> Sum:
    names = shared | {name: caller.value(default) for name, default in defaults_of(function).items()} | named
    names |= dict(zip((argument.arg for argument in arguments_of(function)), given, strict=False))
    helpers = {name: helper for name, helper in caller.helpers.items() if name != function.name}
    scope = replace(caller, names=names, helpers=helpers)
    _run(function.body, scope, depth=function.lineno * 100)  # so that its loops differ from its caller's
    return scope.names.get(_RETURNED, NOTHING)


def _run(body: list[ast.stmt], scope: Evaluator, depth: int) -> None:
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
                scope.names[_RETURNED] = _either(scope.names.get(_RETURNED), scope.value(value))
            case ast.Assert(test):
                scope.reading.promises.append((ast.unparse(statement), scope.value(test)))
            case ast.If():
                _branch(statement, scope, depth)
            case ast.For() | ast.While():
                _loop(statement, scope, depth)
            case ast.With():
                _run(statement.body, scope, depth)
            case ast.Expr(value):
                scope.value(value)


def _assign(target: ast.expr, value: Sum, scope: Evaluator) -> None:
    if isinstance(target, ast.Name):
        scope.names[target.id] = apply("tile", value) if _numbers_a_tile(value) else value
    elif isinstance(target, ast.Tuple | ast.List):
        items = operands_of(value, "tuple")
        for place, each in enumerate(target.elts):
            _assign(
                each, items[place] if len(items) == len(target.elts) else apply("item", value, number(place)), scope
            )


def _numbers_a_tile(value: Sum) -> bool:
    """As `pid_m` does in a matmul that takes its tiles in groups. It is kept whole, as a program's number is."""
    is_all_program = all(any(alone(atom).names(PROGRAM) for atom in product) for product, _ in value.terms)
    is_split = any(atom.operation == "%" for atom in value.atoms)
    return is_all_program and is_split and len(value.terms) > 1 and not value.names(LANE)


def _either(one: Sum | None, other: Sum, test: str = "") -> Sum:
    return other if one is None or one == other else apply(EITHER, one, other, name=test)


def _on_side(value: Sum, test: str, side: int) -> Sum:
    """What an earlier branch with the same test left, as in `if HAS_BIAS: bias += row` before a load from it."""
    is_decided = test and value.atom and (value.atom.operation, value.atom.name) == (EITHER, test)
    return operands_of(value, EITHER)[side] if is_decided else value


def _branch(statement: ast.If, scope: Evaluator, depth: int) -> None:
    test, before = scope.value(statement.test), scope.conditions
    scope.reading.tests.append(test)
    sides = []
    flag = test.parameter or ""
    for place, (body, condition) in enumerate(((statement.body, test), (statement.orelse, scope.negated(test)))):
        names = {name: _on_side(value, flag, place) for name, value in scope.names.items()}
        side = replace(scope, names=names, conditions=(*before, condition))
        _run(body, side, depth)
        sides.append(side)
    taken, other = sides
    for name, value in (taken.names | other.names).items():
        scope.names[name] = _either(taken.names.get(name), value, flag)
    if isinstance(statement.body[-1], ast.Return):
        scope.conditions = other.conditions
    elif any(isinstance(node, ast.Return) for node in ast.walk(statement)):
        scope.conditions = (*before, apply("unknown", test))


def _loop(loop: ast.For | ast.While, scope: Evaluator, depth: int) -> None:
    assigned = Counter(
        node.id for node in ast.walk(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    counter, times = _counter(loop, scope, depth)
    stepped = dict(_stepped(statement, scope, assigned, times) for statement in loop.body)
    for name in assigned.keys() & scope.names.keys():
        scope.names[name] = stepped.get(name) or apply(EITHER, scope.names[name], apply("unknown", times))
    if isinstance(loop, ast.For):
        _assign(loop.target, counter, scope)
    _run(loop.body, scope, depth + 1)
    for name in assigned.keys() & scope.names.keys():
        scope.names[name] = apply(EITHER, scope.names[name])


def _counter(loop: ast.For | ast.While, scope: Evaluator, depth: int) -> tuple[Sum, Sum]:
    """The loop's variable, and how often the loop has run."""
    head = loop.iter if isinstance(loop, ast.For) else loop.test
    if not isinstance(head, ast.Call) or not ast.unparse(head.func).endswith("range") or not head.args:
        scope.reading.ranges.append(unknown := apply("unknown", scope.value(head)))
        return unknown, unknown
    limits = [scope.value(argument) for argument in head.args[:3]]
    start, end, step = (ZERO, *limits, ONE) if len(limits) == 1 else (*limits, ONE)[:3]
    scope.reading.ranges += [start, end, step]
    if ast.unparse(head.func).endswith("static_range"):  # it is unrolled, and so must be short
        scope.reading.promises.append((ast.unparse(head), end))
    for program in (atom for atom in start.atoms if atom.operation == PROGRAM):
        # `range(pid, n, programs)`: together the programs run `range(0, n)`.
        unit = start.factor_of(program)
        programs = [each for each in map(alone, step.atoms) if each * unit == step]
        if start == alone(program) * unit and programs:
            scope.reading.strided_over[program.name] = programs[0]
            return apply(STEP, end, unit, name=str(depth)) * unit, apply("unknown", start)
    times = apply(STEP, end - start, step, name=str(depth))
    return start + times * step, times


def _stepped(statement: ast.stmt, scope: Evaluator, assigned: Counter[str], times: Sum) -> tuple[str, Sum | None]:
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
    return name, old + times * by if isinstance(statement, ast.AugAssign) else advanced(old, by, times)
