"""From one entry to its cases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from specrun.model.case import Case, Resized
from specrun.model.location import Location
from specrun.model.record import fingerprint
from specrun.model.signals import SpecError
from specrun.model.sizes import Sizes
from specrun.spec.build.code import PythonFiles
from specrun.spec.build.family import AxisValues, Family
from specrun.spec.build.plan import Plan, make_plan
from specrun.spec.build.ranges import check_unlisted, plan_ranges
from specrun.spec.build.rules import label_mistake, tried_condition
from specrun.spec.build.tensors import is_result, output_mistake
from specrun.spec.jinja.rendering import Renderer
from specrun.spec.lint.generators import check_generators
from specrun.spec.lint.kernels import check_sources
from specrun.spec.lint.names import check_expressions
from specrun.spec.matrix.axes import Row
from specrun.spec.matrix.listing import listing
from specrun.spec.matrix.matrices import SHORTHANDS, Matrix
from specrun.spec.matrix.vary import Varied
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml.nodes import Map
from specrun.spec.yaml.writer import Block, yaml_text
from specrun.util.wording import closest

_CHECKS = ("expect", "assert", "raises", "ir", "resources")
_RULES = ("tolerance", "raises", "ir", "resources", "skip", "xfail", "waive")


@dataclass(slots=True, eq=False)  # not frozen, which would slow down collecting
class CaseRef:
    """A case that is known to be valid, and is put together only when asked for."""

    name: str
    axes: AxisValues
    _plan: Plan = field(repr=False)
    _origin: "_Origin" = field(repr=False)
    _rows: tuple[Row, ...] = field(repr=False)

    @property
    def entry(self) -> str:
        return self._plan.entry

    @property
    def marks(self) -> tuple[str, ...]:
        return self._plan.marks

    @property
    def at(self) -> Location:
        return self._plan.at

    @property
    def backend(self) -> str:
        return self._plan.backend(self.axes)

    def build(self) -> Case:
        return self._plan.build(self.name, self.axes)

    @property
    def varies(self) -> bool:
        return self._plan.vary is not None

    @property
    def source(self) -> "Entry":
        return self._origin.entry

    def alone(self, axes: Mapping[str, object]) -> Matrix:
        """A matrix of just this case, with other values for some of its axes."""
        return self._origin.matrix.only(self._rows, axes)

    def resize(self, sizes: Sizes) -> Resized:
        """The entry is rendered and checked anew, since anything in it may read a size. `exclude` is not applied."""
        entry, matrix, problems = self.source, self.alone(sizes), Problems()
        [(axes, labels, _)] = matrix.expand()
        renderer = self._origin.renderer.with_fresh_budget()
        family = Family(entry.at, entry.name, tuple(matrix.names), entry.axes, [axes], renderer, problems)
        with problems.ending():
            plan = _checked_plan(replace(entry, matrices=[matrix]), family, matrix.hidden, self._origin.files)
        for problem in problems.sorted():
            raise SpecError(problem.message, problem.at)
        keys = listing(matrix, sizes, entry.keys).items()
        lines = [yaml_text(Block({key: value})).strip() for key, value in keys]
        return Resized(plan.build(_case_name(entry, labels), axes), " and ".join(lines))


@dataclass(frozen=True)
class Entry:
    name: str
    written: Map
    keys: Map  # merged with the defaults and the template
    matrices: Sequence[Matrix]
    vary: Mapping[str, Varied]
    unlisted: tuple[str, ...]  # axes that only `vary` gives
    is_problem: bool = False  # a candidate supplies what its call uses and its setup lacks

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(name for matrix in self.matrices for name in matrix.names))

    @property
    def at(self) -> Location:
        return self.written.at


@dataclass(frozen=True)
class _Origin:
    """What the cases of one matrix were made from."""

    entry: Entry
    matrix: Matrix
    renderer: Renderer
    files: PythonFiles


@dataclass(slots=True)
class _Candidate:
    name: str
    axes: AxisValues
    rows: tuple[Row, ...]
    matrix: Matrix


def expand_entry(entry: Entry, renderer: Renderer, files: PythonFiles, problems: Problems) -> list[CaseRef]:
    """The cases mean nothing if a problem was found."""
    _check_keys(entry, problems)
    entry_axes = entry.axes
    families: dict[tuple[tuple[str, ...], frozenset[str]], Family] = {}
    candidates = []
    for matrix in entry.matrices:
        names = tuple(matrix.names)
        family = Family(entry.at, entry.name, names, entry_axes, [], renderer, problems)
        found = _candidates(entry, matrix, family)
        family = families.setdefault((names, matrix.hidden), family.with_cases([]))
        family.cases += [candidate.axes for candidate in found]
        candidates.append((found, (names, matrix.hidden), _Origin(entry, matrix, renderer, files)))
    if not any(family.cases for family in families.values()):
        raise Invalid(entry.keys.key_at["exclude"], f"'exclude' leaves entry '{entry.name}' no cases")
    plans = {key: _checked_plan(entry, family, key[1], files) for key, family in families.items() if family.cases}
    seen: dict[str, _Candidate] = {}
    return [
        CaseRef(candidate.name, candidate.axes, plans[key], origin, candidate.rows)
        for found, key, origin in candidates
        for candidate in found
        if _is_new(candidate, seen)
    ]


def _case_name(entry: Entry, labels: str) -> str:
    return f"{entry.name}[{labels}]" if labels else entry.name


def _candidates(entry: Entry, matrix: Matrix, family: Family) -> list[_Candidate]:
    found = [_Candidate(_case_name(entry, labels), axes, rows, matrix) for axes, labels, rows in matrix.expand()]
    for written in entry.keys.scalars("exclude"):
        if not found:
            break
        excluded = tried_condition(family.with_cases([one.axes for one in found]), written, sees_target=False)
        found = found if excluded.failed else [one for one in found if not excluded(one.axes)]
    return found


def _is_new(candidate: _Candidate, seen: dict[str, _Candidate]) -> bool:
    """Matrices may overlap, as their cases are a union. Any other repeated id is a mistake."""
    first = seen.setdefault(candidate.name, candidate)
    if first is candidate:
        return True
    if first.matrix is not candidate.matrix and _same_values(first.axes, candidate.axes):
        return False
    differing = (row for row in candidate.rows if not any(row is other for other in first.rows))
    at = next(differing, candidate.rows[0]).at
    same = _same_values(first.axes, candidate.axes)
    hint = "this value is listed twice" if same else "name the values with a mapping of label to value"
    raise Invalid(at, f"two cases have the id '{candidate.name}'; {hint}")


def _same_values(first: AxisValues, second: AxisValues) -> bool:
    return first.keys() == second.keys() and all(fingerprint(first[key]) == fingerprint(second[key]) for key in first)


def _checked_plan(entry: Entry, family: Family, hidden: frozenset[str], files: PythonFiles) -> Plan:
    keys = entry.keys
    plan = make_plan(family, keys, entry.written, files)
    declared = [name for name in keys.map("tensors").items if not (plan.call and is_result(name))]
    check_expressions(family, plan, declared, entry.is_problem)
    check_generators(family, plan)
    check_sources(family, plan, keys)
    _check_outputs(entry, family)
    if not entry.vary.keys().isdisjoint(family.names):
        plan.vary = plan_ranges(family, entry.vary, keys)
        check_unlisted(family, plan, entry.vary, entry.unlisted)
    inherited = hidden.difference(entry.unlisted)
    plan.unread_axes = tuple(name for name in family.names if name not in family.read and name not in inherited)
    for key in (key for matrix in entry.matrices for key in matrix.keys):
        for name in SHORTHANDS.keys() & {*key.names} & {*plan.unread_axes}:
            family.report(key.at, f"nothing reads the axis '{name}'; inside 'matrix' it is called '{SHORTHANDS[name]}'")
    return plan


def _check_keys(entry: Entry, problems: Problems) -> None:
    keys = entry.keys
    if not keys.get("kernel") and not keys.get("call"):
        raise Invalid(entry.at, f"entry '{entry.name}' has nothing to test; give it 'template', 'kernel' or 'call'")
    if not any(keys.map(key).items or keys.scalars(key) or (key != "expect" and keys.maps(key)) for key in _CHECKS):
        problems.add(entry.at, f"entry '{entry.name}' cannot fail; give it 'expect', 'assert', 'raises' or 'ir'")
    # Not the inherited ones: those may be meant for another entry, where such text is a value.
    own = entry.written
    whens = [when for key in _RULES for rule in own.maps(key) for when in rule.scalars("when")]
    if conditions := [*own.scalars("exclude"), *whens]:
        labels = _mere_labels(entry.matrices)
        for written in conditions:
            if mistake := label_mistake(written, labels):
                problems.add(written.locate(), mistake)


def _mere_labels(matrices: Sequence[Matrix]) -> dict[str, set[str]]:
    """For each axis, what ids show of it that none of its values equals."""
    labels: dict[str, set[str]] = defaultdict(set)
    texts: dict[str, set[str]] = defaultdict(set)
    for key in {id(key): key for matrix in matrices for key in matrix.keys}.values():
        for row in key.rows:
            for name, cell in zip(key.names, row.cells, strict=True):
                labels[name].add(row.label or cell.label)
                if isinstance(cell.value, str):
                    texts[name].add(str(cell.value))
                if row.label and row.label == cell.value:  # a dtype equals its aliases
                    texts[name].add(row.label)
    return {name: shown - texts[name] for name, shown in labels.items()}


def _check_outputs(entry: Entry, family: Family) -> None:
    keys, expect = entry.keys, entry.keys.map("expect")
    for output in expect.items:
        if mistake := output_mistake(output, keys):
            family.report(expect.key_at[output], mistake)
    for written in (output for rule in keys.maps("tolerance") for output in rule.scalars("output")):
        output = written.text.replace('"', "'")
        mistake = output_mistake(output, keys)
        if not mistake and output in keys.map("tensors").items and output not in expect.items and not is_result(output):
            mistake = f"'{output}' is not in expect, so no tolerance applies to it"
        # An inherited rule may be meant for an output that only other entries have.
        if mistake and (
            entry.written.get("tolerance") or (closest(output, expect.items, 0.9) and "unknown" in mistake)
        ):
            family.report(written.at, mistake)
