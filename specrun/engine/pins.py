"""Pins configs of different kernels in one rerun, and finds out which of them a failure belongs to.

So the reruns number the largest tuner's configs, not their sum.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import zip_longest

from specrun.backends.protocol import Launches
from specrun.model.change import Labels

Fails = Callable[[Labels], bool]


def rounds(first: Launches) -> list[Labels]:
    """The first config of every kernel, then the second of every kernel that has one, and so on."""
    return [tuple(filter(None, labels)) for labels in zip_longest(*_by_kernel(first).values())]


def blamed(labels: Labels, first: Launches, fails: Fails) -> Labels:
    """Of the labels under which a run failed, those that it takes: mostly one."""
    if labels == rounds(first)[0]:
        return (next(_cured_by_another(labels, first, fails), labels[0]),)
    for label in reversed(labels):
        others = tuple(each for each in labels if each != label)
        if others and fails(others):
            labels = others
    return labels


def _cured_by_another(labels: Labels, first: Launches, fails: Fails) -> Iterator[str]:
    """A kernel that is not pinned runs its first config anyway, so leaving one of those out would show nothing."""
    kernels = _by_kernel(first)
    for label in labels if len(labels) > 1 else ():
        rest = kernels[first.kernel_of.get(label)][1:]
        for other in dict.fromkeys(rest[:1] + rest[-1:]):
            if not fails(tuple(other if each == label else each for each in labels)):
                yield label


def _by_kernel(first: Launches) -> dict[str | None, list[str]]:
    """The configs of a backend that names no kernels each run alone."""
    kernels = defaultdict(list)
    for label in first.configs:
        kernels[first.kernel_of.get(label)].append(label)
    return kernels
