"""What the cases of a kernel have shown of it, by the lines where it was written, and what they have not."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from specrun.tools.score.model import Gap, Saw, ScoredKernel
from specrun.tools.score.sites import Watched, sites_of
from specrun.tools.score.syntax import names_in, parsed, statements
from specrun.util.wording import shorten


@dataclass
class MergedSite:
    """A site in all the renderings of its kernel."""

    kind: Watched
    line: int
    text: str
    has_else: bool
    reached: int = 0  # by so many cases
    counts: dict[Saw, int] = field(default_factory=lambda: dict.fromkeys(Saw, 0))


def lines_of(kernel: ScoredKernel) -> dict[int, int]:
    """For each line on which a statement starts, the number of cases that reach it."""
    reaching: dict[int, set[int]] = defaultdict(set)
    for function in kernel.functions:
        for statement, block in zip(
            statements(parsed(function.text).body), sites_of(function.text).blocks, strict=True
        ):
            cases = {number for number, sample in enumerate(kernel.samples) if sample.saw(function, block)}
            reaching[function.lines[statement.lineno - 1]] |= cases
    return {line: len(cases) for line, cases in sorted(reaching.items())}


def points_of(kernel: ScoredKernel) -> list[MergedSite]:
    points: dict[tuple[Watched, int, str], MergedSite] = {}
    for function in kernel.functions:
        numbers = defaultdict(list)
        for number, site in enumerate(sites := sites_of(function.text).all):
            if site.kind is not Watched.BLOCK:
                numbers[site.kind, function.lines[site.line - 1], site.text].append(number)
        for key, alike in numbers.items():
            point = points.setdefault(key, MergedSite(*key, sites[alike[0]].has_else))
            for sample in kernel.samples:
                point.reached += any(sample.saw(function, sites[number].block) for number in alike)
                for what in Saw:
                    point.counts[what] += any(sample.saw(function, number, what) for number in alike)
    return sorted(points.values(), key=lambda point: point.line)


def gaps_of(kernel: ScoredKernel) -> list[Gap]:
    """What lies within a gap is not listed again."""
    if not any(lines_of(kernel).values()):
        return [Gap(kernel.line, "helper", f"{kernel.name} was never called")]
    gaps = [gap for point in points_of(kernel) if point.reached for gap in _gaps_at(point)]
    return [*_constant_parameters(kernel), *gaps]


def _gaps_at(point: MergedSite) -> Iterator[Gap]:
    text, (was_true, was_false, was_constant) = f"`{shorten(point.text, 80)}`", point.counts.values()
    never = "compiled" if was_constant else "taken"
    if point.kind is Watched.LOOP and not was_true:
        yield Gap(point.line, "loop", f"the loop {text} never ran{' twice' if was_false else ''}")
    elif not was_true and not was_false:  # in an arm of `a if b else c` that has its own gap
        return
    elif point.kind is Watched.BRANCH and not was_true:
        yield Gap(point.line, "branch", f"the branch {text} was never {never}")
    elif point.kind is Watched.BRANCH and not was_false:
        what = f"the `else` of {text} was never {never}" if point.has_else else f"the branch {text} was never skipped"
        yield Gap(point.line, "branch", what)
    elif point.kind is Watched.CHOICE and not (was_true and was_false):
        yield Gap(
            point.line, "branch", f"the condition {text} of a `where` was never {'false' if was_true else 'true'}"
        )
    elif point.kind is Watched.MASK and not was_false:
        yield Gap(point.line, "mask", f"the mask {text} was never partly false")
    elif point.kind is Watched.PROGRAM and not was_true:
        yield Gap(point.line, "grid", f"grid axis {point.text} never had two programs")


def _constant_parameters(kernel: ScoredKernel) -> Iterator[Gap]:
    """Of a launched kernel, those that it reads."""
    values: dict[str, set[str]] = defaultdict(set)
    for function in kernel.functions:
        tree = parsed(function.text)
        read = {name for statement in tree.body for name in names_in(statement)}
        parameters = [each.arg for each in tree.args.args]
        defaults = dict(zip(parameters[::-1], map(ast.unparse, tree.args.defaults[::-1]), strict=False))
        for given in (sample.covered.arguments.get(function) for sample in kernel.samples):
            for name in (name for name in parameters if name in read and given is not None):
                values[name] |= set(map(_shown, given[name])) if given and name in given else {defaults.get(name, "")}
    for name, shown in values.items():
        if len(shown) == 1 and shown != {_shown(...)}:
            yield Gap(kernel.line, "parameter", f"the parameter `{name}` was always {shorten(min(shown))}")


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
