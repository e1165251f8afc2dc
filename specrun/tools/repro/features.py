"""Which parts of the helpers a script needs. The templates ask for them by these names."""

import ast
import re
from importlib.metadata import PackageNotFoundError, version

from specrun.conditions.rules import first_applying
from specrun.model.record import Record
from specrun.model.target import Mode, Target, compile_only
from specrun.tools.repro.syntax import parsed
from specrun.tools.repro.tensors import dtype_of, narrow_floats
from specrun.tools.repro.translator import Translator
from specrun.util.python import free_names

_SIMPLE = (ast.Name, ast.Constant, ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Attribute)
# Features that only some code needs, and the words that give such code away.
SIGNS = {
    "autotune": "autotune",
    "static_assert": "static_assert",
    "descriptors": "descriptor",
    "custom_ops": "custom_op|triton_op|torch.library",
    "aliases": "Parameter",
    "random": r"(?<![a-z])(?<!tl\.)rand|nn\.|dropout|normal_|uniform_|bernoulli|multinomial|exponential_",
}


def target_features(to: Translator, target: str) -> set[str]:
    """Without a GPU the interpreter stands in, or the compiler alone where it is the one that judges."""
    case, interpreter = to.case, _interpreter()
    condition, first = next(to.applying(case.raises), (None, None))
    features = {"always_raises_compile_error"} if first and not condition and first.expects_compile_error else set()
    rule = first_applying(case.raises, case, interpreter)
    needs_only_compiler = rule.expects_compile_error if rule else bool(case.ir and not case.expect and not case.asserts)
    if compile_only(target):
        return features | {"compile", "named_architecture"}
    if target == "auto" and (skip := first_applying(case.skip, case, interpreter)) and "target" in (skip.when or ""):
        return features | {"gpu"}
    if target == "auto":
        return features | {"gpu_or_compile" if needs_only_compiler else "gpu_or_interpreter"}
    return features | {"compile" if target == "interpreter" and needs_only_compiler else target}


def _interpreter() -> Target:
    try:
        return Target(Mode.INTERPRETER, "interpreter", triton=version("triton"))
    except PackageNotFoundError:
        return Target(Mode.INTERPRETER, "interpreter", triton="3.6.0")


def code_features(to: Translator, text: str) -> set[str]:
    """`text` is the spec's own part of the script. Code that lies elsewhere may need anything."""
    case, elsewhere = to.case, to.source.is_partly_elsewhere
    features = {feature for feature, sign in SIGNS.items() if elsewhere or re.search(sign, text)}
    dtypes = [dtype_of(to, tensor) for tensor in case.tensors]
    if None in dtypes or case.call:
        axes = " ".join(map(to.literal, case.axes.values()))
        features |= {"any_dtype_in_use", *narrow_floats("float8" if elsewhere else f"{text} {axes}")}
    features |= {*narrow_floats(" ".join(filter(None, dtypes))), *(str(dtype) for dtype in dtypes if dtype)}
    features |= {"has_integers" for dtype in dtypes if dtype and not dtype.is_floating_point}
    expressions = [*(each.values for each in case.tensors), *case.expect.values()]
    if case.call or case.asserts or any(each and _may_be_rich(to, each.text) for each in expressions):
        features.add("rich_values")
    features |= {"ir"} if any(to.applying(case.ir)) else set()
    return features | ({"upcast"} if case.upcast else set())


def _may_be_rich(to: Translator, text: str) -> bool:
    """Whether an expression may give an array or a list, not just a tensor or a number."""
    lists = [name for name, value in to.case.axes.items() if isinstance(value, tuple | Record)]
    named = free_names(text) & {"np", "list", "tuple", "sorted", *to.source.bound, *to.args, *lists}
    nodes = ast.walk(parsed(text)) if not text.startswith("torch.") else ()
    has_list = any(isinstance(node, ast.List | ast.ListComp) for node in nodes)
    return bool(named or has_list or re.search("numpy|tolist|shape|stride|size", text)) or not isinstance(
        parsed(text), _SIMPLE
    )
