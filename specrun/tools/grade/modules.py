"""A problem in KernelBench's format, and a candidate's `ModelNew`, as a function and its reference."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.overrides import TorchFunctionMode

from specrun.backends.triton import TritonBackend
from specrun.backends.wrapping import replaced
from specrun.model.case import Case
from specrun.model.location import Location
from specrun.model.signals import SpecError
from specrun.subjects import candidate
from specrun.subjects.context import Context
from specrun.subjects.device import seed_torch
from specrun.subjects.function.job import FunctionJob, job_of
from specrun.tensors import nested
from specrun.tensors.guarded import HOST
from specrun.tensors.modes import CallMode
from specrun.util.modules import fresh_module
from specrun.util.tracebacks import spec_error

MODULE = "specrun_problem"
_NEEDED = ("Model", "get_inputs", "get_init_inputs")
NORM_NOISE = 0.25
MOST_DRAWN_ON_THE_HOST = 2**20  # elements of one parameter
_NORMS = (torch.nn.LayerNorm, torch.nn.RMSNorm, torch.nn.GroupNorm, _NormBase)
_BACKEND = TritonBackend()


@dataclass
class Sharing:
    """How this process's candidate gets the reference's parameters, beyond being made under the same seed."""

    copies: bool = True
    has_changed_any: bool = False


sharing = Sharing()


def module_job(case: Case, context: Context) -> FunctionJob:
    """With no candidate in the settings, the reference stands in for it. Raises `SpecError` and `Caught`."""
    settings, seed = context.settings, case.seed_under(context.settings.seed)
    with _loading(context):
        try:
            problem = _loaded(Path(case.at.file))
            reference = _built(problem.Model, problem, seed, context)
            with _Noise() as noise:
                inputs = _inputs(problem, context, seed)
        except Exception as error:
            raise spec_error("setup of the problem", error, case.at, Location) from error
        model = reference
        if settings.candidate:
            solution = candidate.supplied(candidate.load(settings), ["ModelNew"], settings)["ModelNew"]
            with candidate.blamed("making ModelNew"):
                model = _built(solution, problem, seed, context)
                sharing.has_changed_any = _copy_parameters(reference, model, only_of_norms=not sharing.copies)
                model.train(not has_dropout(reference))
        reference.train(not has_dropout(reference))
    job = job_of(model, reference, inputs, case.at, settings.level, (), (), True, True, None, {})
    fixed = frozenset(name for name, each in job.inputs.tensors.items() if not noise.made(each))
    return replace(job, fixed=fixed, redraw=partial(_inputs, problem, context))


def has_dropout(module: Any) -> bool:
    """No two implementations drop the same elements, so such a model is graded in evaluation mode."""
    return any(isinstance(each, _DropoutNd) and each.p for each in module.modules())


@contextmanager
def _loading(context: Context) -> Iterator[None]:
    """As a spec's setup is loaded: code that asks for a GPU is told that it has one."""
    _BACKEND.test_hooks(context.runs_on)
    try:
        _BACKEND.begin_case(context.runs_on)
        with _BACKEND.loading():
            yield
    finally:
        _BACKEND.end_case("")


def _loaded(file: Path) -> Any:
    module = fresh_module(MODULE, file)
    if missing := [name for name in _NEEDED if not hasattr(module, name)]:
        message = f"it defines no {missing[0]}; a problem in KernelBench's format has {', '.join(_NEEDED)}"
        raise SpecError(message, Location(str(file), 1))
    return module


def _built(make: Any, problem: Any, seed: int, context: Context) -> Any:
    """Under one seed, two modules that make their parameters alike get the same values."""
    seed_torch(seed, context)
    arguments = problem.get_init_inputs()
    seed_torch(seed, context)
    with ExitStack() as patches:
        if context.device.type != "cpu":
            patches.enter_context(_DrawnOnTheDevice(context.device))
        for layer in _NORMS:
            patches.enter_context(replaced(layer, "reset_parameters", _as_if_trained(layer.reset_parameters, seed)))
        return make(*arguments).to(context.device)


