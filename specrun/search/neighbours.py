"""How a case differs from the one that it starts from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from specrun.model.case import Case
from specrun.model.sizes import Range

# A neighbour may have so many elements, or so many times those of the case that it starts from.
ANY_CASE, MOST_GROWTH = 2**22, 16


@dataclass(frozen=True)
class Neighbour:
    axes: Mapping[str, object] = field(default_factory=dict)
    tensors: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # fields that replace the written ones
    config: str | None = None
    waived: tuple[str, ...] = ()
    args: Mapping[str, object] = field(default_factory=dict)
    keywords: Mapping[str, object] = field(default_factory=dict)  # for the call and for its reference
    literals: Mapping[str, object] = field(default_factory=dict)  # what they have now for some of those keywords
    omitted: tuple[str, ...] = ()  # tensors for which both get None

    def merged(self, other: "Neighbour") -> "Neighbour":
        tensors = {name: {**self.tensors.get(name, {}), **fields} for name, fields in other.tensors.items()}
        return replace(
            self,
            axes={**self.axes, **other.axes},
            tensors={**self.tensors, **tensors},
            args={**self.args, **other.args},
            keywords={**self.keywords, **other.keywords},
            literals={**self.literals, **other.literals},
            omitted=(*self.omitted, *other.omitted),
        )

    def with_field(self, tensor: str, key: str, value: object) -> "Neighbour":
        return replace(self, tensors={**self.tensors, tensor: {**self.tensors.get(tensor, {}), key: value}})


def listed_sizes(case: Case) -> Iterator[Range]:
    """Each whole number among its axes and in their shapes, as a range from 1 to that number."""
    for name, value in case.axes.items():
        if type(value) is int:
            yield Range(name, 1, value)
        elif isinstance(value, tuple) and all(type(each) is int for each in value):
            yield from (Range(name, 1, size, dimension=dimension) for dimension, size in enumerate(value))
