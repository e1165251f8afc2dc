"""The steps that lead from a case to its neighbours. Each changes one thing, and any few can be taken together."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from specrun.conditions.domain import describe_sizes, moved
from specrun.model.case import OPTION_AXES, Case, TensorSpec
from specrun.model.change import Counting
from specrun.model.dtypes import DType
from specrun.model.exploring import Move
from specrun.model.sizes import SIZES_CHECK, Range, Workload
from specrun.search import plain
from specrun.search.neighbours import Neighbour, listed_sizes
from specrun.search.sightings import CaseSurvey, Sentinel
from specrun.util.python import free_names

BLOCK_NAME = re.compile(r"(?i:block|tile)|^B[A-Z]$")
_FLOAT_NAME = re.compile(r"^(sm_|softmax_)?scale$|cap$")
STEPS_PER_RANK = 2  # of one size
_ALSO_WAIVED_BY = {Move.SIZE: SIZES_CHECK, Move.LAYOUT: "layouts", Move.FAR: "layouts"}


@dataclass(frozen=True)
class Step:
    """Two steps are the same if their words are."""

    move: Move = field(compare=False)
    target: str = field(compare=False)  # what it changes; a path has one step for each
    words: str  # they follow "with": "N=65", "x in bfloat16"
    rank: int = field(compare=False)  # the likeliest to show a fault have 0
    change: Neighbour = field(default_factory=Neighbour, compare=False)
    name: str = field(default="", compare=False)  # of the axis, arg or tensor
    dimension: int | None = field(default=None, compare=False)
    old: Any = field(default=None, compare=False)
    new: Any = field(default=None, compare=False)
    is_stated: bool = field(default=False, compare=False)  # the spec says that the dimension has its listed size
    needs: "Step | None" = field(default=None, compare=False)  # without which it changes nothing
    control: Neighbour | None = field(default=None, compare=False)  # if that fails in its place, it is no finding
    is_control: bool = field(default=False, compare=False)
    counting: Counting | None = field(default=Counting.STEADY, compare=False)  # None: the reference's steps count too


Route = tuple[Step, ...]


def neighbour_at(case: Case, path: Iterable[Step]) -> Neighbour:
    found = Neighbour()
    for step in path:
        change = step.change
        if step.move is Move.SIZE and step.dimension is not None:
            sizes: Any = found.axes.get(step.name, case.axes[step.name])
            change = Neighbour({step.name: moved(sizes, step.dimension, step.new)})
        found = found.merged(change)
    return found


def described(path: Iterable[Step]) -> str:
    return ", ".join(step.words for step in path)


def waiving_names(path: Iterable[Step]) -> set[str]:
    """The names by which `waive` rules one of these steps out. Some are of other checks, which try the same inputs."""
    return {name for step in path for name in (step.move, _ALSO_WAIVED_BY.get(step.move, step.move))}


def size_ranges(case: Case, survey: CaseSurvey) -> list[Range]:
    """Not a block, unless it is a tensor's dimension too, nor a list of which more than the sizes is read."""
    others = [*(each.values for each in case.tensors), *(each.value for each in case.args)]
    read = {name for each in others if each for name in free_names(each.text)}
    dimensions = {text for each in case.tensors for text in dimensions_of(each, survey)}
    axes = {each.axis for each in case.vary}
    axes |= {name for name in survey.in_shapes if name in dimensions or not is_tuning(name)}
    return [
        each
        for each in listed_sizes(case)
        if each.axis in axes and each.high >= 0
        if each.dimension is None or each.axis == "shape" or each.axis not in read
    ]


def is_tuning(name: str) -> bool:
    return name in OPTION_AXES or bool(BLOCK_NAME.search(name))


def size_step(size: Range, new: int, rank: int = 0) -> Step:
    """`size` reaches up to the listed one, as `listed_sizes` gives it."""
    change = Neighbour({size.axis: new})
    return Step(Move.SIZE, size.name, f"{size.name}={new}", rank, change, size.axis, size.dimension, size.high, new)


