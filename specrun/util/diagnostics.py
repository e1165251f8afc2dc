"""Finds the cause of a crash in native code, such as a compiler's, among all that it printed."""

import re

from specrun.util.wording import shorten

FAILED_PASS = "PassManager::run failed"  # all that Triton's exception says
_PASS = re.compile(r"Pipeline failed while executing \[[^\n]*?`([^`\n]+)` on '[\w.]+' operation[^`\n]*\]")
# The most telling first. MLIR's own last error says only that there were failures.
_CAUSES = (
    re.compile(r"Assertion `.*' failed"),
    re.compile(r"LLVM ERROR: .*"),
    re.compile(r"(?<=: error: )(?!Failures have been detected).*"),
    re.compile(r"(?m)^.*(?=\nUNREACHABLE executed)"),
)


def crash_remark(stderr: str) -> str:
    """The end of a message: the pass that failed and its reason, as far as they were printed."""
    said = stderr[: 2**16] + stderr[2**16 :][-(2**16) :]  # between the cause and the pass lies a dump of the IR
    where = "".join(f" in the pass {name}" for name in _PASS.findall(said)[-1:])
    cause = next((found[0] for pattern in _CAUSES if (found := pattern.search(said))), "")
    return f"{where}: {shorten(cause, 300)}" if cause else where
