"""What a child process does for one neighbour of a spec's case."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from specrun.backends.kernel_code import flow_of
from specrun.backends.launched import plain_function
from specrun.dataflow.sums import BELOW_ZERO, LANE, LOAD, PARAMETER, PROGRAM, ROUND, STEP
from specrun.engine.run import Run
from specrun.model.case import Case, Expression, Role
from specrun.model.outcome import Outcome
from specrun.search.explorer import Visit
from specrun.search.sightings import SOURCE, CaseSurvey, Sighting, Uses
from specrun.search.steps import is_tuning
from specrun.subjects.context import Context
from specrun.subjects.spec.freedom import reached_by
from specrun.subjects.spec.front import judge_case
from specrun.subjects.spec.subject import SpecSubject
from specrun.tools.explore.clues import ClueReader
from specrun.tools.explore.judging import VisitJudge, level_for, surveyed
from specrun.util.python import definition_of


def neighbour_outcome(visit: Visit, case: Case, context: Context) -> Outcome:
    case = replace(case, level=level_for(visit, context.settings.level))
    return VisitJudge(visit, partial(_described, visit)).outcome(partial(judge_case, case, context))


def _described(visit: Visit, subject: SpecSubject, seen: Sighting, first: Run | None) -> Sighting:
    case = subject.case
    told = {**seen.told, ("", SOURCE): frozenset([subject.scope.module.name])}
    seen = replace(seen, told=told, reference=tuple(each.text for each in case.expect.values()))
    if first is None:
        return seen
    seen = replace(seen, inexact=frozenset(_inexact(subject, seen, first)))
    return seen if visit.start else replace(seen, survey=survey_of(subject))


def _inexact(subject: SpecSubject, seen: Sighting, first: Run) -> Iterator[str]:
    case = subject.case
    tensors = {name: each.content for name, each in subject.tensors.items()}
    launched = {name: next(iter(values)) for (_, name), values in seen.told.items()}
    written = [case.grid, case.call, *(each.value for each in case.args), *(each.shape for each in case.tensors)]
    for expression in filter(None, written):
        nodes = list(ast.walk(ast.parse(expression.text.strip(), mode="eval")))
        meta = {each.arg: launched for each in nodes if isinstance(each, ast.arg)}  # of a grid that is a function
        for node in nodes:
            # Not `(n + BLOCK - 1) // BLOCK`, which rounds up.
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv) and not _is_a_sum(node.left):
                remainder = Expression(ast.unparse(ast.BinOp(node.left, ast.Mod(), node.right)), expression.at)
                with suppress(Exception):
                    if int(subject.scope.evaluate_as_is(remainder, meta, first.args, tensors)):
                        yield ast.unparse(node)
    if not case.call and (function := plain_function(subject.scope.module.kernel)):
        yield from _inexact_in_the_kernel(function, case, launched)


def _inexact_in_the_kernel(function: Any, case: Case, launched: dict[str, Any]) -> Iterator[str]:
    """Only of two sizes. To leave out the rest of a division by a block is a fault."""
    in_shapes = reached_by(case, [each.shape for each in case.tensors])
    sizes = {name: value for name, value in launched.items() if name in in_shapes and not is_tuning(name)}
    for node in ast.walk(definition_of(function) or ast.Pass()):
        match node:
            case ast.BinOp(ast.Name(whole), ast.FloorDiv(), ast.Name(part)):
                if type(sizes.get(whole)) is type(sizes.get(part)) is int and sizes[whole] % (sizes[part] or 1):
                    yield ast.unparse(node)


def _is_a_sum(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)


def survey_of(subject: SpecSubject) -> CaseSurvey:
    case, module = subject.case, subject.scope.module
    scalars = dict(case.axes)
    for argument in case.args:
        with suppress(ValueError, SyntaxError):
            if len(argument.names) == 1 and argument.names[0] not in (*case.axes, *subject.tensors):
                scalars[argument.names[0]] = ast.literal_eval(argument.value.text.strip())
    reader = ClueReader(subject.tensors, scalars)
    reader.read_args(((each.names[0], each.value.text) for each in case.args if len(each.names) == 1), module.names)
    references = (each.text for each in case.expect.values())
    reader.read_both(case.call.text if case.call else None, references, module.names | module.supplied)
    function = None if case.call else plain_function(module.kernel)
    if function:
        reader.read_launch(module.kernel)
    outputs = (
        [] if case.call else [each for each in case.tensors if each.role is Role.OUT and each.layout.at == each.at]
    )
    survey = surveyed(subject, reader.clues, scalars)
    return replace(
        survey,
        in_shapes=frozenset(reached_by(case, [each.shape for each in case.tensors])),
        in_reference=frozenset(reached_by(case, [*case.expect.values(), *case.masks.values()])),
        in_call=frozenset(_given(case)),
        open_layouts=survey.open_layouts | {each.name for each in outputs},
        uses=_uses(function) if function else Uses(),
    )


def _given(case: Case) -> set[str]:
    """To the call itself, and not only by way of a tensor's values."""
    return reached_by(replace(case, tensors=()), [case.call])


def _uses(function: Any) -> Uses:
    flow = flow_of(function)
    parts = flow.behind([each for access in flow.every_access.values() for each in (access.given, *access.conditions)])
    lanes = {name for atom in parts if atom.operation == LANE for name in atom.operands[0].names(PARAMETER)}
    masks: set[str] = set()
    one_block: set[str] = set()
    conditions = [each for access in flow.every_access.values() for each in access.conditions]
    for side in (atom.operands[0] for atom in flow.behind(conditions, [LOAD]) if atom.operation == BELOW_ZERO):
        operations = {atom.operation for atom in flow.behind([side])}
        if LANE in operations:
            masks |= side.names(PARAMETER) - lanes
            if operations.isdisjoint((PROGRAM, STEP, ROUND, LOAD)):
                one_block |= side.names(PARAMETER) - lanes
    loops = {atom.name for atom in flow.behind(flow.ranges) if atom.operation == PARAMETER}
    strides = {each.pointer: frozenset(flow.multipliers(each.pointer)) for each in flow.accesses}
    return Uses(frozenset(masks), frozenset(one_block), frozenset(loops), frozenset(lanes), strides)
