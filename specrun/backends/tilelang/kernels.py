"""Binds and launches what a spec names as its kernel: a `T.prim_func`, or something that makes one."""

import inspect
from typing import Any

import tilelang
import torch
from tilelang.autotuner.tuner import AutoTuneImpl
from tilelang.jit import JITImpl, JITKernel
from tvm.tirx import PrimFunc

from specrun.backends.protocol import Depth, Launches, Parameter
from specrun.backends.tilelang import errors
from specrun.backends.tilelang.compiling import Unloaded
from specrun.model.config_label import ConfigLabel
from specrun.model.signals import SpecError

# Not `out_idx`: the spec's own tensors take the outputs' places, so that they are poisoned and guarded.
OPTIONS = ("pass_configs", "compile_flags", "target", "target_host", "execution_backend", "verbose")
_TOO_MUCH_SHARED_MEMORY = "dynamic shared memory size"


def is_kernel(value: object) -> bool:
    is_factory = inspect.isfunction(value) and not str(value.__module__).startswith("tilelang.")
    return is_factory or isinstance(value, PrimFunc | JITImpl | AutoTuneImpl | JITKernel | Unloaded)


def parameters(kernel: Any) -> list[Parameter]:
    """A factory's. Those of the `T.prim_func` are bound once it is made."""
    if isinstance(kernel, AutoTuneImpl):  # its configs supply some, and `_launch_tuned` asks for the rest
        return [Parameter(each.name, required=False) for each in parameters(kernel.jit_impl)]
    if not isinstance(kernel, JITImpl) and not inspect.isfunction(kernel):
        return []
    declared = (kernel.signature if isinstance(kernel, JITImpl) else inspect.signature(kernel)).parameters.values()
    named = (each for each in declared if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return [Parameter(each.name, each.default is each.empty) for each in named]


def launch(kernel: Any, arguments: dict[str, Any], options: dict[str, Any], launches: Launches) -> None:
    if unknown := [name for name in options if name not in OPTIONS]:
        raise SpecError(f"options: TileLang takes {', '.join(OPTIONS)}, but not '{unknown[0]}'", None)
    arguments = {name: _in_tilelang(value) for name, value in arguments.items()}
    if isinstance(kernel, AutoTuneImpl):
        _launch_tuned(kernel, arguments, options, launches)
    else:
        _launch(kernel, arguments, options, launches)


def _in_tilelang(value: Any) -> Any:
    """Expressions see dtypes as torch's. TileLang's are strings too, which is what many factories expect."""
    return tilelang.language.dtype(value) if isinstance(value, torch.dtype) else value


def _launch(kernel: Any, arguments: dict[str, Any], options: dict[str, Any], launches: Launches) -> None:
    with errors.compiling():
        function, own_options = _made(kernel, arguments)
    names = [function.buffer_map.get(parameter, parameter).name for parameter in function.params]
    values = arguments | launches.bind([Parameter(name) for name in names if name not in arguments])
    compiled = tilelang.compile(function.without_attr("tilelang_out_idx"), **_merged(own_options, options))
    compiled(*(values[name] for name in names))


def _made(kernel: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The `T.prim_func`, and the options that its source gives it."""
    if isinstance(kernel, PrimFunc):
        return kernel, {}
    if isinstance(kernel, Unloaded):
        return kernel.prim_func, {name: kernel.options[name] for name in OPTIONS}
    if isinstance(kernel, JITImpl | JITKernel):
        function = kernel.get_tir(**arguments) if isinstance(kernel, JITImpl) else kernel.prim_func
        return function, {name: getattr(kernel, name) for name in OPTIONS}
    made = kernel(**arguments)
    if not isinstance(made, PrimFunc | JITKernel | Unloaded):
        found = f"{kernel.__name__} returned {type(made).__name__}, not a T.prim_func"
        raise SpecError(f"kernel: {found}; use `call` for a function that launches kernels", None)
    return _made(made, {})


def _merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    passes = (first.get("pass_configs") or {}) | (second.get("pass_configs") or {})
    return first | second | {"pass_configs": passes or None}


def _launch_tuned(tuner: Any, arguments: dict[str, Any], options: dict[str, Any], launches: Launches) -> None:
    """Nothing is timed. As in TileLang's tuner, a config that cannot be used is no failure unless none can."""
    configs, refusals = _configs(tuner, arguments), []
    if launches.pinned is None and len(configs) > 1:
        launches.configs += configs
    for label in sorted(configs, key=lambda label: label != launches.pinned):
        settings = arguments | configs[label]
        passes = {"pass_configs": settings.pop("pass_configs", None)}
        launches.bind([each for each in parameters(tuner.jit_impl) if each.name not in settings])
        try:
            _launch(tuner.jit_impl, settings, _merged(passes, options), launches)
        except Exception as error:
            if not errors.is_compile_error(error) and _TOO_MUCH_SHARED_MEMORY not in str(error):
                raise
            refusals.append(error)
            launches.ir.clear()
        else:
            if launches.pinned or launches.depth is not Depth.COMPILE_AHEAD:
                return
    if len(refusals) == len(configs):
        raise refusals[0]


def _configs(tuner: Any, arguments: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By label. TileLang does not tune a kernel that is given a parameter of its configs."""
    configs = list(tuner.configs(**arguments) if callable(tuner.configs) else tuner.configs)
    if not configs or configs[0].keys() & arguments.keys():
        return {"no config": {}}
    name = tuner.jit_impl.func.__name__
    return {str(ConfigLabel.of(name, number, config)): config for number, config in enumerate(configs, 1)}
