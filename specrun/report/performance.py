"""What changed in the times of the cases that are right in both of two reports."""

from collections import Counter
from collections.abc import Iterator

from specrun.model.outcome import Verdict
from specrun.report.diff import Difference, DifferenceKind, pairs
from specrun.report.records import CaseRecord, Report
from specrun.report.timings import FEWEST_ROUNDS, Speed, compare, describe_change

_LISTED = {
    Speed.SLOWER: DifferenceKind.SLOWER,
    Speed.FASTER: DifferenceKind.FASTER,
    Speed.UNCLEAR: DifferenceKind.UNCLEAR,
}


class Times:
    def __init__(self, old: Report, new: Report, tolerance: float, *, across_devices: bool) -> None:
        self.differences: list[Difference] = []
        self.counts: Counter[Speed] = Counter()
        self._devices: dict[tuple[str, str], None] = {}  # each pair of different ones
        self._across_devices, self._has_few_rounds = across_devices, False
        self._benches = [any(run.command == "bench" for run in each.runs) for each in (old, new)]
        for was, now, earlier, later in pairs(old, new) if all(self._benches) else ():
            if not {was.verdict, now.verdict} <= {Verdict.PASSED, Verdict.COMPILED}:
                continue
            if was.timings and earlier.device != later.device:
                self._devices[earlier.device, later.device] = None
                if not across_devices:
                    continue
            self._compare(was, now, tolerance, is_complete=new.complete)

    def _compare(self, was: CaseRecord, now: CaseRecord, tolerance: float, *, is_complete: bool) -> None:
        later = {timing.direction: timing for timing in now.timings}
        for old in was.timings:
            if new := later.get(old.direction):
                speed = compare(old.time, new.time, tolerance)
                self.counts[speed] += 1
                self._has_few_rounds |= min(len(old.time.rounds), len(new.time.rounds)) < FEWEST_ROUNDS
                if speed in _LISTED:
                    self.differences.append(Difference(_LISTED[speed], now.id, describe_change(old, new)))
            elif is_complete:
                self.differences.append(
                    Difference(DifferenceKind.UNTIMED, now.id, ": ".join([old.direction, *now.untimed]))
                )

    @property
    def are_refused(self) -> bool:
        return bool(self._devices) and not self._across_devices

    def remarks(self) -> Iterator[str]:
        if any(self._benches) and not all(self._benches):
            yield f"times are not compared: only {'A' if self._benches[0] else 'B'} comes from specrun bench"
        for earlier, later in self._devices:
            if self._across_devices:
                yield f"the times are of different GPUs: {earlier} in A, {later} in B"
            else:
                yield f"times are not compared: A ran on {earlier}, B on {later}; --across-devices compares them"
        if self._has_few_rounds:
            yield f"a time of fewer than {FEWEST_ROUNDS} rounds is always unclear: its noise is not known"
