"""The lines that run the code under test."""

import ast

from specrun.model.case import OPTION_AXES, Role
from specrun.tools.repro.syntax import is_plain, parsed
from specrun.tools.repro.tensors import argument_line
from specrun.tools.repro.translator import Translator, call, indented, is_special, quoted, reads


def argument_lines(to: Translator) -> list[str]:
    """Without the args that nothing reads and that cannot have an effect."""
    case = to.case
    checks = [
        *case.expect.values(),
        *case.asserts,
        *(each for rule in case.tolerance for each in rule.numbers.values()),
    ]
    checks += [each for result in case.results.values() for each in (result.dtype, result.shape) if each]
    needed = reads(case.call, case.grid, *case.options.values(), *checks)
    needed.update(() if case.call else to.source.parameters() or to.args)
    kept = []
    for argument in reversed(case.args):
        if needed.intersection(argument.names) or not is_plain(argument.value.text, to.rich):
            kept.append(argument)
            needed |= reads(argument.value)
    return [argument_line(to, argument) for argument in reversed(kept)]


def launch_line(to: Translator) -> str:
    if to.case.call:
        return f"{result_name(to)} = {to.python(to.case.call.text)}"
    offered = {name: _offered(to, name) for name in (*to.case.axes, *to.tensors, *to.args)}
    options = {name: name if name not in to.args else to.literal(to.case.axes[name]) for name in _option_axes(to)}
    options |= {name: to.python(value.text) for name, value in to.case.options.items()}
    names = [f"globals()[{quoted(name)}]" if name in to.locals else name for name in to.source.candidates]
    parameters = to.source.parameters()
    if parameters is None or to.source.may_be_supplied().intersection(parameters, offered):
        given = {name: text for name, text in offered.items() if parameters is None or name in parameters}
        return call(to.own.launch, f"[{', '.join(names)}]", _grid(to), call("dict", **given), **options)
    count = next((index for index, name in enumerate(parameters) if name not in offered), len(parameters))
    named = {name: text for name, text in options.items() if name not in parameters[:count]}
    named |= {name: offered[name] for name in parameters[count:] if name in offered}
    return call(f"{names[0]}[{_grid(to)}]", *(offered[name] for name in parameters[:count]), **named)


def result_name(to: Translator) -> str:
    return to.own.result


def _option_axes(to: Translator) -> list[str]:
    return [name for name in OPTION_AXES if name in to.case.axes]


def _offered(to: Translator, name: str) -> str:
    if name in to.args:
        return call(to.own.for_kernel, name) if name in to.rich else name
    if name in to.tensors or not is_special(to.case.axes[name]):
        return name
    return to.literal(to.case.axes[name], for_kernel=True)


def _grid(to: Translator) -> str:
    text = to.python(to.case.grid.text) if to.case.grid else "(1,)"
    node = parsed(text)
    return (
        text
        if isinstance(node.body if isinstance(node, ast.Lambda) else node, ast.Tuple)
        else call(to.own.as_grid, text)
    )


def running_lines(to: Translator, *, backward: bool) -> list[str]:
    """With all that surrounds the launch."""
    case, own = to.case, to.own
    surroundings = []
    if case.call and case.guard_allocations and "guards" in to.features:
        surroundings.append(call(own.GuardedAllocations))
    if "stdout" in reads(*case.asserts, *case.expect.values()) - to.locals:
        surroundings.append(f"{own.captured}(1) as {own.printed}")
    lines = [launch_line(to), *(_backward_lines(to) if backward else [])]
    return [f"with {', '.join(surroundings)}:", *indented(lines)] if surroundings else lines


def _backward_lines(to: Translator) -> list[str]:
    own, result = to.own, result_name(to)
    outputs = [key for key in to.case.expect if not is_gradient(to, key)] or ["result"]
    roots = ", ".join(f"{quoted(key)}: {output_text(to, key)}" for key in outputs)
    layout = str(to.case.axes.get("layout", "contiguous"))
    named = {}
    if layout not in ("contiguous", "far"):
        to.features |= {"layouts", layout}
        named["layout"] = quoted(layout)
    to.features |= {"draws", "normal", "backward"}
    changed = [quoted(name) for name, tensor in to.tensors.items() if tensor.role in (Role.OUT, Role.INOUT)]
    return [f"{result} = {call(own.backward, result, f'{{{roots}}}', *changed, **named)}"]


def is_gradient(to: Translator, output: str) -> bool:
    return output.endswith(".grad") and output.removesuffix(".grad") in to.tensors


def output_text(to: Translator, output: str) -> str:
    """Python for what a key of `expect` names."""
    if is_gradient(to, output):
        return f"{to.own.LEAVES}[{quoted(output.removesuffix('.grad'))}].grad"
    if output not in to.tensors:
        return result_name(to) + output.removeprefix("result")
    return f"{to.own.AFTER}[{quoted(output)}]" if output in to.args or "backward" in to.features else output
