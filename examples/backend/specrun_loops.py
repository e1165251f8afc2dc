"""A backend whose kernels are Python functions on torch tensors, called once for each program of the grid."""

import inspect
import itertools

from specrun.backends import Backend, Unsupported


class LoopBackend(Backend):
    compiles_ahead = False
    option_axes = ()

    def is_kernel(self, value):
        return inspect.isfunction(value)

    def parameters(self, kernel):
        return super().parameters(kernel)[1:]  # the first is the program's index

    def launch(self, kernel, arguments, grid, options, launches):
        if launches.compile_only:
            raise Unsupported("loops are not compiled")
        launches.count += 1
        launches.not_checked("races: the programs ran one after another")
        for program in itertools.product(*map(range, grid(arguments) if callable(grid) else grid)):
            kernel(program, **arguments, **options)
