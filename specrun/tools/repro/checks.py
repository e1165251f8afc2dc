"""The lines that judge a run, in the order in which specrun reports its findings."""

import ast
import re
from collections.abc import Iterator

from specrun.model.case import Expression, Role, ToleranceRule, is_within
from specrun.tools.repro.launch import is_gradient, output_text, result_name
from specrun.tools.repro.syntax import parsed
from specrun.tools.repro.tensors import dtype_of
from specrun.tools.repro.translator import Translator, call, indented, quoted, reads
from specrun.util.python import free_names, names_beyond_form

_GIVES_ONE_TENSOR = re.compile(
    r"sum|mean|var|am(ax|in)|cumsum|(log_)?softmax|\w+_norm|\w+_attention|matmul|linear|einsum|where|exp|sigmoid|tanh"
    r"|[rg]elu|silu|cross_entropy|to"
)
_MOMENTS = ("before", "after", "result", "stdout", "cotangent")


def remembering_lines(to: Translator) -> list[str]:
    """For before the run: args that may hold tensors, of which the checks must get copies too."""
    wanted = reads(*to.case.expect.values(), *to.case.asserts, *_numbers(to))
    lines: list[str] = []
    for name, argument in reversed(to.args.items()):
        if name in wanted and name in to.rich and name not in to.tensors:
            to.features.add("containers")
            again = []
            if names_beyond_form(argument.value.text) & to.rich & (to.tensors.keys() | to.args.keys()):
                to.features.add("views")
                wanted |= reads(argument.value)
                text = argument.value.text
                again = [_function(to, f"({text})[{argument.names.index(name)}]" if argument.names[1:] else text)]
            lines.insert(0, call(to.own.remember, quoted(name), name, *again))
    return lines


def check_lines(to: Translator) -> Iterator[str]:
    case, own = to.case, to.own
    if "guards" in to.features:
        yield call(own.check_guards)
    if inputs := [quoted(name) for name, tensor in to.tensors.items() if tensor.role is Role.IN]:
        yield call(own.check_unchanged, *inputs)
    yield from _moment_lines(to)
    yield from (_expect_line(to, key, _function(to, _bare(each.text))) for key, each in case.expect.items())
    yield from _gradient_lines(to)
    if case.results:
        yield call(own.check_declared, result_name(to), _declared(to))
    if "guards" in to.features:
        yield from (call(own.check_written, quoted(key), output_text(to, key)) for key in _loosely_checked(to))
    for expression in case.asserts:
        to.features.add("asserts")
        yield call(own.check_true, quoted(" ".join(expression.text.split())), _function(to, expression.text))


def ir_lines(to: Translator) -> Iterator[str]:
    for condition, rule in to.applying(to.case.ir):
        named = {
            key: f"[{', '.join(map(repr, each))}]" for key in ("contains", "lacks") if (each := getattr(rule, key))
        }
        named |= {} if rule.count is None else {"count": str(rule.count)}
        line = call(to.own.check_ir, quoted(rule.stage), **named)
        yield from ([f"if {condition}:", *indented([line])] if condition else [line])
    if any(to.applying(to.case.ir)):
        yield f"{to.own.KERNELS}.clear()"


def _numbers(to: Translator) -> list[Expression]:
    declared = [each for result in to.case.results.values() for each in (result.dtype, result.shape) if each]
    return [*(each for rule in to.case.tolerance for each in rule.numbers.values()), *declared]


def _moments(to: Translator) -> set[str]:
    return set(_MOMENTS) - to.locals - to.source.bound


def _function(to: Translator, text: str) -> str:
    """A lambda whose parameters are what the script's `evaluate` is to give it copies of."""
    copied = to.tensors.keys() | (to.args.keys() & to.rich) | _moments(to) | ({"device"} - to.locals)
    names = sorted(free_names(text) & copied)
    body = to.python(text, dict.fromkeys(names, ""))
    # What works on one device alone may lie behind a name of the setup, or be an operation on a narrow dtype.
    if (
        free_names(text) & to.source.bound
        or re.search("device|cuda", text)
        or (names and not to.case.upcast and "(" in text)
    ):
        to.features.add("either_device")
    return f"lambda{' ' * bool(names)}{', '.join(names)}: {body}"


def _bare(text: str) -> str:
    """In `expect`, `before.x` is `x`."""

    class Unprefixer(ast.NodeTransformer):
        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            return ast.Name(node.attr) if ast.unparse(node.value) == "before" else self.generic_visit(node)

    return ast.unparse(Unprefixer().visit(parsed(text)))


def _moment_lines(to: Translator) -> Iterator[str]:
    own, expressions = to.own, [*to.case.expect.values(), *to.case.asserts]
    read = reads(*expressions, *_numbers(to)) & _moments(to)
    if "gradients" in to.features and any(".grad" in each.text for each in expressions):
        yield call(own.attach_gradients)
    values = {
        "before": f"types.SimpleNamespace(**{{name: {own.BEFORE}[name] for name in {own.AFTER}}})",
        "after": f"types.SimpleNamespace(**{own.AFTER})",
        "result": result_name(to) if to.case.call else "None",
        "stdout": f"{own.printed}.getvalue()",
        "cotangent": call(own.one_or_all, f"{own.COTANGENTS}.values()"),
    }
    for name in (name for name in _MOMENTS if name in read):
        to.features |= {"containers", "moments"}
        yield f"{own.BEFORE}[{quoted(name)}] = {values[name]}"


