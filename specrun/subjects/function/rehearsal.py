"""Runs the reference once, to learn what a spec would state: which inputs it updates, and whether it can be upcast."""

import warnings
from contextlib import nullcontext
from typing import NamedTuple

import torch

from specrun.engine import outputs
from specrun.subjects.function.module import FunctionModule
from specrun.tensors.convert import bits_of, widened
from specrun.tensors.guarded import HOST_ELEMENTS
from specrun.util.tracebacks import spec_error


class Rehearsal(NamedTuple):
    upcast: bool
    updated: list[str]
    returns_none: bool


def rehearse(module: FunctionModule, device: torch.device) -> Rehearsal:
    job, cpu = module.job, torch.device("cpu")
    is_small = all(each.numel() <= HOST_ELEMENTS for each in job.inputs.tensors.values())
    devices = dict.fromkeys((cpu, device) if is_small else (device, cpu))
    errors = {}
    for upcast in dict.fromkeys((job.upcast, False)):
        for chosen in devices:
            try:
                with warnings.catch_warnings(action="ignore"), nullcontext() if chosen == cpu else chosen:
                    return _attempt(module, chosen, upcast)
            except Exception as error:
                errors[upcast, chosen] = error
    # The error on the inputs as they were given is the one that their author can make sense of.
    raise spec_error("the reference", errors[False, device], job.at, module.locate) from errors[False, device]


def _attempt(module: FunctionModule, device: torch.device, upcast: bool) -> Rehearsal:
    def copied(tensor: torch.Tensor) -> torch.Tensor:
        copy = tensor.detach().to(device, copy=True, memory_format=torch.contiguous_format)
        return widened(copy) if upcast else copy

    given = module.job.inputs.tensors
    copies = outputs.map_tensors(copied, given)
    versions = {name: copy._version for name, copy in copies.items()}
    result = module.reference(outputs.map_tensors(copied, module.names["_module_state"]), *copies.values())
    # A write may leave the values as they were, and one through NumPy or by a kernel leaves the version as it was.
    updated = [
        name
        for name, copy in copies.items()
        if copy._version != versions[name] or not torch.equal(bits_of(copy.detach()), bits_of(copied(given[name])))
    ]
    return Rehearsal(upcast, updated, result is None)
