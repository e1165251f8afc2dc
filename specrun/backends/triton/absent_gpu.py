"""Lets a wrapper that was written for a GPU run where there is none: in the interpreter, or where it is only compiled.

Every tensor lies on the CPU, and torch, Triton and specrun itself are always told so. The pretence has two parts.

- Throughout a case, `torch.cuda` and `torch.version` answer questions for the GPU that `devices` stands in for.
- While the setup or the code under test runs, tensors say that they are on that GPU, and what is sent there stays on
  the CPU. A reference runs outside of that, so it sees host tensors and takes the path that it would take for them.
"""

import ast
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from types import FrameType, ModuleType
from typing import Any, TypeVar

import torch

from specrun.backends.triton.devices import AbsentGpu
from specrun.backends.triton.state import state
from specrun.backends.wrapping import How, hidden_from_dynamo
from specrun.model.signals import Unsupported

_CPU, _GPU = torch.device("cpu"), torch.device("cuda", 0)
_TENSOR: Any = torch._C.TensorBase
_TORCH_CUDA = os.path.dirname(torch.cuda.__file__) + os.sep
_KNOW_THE_TRUTH = ("torch", "specrun", "triton")
_is_pretending = False
T = TypeVar("T")


def _is_told_the_truth(frame: FrameType, packages: tuple[str, ...] = _KNOW_THE_TRUTH) -> bool:
    """They would act on the answer. The code that torch generates for a graph has no module."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in packages or frame.f_code.co_filename.startswith("<eval_with_key>")


def _pretended(answer: T) -> T:
    state.stood_in_for = "code that expects a GPU"
    return answer


# Tensors


class _Device(str):
    """It says `cuda:0`. But it is the string "cpu" too, so every function of torch takes it for the CPU."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.device

    @property
    def type(self) -> str:
        asking = sys._getframe(1)
        return (
            "cpu" if _is_told_the_truth(asking) and asking.f_code.co_name != "get_device_module" else _pretended("cuda")
        )

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return None if _is_told_the_truth(sys._getframe(1)) else 0

    def __eq__(self, other: object) -> bool:
        """A spec's name `device` is the CPU."""
        return other is self or (type(other) is torch.device and other in (_CPU, _GPU))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(_GPU)

    def __str__(self) -> str:
        return "cpu" if _is_told_the_truth(sys._getframe(1)) else "cuda:0"

    def __format__(self, form: str) -> str:
        return format("cuda:0", form)

    def __repr__(self) -> str:
        return repr(_GPU)

    def __reduce_ex__(self, protocol: object) -> str:
        return "DEVICE"

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        pass


DEVICE = _Device("cpu")


def _seems_on_the_gpu(tensor: Any, asking: FrameType) -> bool:
    if not _is_pretending or _is_told_the_truth(asking):
        return False
    return bool(_TENSOR.is_cpu.__get__(tensor)) and "specrun_on_host" not in vars(tensor)


is_cuda = property(
    lambda tensor: _pretended(True) if _seems_on_the_gpu(tensor, sys._getframe(1)) else _TENSOR.is_cuda.__get__(tensor)
)
device = property(
    lambda tensor: DEVICE if _seems_on_the_gpu(tensor, sys._getframe(1)) else _TENSOR.device.__get__(tensor)
)


def _names_the_gpu(value: object) -> bool:
    if type(value) is torch.device:
        return value.type == "cuda"
    return type(value) is str and value.partition(":")[0] == "cuda"


def _on_the_host(value: object) -> object:
    """`value` is given as a device, so a number names a GPU."""
    return _pretended(_CPU) if _names_the_gpu(value) or type(value) is int else value


class OnTheHost(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if "device" in kwargs:
            kwargs = kwargs | {"device": _on_the_host(kwargs["device"])}
        if kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}
        name = getattr(func, "__name__", "")
        if name == "__get__" and func.__self__ is _TENSOR.is_cpu and _seems_on_the_gpu(args[0], sys._getframe(1)):
            return False
        if name == "get_device" and _seems_on_the_gpu(args[0], sys._getframe(1)):
            return 0
        if name in ("cuda", "pin_memory") and func in (_TENSOR.cuda, _TENSOR.pin_memory):
            return _pretended(_moved(args[0], to_host=name == "pin_memory"))
        if func is torch.device and args and args[0] is DEVICE:
            return DEVICE
        if func is _TENSOR.to and len(args) > 1 and (args[1] is DEVICE or _on_the_host(args[1]) is not args[1]):
            return _moved(func(args[0], _CPU, *args[2:], **kwargs), to_host=False)
        result = func(*args, **kwargs)
        return (
            _moved(result, to_host=True) if func is _TENSOR.cpu and not _is_told_the_truth(sys._getframe(1)) else result
        )

    def __exit__(self, *_: object) -> None:
        """It need not be the topmost: a library may have entered a mode of its own for good."""
        stack = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
        for mode in reversed(stack):
            if mode is not self:
                torch._C._push_on_torch_function_stack(mode)


hidden_from_dynamo(OnTheHost.__torch_function__)


def _moved(tensor: Any, *, to_host: bool) -> Any:
    """A real move copies, so that the kernel's later writes to the one leave the other as it is."""
    if ("specrun_on_host" in vars(tensor)) == to_host:
        return tensor
    moved = tensor.clone()
    if to_host:
        moved.specrun_on_host = True
    return moved


def default_device(original: Callable[..., None], context: Any, device: Any) -> None:
    """For `torch.set_default_device("cuda")` and `with torch.device("cuda")`."""
    original(context, _on_the_host(device) if _is_pretending else device)


