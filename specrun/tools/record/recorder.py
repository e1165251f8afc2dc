"""Notes each distinct launch. It only looks: the launch runs once, on the test's own tensors."""

import ast
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from specrun.backends.kernel_code import unwrapped
from specrun.backends.launch import Launch
from specrun.backends.triton import describing
from specrun.dataflow.flow import WrittenAccess, conjuncts
from specrun.dataflow.sums import LOAD, operands_of
from specrun.model.case import OPTION_AXES
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tools.record.arguments import Arguments, Use, geometry_of, lists_its_values, on_host, seen_tensor
from specrun.tools.record.origins import global_name, literal, origin_of, source_of
from specrun.tools.record.seen import KernelOrigin, SeenKernel, SeenLaunch
from specrun.tools.scaffold.source.contents import steering_inputs
from specrun.tools.scaffold.source.kernel import ReadKernel
from specrun.tools.scaffold.source.shapes import Shapes, programs_of, text_of
from specrun.util.wording import shorten

MOST_VARIANTS = 16  # of launches that differ only in plain numbers and in values, as those of a training loop do


@dataclass(frozen=True)
class _Known:
    """What is worked out once for each kernel."""

    read: ReadKernel
    steering: set[str]
    seen: SeenKernel
    source: str | None  # if a spec cannot import it
    has_its_decorators: bool  # else the spec gives what they gave


class LaunchRecorder:
    def __init__(self, kernels: dict[KernelOrigin, SeenKernel]) -> None:
        self._kernels = kernels
        self._known: dict[int, tuple[object, _Known]] = {}  # the kernel is held, so that its id stays its own
        self._variants: Counter[str] = Counter()

    @contextmanager
    def listen(self, launch: Launch) -> Iterator[None]:
        """A launch that raises is not recorded."""
        finish = None
        with self._harmless(launch):
            finish = self._begin(launch)
        yield
        if finish:
            with self._harmless(launch):
                finish()

    @contextmanager
    def _harmless(self, launch: Launch) -> Iterator[None]:
        """What cannot be recorded is reported at the end, and fails no test."""
        try:
            yield
        except Exception as error:
            origin = origin_of(launch.function, global_name(launch.kernel, launch.function))
            seen = self._kernels.setdefault(origin, SeenKernel())
            seen.errors.add(shorten(f"{type(error).__name__}: {error}", 200))

    def _begin(self, launch: Launch) -> Callable[[], None] | None:
        if launch.is_inductors:
            return None
        arguments = Arguments.of(launch.arguments)
        if not all(map(_can_be_read, arguments.tensors.values())):
            return None
        if id(launch.kernel) not in self._known:
            self._known[id(launch.kernel)] = launch.kernel, self._study(launch)
        known = self._known[id(launch.kernel)][1]
        uses = {name: _use(known, parameters, arguments) for name, parameters in arguments.parameters.items()}
        tensors = arguments.tensors
        small = {name: on_host(each) for name, each in tensors.items() if lists_its_values(each, uses[name])}
        form = _digest(
            (launch.function.__qualname__, known.source, arguments.expressions, arguments.setup, launch.options),
            [(name, each.dtype, geometry_of(each)) for name, each in tensors.items()],
            [arguments.constants.get(name) for name in known.read.constants],
        )
        grid = None if callable(launch.grid) else launch.sizes()
        key = _digest(form, grid, arguments.constants, [each.tolist() for each in small.values()])
        if key in known.seen.launches:
            return None
        if self._variants[form] >= MOST_VARIANTS:
            known.seen.left_out.add(key)
            return None
        before = {name: on_host(each) for name, each in tensors.items()}
        return partial(self._finish, launch, known, arguments, before, uses, (form, key))

    def _finish(
        self,
        launch: Launch,
        known: _Known,
        arguments: Arguments,
        before: dict[str, torch.Tensor],
        uses: dict[str, Use],
        keys: tuple[str, str],
    ) -> None:
        tensors = {name: seen_tensor(each, before[name], uses[name]) for name, each in arguments.tensors.items()}
        options, grids = launch.options, describing.tunings(launch)
        if not known.has_its_decorators:
            named = launch.supplied()
            arguments = Arguments.of({name: named[name] for name in known.read.parameters if name in named})
            options = {name: value for name, value in named.items() if name not in known.read.parameters}
            grids = [describing.Tuning({}, launch.sizes())]
        axes = {name: value for name, value in options.items() if name in OPTION_AXES and value is not None}
        others = {name: literal(value) or PLACEHOLDER for name, value in options.items() if name not in OPTION_AXES}
        plain = [({name: _plain(value) for name, value in config.items()}, grid) for config, grid in grids]
        constants, setup = arguments.constants | axes, tuple(arguments.setup)
        form, key = keys
        self._variants[form] += 1
        known.seen.launches[key] = SeenLaunch(
            tensors, constants, arguments.expressions, others, plain, setup, known.source
        )

    def _study(self, launch: Launch) -> _Known:
        function, innermost = launch.function, launch.layers[-1]
        whole = global_name(launch.layers[0], function)
        name = whole or global_name(innermost, function)
        source = "\n\n".join(source_of(function, function.__name__, {function.__name__}))
        module = ast.parse(source)
        read = ReadKernel.read([node for node in module.body if isinstance(node, ast.FunctionDef)][-1], module)
        seen = self._kernels.setdefault(origin_of(function, name), _told_by(read))
        return _Known(read, steering_inputs(read), seen, None if name else source, whole is not None)


