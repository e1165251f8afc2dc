"""Runs a mutant in the cases that reach it, up to the first that kills it, and says whether it counts."""

from collections.abc import Sequence
from typing import NamedTuple

from specrun.model.location import display_path
from specrun.model.target import Mode
from specrun.tools.score.edits import Edit, with_trap
from specrun.tools.score.faults import Fault
from specrun.tools.score.lab import Accident, Lab, Result, Trial
from specrun.tools.score.model import Mutant, PassingCase, Rendering, Saw, Status
from specrun.tools.score.sites import Watched, sites_of

NOT_REACHED = "no case reaches its line"
SMALL_CASE = 2**13  # elements


class Chance(NamedTuple):
    """A case that has the mutant's statement."""

    sample: PassingCase
    function: Rendering
    edit: Edit

    @property
    def reaches(self) -> bool:
        return self.sample.saw(self.function, sites_of(self.function.text).blocks[self.edit.statement])

    @property
    def seen(self) -> frozenset[tuple[int, Saw]]:
        return self.sample.covered.seen[self.function]

    def run(self, lab: Lab, text: str = "", *, vary_constants: bool = False) -> Trial:
        return lab.trial(self.sample, self.function.text, text or self.edit.text, vary_constants=vary_constants)


def chances_of(mutant: Mutant, samples: Sequence[PassingCase], lab: Lab) -> list[Chance]:
    """The likeliest first: each time the case that shows most of the kernel that none before it has shown.

    Small cases go before large ones, since most mutants die in any, and a large block is slow to compile.
    """
    having = ((sample, function) for sample in samples for function in sample.covered.seen if function in mutant.edits)
    waiting = [Chance(sample, function, mutant.edits[function]) for sample, function in having]
    if lab.target.mode is Mode.GPU:
        waiting = [each for each in waiting if not any(function.may_wait for function in each.sample.covered.seen)]
    waiting.sort(key=lambda each: each.sample.covered.elements)
    reaching, ordered, shown = [each for each in waiting if each.reaches], list[Chance](), frozenset[object]()
    smallest = min((each.sample.covered.elements for each in reaching), default=0)
    small = [each for each in reaching if each.sample.covered.elements <= max(SMALL_CASE, 4 * smallest)]
    for choices in (small, reaching):
        while choices and (best := max(choices, key=lambda each: len(each.seen - shown))).seen - shown:
            ordered.append(best)
            shown |= best.seen
    return list(dict.fromkeys([*ordered, *reaching, *waiting]))


def judge(lab: Lab, mutant: Mutant, samples: Sequence[PassingCase]) -> None:
    if not lab.has_time:
        return
    chances = chances_of(mutant, samples, lab)
    try:
        if not chances:
            mutant.status, mutant.remark = Status.UNJUDGED, "a mutant might wait for ever in Gluon or in assembly"
        elif mutant.edit.fault is Fault.BARRIER and lab.target.mode is not Mode.GPU:
            mutant.status, mutant.remark = Status.UNJUDGED, "only a GPU has warps that a barrier orders"
        elif not chances[0].reaches:
            mutant.status, mutant.remark = _unreached_status(lab, chances[0])
        else:
            mutant.status, mutant.remark = _status(lab, mutant, [each for each in chances if each.reaches])
    except Accident as accident:
        mutant.remark = str(accident)
    else:
        mutant.is_left_over = False


def _unreached_status(lab: Lab, chance: Chance) -> tuple[Status, str]:
    """The same code says nothing of a statement that none of the constants has compiled."""
    trial = chance.run(lab, vary_constants=True)
    if trial.result is Result.REFUSED:
        return Status.INVALID, ""
    if trial.is_same:
        trap = with_trap(chance.function.text, chance.edit.statement)
        if chance.run(lab, trap, vary_constants=True).result is Result.REFUSED:
            return Status.SAME, ""
    return Status.SURVIVED, NOT_REACHED


def _status(lab: Lab, mutant: Mutant, chances: list[Chance]) -> tuple[Status, str]:
    trials = []
    chances.sort(key=lambda each: not lab.has_killed(each.sample, each.function.text, each.edit.text))
    for chance in chances:
        trials.append(trial := chance.run(lab))
        if trial.result is Result.KILLS:
            mutant.killer = f"{display_path(chance.sample.case.at.file)}::{chance.sample.case.name}"
            return Status.KILLED, trial.remark
        if trial.result is Result.REFUSED:
            return Status.INVALID, ""
        if len(trials) == 1 and is_discarded(lab, chances):
            return Status.DISCARDED, ""
    if all(trial.result is Result.UNKNOWN for trial in trials):
        return Status.UNJUDGED, trials[0].remark
    if all(trial.is_same for trial in trials):
        elsewhere = chances[0].run(lab, vary_constants=True)
        if elsewhere.result is Result.REFUSED:
            return Status.INVALID, ""
        if elsewhere.is_same:
            return Status.SAME, ""
        return Status.SURVIVED, "it changes the code only under constants that no case has"
    return Status.SURVIVED, ""


def is_discarded(lab: Lab, chances: list[Chance]) -> bool:
    """Whether the masked lanes of a load have no say: a far larger `other` moves no result by a single bit."""
    masked = [chance for chance in chances if chance.edit.bolder and _has_masked_lanes(chance)]
    return bool(masked) and all(chance.run(lab, chance.edit.bolder).has_same_errors for chance in masked)


def _has_masked_lanes(chance: Chance) -> bool:
    sites = sites_of(chance.function.text)
    wanted = (Watched.MASK, chance.edit.mask, sites.blocks[chance.edit.statement])
    return any(
        (site.kind, site.text, site.block) == wanted and (number, Saw.FALSE) in chance.seen
        for number, site in enumerate(sites.all)
    )
