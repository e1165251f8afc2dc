"""A worker's way in. The process that names it must not have to import torch."""

from specrun.pool.wire import Wire
from specrun.util.capture import Capture


def serve(wire: Wire, capture: Capture) -> None:
    from specrun.plugin.neighbours import worker

    worker.main(wire)