class _DrawnOnTheDevice(CallMode):
    """The host takes seconds to draw a large layer. Its tensors stay on the host, where the module expects them.

    They are pinned: fresh pages take a second for each GiB, and torch keeps pinned ones for the next module.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._device = device

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, aten = kwargs or {}, torch.ops.aten
        if func in (aten.uniform_.default, aten.normal_.default) and kwargs.get("generator") is None:
            tensor, *rest = args
            if tensor.is_cpu and tensor.numel() > MOST_DRAWN_ON_THE_HOST:
                return tensor.copy_(func(torch.empty_like(tensor, device=self._device), *rest))
        elif func in (aten.empty.memory_format, aten.rand.default, aten.randn.default):
            is_for_the_host = kwargs.get("device", HOST) == HOST and not kwargs.get("pin_memory")
            if is_for_the_host and math.prod(args[0]) > MOST_DRAWN_ON_THE_HOST:
                tensor = aten.empty.memory_format(*args, **kwargs | {"pin_memory": True})
                if func is not aten.empty.memory_format:
                    tensor.copy_(func(*args, **kwargs | {"device": self._device}))
                return tensor
        return func(*args, **kwargs)


def _as_if_trained(reset: Callable[[Any], None], seed: int) -> Callable[[Any], None]:
    """A norm starts with ones and zeros, with which a kernel that ignores its weight and bias would be right."""

    def reset_with_noise(layer: Any) -> None:
        reset(layer)
        generator = torch.Generator().manual_seed(seed)  # its own, so that all other parameters get the same draws
        for parameter in layer.parameters(recurse=False):
            noise = torch.randn(parameter.shape, generator=generator, device="cpu")
            parameter.data += NORM_NOISE * noise.to(parameter)

    return reset_with_noise


def _inputs(problem: Any, context: Context, seed: int) -> list[Any]:
    seed_torch(seed, context)
    with _BACKEND.loading(), nullcontext() if context.device.type == "cpu" else context.device:
        return list(nested.map_tensors(lambda tensor: tensor.to(context.device), list(problem.get_inputs())))


def _copy_parameters(reference: torch.nn.Module, model: torch.nn.Module, *, only_of_norms: bool) -> bool:
    """For a module that draws them in another order or way than the reference does. Returns whether any changed.

    Each takes the values of the reference's that has its shape and its name, or else the last part of its name. If
    neither tells, their order does. Plain ones or zeros stand for the weight or bias of a norm, and so get its noise.
    Where the module keeps 16 bits of a value, the reference is left with no more, so that both have the same.
    """
    spare, own, has_changed = dict(reference.state_dict()), dict(model.state_dict()), False
    parameters, starts = dict(model.named_parameters()), _starts_of_norms(reference)
    rules: list[Callable[[str, str], bool]] = [
        lambda mine, theirs: mine == theirs,
        lambda mine, theirs: theirs in starts and bool((own[mine] == starts[theirs]).all()),
        lambda mine, theirs: torch.equal(own[mine].to(spare[theirs]), spare[theirs]),
        lambda mine, theirs: mine.endswith(theirs.rpartition(".")[2]),
        lambda mine, theirs: mine in parameters,
    ]
    for is_alike in rules:
        for mine in sorted(own, key=lambda name: name not in parameters):
            fitting = (name for name, values in spare.items() if values.squeeze().shape == own[mine].squeeze().shape)
            if theirs := next(filter(partial(is_alike, mine), fitting), None):
                tensor, original = own.pop(mine), spare.pop(theirs)
                values = original.to(tensor).view_as(tensor)
                if theirs in starts or not only_of_norms:
                    has_changed |= not torch.equal(tensor, values)
                    tensor.copy_(values)
                if tensor.dtype in (torch.float16, torch.bfloat16) and original.is_floating_point():
                    original.copy_(original.to(tensor.dtype))
    return has_changed


def _starts_of_norms(module: torch.nn.Module) -> dict[str, int]:
    """By the name of each of their parameters, the value that it would have without noise."""
    norms = ((prefix, each) for prefix, each in module.named_modules() if isinstance(each, _NORMS))
    names = (name for prefix, each in norms for name, _ in each.named_parameters(prefix, recurse=False))
    return {name: int(name.endswith("weight")) for name in names}


class _Noise(TorchFunctionMode):
    """Tells which inputs are mere noise. Labels, probabilities and triangular matrices are not, and get no probes."""

    _SOURCES = ("rand", "randn", "rand_like", "randn_like", "normal_", "uniform_")
    _KEEPING = ("to", "cuda", "half", "bfloat16", "float", "double", "contiguous", "clone", "requires_grad_", "detach")
    _SCALING = ("mul", "div", "mul_", "div_", "__rmul__", "neg")
    _SHIFTING = ("add", "sub", "add_", "sub_", "__radd__", "__rsub__")

    def __init__(self) -> None:
        super().__init__()
        self._made: dict[int, torch.Tensor] = {}  # it is kept, so that no other tensor gets its id

    def made(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._made

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = getattr(func, "__name__", ""), func(*args, **(kwargs or {}))
        operands = [each for each in nested.tensors_in(args) if each.ndim]
        is_from_noise = len(operands) == 1 and self.made(operands[0])
        if operands and (name == "__setitem__" or result is operands[0]):
            self._made.pop(id(operands[0]), None)
        if not isinstance(result, torch.Tensor) or not result.is_floating_point():
            return result
        # A shift that leaves one sign, as in `rand(n) + 0.5`, states a domain.
        is_centred = is_from_noise and name in self._SHIFTING and bool(result.min() < 0 < result.max())
        if name in self._SOURCES or is_centred or (is_from_noise and name in (*self._KEEPING, *self._SCALING)):
            self._made[id(result)] = result
        return result