def _expect_line(to: Translator, output: str, reference: str, **named: str) -> str:
    is_result = output not in to.tensors and not is_gradient(to, output)
    dtype = dtype_of(to, to.tensors[output]) if output in to.tensors else None
    to.features |= (
        {"floats", "whole_numbers"} if dtype is None else {"floats" if dtype.is_floating_point else "whole_numbers"}
    )
    arguments = [quoted(output), output_text(to, output), reference]
    arguments += _tolerance(to, output, is_whole=dtype is not None and not dtype.is_floating_point)
    if not is_result:
        return call(to.own.check, *arguments, **named)
    if not to.case.results and _is_one_tensor(to, to.case.expect[output].text):
        return call(to.own.check_tensor, *arguments)
    to.features |= {"results", "containers"}
    narrower = {rule.output for rule in to.case.tolerance if rule.output and is_within(rule.output, output)} - {output}
    if narrower:
        parts = (f"{quoted(part)}: {call('dict', *_tolerance(to, part))}" for part in sorted(narrower, key=len))
        named["parts"] = f"{{{', '.join(parts)}}}"
    if typed := [quoted(key) for key, declared in to.case.results.items() if declared.dtype]:
        named["typed"] = f"[{', '.join(typed)}]"
    return call(to.own.check_result, *arguments, **named)


def _is_one_tensor(to: Translator, text: str) -> bool:
    """Arithmetic on the spec's tensors, or a common operation that cannot give a tuple."""
    node = parsed(text)
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Attribute) and bool(_GIVES_ONE_TENSOR.fullmatch(node.func.attr))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):  # these join and repeat tuples too
        return any(_is_one_tensor(to, ast.unparse(side)) for side in (node.left, node.right))
    return isinstance(node, ast.BinOp) or (isinstance(node, ast.Name) and node.id in to.tensors)


def _rules_for(to: Translator, output: str) -> list[tuple[str | None, ToleranceRule | None]]:
    """Up to the first that applies whatever the target; None stands for the default."""
    rules: list[tuple[str | None, ToleranceRule | None]] = []
    for condition, rule in to.applying(to.case.tolerance):
        if rule.output is None or is_within(output, rule.output):
            rules.append((condition, rule))
            if condition is None:
                return rules
    return [*rules, (None, None)]


def _tolerance(to: Translator, output: str, *, is_whole: bool = False) -> list[str]:
    """As arguments of a call."""
    rules = [(condition, _bounds(to, rule, is_whole)) for condition, rule in _rules_for(to, output)]
    if len(rules) == 1:
        return rules[0][1]
    choices = (call("dict", *bounds) + (f" if {condition} else " if condition else "") for condition, bounds in rules)
    return [f"**({''.join(choices)})"]


def _bounds(to: Translator, rule: ToleranceRule | None, is_whole: bool) -> list[str]:
    numbers = {name: _number(to, each) for name, each in rule.numbers.items()} if rule else {}
    if rule and rule.exact:
        numbers["exact"] = "True"
    if is_whole:
        numbers = {name: text for name, text in numbers.items() if name == "max_mismatched_ratio"}
    elif not numbers.keys() - {"max_mismatched_ratio"}:
        to.features.add("default_bound")
    elif not numbers.keys() - {"max_mismatched_ratio", "rms"}:
        numbers["atol"] = "math.inf"
    to.features |= numbers.keys()
    return [f"{name}={text}" for name, text in numbers.items()]


def _number(to: Translator, expression: Expression) -> str:
    if not names_beyond_form(expression.text) & (to.tensors.keys() | (to.args.keys() & to.rich) | _moments(to)):
        return to.python(expression.text)
    return f"float({call(to.own.evaluate, _function(to, expression.text), to.own.as_is)})"


def _gradient_lines(to: Translator) -> Iterator[str]:
    forward = {key: _bare(each.text) for key, each in to.case.expect.items() if not is_gradient(to, key)}
    names = [name for name, tensor in to.tensors.items() if tensor.grad and to.constant(tensor.grad) is not False]
    if not (names := [name for name in names if f"{name}.grad" not in to.case.expect]) or not to.case.call:
        return
    if forward:
        outputs = ", ".join(f"{quoted(key)}: {text}" for key, text in forward.items())
        yield f"{to.own.outputs} = {_function(to, f'{{{outputs}}}')}"
    for name in names:
        key, grad = f"{name}.grad", to.tensors[name].grad
        missing = f"assert {output_text(to, key)} is not None, {quoted(f'{key}: the gradient is missing')}"
        line = _expect_line(to, key, to.own.outputs, wrt=quoted(name)) if forward else missing
        is_certain = grad and to.constant(grad) is True
        yield from [line] if is_certain else [f"if {quoted(name)} in {to.own.LEAVES}:", *indented([line])]


def _declared(to: Translator) -> str:
    to.features.add("containers")
    forms = {
        key: ", ".join(to.python(each.text) if each else "None" for each in (declared.dtype, declared.shape))
        for key, declared in to.case.results.items()
    }
    return f"{{{', '.join(f'{quoted(key)}: ({form})' for key, form in forms.items())}}}"


def _loosely_checked(to: Translator) -> list[str]:
    """Outputs whose unwritten elements no comparison is sure to find."""
    outputs = [name for name, tensor in to.tensors.items() if tensor.role is Role.OUT]
    outputs += ["result"] * bool(to.case.call and to.case.guard_allocations)
    is_loose = any(rule.numbers.keys() & {"rms", "max_mismatched_ratio"} for rule in to.case.tolerance)
    return [output for output in outputs if is_loose or output not in to.case.expect]
