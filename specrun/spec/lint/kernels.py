"""What reading tells of an entry's source: unknown globals, a missing kernel, parameters that nothing binds."""

from collections.abc import Collection

from specrun.model.backends import BUILT_IN, Ability
from specrun.spec.build.code import Piece
from specrun.spec.build.family import AxisValues, Family
from specrun.spec.build.plan import Plan
from specrun.spec.build.syntax import Function, find_name
from specrun.spec.lint.names import module_reads, module_scope
from specrun.spec.yaml.nodes import Map
from specrun.util.wording import closest, did_you_mean


def check_sources(family: Family, plan: Plan, keys: Map) -> None:
    reads = module_reads(plan)
    if reads is None:
        return
    before = family.problems.count
    for axes in family.samples(reads):
        scope = module_scope(plan, axes)
        # A name that is missing may be the very mistake that the entry expects.
        if scope is not None and not plan.raises and not plan.xfail:
            for table in plan.pieces:
                _check_globals(family, table(axes), scope, {name: axes[name] for name in table.reads})
        if plan.kernel:
            _check_kernel(family, plan, keys, axes, scope)
        if family.problems.count > before:
            return


def _check_globals(family: Family, piece: Piece, scope: set[str], axes: AxisValues) -> None:
    if not piece.source or piece.source.file or not piece.outline:
        return
    for name in sorted(piece.outline.reads - scope):
        at = piece.locate(*find_name(piece.source.text, name))
        if name in family.entry_axes:
            hint = f"; source sees an axis as {{{{ {name} }}}}, or as a parameter of the kernel"
        else:
            parameters = [parameter[0] for function in piece.outline.functions for parameter in function.parameters]
            hint = did_you_mean(name, [*scope, *parameters, *_assigned(piece.source.text)])
        family.report(at, f"unknown name '{name}'{hint}", axes)


def _assigned(source: str) -> list[str]:
    targets = (line.partition(" = ")[0] for line in source.split("\n") if " = " in line)
    return [name.strip() for target in targets for name in target.split(",") if name.strip().isidentifier()]


def _check_kernel(family: Family, plan: Plan, keys: Map, axes: AxisValues, scope: Collection[str] | None) -> None:
    piece = plan.kernel(axes) if plan.kernel else None
    if not piece or not (kernel := piece.kernel):
        return
    if kernel.name and not (kernel.file or kernel.module) and scope is not None and kernel.name not in scope:
        hint = did_you_mean(kernel.name, scope) or "; write module:name or file.py:name"
        family.report(kernel.at, f"setup does not define the kernel '{kernel.name}'{hint}")
    backend = BUILT_IN.get(plan.backend(axes) or "")  # a third party's is not loaded to validate a spec
    if plan.call or not (backend and Ability.PLAIN_JIT in backend.abilities and piece.outline):
        return
    if piece.source and piece.outline.only_functions and not any(one.decorators for one in piece.outline.functions):
        family.report(kernel.at, "the source defines no kernel; a kernel is a function under @triton.jit")
    elif (function := piece.launched) and function.is_plain_kernel and not plan.raises and not plan.xfail:
        _check_parameters(family, plan, keys, piece, function)


def _check_parameters(family: Family, plan: Plan, keys: Map, piece: Piece, function: Function) -> None:
    args = [name for names, _ in plan.args for name in names]
    bound = {*args, *keys.map("tensors").items, *family.names}
    spare = bound.difference(parameter[0] for parameter in function.parameters)
    for name, has_default, line, offset in function.parameters:
        if name in bound:
            continue
        if not has_default:
            match = closest(name, spare, 0.6) or closest(name.removesuffix("_ptr") + " ", spare, 0.6)
            hint = f"is '{match}' meant for it?" if match else "give an arg, a tensor or an axis of that name"
            family.report(
                piece.locate(line, offset), f"nothing binds the parameter '{name}' of {function.name}; {hint}"
            )
            continue
        # The default would stand in for an arg that is misspelt.
        typo = closest(name, spare.intersection(keys.map("args").items) - family.read, 0.8)
        if typo and not _is_parameter_anywhere(plan, typo):
            message = f"{function.name} has no parameter '{typo}'; did you mean '{name}'?"
            family.report(keys.map("args").key_at[typo], message)


def _is_parameter_anywhere(plan: Plan, name: str) -> bool:
    functions = (piece.launched for piece in plan.kernel or ())
    return any(parameter[0] == name for function in functions if function for parameter in function.parameters)
