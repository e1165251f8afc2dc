"""The parts that entries for kernels and for functions share."""

from collections.abc import Mapping

from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tools.scaffold import SIZES_REMARK, indented, quoted, vary_lines
from specrun.tools.scaffold.source.sizes import Axis
from specrun.util.wording import printable, shorten

TF32_LINES = [
    "# On a GPU, a tl.dot rounds float32 to TF32.",
    "tolerance: {when: target != 'interpreter', rms: 0.01}",
]


def remarked(line: str, remark: str) -> str:
    return f"{line}  # {printable(shorten(remark, 120))}" if remark else line


def to_do(key: str, remark: str = "") -> str:
    return remarked(f"{key}: {PLACEHOLDER}", remark)


def expression(text: str) -> str:
    """Inside braces or brackets."""
    return quoted(text) if any(sign in text for sign in ",:[]{}#'\"") else text


def listed(expressions: list[str]) -> str:
    return f"[{', '.join(map(expression, expressions))}]"


def tensor_line(name: str, shape: list[str] | None, fields: Mapping[str, str], remarks: list[str]) -> str:
    texts = {"shape": PLACEHOLDER if shape is None else listed(shape)}
    texts |= {key: expression(text) for key, text in fields.items()}
    inner = ", ".join(f"{key}: {text}" for key, text in texts.items())
    return remarked(f"{name}: {{{inner}}}", "; ".join(filter(None, remarks)))


def dtype_lines(dtypes: list[str] | None) -> list[str]:
    if dtypes == ["float32"]:
        return [remarked("dtypes: [float32]", "add float16 or bfloat16 if it takes them")]
    return [f"dtypes: [{', '.join(dtypes)}]"] if dtypes else []


def axis_lines(axes: Mapping[str, Axis]) -> list[str]:
    if not axes:
        return []
    rows = list(dict.fromkeys(zip(*(axis.values for axis in axes.values()), strict=True)))
    values = [row[0] if len(axes) == 1 else list(row) for row in rows]
    is_plain = all(axis.values[:2] == (1, 3) for axis in axes.values())
    remark = SIZES_REMARK if is_plain else "# Some sizes go in steps: the kernel has no mask for them, or a descriptor."
    ranges: dict[str, object] = {
        name: [1, axis.highest] if axis.step == 1 else f"{{range: [{axis.step}, {axis.highest}], step: {axis.step}}}"
        for name, axis in axes.items()
        if axis.highest
    }
    return [*indented("matrix", [remark, f"{', '.join(axes)}: {values}"]), *vary_lines(ranges)]


def expect_lines(outputs: list[str], inputs: list[str]) -> list[str]:
    if not outputs:
        return [to_do("assert", "or give 'expect', with the right value of each output")]
    hint = f"the right value, in torch, from {', '.join(inputs) or 'the args'}"
    return indented("expect", [to_do(output, hint) for output in outputs])
