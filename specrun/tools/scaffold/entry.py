"""The parts that entries for templates, kernels, functions and recorded launches share."""

from collections.abc import Mapping

from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.spec.yaml.scalars import plain_value
from specrun.spec.yaml.writer import Block, Remarked, Verbatim, comment, yaml_text
from specrun.tools.scaffold.source.sizes import Axis
from specrun.util.python import as_tuple

SIZES_REMARK = comment("The sizes that catch bugs: 1, 3, and a block plus one.")
_STEPS_REMARK = comment("Some sizes go in steps: the kernel has no mask for them, or a descriptor.")
_VARY_REMARK = comment("Where each size is valid. specrun picks more sizes from there, around the kernel's blocks.")


def spec_text(entries: Mapping[str, Block]) -> str:
    """`entries` has each entry's name, and its other keys."""
    return yaml_text(Block(specrun=1, tests=[Block({"name": name, **keys}) for name, keys in entries.items()]))


def section(key: str, items: Mapping[str, object]) -> Block:
    """Nothing, if it would be empty."""
    return Block({key: Block(items)} if items else {})


def expression(text: str) -> object:
    """Python, of which a number needs no quotes."""
    return text if isinstance(plain_value(text), str) else Verbatim(text)


def to_do(remark: str = "") -> Remarked:
    return Remarked(PLACEHOLDER, remark)


def tensor_fields(shape: list[str] | None, fields: Mapping[str, str], remarks: list[str]) -> Remarked:
    written: dict[str, object] = {"shape": PLACEHOLDER if shape is None else list(map(expression, shape))}
    written |= {key: expression(text) for key, text in fields.items()}
    return Remarked(written, "; ".join(filter(None, remarks)))


def dtype_keys(dtypes: list[str] | None) -> Block:
    remark = "add float16 or bfloat16 if it takes them" if dtypes == ["float32"] else ""
    return Block({"dtypes": Remarked(dtypes, remark)} if dtypes else {})


def axis_keys(axes: Mapping[str, Axis]) -> Block:
    ranges = {
        name: [1, axis.highest] if axis.step == 1 else {"range": [axis.step, axis.highest], "step": axis.step}
        for name, axis in axes.items()
        if axis.highest
    }
    return Block({**section("matrix", size_rows(axes)), **vary_keys(ranges)})


def size_rows(axes: Mapping[str, Axis]) -> Block:
    """The key of a matrix in which these sizes vary together."""
    if not axes:
        return Block()
    rows = list(dict.fromkeys(zip(*(axis.values for axis in axes.values()), strict=True)))
    remark = SIZES_REMARK if all(axis.values[:2] == (1, 3) for axis in axes.values()) else _STEPS_REMARK
    return Block({**remark, ", ".join(axes): [row[0] if len(axes) == 1 else row for row in rows]})


def vary_keys(ranges: Mapping[str, object]) -> Block:
    return Block({**_VARY_REMARK, "vary": ranges} if ranges else {})


def grid_of(counts: list[str]) -> object:
    """`counts` has the programs of each axis, in Python."""
    if any("meta[" in count for count in counts):
        return f"lambda meta: {as_tuple(counts)}"
    return list(map(expression, counts))


def expect_keys(outputs: list[str], inputs: list[str]) -> Block:
    if not outputs:
        return Block({"assert": to_do("or give 'expect', with the right value of each output")})
    hint = f"the right value, in torch, from {', '.join(inputs) or 'the args'}"
    return section("expect", dict.fromkeys(outputs, to_do(hint)))
