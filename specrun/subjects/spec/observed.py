"""A spec's case under the keys `config` and `vary`, which no check needs to know of."""

from dataclasses import replace

from specrun.backends.workload import Tally, counting
from specrun.engine.run import Run
from specrun.model.change import Change, joined, labels_in
from specrun.model.outcome import Finding
from specrun.model.sizes import Workload
from specrun.model.target import Mode
from specrun.subjects.spec.subject import SpecSubject


class ObservedSubject(SpecSubject):
    workload: Workload | None = None  # of the first run, if the case has `vary`

    def run(self, change: Change, limit: int | None = None) -> Run:
        if not self.case.vary or self.workload:
            return self._under_config(change, limit)
        if self.case.backend == "triton":
            from specrun.backends.triton import tiling

            tiling.install(self.runs_on.mode is Mode.INTERPRETER)
        with counting(tally := Tally()):
            run = self._under_config(change, limit)
        self.workload = tally.workload(tensor.geometry.shape for tensor in self.tensors.values())
        return run

    def _under_config(self, change: Change, limit: int | None) -> Run:
        """To the checks, a kernel that is held to one config is not tuned at all."""
        if self.case.config is None:
            return super().run(change, limit)
        if change.config:  # of another kernel
            labels = dict.fromkeys((*labels_in(self.case.config), *labels_in(change.config)))
            return super().run(replace(change, config=joined(labels)), limit)
        run = super().run(replace(change, config=self.case.config), limit)
        run.change = change
        return run


def under_config(finding: Finding, config: str | None) -> Finding:
    """So that whoever replays the finding's run knows of the config, though the checks did not."""
    if config is None or finding.change is None or finding.change.config:
        return finding
    return replace(finding, change=replace(finding.change, config=config))
