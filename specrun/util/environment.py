"""The variable by which an audit reaches the processes that a program starts."""

import os

AUDIT = "SPECRUN_AUDIT"  # names the audit's folder; empty for a process that is to be left alone


def unaudited() -> dict[str, str]:
    """The environment for a process of specrun's own. A case has its own checks, and the rest launch nothing."""
    return {**os.environ, AUDIT: ""}
