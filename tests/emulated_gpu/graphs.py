"""CUDA graphs on the emulated GPU. A capture runs nothing: it notes each launch and operation for the replays.

As on a GPU, a tensor that is made in a capture holds rubbish until then, and reading one is an error.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from emulated_gpu import driver

RUBBISH = 0x7E


class CUDAGraph:
    def capture_begin(self):
        self._steps = driver.captured = []
        self._noting = _Noting().__enter__()
        # specrun keeps its own work from every mode, but nothing can keep it from a real capture.
        self._hiding, torch._C._DisableTorchDispatch = torch._C._DisableTorchDispatch, torch.no_grad

    def capture_end(self):
        self._noting.__exit__(None, None, None)
        driver.captured, torch._C._DisableTorchDispatch = None, self._hiding

    def replay(self):
        for step in self._steps:
            step()


class graph:
    def __init__(self, captured):
        self._graph = captured

    def __enter__(self):
        self._graph.capture_begin()

    def __exit__(self, *error):
        self._graph.capture_end()


class _Noting(TorchDispatchMode):
    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name in ("_local_scalar_dense", "equal", "nonzero"):
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        if func.is_view or name == "set_" or "empty" in name:
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            driver.captured.append(lambda: func(*args, **kwargs))
            return args[0]
        made = func(*args, **kwargs)
        for tensor in tree_leaves(made):
            torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).fill_(RUBBISH)

        def step():
            for tensor, values in zip(tree_leaves(made), tree_leaves(func(*args, **kwargs)), strict=True):
                tensor.copy_(values)

        driver.captured.append(step)
        return made
