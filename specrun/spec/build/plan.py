"""All that the cases of a family need, rendered and ready to be put together."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from specrun.model.backends import BUILT_IN
from specrun.model.case import (
    Argument,
    Case,
    Expression,
    IrRule,
    Part,
    RaisesRule,
    ReasonRule,
    ResourcesRule,
    ToleranceRule,
    WaiveRule,
)
from specrun.model.change import Labels
from specrun.model.location import Location
from specrun.model.sizes import Range
from specrun.spec.build import rules
from specrun.spec.build.code import Piece, PythonFiles, kernel_piece, setup_piece
from specrun.spec.build.expressions import Formula, formula
from specrun.spec.build.family import AxisValues, Family, PerCase
from specrun.spec.build.tensors import ResultPlan, TensorPlan, no_mappings, plan_masks, plan_tensors, sizes
from specrun.spec.matrix.axes import split_names
from specrun.spec.matrix.labels import seed_of
from specrun.spec.problems import Invalid
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, to_data
from specrun.util.python import values_read
from specrun.util.wording import did_you_mean, shorten


@dataclass(kw_only=True)
class Plan:
    entry: str
    at: Location
    marks: tuple[str, ...]
    backend: PerCase[str]
    setups: list[PerCase[Piece]]
    kernel: PerCase[Piece] | None
    call: Formula | None
    tensors: list[TensorPlan]
    results: dict[str, ResultPlan]
    args: list[tuple[tuple[str, ...], Formula]]
    grid: Formula | None
    options: dict[str, Formula]
    env: dict[str, PerCase[str]]
    expect: dict[str, Formula]
    masks: dict[str, Formula]
    asserts: list[Formula]
    tolerance: list[Callable[[AxisValues], ToleranceRule]]
    tolerance_numbers: list[Formula]
    raises: list[Callable[[AxisValues], RaisesRule]]
    ir: list[Callable[[AxisValues], IrRule]]
    resources: tuple[ResourcesRule, ...]
    baseline: Formula | None
    work: dict[tuple[str, str], Formula]
    skip: list[Callable[[AxisValues], ReasonRule]]
    xfail: list[Callable[[AxisValues], ReasonRule]]
    waive: list[Callable[[AxisValues], WaiveRule]]
    upcast: bool
    guard_allocations: bool
    timeout: float
    config: str | None
    vary: PerCase[tuple[Range, ...]] | None = None
    unread_axes: tuple[str, ...] = ()

    @property
    def pieces(self) -> list[PerCase[Piece]]:
        return [*self.setups, self.kernel] if self.kernel else self.setups

    def build(self, name: str, axes: AxisValues) -> Case:
        kernel = self.kernel(axes).kernel if self.kernel else None
        args = tuple([Argument(names, value(axes)) for names, value in self.args])
        expect = {output: value(axes) for output, value in self.expect.items()}
        read = _old_values_read(expect.values(), args, self.tensors)
        return Case(
            name=name,
            entry=self.entry,
            at=self.at,
            axes=dict(axes),
            seed=seed_of(name),
            unread_axes=self.unread_axes,
            backend=self.backend(axes),
            sources=tuple([source for piece in self.pieces if (source := piece(axes).traced)]),
            kernel=None if self.call and kernel and kernel.name is None else kernel,
            call=self.call(axes) if self.call else None,
            tensors=tuple([tensor(axes, read) for tensor in self.tensors]),
            results={output: result(axes) for output, result in self.results.items()},
            args=args,
            grid=self.grid(axes) if self.grid else None,
            options={option: value(axes) for option, value in self.options.items()},
            env={variable: value(axes) for variable, value in self.env.items()},
            expect=expect,
            masks={output: mask(axes) for output, mask in self.masks.items()},
            upcast=self.upcast,
            asserts=tuple([check(axes) for check in self.asserts]),
            tolerance=tuple([rule(axes) for rule in self.tolerance]),
            raises=tuple([rule(axes) for rule in self.raises]),
            ir=tuple([rule(axes) for rule in self.ir]),
            resources=self.resources,
            baseline=self.baseline(axes) if self.baseline else None,
            work={key: amount(axes) for key, amount in self.work.items()},
            skip=tuple([rule(axes) for rule in self.skip]),
            xfail=tuple([rule(axes) for rule in self.xfail]),
            waive=tuple([rule(axes) for rule in self.waive]),
            vary=self.vary(axes) if self.vary else (),
            configs=_labels(self.config),
            guard_allocations=self.guard_allocations,
            timeout=self.timeout,
        )


def _old_values_read(expect: Iterable[Expression], args: Sequence[Argument], tensors: list[TensorPlan]) -> set[str]:
    """By the references, themselves or through args. An arg that is named like a tensor means nothing to them."""
    read = {name for each in expect for name in values_read(each.text)}
    for argument in reversed(args):
        if any(name in read and all(name != tensor.name for tensor in tensors) for name in argument.names):
            read |= values_read(argument.value.text)
    return read


def make_plan(family: Family, keys: Map, own_keys: Map, files: PythonFiles) -> Plan:
    """`keys` are the entry's, merged; its `kernel` is the template's source unless it gives another."""
    tensors, results = plan_tensors(family, keys)
    is_inherited = not own_keys.get("tolerance")
    tolerance = [rules.tolerance_rule(family, rule, is_inherited=is_inherited) for rule in keys.maps("tolerance")]
    kernel, call, grid = keys.scalar("kernel"), keys.get("call"), keys.get("grid")
    return Plan(
        entry=family.entry_name,
        at=family.entry_at,
        marks=_marks(keys),
        backend=_backend(family, keys),
        setups=[setup_piece(family, setup, files) for setup in keys.scalars("setup")],
        kernel=kernel_piece(family, kernel, files) if kernel else None,
        call=formula(family, call, "the call") if call else None,
        tensors=tensors,
        results=results,
        args=_args(family, keys.map("args")),
        grid=_grid(family, grid) if grid else None,
        options={name: formula(family, node, f"option '{name}'") for name, node in keys.map("options").items.items()},
        env=_env(family, keys.map("env")),
        expect=_references(family, keys.map("expect")),
        masks=plan_masks(family, keys, tensors),
        asserts=[formula(family, node, "the assert") for node in keys.scalars("assert")],
        tolerance=[rule for rule, _ in tolerance],
        tolerance_numbers=[number for _, numbers in tolerance for number in numbers],
        raises=[rules.raises_rule(family, rule) for rule in keys.maps("raises")],
        ir=[rules.ir_rule(family, rule) for rule in keys.maps("ir")],
        resources=tuple(rules.resources_rule(family, rule) for rule in keys.maps("resources")),
        baseline=formula(family, baseline, "the baseline") if (baseline := keys.get("baseline")) else None,
        work=_work(family, keys),
        skip=[rules.reason_rule(family, rule) for rule in keys.maps("skip")],
        xfail=[rules.reason_rule(family, rule) for rule in keys.maps("xfail")],
        waive=[rules.waive_rule(family, rule) for rule in keys.maps("waive")],
        upcast=keys.flag("upcast", True),
        guard_allocations=keys.flag("guard_allocations", True),
        timeout=_timeout(family, keys.scalar("timeout")),
        config=keys.text("config"),
    )


def _value(family: Family, written: Map, name: str, kind: str) -> Formula:
    what = f"{kind} '{shorten(name)}'"
    return formula(family, no_mappings(family, written.items[name], what), what)


def _references(family: Family, written: Map) -> dict[str, Formula]:
    references: dict[str, Formula] = {}
    wholes: dict[Node, Formula] = {}  # made once, or each problem would be reported for each part
    for name, node in written.items.items():
        if name not in written.parts:
            references[name] = _value(family, written, name, "the reference for")
            continue
        index, count = written.parts[name]
        if node not in wholes:
            wholes[node] = _value(family, written, name, "the reference for")
            if isinstance(node, List) and len(node.items) != count and "*" not in str(to_data(node)):
                family.report(node.at, f"{len(node.items)} references for {count} outputs")
        table = wholes[node].table
        parts = {
            key: Part(f"[*({each.text})][{index}]", each.at, each, index, count) for key, each in table.values.items()
        }
        references[name] = Formula(PerCase(table.reads, parts), wholes[node].leaves)
    return references


def _grid(family: Family, written: Node) -> Formula:
    if isinstance(written, List) and not 1 <= len(written.items) <= 3:
        family.report(written.at, f"a grid has one to three sizes, not {len(written.items)}")
    return formula(family, sizes(family, written, "the grid"), "the grid")


def _work(family: Family, keys: Map) -> dict[tuple[str, str], Formula]:
    """A lone expression is that of the forward pass."""
    work: dict[tuple[str, str], Formula] = {}
    for key in ("bytes", "flops"):
        if written := keys.get(key):
            passes = written.items if isinstance(written, Map) else {"forward": written}
            work |= {(key, name): formula(family, node, f"'{key}'") for name, node in passes.items()}
    return work


def _args(family: Family, written: Map) -> list[tuple[tuple[str, ...], Formula]]:
    args = []
    for key in written.items:
        with family.problems.catching():
            args.append((split_names(key, written.key_at[key], "an arg"), _value(family, written, key, "arg")))
    return args


def _env(family: Family, written: Map) -> dict[str, PerCase[str]]:
    for name, at in written.key_at.items():
        if not name or "=" in name or "\0" in name + (written.text(name) or ""):
            family.report(at, f"'{shorten(name)}' cannot be set in the environment; write NAME: value")
    return {name: family.text(node, str) for name, node in written.items.items() if isinstance(node, Scalar)}


def _timeout(family: Family, written: Scalar | None) -> float:
    if written is None or not isinstance(written.value, int | float):
        return Case.timeout
    if not written.value > 0:  # NaN passes the schema's bounds
        family.report(written.at, f"'timeout' must be a number of seconds, not {written.text}")
    return float(written.value)


def _marks(keys: Map) -> tuple[str, ...]:
    for mark in keys.scalars("marks"):
        if mark.text == "skipif":
            message = "a mark takes no condition, so skipif would always skip; write skip: {when: ..., reason: ...}"
            raise Invalid(mark.at, message)
    return tuple(dict.fromkeys(mark.text for mark in keys.scalars("marks")))


def _backend(family: Family, keys: Map) -> PerCase[str]:
    if written := keys.scalar("backend"):
        return family.text(written, lambda name: _known_backend(name.strip(), written.at))
    family.read.add("backend")
    return family.table(["backend"], lambda axes: _known_backend(str(axes.get("backend", "triton")), family.entry_at))


def _known_backend(name: str, at: Location) -> str:
    if name in BUILT_IN or name in _installed_backends():
        return name
    hint = did_you_mean(name, [*BUILT_IN, *_installed_backends()], or_list=True)
    raise Invalid(at, f"unknown backend '{shorten(name)}'{hint}")


def _installed_backends() -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group="specrun.backends").names - BUILT_IN.keys())


def _labels(config: str | None) -> Labels:
    """The key `config` names the configs of several kernels with `and` between them."""
    return tuple(re.split(r"(?<=\)) and (?=config )", config)) if config else ()
