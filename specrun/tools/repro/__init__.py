"""One case as a script that needs nothing of specrun. It is written without running anything."""

import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from specrun.model.case import Case, RaisesRule
from specrun.model.target import TARGET_NAMES, compile_only
from specrun.tools.repro.checks import check_lines, ir_lines, remembering_lines
from specrun.tools.repro.features import SIGNS, code_features, target_features
from specrun.tools.repro.launch import argument_lines, running_lines
from specrun.tools.repro.source import UserSource
from specrun.tools.repro.syntax import renamed, shaken, wrapped
from specrun.tools.repro.tensors import tensor_lines
from specrun.tools.repro.translator import Translator, call, indented, quoted, reads
from specrun.util.python import module_names
from specrun.util.wording import printable

SCRIPT_MARK = "# Written by specrun repro."
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_DIVIDER = "# The rest makes the tensors and checks them."
_STANDARD = (
    *("builtins", "contextlib", "ctypes", "dataclasses", "faulthandler", "inspect", "io", "itertools", "math"),
    *("os", "re", "runpy", "sys", "tempfile", "traceback", "types", "zlib"),
)
_LIBRARIES = {"np": "numpy as np", "torch": "torch", "triton": "triton", "tl": "triton.language as tl"}


@dataclass(frozen=True)
class Request:
    id: str
    seed: int = 0
    target: str = "auto"  # as --spec-target takes it
    guards: bool = True
    roots: Sequence[Path] = ()  # folders in which pytest may have found the user's modules


def helpers_to_freeze(case: Case) -> frozenset[str]:
    """The setup's names that a kernel's case reads, if what they give depends on no device and no other code."""
    source = UserSource(case)
    expressions = [each for tensor in case.tensors for each in (tensor.shape, tensor.dtype, tensor.values)]
    expressions += [case.grid, *(each.value for each in case.args), *case.expect.values()]
    read = reads(*expressions)
    text = " ".join([source.needed(read), *(each.text for each in expressions if each)])
    is_far = any(tensor.layout.text == "'far'" for tensor in case.tensors) or "far" in case.axes.values()
    is_local = re.search("cuda|data_ptr|driver|environ", text) or read.intersection(TARGET_NAMES).difference(case.axes)
    return frozenset(() if case.call or source.is_partly_elsewhere or is_far or is_local else read & source.bound)


def script(case: Case, request: Request) -> str:
    to = Translator(case, UserSource(case))
    to.features |= target_features(to, request.target)
    if request.guards and not to.features & {"always_raises_compile_error", "compile"}:
        to.features.add("guards")
    body = [*tensor_lines(to), *_rest_of_body(to)]
    text = "\n".join(body)
    source = to.source.needed(_words(text))
    to.features |= code_features(to, f"{source}\n{text}")
    parts = _template_parts(to, request)
    main = "\n".join([f"def {to.own.main}():", *map(wrapped, indented([*_start_of_body(to, text), *body]))])
    source = to.source.needed(_words(main))
    wanted = module_names(f"{source}\n{main}\n{parts['end']}")[0]
    helpers = shaken(parts["helpers"], wanted)
    settings = shaken(parts["settings"], wanted | module_names(helpers)[0])
    sections = [settings, source, main, f"{_DIVIDER}\n\n{helpers}" if helpers else "", parts["end"].strip()]
    imports = _imports(to, request, "\n".join(sections))
    return f"{_heading(request)}\n\n{imports}\n\n" + "\n\n\n".join(filter(None, sections)) + "\n"


def _words(text: str) -> set[str]:
    """More than the names that the text reads, as some are reached through `globals()`."""
    read = module_names("def main():\n" + "\n".join(indented(text.split("\n"))))[0] - {"globals"}
    return {*read, *re.findall(r"""globals\(\)\[["'](\w+)["']\]""", text)}


def _heading(request: Request) -> str:
    options = f" with --spec-seed={request.seed}" * bool(request.seed)
    name = printable(request.id)
    # Below the second line, where no text can pass for the declaration of an encoding.
    return f"{SCRIPT_MARK} It fails if the case does, and prints 'passed' if not.\n#\n# {name}{options}"


