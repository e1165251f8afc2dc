"""A score for other programs: all of it as JSON, and its lines and branches as LCOV."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from specrun.model.location import display_path
from specrun.tools.score.coverage import gaps_of, lines_of, points_of
from specrun.tools.score.model import Kernel, Mutant, Saw, Score, tally
from specrun.tools.score.sites import Watched
from specrun.util.wording import printable

JSON_MARK, LCOV_MARK = '"specrun_score"', "TN:specrun"


def as_json(score: Score) -> str:
    data = {
        "specrun_score": 1,
        "target": score.target,
        "level": score.level,
        **_figures(score.mutants),
        "seconds": round(score.seconds, 3),
        "runs": score.runs,
        "reused": score.reused,
        "kernels": [_kernel(kernel) for kernel in score.kernels],
        "advice": [{"what": each.what, "text": each.text, "kills": each.kills} for each in score.advice],
        "notes": score.notes,
    }
    return json.dumps(data, indent=1) + "\n"


def _figures(mutants: list[Mutant]) -> dict[str, Any]:
    figures = tally(mutants)
    return {"score": figures.percent, "killed": figures.killed, "counted": figures.counted}


def _kernel(kernel: Kernel) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "file": display_path(kernel.file),
        "line": kernel.line,
        "cases": len(kernel.samples),
        **_figures(kernel.mutants),
        "lines": lines_of(kernel),
        "gaps": [gap._asdict() for gap in gaps_of(kernel)],
        "mutants": [_mutant(mutant) for mutant in kernel.mutants],
    }


def _mutant(mutant: Mutant) -> dict[str, Any]:
    return {
        "line": mutant.line,
        "fault": mutant.edit.fault,
        "before": mutant.edit.before,
        "after": mutant.edit.after,
        "status": mutant.status,
        "remark": mutant.remark,
        "killed_by": mutant.killer or None,
        "advice": mutant.advice,
    }


def as_lcov(score: Score) -> str:
    files = groupby(score.kernels, key=lambda kernel: kernel.file)
    return "".join(f"{line}\n" for file, kernels in files for line in _record(file, list(kernels)))


def _record(file: str, kernels: list[Kernel]) -> Iterator[str]:
    """A count is the number of cases. A loop's branches are its first and its later trips; a mask's, its two values."""
    yield from (LCOV_MARK, f"SF:{printable(display_path(file))}")
    lines, branches, calls = dict[int, int](), [], {}
    for kernel in kernels:
        lines |= lines_of(kernel)
        name = f"{kernel.name}@{kernel.line}" if kernel.name in calls else kernel.name
        calls[name] = max(lines_of(kernel).values(), default=0)
        yield f"FN:{kernel.line},{name}"
        branches += [point for point in points_of(kernel) if point.kind is not Watched.PROGRAM]
    yield from (f"FNDA:{count},{name}" for name, count in calls.items())
    yield from (f"FNF:{len(calls)}", f"FNH:{sum(map(bool, calls.values()))}")
    taken = 0
    for block, point in enumerate(branches):
        lines.setdefault(point.line, point.reached)  # a later line of a long statement
        for branch, what in enumerate((Saw.TRUE, Saw.FALSE)):
            yield f"BRDA:{point.line},{block},{branch},{point.counts[what] if point.reached else '-'}"
            taken += bool(point.counts[what])
    yield from (f"BRF:{2 * len(branches)}", f"BRH:{taken}")
    yield from (f"DA:{line},{count}" for line, count in sorted(lines.items()))
    yield from (f"LF:{len(lines)}", f"LH:{sum(map(bool, lines.values()))}", "end_of_record")
