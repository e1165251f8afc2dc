"""A trace of every access to global memory: two recorders, and one analysis of what they record.

The recorders are `interpreted` and `compiled`. Each gives `analysis` the `records` of one launch.
Nothing here may import torch before a kernel runs, since traced binaries are compiled ahead without it.
"""

from specrun.model.target import Mode, Target


def install(target: Target) -> None:
    if target.mode is Mode.INTERPRETER:
        from specrun.backends.triton.trace import interpreted

        interpreted.install()
    else:
        from specrun.backends.triton.trace import compiled

        compiled.install()