def run_backward(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """torch switches a mode off within the function that it has just shown to it, here `backward`."""
    with OnTheHost() if _is_pretending else nullcontext():
        return original(*args, **kwargs)


@contextmanager
def pretending() -> Iterator[None]:
    global _is_pretending
    before, _is_pretending = _is_pretending, True
    try:
        with OnTheHost():
            yield
    except Exception as error:
        called = (frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__))
        asked = [each.co_name for each in called if each.co_filename.startswith(_TORCH_CUDA)]
        if asked and asked[-1] == "_lazy_init":
            what = "a tensor there" if len(asked) == 1 else f"torch.cuda.{asked[0]}"
            raise Unsupported(f"the code needs a real GPU, for {what}", "needs-a-gpu") from error
        if "Cannot get CUDA generator" in str(error):
            raise Unsupported("the code needs a real GPU, for its random numbers", "needs-a-gpu") from error
        raise
    finally:
        _is_pretending = before


# torch.cuda and torch.version


def _do_nothing(*args: object, **kwargs: object) -> None:
    pass


class _Stream:
    """It stands in for an event too. All work is done at once, so there is nothing to wait for."""

    cuda_stream = stream_id = device_index = 0
    device = DEVICE

    synchronize = wait_stream = wait_event = wait = record = __exit__ = _do_nothing

    def record_event(self, event: object = None) -> object:
        return event or self

    def query(self) -> bool:
        return True

    def __enter__(self) -> "_Stream":
        return self


_STREAM = _Stream()


def _another_stream(gpu: AbsentGpu) -> _Stream:
    if state.launches:
        state.launches.not_checked("the order of work on several streams: with no GPU there is one", code="streams")
    return _Stream()


_ANSWERS: dict[str, Callable[[AbsentGpu], object]] = {
    "get_device_properties": AbsentGpu.properties_for_torch,
    "get_device_name": lambda gpu: gpu.model.name,
    "get_device_capability": lambda gpu: gpu.capability,
    "is_bf16_supported": lambda gpu: gpu.capability >= (8, 0),
    "mem_get_info": lambda gpu: (gpu.model.memory_gib * 2**30,) * 2,
    "device_count": lambda gpu: 1,
    **dict.fromkeys(("current_device", "current_device_index"), lambda gpu: 0),
    "current_accelerator": lambda gpu: DEVICE,
    "is_current_stream_capturing": lambda gpu: False,
    **dict.fromkeys(("current_stream", "default_stream", "stream"), lambda gpu: _STREAM),
    **dict.fromkeys(("init", "set_device", "set_device_index", "set_stream", "synchronize"), lambda gpu: None),
}


def questions() -> Iterator[tuple[object, str, How, Any]]:
    cuda, accelerator = torch.cuda, torch.accelerator
    for module in (cuda, accelerator):
        for name in _ANSWERS.keys() & vars(module):
            yield module, name, How.AROUND, partial(_answer, _ANSWERS[name])
        yield module, "is_available", How.AROUND, _is_available
    yield cuda.Stream, "__new__", How.AROUND, partial(_answer, _another_stream)
    yield cuda.Event, "__new__", How.AROUND, partial(_answer, lambda gpu: _Stream())
    yield torch.Tensor, "record_stream", How.INSTEAD, _do_nothing
    for name in ("range_push", "range_pop", "mark"):
        yield cuda.nvtx, name, How.INSTEAD, _do_nothing
    for guard, no_device in ((cuda.device, -1), (cuda._DeviceGuard, -1), (accelerator.device_index, None)):
        yield guard, "__init__", How.AROUND, partial(_select, no_device)


def _select(no_device: object, original: Callable[..., None], guard: object, *_: object, **__: object) -> None:
    original(guard, _pretended(no_device))


def _answer(answer: Callable[[AbsentGpu], object], original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if state.absent_gpu is None or _is_told_the_truth(sys._getframe(2), ("torch", "specrun")):
        return original(*args, **kwargs)
    return _pretended(answer(state.absent_gpu))


def _is_available(original: Callable[[], bool]) -> bool:
    """A library that is told yes at its import goes on to load its extensions. So there, it is only if it insists."""
    caller = sys._getframe(2)
    if _is_told_the_truth(caller):
        return original()
    if state.launches and caller.f_code.co_name != "<module>":
        return True
    return original() or caller.f_lineno in _demands("".join(linecache.getlines(caller.f_code.co_filename)))


@lru_cache(maxsize=32)
def _demands(source: str) -> set[int]:
    """The lines of `assert available` and of `if not available: raise`."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return set()
    tests = [node.test for node in nodes if isinstance(node, ast.Assert | ast.If) and _is_demand(node)]
    return {line for test in tests for line in range(test.lineno, (test.end_lineno or test.lineno) + 1)}


def _is_demand(node: ast.Assert | ast.If) -> bool:
    is_negated = ast.unparse(node.test).startswith("not ")
    if isinstance(node, ast.Assert):
        return not is_negated
    return any(isinstance(each, ast.Raise) for each in (node.body if is_negated else node.orelse))


def _version_of(kind: str, typical: str) -> property:
    def read(module: ModuleType) -> Any:
        real = vars(module)[kind]
        if state.absent_gpu is None or _is_told_the_truth(sys._getframe(1), ("torch", "specrun")):
            return real
        return (real or typical) if kind == state.absent_gpu.target.kind else None

    return property(read, lambda module, value: vars(module).update({kind: value}))


class Version(ModuleType):
    """Libraries tell the vendors apart by which of `torch.version.cuda` and `torch.version.hip` is None."""

    cuda, hip = _version_of("cuda", "12.8"), _version_of("hip", "7.0.0")
