"""Cases of one entry that have the same axes, and values worked out once for all that agree on what is read."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from specrun.conditions.comparisons import axis_mistake
from specrun.model.location import Location, display_path
from specrun.spec import limits
from specrun.spec.jinja.rendering import Renderer
from specrun.spec.problems import Invalid, Problems, TooLarge
from specrun.spec.yaml.nodes import Scalar
from specrun.util.wording import shorten

T = TypeVar("T")
AxisValues = Mapping[str, object]
Key = tuple[int, ...]


def key_of(reads: Iterable[str], axes: AxisValues) -> Key:
    # By identity, as 1, 1.0 and True are equal but render differently. Cases share their value objects.
    return tuple([id(axes[name]) for name in reads])


@dataclass(frozen=True)
class PerCase(Generic[T]):
    """A value for each combination of the axes that it depends on. It is empty if a problem was found."""

    reads: tuple[str, ...]
    values: Mapping[Key, T]

    def __call__(self, axes: AxisValues) -> T:
        return self.values[key_of(self.reads, axes)]

    def __iter__(self) -> Iterator[T]:
        return iter(self.values.values())

    @property
    def failed(self) -> bool:
        return not self.values


@dataclass
class Family:
    entry_at: Location
    entry_name: str
    names: tuple[str, ...]  # of its axes
    entry_axes: Collection[str]  # of the entry's other families too
    cases: list[AxisValues]
    renderer: Renderer
    problems: Problems
    read: set[str] = field(default_factory=set)  # the names that anything in the spec reads
    _samples: dict[tuple[str, ...], dict[Key, AxisValues]] = field(default_factory=dict)

    def with_cases(self, cases: list[AxisValues]) -> "Family":
        return replace(self, cases=cases, read=set(), _samples={})

    def samples(self, reads: Iterable[str]) -> Iterable[AxisValues]:
        """One case for each combination of the named axes."""
        return self._keyed_samples(self._axes_among(reads)).values()

    def _axes_among(self, names: Iterable[str]) -> tuple[str, ...]:
        wanted = set(names)
        return tuple(name for name in self.names if name in wanted)

    def _keyed_samples(self, names: tuple[str, ...]) -> dict[Key, AxisValues]:
        if names not in self._samples:
            self._samples[names] = {key_of(names, axes): axes for axes in (self.cases if names else self.cases[:1])}
        return self._samples[names]

    def table(self, reads: Iterable[str], compute: Callable[[AxisValues], T]) -> PerCase[T]:
        """Calls `compute` for one case of each combination, up to the first that raises `Invalid`."""
        names = self._axes_among(reads)
        samples, start = self._keyed_samples(names), self.renderer.spent
        values: dict[Key, T] = {}
        for key, axes in samples.items():
            try:
                values[key] = compute(axes)
            except Invalid as invalid:
                self.report(invalid.at, invalid.message, {name: axes[name] for name in names})
                if isinstance(invalid, TooLarge):
                    raise
                return PerCase(names, {})
            self._check_work(start + (self.renderer.spent - start) * len(samples) // len(values))
        return PerCase(names, values)

    def _check_work(self, projected: int) -> None:
        if projected > limits.FILE_RENDER_STEPS:
            message = f"rendering the file's cases takes more than the limit of {limits.FILE_RENDER_STEPS:,} steps"
            raise TooLarge(self.entry_at, f"{message}; split it")

    def rendered(self, text: Scalar, compute: Callable[[AxisValues], T]) -> PerCase[T]:
        """A table over the axes that the Jinja in `text` reads."""
        try:
            reading = self.renderer.reading(text)
        except Invalid as invalid:
            self.report(invalid.at, invalid.message)
            return PerCase((), {})
        for name, value, at in reading.equalities:
            if name in self.names and (mistake := axis_mistake(name, value)):
                self.report(at, mistake)
        self.read |= reading.names
        return self.table(reading.names, compute)

    def text(self, text: Scalar, convert: Callable[[str], T]) -> PerCase[T]:
        return self.rendered(text, lambda axes: convert(self.renderer.text(text, axes)))

    def report(self, at: Location, message: str, axes: AxisValues | None = None) -> None:
        """Says which case met the problem, and which entry unless the place shows it."""
        notes = []
        if at.file != self.entry_at.file:
            notes.append(f"used at {display_path(self.entry_at.file)}:{self.entry_at.line}")
        elif at.line < self.entry_at.line:
            notes.append(f"in entry '{self.entry_name}'")
        if axes:
            notes.append("with " + " ".join(f"{name}={shorten(str(value), 30)}" for name, value in axes.items()))
        self.problems.add(at, message, f" ({', '.join(notes)})" if notes else "")
