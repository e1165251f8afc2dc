"""The names that an entry's expressions use: each must be known where it stands."""

import ast
from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from specrun.conditions.comparisons import Group, axis_mistake, is_dtype_axis, target_mistake
from specrun.model.backends import BUILT_IN
from specrun.model.case import ASSERT_NAMES, EXPECT_NAMES, EXPRESSION_NAMES, LAYOUTS, MODULE_NAMES, Role
from specrun.model.dtypes import DTYPE_NAMES, DTYPES, GROUPS, DType
from specrun.model.generators import PACKERS, VALUES_NAMES
from specrun.model.target import TARGET_NAMES
from specrun.spec.build.expressions import Formula, Leaf
from specrun.spec.build.family import AxisValues, Family
from specrun.spec.build.plan import Plan
from specrun.spec.build.syntax import BUILTINS
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.util.wording import did_you_mean

_PREDEFINED = BUILTINS.union(MODULE_NAMES, EXPRESSION_NAMES, TARGET_NAMES, DTYPE_NAMES)
_SUGGESTED = (*MODULE_NAMES, *PACKERS, *DTYPES, *GROUPS, "True", "False", "None")
_ONLY_IN = {
    **dict.fromkeys(VALUES_NAMES, "a tensor's values"),
    **dict.fromkeys(EXPECT_NAMES, "expect"),
    **dict.fromkeys(ASSERT_NAMES, "assert"),
    **dict.fromkeys(set(EXPECT_NAMES) & set(ASSERT_NAMES), "expect and assert"),
    "result": "expect and assert, of an entry with a 'call'",
}


def module_scope(plan: Plan, axes: AxisValues) -> set[str] | None:
    """The names that the case's module holds, or None if they cannot be known."""
    backend = plan.backend(axes)
    names = {*MODULE_NAMES, *(BUILT_IN[backend].names if backend in BUILT_IN else ())}
    for piece in (table(axes) for table in plan.pieces):
        if piece.source and piece.outline:
            if piece.outline.is_open:
                return None
            names |= piece.outline.defines
        elif piece.kernel and piece.kernel.name and (piece.kernel.file or piece.kernel.module):
            names.update(piece.kernel.name.split("."))
    return names if backend in BUILT_IN else None


def module_reads(plan: Plan) -> list[str] | None:
    """The axes that the module depends on, or None if it has a problem already."""
    if plan.backend.failed or any(piece.failed for piece in plan.pieces):
        return None
    return [*plan.backend.reads, *(name for piece in plan.pieces for name in piece.reads)]


def check_expressions(family: Family, plan: Plan, declared: Collection[str], is_problem: bool) -> None:
    """`declared` names the entry's tensors, those with a problem too."""
    args = [name for names, _ in plan.args for name in names]
    own = {*declared, *args}
    for formula, visible, words in _scopes(plan, list(declared), args):
        for leaf in formula.leaves:
            if not (is_problem and formula is plan.call):
                _check_names(family, plan, leaf, {*visible, *family.entry_axes}, own, words)
            _check_equalities(family, plan, leaf, declared, own)
    _check_cycles(family, plan)
    _check_references(family, plan, args)


def _scopes(plan: Plan, tensors: list[str], args: list[str]) -> Iterator[tuple[Formula, list[str], Collection[str]]]:
    """Each expression, the spec's own names that it sees, and words that may stand in its place."""
    for tensor in plan.tensors:
        visible = [*(name for name in tensors if name != tensor.name), *args]
        for key, formula in tensor.fields.items():
            yield (
                formula,
                [*visible, *(VALUES_NAMES if key in ("values", "live") else ())],
                LAYOUTS if key == "layout" else (),
            )
    earlier: list[str] = []
    for names, formula in plan.args:
        yield formula, [*tensors, *earlier], ()
        earlier += names
    declared_results = [formula for result in plan.results.values() for formula in result.fields.values()]
    after_the_run = [name for name in EXPECT_NAMES if plan.call or name != "result"]
    launch = [formula for formula in (plan.call, plan.grid, plan.baseline, *plan.work.values()) if formula]
    for formulas, extra in (
        ([*launch, *plan.options.values(), *plan.tolerance_numbers, *declared_results], ()),
        (list(plan.expect.values()), after_the_run),
        (list(plan.masks.values()), [name for name in after_the_run if name != "cotangent"]),
        (plan.asserts, ASSERT_NAMES),
    ):
        yield from ((formula, [*tensors, *args, *extra], ()) for formula in formulas)


