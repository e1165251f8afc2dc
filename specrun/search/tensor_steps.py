"""The steps that change one tensor alone: a dimension, its dtype or its layout."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from specrun.model.case import Case, Role, TensorSpec
from specrun.model.dtypes import CODED, DType
from specrun.model.exploring import Move
from specrun.model.generators import structured_tensors
from specrun.search import plain
from specrun.search.neighbours import Neighbour
from specrun.search.sightings import CaseSurvey
from specrun.search.steps import Step, dimensions_of, size_ranges, size_step
from specrun.util.python import free_names

GROWTH = 2  # an even size stays even
FEWEST_FAR_ROWS = 3
MOST_PAIRED = 4  # of dimensions that share a size


def _fields(names: Iterable[str], key: str, value: object) -> Neighbour:
    return Neighbour(tensors={name: {key: value} for name in names})


def shape_steps(case: Case, survey: CaseSurvey) -> Iterator[Step]:
    """A literal is no axis, and torch may broadcast a dimension of 1, which does not say that the kernel can."""
    written = {tensor.name: dimensions_of(tensor, survey) for tensor in case.tensors}
    sharing: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for tensor in case.tensors:
        for place, text in enumerate(written[tensor.name]):
            if free_names(text) and survey.shapes[tensor.name][place] > 1 and text not in survey.in_call:
                sharing[text].append((tensor.name, place))
    fixed = {name for name in structured_tensors(case) if len(written[name]) == 1}  # such as the starts of sequences
    fixed |= {each.name for each in case.tensors if each.role is Role.OUT or not _form_is_passed(case, survey, each)}
    for text, places in sharing.items():
        for rank, group in _groups(places, is_axis=text.isidentifier() or text.startswith("shape[")):
            if fixed.isdisjoint(name for name, _ in group):
                yield _grown(survey, written, group, rank, is_stated=len(places) > 1 or "*" in text)


def _groups(places: list[tuple[str, int]], *, is_axis: bool) -> Iterator[tuple[int, tuple[tuple[str, int], ...]]]:
    """Of the dimensions that have one size, each alone; then all but one, and each two."""
    if len(places) > 1 or not is_axis:
        yield from ((0 if len(places) == 1 else 1, (place,)) for place in places)
    counts = {len(places) - 1, 2} if len(places) <= MOST_PAIRED else {len(places) - 1}
    for count in sorted(count for count in counts if 1 < count < len(places)):
        yield from ((2, group) for group in combinations(places, count))


def _grown(
    survey: CaseSurvey, written: dict[str, list[str]], group: tuple[tuple[str, int], ...], rank: int, *, is_stated: bool
) -> Step:
    shapes = {name: list(written[name]) for name, _ in group}
    for name, place in group:
        text = written[name][place]
        is_plain = re.fullmatch(r"[\w\s+*\[\]-]+", text)
        shapes[name][place] = f"{text} + {GROWTH}" if is_plain else f"({text}) + {GROWTH}"
    change = Neighbour(tensors={name: {"shape": _listed(shapes[name])} for name in shapes})
    words = " and ".join(f"dimension {place} of {name}" for name, place in group) + f" longer by {GROWTH}"
    name, place = group[0]
    size = survey.shapes[name][place]
    return Step(Move.SHAPE, "a shape", words, rank, change, name, place, size, written[name][place], is_stated)


def _form_is_passed(case: Case, survey: CaseSurvey, tensor: TensorSpec) -> bool:
    """A kernel knows of a tensor's form only what its args say."""
    if case.call:
        return True
    reads = re.compile(rf"\b{tensor.name}\.(shape|size|stride)\b|\blen\({tensor.name}\)")
    return any(reads.search(each.value.text) for each in case.args) and not _sharers(case, survey, tensor.name)


def dtype_steps(case: Case, survey: CaseSurvey) -> Iterator[Step]:
    structured = structured_tensors(case)
    dtypes = {name: DType(dtype) for name, dtype in survey.dtypes.items()}
    for tensor in case.tensors:
        name, dtype = tensor.name, dtypes[tensor.name]
        alike = [each for each in dtypes if dtypes[each] == dtype]
        # Open integers fill their dtype, and may be bits. Stated ones are mostly indices, which fit either.
        is_index = tensor.values is not None and tensor.role is Role.IN
        can_change = len(alike) > 1 if dtype.is_floating_point else is_index
        if not can_change or name in structured or dtype in CODED or tensor.role is Role.SCRATCH:
            continue
        for place, other in enumerate(plain.dtypes_near(dtype)):
            control = _fields(alike, "dtype", str(other)) if dtype.is_floating_point else None
            change, rank = _fields([name], "dtype", str(other)), 3 * place + (tensor.role is Role.OUT)
            yield Step(Move.DTYPE, f"{name}.dtype", f"{name} in {other}", rank, change, name, control=control)