def size_steps(case: Case, survey: CaseSurvey, seen: Workload) -> Iterator[Step]:
    blocks = seen.blocks | plain.literal_blocks(seen.constants)
    for size in size_ranges(case, survey):
        others = plain.sizes_near(size.high, blocks, survey.clues.thresholds)
        for place, new in enumerate(others):
            yield size_step(size, new, place // STEPS_PER_RANK if new else 3)


def argument_steps(case: Case, survey: CaseSurvey) -> Iterator[Step]:
    """Flags, modes and numbers that are no sizes; and what both the call and its reference could do without."""
    sizes = survey.in_shapes | {each.axis for each in case.vary}
    literals = survey.clues.literals
    for name, value in (*survey.scalars.items(), *survey.clues.defaults.items(), *literals.items()):
        if type(value) is int and (name in sizes or is_tuning(name)):
            continue
        for rank, new in enumerate(_other_values(name, value, survey)):
            if name in case.axes:
                change = Neighbour({name: new})
            elif name in survey.scalars:
                change = Neighbour(args={name: new})
            else:
                change = Neighbour(keywords={name: new}, literals={name: value} if name in literals else {})
            yield Step(Move.ARGUMENT, name, describe_sizes({name: new}), rank, change, name, old=value, new=new)
    for name in sorted(survey.clues.optional):
        yield Step(Move.ARGUMENT, name, f"{name}=None", 0, Neighbour(omitted=(name,)), name)


def _other_values(name: str, value: object, survey: CaseSurvey) -> Sequence[object]:
    if isinstance(value, bool):
        return [not value]
    if value is None:
        return _in_place_of_none(name, survey)
    if isinstance(value, DType) or not isinstance(value, int | float | str):
        return []
    kinds = (int, float) if isinstance(value, float) else (type(value),)
    named = sorted((each for each in survey.clues.sentinels if each.name == name), key=repr)
    compared: list[Any] = [each.value for each in named if type(each.value) in kinds and each.value != value]
    others = [each for each in compared if Sentinel(name, each, by_reference=True) in named]
    only_in_code = [each for each in compared if each not in others]
    if isinstance(value, str):
        # The `else` of a reference that tells modes apart stands for one more of them at most.
        tells_apart = any(each.by_reference for each in named)
        return list(dict.fromkeys([*others, *(() if tells_apart and len(only_in_code) > 1 else only_in_code)]))
    # Code often takes 0 or -1 for "none", which a reference that does not say so would compute with.
    may_be_zero = isinstance(value, float) and name not in survey.clues.divisors
    others += [each for each in only_in_code if each > 0 or (each == 0 and may_be_zero)]
    if isinstance(value, int):
        others += [each for each in plain.integers_near(value) if 0 < each <= 2 * abs(value) + 3]
    elif not 0 < abs(value) < plain.EPSILON:  # where a kernel adds its epsilon is mostly a convention
        others.insert(0, plain.floats_near(value)[0])
    return list(dict.fromkeys(map(type(value), others)))


def _in_place_of_none(name: str, survey: CaseSurvey) -> Sequence[object]:
    """A number, if its annotation or else its name asks for one."""
    types = set(re.findall(r"\w+", survey.clues.annotations.get(name, ""))) - {"typing", "Optional", "Union", "None"}
    if types == {"float"} or (not types and _FLOAT_NAME.search(name)):
        return [0.75]
    return [3] if (types == {"int"} and not is_tuning(name)) or (not types and "window" in name) else []


def dimensions_of(tensor: TensorSpec, survey: CaseSurvey) -> list[str]:
    """The text of each size in its shape; none if they cannot be told apart."""
    rank = len(survey.shapes[tensor.name])
    match ast.parse(tensor.shape.text.strip(), mode="eval").body:
        case ast.Tuple(items) | ast.List(items) if len(items) == rank:
            if not any(isinstance(item, ast.Starred) for item in items):
                return [ast.unparse(item) for item in items]
        case ast.Name("shape"):
            return [f"shape[{place}]" for place in range(rank)]
    return []


def with_needs(step: Step) -> Route:
    return (step.needs, replace(step, needs=None)) if step.needs else (step,)
