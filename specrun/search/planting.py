"""The steps that plant ties, zeros and sentinels in a tensor's values.

Stated `values` are a domain, and must hold. So a plant goes into the draw that the expression starts from, and is one
that this draw could have given: in `uniform(1, 2).sort().values` it is 1 or nearly 2, and it is then sorted like the
rest. Only a sentinel, which the code or its reference singles out by a comparison, is put into the finished values.
"""

import ast
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, permutations

from specrun.model.case import Case, Role, TensorSpec
from specrun.model.change import Counting
from specrun.model.dtypes import CODED, DType
from specrun.model.exploring import Move
from specrun.model.generators import structured_tensors
from specrun.search.neighbours import Neighbour
from specrun.search.sightings import CaseSurvey, Sentinel
from specrun.search.steps import Step
from specrun.util.python import free_names

GIVEN = "given()"  # stands in a function's case for the values that its caller gave
SOME, FIRST_ROW = "arange() % 3 == 0", "arange() < arange().shape[-1]"
# Scores of which a softmax makes exactly zero, and those of which a log-softmax keeps a logarithm of zero in float32.
NO_CHANCE, HARDLY_A_CHANCE = -1e4, -200.0
_LENGTHS = re.compile(r"(?i)len(gth)?s?(_|$)")
_DRAWS = {
    **dict.fromkeys(("normal", "torch.randn", "given"), "normal"),
    **dict.fromkeys(("uniform", "torch.rand"), "uniform"),
    **dict.fromkeys(("integers", "torch.randint"), "integers"),
}


def value_steps(case: Case, survey: CaseSurvey, usual: str) -> Iterator[Step]:
    """`usual` are the values of an open float input."""
    inputs, structured = [], structured_tensors(case)
    for tensor in case.tensors:
        dtype = DType(survey.dtypes[tensor.name])
        if tensor.name in structured:
            yield from _paddings(tensor, survey)
        if tensor.role in (Role.OUT, Role.SCRATCH) or tensor.name in structured or dtype in CODED:
            continue
        is_open_float = dtype.is_floating_point and tensor.name in survey.open_values
        if (tensor.values or is_open_float) and math.prod(survey.shapes[tensor.name]) > 1:
            tree = ast.parse(tensor.values.text.strip() if tensor.values else usual, mode="eval").body
            inputs.append(_Input(tensor, dtype, tree, survey))
    for each in inputs:
        yield from each.sentinels()
        yield from each.within_the_draw()
        yield from each.short_sequences()
    # Several lists of lengths bound each other, as those of queries and of keys do.
    if len(lengths := [each for each in inputs if _LENGTHS.search(each.name)]) == 1:
        yield from lengths[0].lengths_at_edges()
    for source, each in permutations(inputs, 2):
        yield from each.ties_with(source, comes_later=inputs.index(each) > inputs.index(source))


def _paddings(tensor: TensorSpec, survey: CaseSurvey) -> Iterator[Step]:
    """A generator of ids is told of the negative one that the reference singles out."""
    match ast.parse(tensor.values.text.strip() if tensor.values else "None", mode="eval").body:
        case ast.Call(ast.Name("routing" | "permutation"), [] | [_], []) as call:
            marks = {each.value for each in survey.clues.sentinels if each.name == tensor.name and each.by_reference}
            for mark in sorted(each for each in marks if type(each) is int and each < 0):
                values = ast.unparse(ast.Call(call.func, call.args, [ast.keyword("padding", ast.Constant(mark))]))
                words, change = f"{mark} in some of {tensor.name}", Neighbour(tensors={tensor.name: {"values": values}})
                yield Step(Move.VALUES, f"{tensor.name}.values", words, 0, change, tensor.name, new=mark)


