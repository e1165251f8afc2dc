"""From cases that pass to their score."""

import time
from collections.abc import Sequence

from specrun.tools.score import marks
from specrun.tools.score.advice import advise
from specrun.tools.score.judging import judge
from specrun.tools.score.lab import Lab
from specrun.tools.score.model import Score
from specrun.tools.score.samples import Listed, kernels_of, samples_of, worth_running


def scored(lab: Lab, listed: Sequence[Listed], marked: list[marks.Mark], *, is_whole: bool, advises: bool) -> Score:
    """`is_whole`: no case of these specs was deselected."""
    samples, notes = samples_of(lab, listed)
    score = Score(str(lab.target), lab.settings.level, kernels_of(samples), notes)
    started, work = time.monotonic(), []
    for kernel in score.kernels:
        chosen = worth_running(kernel.samples)
        work += [(mutant, chosen) for mutant in kernel.mutants]
    lab.runs = lab.reused = 0
    lab.each(lambda each: judge(lab, *each), work, "mutants")
    score.seconds, score.runs, score.reused = time.monotonic() - started, lab.runs, lab.reused
    score.notes += list(marks.apply(marked, score.kernels, is_whole=is_whole and not notes))
    if advises:
        score.advice, failures = advise(lab, score.kernels)
        score.notes += failures
    return score