def _start_of_body(to: Translator, rest: str) -> Iterator[str]:
    read = module_names("\n".join(["def main():", *indented(rest.split("\n"))]))[0] | (
        to.args.keys() & set(re.findall(r"\w+", rest))
    )
    for name, value in to.case.axes.items():
        if name not in to.tensors and name in read:
            yield f"{name} = {to.literal(value)}"
    if "random" in to.features:
        yield f"torch.set_rng_state({to.own.RANDOM_STATE})"


def _rest_of_body(to: Translator) -> Iterator[str]:
    expressions = [*(each.value for each in to.case.args), *filter(None, [to.case.call])]
    texts = [to.source.needed(reads(*expressions)), *(each.text for each in expressions)]
    if to.source.is_partly_elsewhere or re.search(SIGNS["random"], "\n".join(texts)):
        yield f"torch.manual_seed({to.own.SEED})"
    yield from argument_lines(to)
    backward = "gradients" in to.features and to.case.call is not None
    for condition, rule in to.applying(to.case.raises):
        lines = [f"with {_expecting(to, rule)}:", *indented(running_lines(to, backward=backward))]
        yield from [f"if {condition}:", *indented([*lines, "return"])] if condition else lines
        if not condition:
            return
    yield from remembering_lines(to)
    yield from running_lines(to, backward=backward)
    checks = [] if "compile" in to.features else list(check_lines(to))
    is_conditional = checks and "gpu_or_compile" in to.features
    yield from [f'if {to.own.DEVICE}.type == "cuda":', *indented(checks)] if is_conditional else checks
    yield from ir_lines(to)


def _expecting(to: Translator, rule: RaisesRule) -> str:
    if not rule.expects_compile_error:
        to.features.add("device_errors")
    named = {"kind": quoted(rule.type.rpartition(".")[2])} if rule.type else {}
    return call(to.own.raises, **named, **({"match": repr(rule.match)} if rule.match else {}))


def _template_parts(to: Translator, request: Request) -> dict[str, str]:
    names = {
        "has": lambda *features: bool(to.features.intersection(features)),
        "features": to.features,
        "seed": to.case.seed_under(request.seed),
        "offline": compile_only(request.target) or compile_only("cuda:90"),
        "timeout": to.case.timeout if to.case.timeout != Case.timeout else None,
        "sets_device": "device" not in to.source.bound,
    }
    texts = {part: TEMPLATES.get_template(f"{part}.py.j2").render(names) for part in ("settings", "helpers", "end")}
    own = {"main"}.union(*(module_names(text)[1] for text in texts.values())) - {"device"}
    other = {name: getattr(to.own, name) for name in own}
    other |= {name: f"builtins.{name}" for name in to.source.bound if hasattr(builtins, name)}
    return {part: renamed(text, other) for part, text in texts.items()}


def _imports(to: Translator, request: Request, text: str) -> str:
    """Triton reads the environment when it is imported, so that is set first."""
    early = [f"os.environ[{quoted(name)}] = {quoted(value)}" for name, value in to.case.env.items()]
    early += [f"sys.path.insert(0, {quoted(folder)})" for folder in reversed(to.source.folders(request.roots))]
    if "interpreter" in to.features:
        early.append('os.environ["TRITON_INTERPRET"] = "1"')
    choice = ["if not torch.cuda.is_available():", '    os.environ["TRITON_INTERPRET"] = "1"']
    choice *= "gpu_or_interpreter" in to.features
    read = module_names("\n".join([*early, *choice, text]))[0]
    standard = [f"import {name}" for name in _STANDARD if name in read]
    first, second = (
        [f"import {_LIBRARIES[each]}" for each in names if each in read]
        for names in (("np", "torch"), ("triton", "tl"))
    )
    groups = [to.source.future, standard, early, *([first, choice, second] if choice else [first + second])]
    return "\n\n".join("\n".join(group) for group in groups if group)