@dataclass(frozen=True)
class _Input:
    tensor: TensorSpec
    dtype: DType
    tree: ast.expr  # of its values
    survey: CaseSurvey

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def text(self) -> str:
        return ast.unparse(self.tree)

    @property
    def draw(self) -> ast.Call | None:
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return next((call for call in calls if ast.unparse(call.func) in _DRAWS), None)

    @property
    def may_hold_any_float(self) -> bool:
        return self.dtype.is_floating_point and self.text in ("normal()", "typical()", GIVEN)

    @property
    def listed(self) -> list[int] | None:
        """Its elements, if they are whole numbers that are written out in one list."""
        with suppress(ValueError, TypeError):
            if not self.dtype.is_floating_point and all(type(each) is int for each in ast.literal_eval(self.tree)):
                return list(ast.literal_eval(self.tree))
        return None

    def _step(self, words: str, rank: int, values: object, counting: Counting | None = Counting.STEADY) -> Step:
        fields = {"values": values}
        if self.tensor.shape.text == "None":  # which the generators need
            fields["shape"] = list(self.survey.shapes[self.name])
        change = Neighbour(tensors={self.name: fields})
        return Step(Move.VALUES, f"{self.name}.values", words, rank, change, self.name, counting=counting)

    @property
    def _counting(self) -> Counting | None:
        """At a step of the reference, open values are judged as the probes judge them."""
        return None if self.tensor.values else Counting.STEADY

    def sentinels(self) -> Iterator[Step]:
        clues = self.survey.clues
        marks = {each.value for each in clues.sentinels if each.name == self.name}
        marks |= {limit for name, limit in clues.limits if name == self.name and self.may_hold_any_float}
        text = f"torch.tensor({self.text})" if isinstance(self.tree, ast.Tuple | ast.List) else self.text
        for value in sorted(filter(self._may_hold, marks), key=repr):
            for rank, where, share in ((0, SOME, "some"), (2, FIRST_ROW, "a row")):
                values = _planted(where, value, text)
                yield replace(self._step(f"{value} in {share} of {self.name}", rank, values, self._counting), new=value)

    def _may_hold(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float) or self.dtype == "bool":
            return False
        if self.dtype.is_floating_point:
            if self.may_hold_any_float:
                return value != 0 and (value != math.inf or self._is_a_mark(value))  # zeros are planted anyway
            return value == -math.inf or self._is_a_mark(value)
        if not isinstance(value, int) or abs(value) >= 2 ** (self.dtype.bits - 1):
            return False
        if value < 0:
            return self.dtype.is_signed
        # Any other number is an ordinary one, which would break an order or a permutation.
        return self.tree is self.draw or (self.listed or []) != sorted(self.listed or [])

    def _is_a_mark(self, value: float) -> bool:
        """Such as a temperature of 0 for "greedy": the reference asks for just that value, in a plain draw."""
        clues = self.survey.clues
        is_asked_for = Sentinel(self.name, value, by_reference=True) in clues.sentinels
        return is_asked_for and (self.name, value) not in clues.limits and self.tree is self.draw

    def within_the_draw(self) -> Iterator[Step]:
        if not (draw := self.draw) or (self.text == GIVEN and not self.dtype.is_floating_point):
            return
        name, drawn = self.name, ast.unparse(draw)
        # A reference that follows the run may take a zero in the result for an element that was dropped.
        for place, (value, words) in enumerate(() if self.survey.follows_run else self._ends(draw)):
            counting = Counting.STEADY if value == HARDLY_A_CHANCE else self._counting
            values = self.text.replace(drawn, _planted(SOME, value, drawn), 1)
            yield self._step(f"{words} in some of {name}", place + (not self.tensor.values), values, counting)
            if self.tensor.values and value not in (NO_CHANCE, HARDLY_A_CHANCE):
                values = self.text.replace(drawn, _planted(FIRST_ROW, value, drawn), 1)
                yield self._step(f"{words} in a row of {name}", place + 1, values)
        values = self.text.replace(drawn, f"{drawn}.flatten()[arange() // 2 * 2]", 1)
        yield self._step(f"ties within {name}", 1 if self.tensor.values else 2, values, Counting.TIES)

    def _ends(self, draw: ast.Call) -> Iterator[tuple[object, str]]:
        """The values that a draw could give and hardly ever does, each with its words."""
        function = ast.unparse(draw.func)
        given = [] if function in ("torch.rand", "torch.randn") else [ast.unparse(each) for each in draw.args]
        given = ["0", *given] if function == "torch.randint" and len(given) < 3 else given
        keywords = {each.arg: ast.unparse(each.value) for each in draw.keywords}
        low = given[0] if given else keywords.get("low", keywords.get("mean", "0"))
        high = given[1] if len(given) > 1 else keywords.get("high", "1")
        if "log_softmax(" in self.text:
            yield HARDLY_A_CHANCE, "vanishing probabilities"
        elif "log(" in self.text:  # of zero
            return
        elif "softmax(" in self.text:
            yield NO_CHANCE, "zeros"
        elif _DRAWS[function] == "integers":
            yield from ((low, "the lowest value"), (f"{high} - 1", "the highest value"))
        elif _DRAWS[function] == "uniform":
            if low.startswith("-") and not high.startswith("-"):
                yield 0.0, "zeros"
            yield low, "the lowest value"
            # A draw never gives its upper end. That counts only if the code or its reference has a word for it.
            named = {each.value for each in self.survey.clues.sentinels if each.name == self.name}
            named |= {limit for name, limit in self.survey.clues.limits if name == self.name}
            is_named = high in map(str, named) or f"{high}.0" in map(str, named)
            yield (high if is_named else f"({high}) - (({high}) - ({low})) / 4096"), "the highest value"
        elif low in ("0", "0.0"):
            yield 0.0, "zeros"

    def short_sequences(self) -> Iterator[Step]:
        """In a list of where each sequence starts. The tokens go to the other sequences, the shortest first."""
        starts, sizes = self.listed or [], {size for shape in self.survey.shapes.values() for size in shape}
        lengths = [end - start for start, end in pairwise(starts)]
        if len(lengths) < 2 or starts[0] or min(lengths) < 0 or starts[-1] not in sizes or starts[-1] > 2**16:
            return
        for rank, (length, words) in enumerate(((0, "an empty sequence"), (1, "a sequence of one token"))):
            if length not in lengths:
                place, new = lengths.index(min(lengths)), list(lengths)
                others = [each for each in range(len(new)) if each != place]
                for _ in range(new[place] - length):
                    new[min(others, key=new.__getitem__)] += 1
                new[place] = length
                step = self._step(f"{words} in {self.name}", rank, list(accumulate(new, initial=0)))
                yield replace(step, old=max(lengths), new=max(new))

    def lengths_at_edges(self) -> Iterator[Step]:
        """In a list of lengths that need not add up to any size. None grows."""
        lengths, sizes = self.listed or [], {size for shape in self.survey.shapes.values() for size in shape}
        if len(lengths) < 2 or min(lengths) < 1 or sum(lengths) in sizes:
            return
        whole_blocks = 1 << max(lengths).bit_length() - 1
        for old, new in ((min(lengths), 1), (max(lengths), whole_blocks)):
            if new not in lengths:
                values = [new if place == lengths.index(old) else each for place, each in enumerate(lengths)]
                yield self._step(f"a length of {new} in {self.name}", 0, values)

    def ties_with(self, source: "_Input", *, comes_later: bool) -> Iterator[Step]:
        """Every other row becomes that of an input whose values are valid here too. So sums over rows still hold."""
        shapes = self.survey.shapes
        if shapes[self.name] != shapes[source.name] or self.tensor.shape.text != source.tensor.shape.text:
            return
        is_alike = self.text == source.text and self.draw is not None
        fits = (is_alike and comes_later) or (not is_alike and self.may_hold_any_float and self.text != GIVEN)
        if not fits or self.dtype != source.dtype or self.name in free_names(source.text):
            return
        values = _planted(f"arange() // {source.name}[0].numel() % 2 == 0", source.name, self.text)
        if len(shapes[self.name]) == 1 and "softmax(" in self.text:
            values = source.name
        yield self._step(f"ties between {source.name} and {self.name}", int(not self.tensor.values), values, None)


def _planted(where: str, value: object, text: str) -> str:
    return f"torch.where({where}, {value}, {text})"