def _check_names(
    family: Family, plan: Plan, leaf: Leaf, visible: set[str], own: set[str], words: Collection[str]
) -> None:
    reads = module_reads(plan)
    doubtful = {name for parsed in leaf.parsed for name in parsed.names if name not in visible} - _PREDEFINED
    if reads is None or not doubtful:
        return

    def check(name: str, axes: AxisValues) -> bool:
        scope = module_scope(plan, axes)
        return scope is None or name in scope or name not in leaf.parsed(axes).names

    for name in sorted(doubtful):
        for axes in family.samples([*reads, *leaf.parsed.reads]):
            if not check(name, axes):
                choices = [*visible, *words, *(module_scope(plan, axes) or ()), *_SUGGESTED]
                shown = {axis: axes[axis] for axis in leaf.parsed.reads}
                family.report(leaf.locate(name), _unknown_name(name, own, choices), shown)
                break


def _unknown_name(name: str, own: set[str], choices: list[str]) -> str:
    if name == PLACEHOLDER:
        return f"fill in this {PLACEHOLDER}"
    if name in own:
        return f"'{name}' is not defined yet; an arg sees only the args above it, and a tensor not itself"
    if name in _ONLY_IN:
        return f"'{name}' is known only in {_ONLY_IN[name]}"
    return f"unknown name '{name}'{did_you_mean(name, choices)}"


def _check_equalities(family: Family, plan: Plan, leaf: Leaf, tensors: Collection[str], own: set[str]) -> None:
    defined = (
        {name for table in plan.pieces for piece in table if piece.outline for name in piece.outline.defines}
        if any(parsed.equalities for parsed in leaf.parsed)
        else set()
    )
    for subject, value in dict.fromkeys(pair for parsed in leaf.parsed for pair in parsed.equalities):
        is_axis = subject in family.entry_axes and subject not in own
        if (is_axis and is_dtype_axis(subject)) or subject in [f"{name}.dtype" for name in tensors]:
            mistake = _torch_dtype_mistake(subject, value)
        elif is_axis:
            mistake = axis_mistake(subject, value) or _quoted_dtype_mistake(family, subject, value)
        else:
            mistake = None if subject in own or subject in defined else target_mistake(subject, value)
        if mistake:
            family.report(leaf.written.locate(), mistake)


def _torch_dtype_mistake(subject: str, value: object) -> str | None:
    if isinstance(value, str) and (dtype := DType.parse(value)):
        return f"in an expression {subject} is a torch dtype, which never equals text; write torch.{dtype}"
    if isinstance(value, Group) or value in GROUPS:
        return (axis_mistake("dtype", value) or "").replace("write dtype", f"write {subject}")
    return axis_mistake("dtype", value)


def _quoted_dtype_mistake(family: Family, axis: str, value: object) -> str | None:
    if isinstance(value, str) and axis in family.names:
        held = (axes[axis] for axes in family.samples([axis]))
        if any(isinstance(one, DType) and one == value for one in held):
            return _torch_dtype_mistake(axis, value)
    return None


def _check_cycles(family: Family, plan: Plan) -> None:
    """A tensor may use any other tensor or arg, unless that one needs it."""
    tensors = {tensor.name: tensor for tensor in plan.tensors}
    needs = {name: _always_read(formula) for names, formula in plan.args for name in names if name not in tensors}
    needs |= {name: set().union(*map(_always_read, one.fields.values())) for name, one in tensors.items()}
    order = {name: index for index, name in enumerate(needs)}
    graph: Mapping[str, set[str]] = {
        # An arg that looks ahead has its own message, as has a tensor that reads itself.
        name: {
            other
            for other in needed.intersection(needs).difference(family.entry_axes, _PREDEFINED)
            if other != name and (name in tensors or other in tensors or order[other] < order[name])
        }
        for name, needed in needs.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        names = error.args[1][:0:-1]
        start = names.index(min(tensors.keys() & names, key=order.__getitem__))
        circle = [*names[start:], *names[: start + 1]]
        family.report(tensors[circle[0]].at, f"these need each other in a circle: {' needs '.join(circle)}")


def _always_read(formula: Formula) -> set[str]:
    variants = ([parsed.names for parsed in leaf.parsed] for leaf in formula.leaves if not leaf.parsed.failed)
    return {name for names in variants for name in frozenset.intersection(*names)}


def _check_references(family: Family, plan: Plan, args: list[str]) -> None:
    read = {name for formula in plan.expect.values() for name in formula.names}
    outs = [tensor for tensor in plan.tensors if tensor.role is Role.OUT]
    poisoned = {tensor.name for tensor in outs if not (tensor.may_be_in_place and tensor.name in read)}.difference(args)
    for leaf in (leaf for formula in (*plan.expect.values(), *plan.masks.values()) for leaf in formula.leaves):
        for text in {parsed.text for parsed in leaf.parsed if parsed.names & poisoned}:
            for name in poisoned.intersection(_operands(ast.parse(text.lstrip("*"), mode="eval").body)):
                hint = f"give it the role inout, or read after.{name}"
                family.report(leaf.locate(name), f"the reference reads '{name}', which starts poisoned; {hint}")


def _operands(root: ast.expr) -> Iterator[str]:
    """The names whose values plain arithmetic reads. Others may be read for their shape alone."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.BinOp | ast.UnaryOp):
            nodes += [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
