"""Which paths of steps are worth a run next, given those that have been run."""

import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from specrun.model.case import Case
from specrun.model.exploring import Move
from specrun.model.sizes import Range
from specrun.search import planting, steps, tensor_steps
from specrun.search.neighbours import ANY_CASE
from specrun.search.sightings import SOURCE, Sighting
from specrun.search.steps import Route, Step, size_ranges, size_step, with_needs

NEAR = 4  # a size may grow so many times before anything is known of the work that it makes
ACCESSES = 3000  # interpreted ones that a neighbour may make, or NEAR times those of the listed case
SMALL_ELEMENTS, SMALL_ACCESSES = 2**17, 400  # of a case to start from
RANDOM_RANK = 4
LONGEST_PATH = 5
FOR_NEW_CODE = 4  # so many times as likely to be chosen
_PROMISE = re.compile(r"(?i)even|divisible|aligned|contig|assume|sorted|unique|single|no_")


class Paths:
    def __init__(self, case: Case, start: Sighting, usual_values: str, chance: random.Random) -> None:
        assert start.survey
        self._case, self._start, self._survey, self._chance = case, start, start.survey, chance
        found = [
            *steps.size_steps(case, start.survey, start),
            *steps.argument_steps(case, start.survey),
            *tensor_steps.shape_steps(case, start.survey),
            *planting.value_steps(case, start.survey, usual_values),
            *tensor_steps.dtype_steps(case, start.survey),
            *tensor_steps.layout_steps(case, start.survey),
        ]
        self._steps = sorted(dict.fromkeys(found), key=lambda step: step.rank)
        self._tried: set[frozenset[Step]] = set()
        self._passed: dict[Route, Sighting] = {}
        self._reached = {*start.coverage, *start.paths}
        self._with_new_code: list[Route] = []
        self._closely_seen = set(self._reached)

    def note(self, path: Route, passed: Sighting | None) -> None:
        self._tried.add(frozenset(path))
        if passed is None or not all(map(self._may_be_combined, path)):
            return
        self._passed[path] = passed
        if not self._reached >= (reached := {*passed.coverage, *passed.paths}):
            self._reached |= reached
            self._with_new_code.append(path)

    def _may_be_combined(self, step: Step) -> bool:
        is_unread = step.name in self._survey.scalars and step.name not in self._survey.in_reference
        if step.move is Move.ARGUMENT and is_unread:
            return self._may_be_free(step)
        return step.move is not Move.FAR and not step.is_control

    def _may_be_free(self, step: Step) -> bool:
        """An argument that the reference ignores may be a promise that holds only for the listed inputs, or a bound."""
        is_lower = step.old is None or (type(step.new) is int and step.new < step.old)
        return bool(self._case.call) and not is_lower and not _PROMISE.search(step.name)

    def is_free(self, step: Step) -> bool:
        """Whether an argument was seen not to bear on the right answer, as the number of splits of a sum does not."""
        return self._may_be_free(step) and self.reaches_the_launch(step)

    def reaches_the_launch(self, step: Step) -> bool:
        """Whether another value of what the step changes has passed, with a launch that differs from the listed one."""
        alone = (seen for path, seen in self._passed.items() if [each.target for each in path] == [step.target])
        return any(
            values != self._start.told.get(key)
            for seen in alone
            for key, values in seen.told.items()
            if key[1] != SOURCE
        )

    def near_singles(self) -> list[Route]:
        return [with_needs(step) for step in self._steps if step.move is not Move.FAR and not _reaches_far(step)]

    def far_reaching_singles(self) -> list[Route]:
        return [(step,) for step in self._steps if _reaches_far(step) and self._is_affordable([step])]

    def random_sizes(self) -> list[Route]:
        """One for each size. Every magnitude is as likely, up to that of the largest size that has passed."""
        found = []
        for size in size_ranges(self._case, self._survey):
            passed = (step.new for path in self._passed for step in path if step.target == size.name)
            if (new := round(max([size.high, 2, *passed]) ** self._chance.random())) != size.high:
                found.append((size_step(size, new, RANDOM_RANK),))
        return list(found)

    def past_int32(self) -> list[Route]:
        return [with_needs(step) for step in self._steps if step.move is Move.FAR]

    def sweeping(self) -> Iterator[Route]:
        """All sizes at once: several blocks long, and at their least. Each also with the arguments changed."""
        singles = [path[0] for path in self._passed if len(path) == 1]
        sizes = [step for step in singles if step.move is Move.SIZE and step.new and not _reaches_far(step)]
        arguments = _one_for_each_target(step for step in singles if step.move is Move.ARGUMENT)
        longest = sorted(sizes, key=lambda step: (step.new <= step.old, not step.new % 2, -step.new))
        ragged = sorted(sizes, key=lambda step: (not step.new % 2, abs(step.new - step.old)))
        for ordered in (longest, ragged, sorted(sizes, key=lambda step: step.new)):
            path: Route = ()
            for step in _one_for_each_target(ordered):
                path = (*path, step) if self._is_affordable([*path, step]) else path
            yield from filter(None, (path, (*path, *arguments)))
        # Many faults need the same element to be special in two inputs.
        for kind in dict.fromkeys(step.words.removesuffix(step.name) for step in singles if step.move is Move.VALUES):
            if len(alike := [step for step in singles if step.words == kind + step.name]) > 1:
                yield tuple(alike)

    def mixed(self, count: int) -> list[Route]:
        """Each extends a path that passed by one or two others."""
        known = [path for path in self._passed if not any(step.move is Move.SIZE and not step.new for step in path)]
        weights = [self._weight(path) for path in known]
        found: dict[frozenset[Step], Route] = {}
        for _ in range(20 * count if len(known) > 1 else 0):
            parts = self._chance.choices(known, weights, k=self._chance.choice((2, 2, 3)))
            path = _one_for_each_target(step for part in parts for step in part)[:LONGEST_PATH]
            if frozenset(path) not in self._tried and self._is_affordable(path) and len(found) < count:
                found[frozenset(path)] = path
        return list(found.values())

    def _weight(self, path: Route) -> float:
        """A flag hides whole stretches of code, and there are far fewer of those than of sizes and layouts."""
        weight = FOR_NEW_CODE if path in self._with_new_code else 1
        weight *= FOR_NEW_CODE if any(step.move is Move.ARGUMENT for step in path) else 1
        return weight / (1 + min(step.rank for step in path)) / len(path)

    def covering(self, most: int) -> list[Route]:
        """A few that together reach the code that no close look has seen."""
        chosen = []
        for _ in range(most):
            new = {path: {*seen.coverage, *seen.paths} - self._closely_seen for path, seen in self._passed.items()}
            best = max(new, key=lambda path: (len(new[path]), -self._passed[path].elements), default=())
            if best and new[best]:
                self._closely_seen |= new[best]
                chosen.append(best)
        return chosen

    def _is_affordable(self, path: Iterable[Step]) -> bool:
        sized = [step for step in path if step.move is Move.SIZE]
        return all(
            math.prod(self._growth(step, what) for step in sized) * (listed := getattr(self._start, what))
            <= max(most, NEAR * listed)
            for what, most in (("elements", ANY_CASE), ("accesses", ACCESSES))
        )

    def _growth(self, step: Step, what: str) -> float:
        """As the largest size on that axis that has passed shows it; in proportion, if none has."""
        listed, ratio = max(getattr(self._start, what), 1), step.new / max(step.old, 1)
        if (step,) in self._passed:
            return float(max(getattr(self._passed[step,], what), 1) / listed)
        larger = [path[0] for path in self._passed if len(path) == 1 and path[0].target == step.target]
        known = max(larger, key=lambda each: each.new, default=None)
        if known is None or known.new <= known.old or not known.old:
            return float(ratio)
        return float(ratio ** (math.log(self._growth(known, what)) / math.log(known.new / known.old)))

    @staticmethod
    def stored(path: Route) -> list[list[object]]:
        return [[step.target, step.new] if step.move is Move.SIZE else [step.words] for step in path]

    def restored(self, stored: Sequence[Sequence[Any]]) -> Route:
        """Empty unless the case, as it is now, still has every one of its steps."""
        by_words = {step.words: with_needs(step)[-1] for step in self._steps}
        sizes = {each.name: each for each in size_ranges(self._case, self._survey)}
        path = []
        for each in stored:
            match each:
                case [str(words)] if words in by_words:
                    path.append(by_words[words])
                case [str(name), int(size)] if name in sizes and size >= 0:
                    path.append(size_step(sizes[name], size))
                case _:
                    return ()
        return tuple(path)


def smaller_step(size: Range, seen: Sighting) -> Step | None:
    """It halves the size while the case is large, but leaves it several blocks long."""
    excess, new = max(seen.elements / SMALL_ELEMENTS, seen.accesses / SMALL_ACCESSES), size.high
    least = 2 * max((block for block in seen.blocks if 2 * block <= size.high), default=min(size.high // 8, 64) or 1)
    while excess > 1 and new // 2 >= least:
        excess, new = excess / 2, new // 2
    return size_step(size, new) if new < size.high else None


def _reaches_far(step: Step) -> bool:
    return step.move is Move.SIZE and step.new > NEAR * step.old + NEAR


def _one_for_each_target(candidates: Iterable[Step]) -> Route:
    found: dict[str, Step] = {}
    for step in candidates:
        found.setdefault(step.target, step)
    return tuple(found.values())
