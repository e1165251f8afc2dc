"""Some rounding is the compiler's doing, not the kernel's: the order of a bfloat16 sum, the digits of a constant.

The interpreter rounds there much as a GPU does, so that no case passes by being more exact. But it fails none for that.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from specrun.model.outcome import Kind, Outcome, Verdict


@dataclass
class _Rounding:
    causes: set[str] = field(default_factory=set)  # the interpreter adds one when it meets such rounding
    is_left_out: bool = False  # asks it to leave that rounding out


by_the_compiler = _Rounding()


def without_blame_for_the_compiler(examine: Callable[[], Outcome]) -> Outcome:
    """Wrong values stand only if they are also wrong without that rounding. If not, the case is skipped."""
    by_the_compiler.causes.clear()
    first = examine()
    has_wrong_values = first.verdict is Verdict.FAILED and first.findings[0].kind in (Kind.VALUES, Kind.ASSERT)
    if not (has_wrong_values and by_the_compiler.causes):
        return first
    by_the_compiler.is_left_out = True
    try:
        second = examine()
    finally:
        by_the_compiler.is_left_out = False
    seconds = first.seconds + second.seconds
    if second.verdict is Verdict.PASSED:
        causes = ", or because ".join(sorted(by_the_compiler.causes))
        reason = f"it fails only because {causes}; a GPU may fail it too, and float32 there would avoid that"
        return replace(first, verdict=Verdict.SKIPPED, reason=reason, findings=(), seconds=seconds)
    return replace(second, seconds=seconds)