def layout_steps(case: Case, survey: CaseSurvey) -> Iterator[Step]:
    for tensor in case.tensors:
        name, shape = tensor.name, survey.shapes[tensor.name]
        if name not in survey.open_layouts or not math.prod(shape):
            continue
        passed = set(range(len(shape))) if case.call else _strides_passed(case, name, len(shape))
        names = [name, *([] if case.call else _sharers(case, survey, name))]
        last, long = len(shape) - 1, {place for place, size in enumerate(shape) if size > 1}
        # Each with the strides that it changes.
        layouts = {"strided": long, "padded": long - {last}}
        if long >= {last - 1, last}:
            layouts = {"transposed": {last - 1, last}, **layouts}
        fitting = [layout for layout, changed in layouts.items() if changed and changed <= passed]
        for rank, layout in enumerate(fitting):
            change = _fields(names, "layout", layout)
            yield Step(Move.LAYOUT, f"{name}.layout", f"{name} {layout}", rank, change, name)
        if len(shape) > 1 and long - {last} <= passed and passed:
            yield from _far(case, survey, tensor, names)
        if len(shape) > 2 and 0 in passed & long and (strides := _strides(tensor, survey)):
            change = _fields(names, "layout", _listed([f"2 * {strides[0]}", *strides[1:]]))
            yield Step(Move.LAYOUT, f"{name}.layout", f"gaps along dimension 0 of {name}", 1, change, name)
        if case.call and shape:
            yield Step(Move.LAYOUT, f"{name}.layout", f"{name} misaligned", 4, _fields(names, "layout", "misaligned"))
            yield from _odd_strides(case, survey, tensor)


def _strides(tensor: TensorSpec, survey: CaseSurvey) -> list[str]:
    """Of a contiguous tensor, as expressions, so that they follow the sizes."""
    factors = [text if re.fullmatch(r"[\w\[\]]+", text) else f"({text})" for text in dimensions_of(tensor, survey)]
    return [" * ".join(factors[place + 1 :]) or "1" for place in range(len(factors))]


def _listed(texts: Iterable[str]) -> list[object]:
    """As YAML has them."""
    return [int(each) if each.isdigit() else each for each in texts]


def _far(case: Case, survey: CaseSurvey, tensor: TensorSpec, names: list[str]) -> Iterator[Step]:
    needs = None
    if math.prod(survey.shapes[tensor.name][:-1]) < FEWEST_FAR_ROWS:
        needs = _sized(case, survey, dimensions_of(tensor, survey)[:1], 2 * FEWEST_FAR_ROWS)
        if needs is None:
            return
    words, change = f"most rows of {tensor.name} beyond element 2^31", _fields(names, "layout", "farther")
    yield Step(Move.FAR, f"{tensor.name}.layout", words, 1, change, tensor.name, needs=needs)


def _odd_strides(case: Case, survey: CaseSurvey, tensor: TensorSpec) -> Iterator[Step]:
    """A stride of 0, and those of dimensions of 1, for which `contiguous()` makes no copy."""
    name, shape, sizes = tensor.name, survey.shapes[tensor.name], dimensions_of(tensor, survey)
    usual = _strides(tensor, survey)

    def step(place: int, stride: int, words: str, rank: int, needs: Step | None = None) -> Step:
        strides = [*usual[:place], str(stride), *usual[place + 1 :]]
        change = _fields([name], "layout", _listed(strides))
        return Step(Move.LAYOUT, f"{name}.layout", words, rank, change, name, needs=needs)

    if len(sizes) > 1 and shape[0] > 1 and tensor.role is Role.IN and name in survey.open_values and not tensor.grad:
        yield step(0, 0, f"all rows of {name} in one place", 3)
    for place in range(1, len(sizes) - 1):
        needs = None if shape[place] == 1 else _sized(case, survey, [sizes[place]], 1)
        if needs or shape[place] == 1:
            yield step(place, 1, f"a stride of 1 in dimension {place} of {name}", 1, needs)


def _sized(case: Case, survey: CaseSurvey, texts: list[str], size: int) -> Step | None:
    return next((size_step(each, size) for each in size_ranges(case, survey) if each.name in texts), None)


def _strides_passed(case: Case, name: str, rank: int) -> set[int]:
    """As args of their own, such as `stride: x.stride(0)` or `sm, sn: x.stride()`."""
    found: set[int] = set()
    for argument in case.args:
        if passed := re.fullmatch(rf"\s*{name}\.stride\((-?\d+)?\)(?:\[(-?\d+)\])?\s*", argument.value.text):
            place = passed[1] or passed[2]
            found |= {int(place) % rank} if place and rank else set(range(rank))
    return found


def _sharers(case: Case, survey: CaseSurvey, name: str) -> list[str]:
    """The tensors that have no strides among the args, and that the kernel addresses by this one's."""

    def strides_of(tensor: str) -> set[str]:
        reads = re.compile(rf"\b{tensor}\.stride\b")
        return {each for argument in case.args if reads.search(argument.value.text) for each in argument.names}

    tensors = {each.names[0]: each.value.text.strip() for each in case.args}
    sharing = [
        tensors.get(pointer, pointer) for pointer, used in survey.uses.strides.items() if used & strides_of(name)
    ]
    return sorted({each for each in sharing if each in survey.shapes and not strides_of(each)})
