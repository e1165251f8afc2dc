"""Launches a Triton kernel through jax-triton, as a custom call inside `jax.jit`."""

import warnings
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import jax
import jax_triton
import triton
from triton.runtime.autotuner import Autotuner, Heuristics

from specrun.backends.jax.arrays import to_jax, to_torch
from specrun.backends.jax.jitting import run_jitted
from specrun.backends.jax.triton_calls import IS_0_3
from specrun.backends.jax.wrapper import Wrapper, tuned
from specrun.backends.protocol import Launches
from specrun.backends.triton.autotune import labelled
from specrun.backends.triton.backend import as_triton_argument
from specrun.model.case import OPTION_AXES
from specrun.model.signals import Unsupported
from specrun.tensors.convert import bits_of

_OPTIONS_OF_0_3 = ("enable_fp_fusion", "debug")


class _Variant(NamedTuple):
    """One way to launch: what an autotuner's config and the heuristics add to the spec's arguments."""

    label: str
    added: dict[str, Any]


def launch(kernel: Any, arguments: dict[str, Any], grid: Any, options: dict[str, Any], launches: Launches) -> None:
    assert launches.memory
    function = _innermost(kernel)
    arguments = arguments | {name: value for name, value in options.items() if name in function.arg_names}
    seen = _defaults(function) | {name: as_triton_argument(value) for name, value in arguments.items()}
    variants = list(_variants(kernel, seen, _Variant("", {})))
    varying = [name for name in function.arg_names if any(name in variant.added for variant in variants)]
    wrapper = Wrapper(function, _defaults(function) | arguments, varying, launches.memory)
    configs = [_config(number, each, varying, options | seen) for number, each in enumerate(variants)]
    grids = [tuple(grid(seen | variant.added) if callable(grid) else grid) for variant in variants]
    tuner = triton.autotune(configs, key=[])(wrapper.jitted(repeat_buffers=IS_0_3))
    tuner.keys = tuner.arg_names  # or jax-triton logs that it may tune too often
    settings = _settings({name: value for name, value in options.items() if name not in function.arg_names})

    def custom_call(*buffers: Any) -> Any:
        return jax_triton.triton_call(
            *buffers,
            *wrapper.scalars,
            kernel=tuner,
            out_shape=buffers,
            input_output_aliases={number: number for number in range(len(buffers))},
            grid=lambda constants: grids[constants["variant"]],
            **settings,
            **wrapper.constants,
        )

    # Triton compiles a kernel for an empty grid and launches nothing; JAX would raise an error.
    _run(custom_call, wrapper, launches, dry=all(0 in sizes for sizes in grids))


def _run(custom_call: Any, wrapper: Wrapper, launches: Launches, *, dry: bool) -> None:
    if not wrapper.buffers:
        raise Unsupported("JAX drops a kernel that is given no tensor")
    with jax.enable_x64(True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "out_shape=|input_output_aliases|Passing np.float32", DeprecationWarning)
        arrays = [to_jax(buffer, launches) for buffer in wrapper.buffers]
        results = run_jitted(custom_call, arrays, launches, dry=dry)
    if launches.compile_only or dry:
        return
    for buffer, result in zip(wrapper.buffers, results, strict=True):
        bits_of(buffer).copy_(bits_of(to_torch(result, launches)))


def _innermost(kernel: Any) -> Any:
    return _innermost(kernel.fn) if isinstance(kernel, Autotuner | Heuristics) else kernel


def _defaults(function: Any) -> dict[str, Any]:
    return {parameter.name: parameter.default for parameter in function.params if parameter.has_default}


def _variants(kernel: Any, arguments: dict[str, Any], outer: _Variant) -> Iterator[_Variant]:
    """Heuristics and pruning are worked out here, since jax-triton would show them the wrapper's arguments."""
    if isinstance(kernel, Heuristics):
        added = dict(outer.added)
        for name, heuristic in kernel.values.items():
            added[name] = heuristic(arguments | added)
        yield from _variants(kernel.fn, arguments, outer._replace(added=added))
    elif isinstance(kernel, Autotuner):
        for label, config in labelled(kernel, _pruned(kernel, arguments | outer.added)).items():
            if config.pre_hook:
                raise Unsupported("jax-triton cannot run the pre_hook of an autotune config")
            added = outer.added | config.kwargs | {name: getattr(config, name) for name in OPTION_AXES}
            yield from _variants(kernel.fn, arguments, _Variant(outer.label + label, added))
    else:
        yield outer


def _pruned(tuner: Any, arguments: dict[str, Any]) -> list[Any]:
    """As in a launch by Triton's backend, the leading arguments are positional, and no config's is given."""
    if len(tuner.configs) == 1:
        return list(tuner.configs)
    tuned_names = {name for config in tuner.configs for name in config.kwargs}
    given = {name: value for name, value in arguments.items() if name not in tuned_names}
    tuner.nargs = {name: given[name] for name in takewhile(given.__contains__, tuner.arg_names)}
    try:
        return list(tuner.prune_configs({name: value for name, value in given.items() if name not in tuner.nargs}))
    finally:
        tuner.nargs = None


def _config(number: int, variant: _Variant, varying: list[str], given: dict[str, Any]) -> Any:
    values = given | variant.added
    constants = {tuned(name): values[name] for name in varying} | {"variant": number}
    config = triton.Config(constants, **{name: values[name] for name in OPTION_AXES if name in values})
    config.specrun_label = variant.label
    return config


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    """The options that no config holds, as `triton_call` takes them."""
    others = {name: value for name, value in options.items() if name not in OPTION_AXES}
    if not IS_0_3:
        return {"debug": others.pop("debug", False), "backend_options": others}
    if unknown := [name for name in others if name not in _OPTIONS_OF_0_3]:
        raise Unsupported(f"jax-triton {jax_triton.__version__} cannot pass the option {unknown[0]} to Triton")
    return others
