"""A device whose times a test decides. As a script it is `specrun bench` in the interpreter, with that device's clock.

All times are in microseconds. The host and the device each have a clock, and work waits in a queue between them.
"""

import argparse
import sys
from contextlib import nullcontext


class Device:
    def __init__(self):
        self.host = self.idle_from = self.unseen_until = 0.0
        self.is_cold = False

    def launch(self, takes, host=30):
        """With a warm cache it takes half as long."""
        self.host += host
        self.idle_from = max(self.idle_from, self.host) + (takes if self.is_cold else takes / 2)
        self.is_cold = False

    def launch_unseen(self, takes, host=30):
        """On a stream that no event waits for."""
        self.host += host
        self.unseen_until = max(self.unseen_until, self.host) + takes

    def synchronize(self):
        self.host = max(self.host, self.idle_from, self.unseen_until)


gpu = Device()


class Mark:
    def __init__(self):
        gpu.host += 2
        self.reached = gpu.idle_from = max(gpu.idle_from, gpu.host)

    def query(self):
        return gpu.host >= self.reached

    def synchronize(self):
        gpu.host = max(gpu.host, self.reached)

    def elapsed_time(self, end):
        assert end.query()
        return (end.reached - self.reached) / 1000


class Clock:
    def clear_cache(self):
        gpu.is_cold = True
        gpu.launch(85, host=5)
        gpu.is_cold = True

    def mark(self):
        return Mark()

    def wait_for_device(self):
        gpu.synchronize()

    def side_streams_joined(self, start):
        return nullcontext()


if __name__ == "__main__":
    import simulated_gpu  # under the name by which children and specs find it

    from specrun.cli import bench

    parser = argparse.ArgumentParser()
    bench.add_arguments(parser)
    arguments = parser.parse_intermixed_args([*sys.argv[1:], "--spec-target=interpreter"])
    sys.exit(bench.run(arguments, simulated_gpu.Clock()))
