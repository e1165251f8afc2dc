"""What changed in the registers, the spills and the shared memory of kernels, from one report to another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from specrun.model.config_label import ConfigLabel
from specrun.model.outcome import Binary
from specrun.report.diff import Difference, DifferenceKind, pairs
from specrun.report.records import Report
from specrun.util.wording import counted

_FIGURES = {"registers": "registers", "spills": "spilt words", "shared": "bytes of shared memory"}


class Resources:
    """Only binaries for one architecture are compared."""

    def __init__(self, old: Report, new: Report) -> None:
        self._cases: dict[tuple[DifferenceKind, str], list[str]] = defaultdict(list)  # by what changed in them
        self.remarks: dict[str, None] = {}
        for was, now, earlier, later in pairs(old, new):
            if was.binaries and now.binaries and earlier.arch != later.arch:
                self._remark(f"A was compiled for {earlier.arch}, B for {later.arch}")
            elif was.binaries:
                for change in _changes(was.binaries, now.binaries):
                    self._cases[change].append(now.id)
        in_old, in_new = (any(case.binaries for case in each.cases) for each in (old, new))
        if in_old != in_new:
            self._remark(f"only {'A' if in_old else 'B'} has any")

    def _remark(self, why: str) -> None:
        self.remarks[f"registers, spills and shared memory are not compared: {why}"] = None

    @property
    def differences(self) -> Iterator[Difference]:
        """Many cases share a binary, and a change in it is listed once."""
        for (kind, note), (first, *others) in self._cases.items():
            more = f" (and in {counted(len(others), 'other case')})" if others else ""
            yield Difference(kind, first, note + more)


def _changes(earlier: list[Binary], later: list[Binary]) -> Iterator[tuple[DifferenceKind, str]]:
    before = _by_config(earlier)
    for (kernel, settings), now in _by_config(later).items():
        was = before.get((kernel, settings))
        # A config or a kernel that has a new name is held against all that it may have been.
        rivals = was or [each for each in earlier if each.kernel == kernel] or earlier
        label, worst = _label(now[0]), max(now, key=lambda each: each.spills)
        if worst.spills and not any(each.spills for each in rivals):
            yield DifferenceKind.SPILLS, f"{label}: {worst.spills:,} words, at {worst.registers} registers"
        elif was and (figures := ", ".join(_figures(was, now))):
            kind = DifferenceKind.MORE_SPILLS if _spills_more(was, now) else DifferenceKind.RESOURCES
            yield kind, f"{label}: {figures}"


def _by_config(binaries: list[Binary]) -> dict[tuple[str, str], list[Binary]]:
    """Without the config's number, which moves when another is added. Other constants give several binaries."""
    grouped = defaultdict(list)
    for binary in binaries:
        grouped[binary.kernel, ConfigLabel.read(binary.config or "").settings].append(binary)
    return grouped


def _label(binary: Binary) -> str:
    is_named = not binary.config or ConfigLabel.read(binary.config).kernel
    return binary.label if is_named else f"{binary.kernel} under {binary.config}"


def _spills_more(was: Sequence[Binary], now: Sequence[Binary]) -> bool:
    """Nothing tells which of several binaries became which, and those with equal figures are stored once.

    So they are paired by rank if both runs have as many, and else only the worst are compared.
    """
    before, after = (sorted((each.spills for each in some), reverse=True) for some in (was, now))
    return any(map(int.__lt__, before, after)) if len(before) == len(after) else before[0] < after[0]


def _figures(was: Sequence[Binary], now: Sequence[Binary]) -> Iterator[str]:
    for name, words in _FIGURES.items():
        before, after = (sorted(getattr(each, name) for each in some) for some in (was, now))
        if set(before) == set(after) and (len(before) != len(after) or before == after):
            continue
        yield f"{'/'.join(map(str, before))} -> {'/'.join(map(str, after))} {words}"