def _told_by(read: ReadKernel) -> SeenKernel:
    shapes = Shapes(read)
    seen = SeenKernel(
        strides={each: hint.partition(".")[0] for each in read.parameters if (hint := read.stride_of(each))},
        sizes={text_of(size) for each in (shapes.sizes.values(), *shapes.bounds.values()) for size in each},
        shapes={pointer: list(map(text_of, shape)) for pointer, shape in shapes.shapes.items()},
    )
    for each in shapes.accesses:
        for dimension in each.dimensions or ():
            if size := dimension.bound or shapes.sizes.get(dimension.index):
                seen.bounds.setdefault(each.access.pointer, set()).add(text_of(size))
            if dimension.index.gathered_by:
                seen.gathered_by[each.access.pointer] = dimension.index.gathered_by
    for index, size in shapes.sizes.items():
        for axis in programs_of(index) & {"0", "1", "2"} if not index.gathered_by else ():
            seen.counted.setdefault(int(axis), []).append(
                (text_of(size), text_of(index.block) if index.block else None)
            )
    return seen


def _use(known: _Known, parameters: list[str], arguments: Arguments) -> Use:
    flow = known.read.flow
    accesses = [access for name in parameters for access in flow.of(name)]
    is_followed = all(flow.of(name) and name not in flow.lost for name in parameters)
    writing = [access for access in accesses if access.operation != "load"]
    steering = [*(access.address for access in flow.accesses), *flow.ranges, *(each for _, each in flow.promises)]
    steering += [condition for access in flow.accesses for condition in access.conditions]
    others = [tensor for name, tensor in arguments.tensors.items() if arguments.parameters[name] != parameters]
    is_in_place = any(flow.reads(name) and flow.writes(name) for name in known.read.pointers)
    return Use(
        may_read=not is_followed or any(map(flow.reads, parameters)),
        writes=any(not _is_switched_off(access, arguments) for access in writing),
        only_reads=is_followed and not writing,
        counts_on_values=not known.steering.isdisjoint(parameters),
        may_hold_addresses="pointer_type" in flow.words,
        may_steer=not is_followed or any(not value.names(LOAD).isdisjoint(parameters) for value in steering),
        stands_alone=not is_in_place and all(tensor.is_floating_point() for tensor in others),
    )


def _is_switched_off(access: WrittenAccess, arguments: Arguments) -> bool:
    """As a store under `if SAVE_MEAN:` is, in a launch with False."""
    for condition in (part for each in access.conditions for part in conjuncts(each)):
        negated = operands_of(condition, "not")
        value = arguments.constants.get((negated[0] if negated else condition).parameter or "")
        if value is not None and bool(value) == bool(negated):
            return True
    return False


def _can_be_read(tensor: torch.Tensor) -> bool:
    """Not while `torch.compile` traces, nor while a CUDA graph is captured."""
    return not tensor.is_meta and not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _plain(value: Any) -> Any:
    value = unwrapped(value)
    return value if type(value) in (int, bool, str) else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
