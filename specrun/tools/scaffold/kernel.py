"""An entry for a kernel. What its source does not prove is left as TODO, which does not validate."""

from specrun.dataflow.sums import Sum
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.spec.yaml.writer import Block, Remarked
from specrun.tools.scaffold.entry import (
    axis_keys,
    dtype_keys,
    expect_keys,
    expression,
    grid_of,
    section,
    tensor_fields,
    to_do,
)
from specrun.tools.scaffold.source.contents import dtypes_of, fields_of
from specrun.tools.scaffold.source.indices import BLOCK_NAME
from specrun.tools.scaffold.source.kernel import SIZE_NAME, ReadKernel
from specrun.tools.scaffold.source.shapes import Shapes, text_of
from specrun.tools.scaffold.source.sizes import ChosenSizes

DESCRIPTOR_IMPORT = "from triton.tools.tensor_descriptor import TensorDescriptor"


def kernel_entry(kernel: ReadKernel) -> Block:
    """The entry's keys after `name` and `kernel`."""
    shapes, flow = Shapes(kernel), kernel.flow
    sizes, dtypes = ChosenSizes(shapes, {}), dtypes_of(kernel)
    pointers = [name for name in kernel.pointers if name in kernel.required or flow.of(name)]
    outputs = [name for name in pointers if flow.writes(name)]
    inputs = [name for name in pointers if any(access.operation == "load" for access in flow.of(name))]
    described = [name for name in pointers if any(access.descriptor == "host" for access in flow.of(name))]
    # In `expect` a parameter's name would mean its descriptor, so the tensor behind that has a name of its own.
    names = {name: f"{name}_data" if name in described else name for name in pointers}
    return Block(
        {
            **({"setup": DESCRIPTOR_IMPORT} if described else {}),
            **dtype_keys(dtypes if any("dtype" not in fields_of(name, shapes)[0] for name in pointers) else None),
            **axis_keys(sizes.axes),
            **section("tensors", {names[name]: _tensor(name, shapes, dtypes is not None) for name in pointers}),
            **section("args", _args(shapes, sizes) | {name: _descriptor(name) for name in described}),
            "grid": _grid(shapes),
            **expect_keys([names[name] for name in outputs], [names[name] for name in inputs]),
        }
    )


def _tensor(name: str, shapes: Shapes, has_dtypes: bool) -> Remarked:
    fields, remark = fields_of(name, shapes)
    shape = [text_of(size) for size in shapes.shapes[name]] if name in shapes.shapes else None
    dtype = {} if has_dtypes else {"dtype": PLACEHOLDER}
    return tensor_fields(shape, dtype | fields, [shapes.doubts.get(name, ""), remark])


def _args(shapes: Shapes, sizes: ChosenSizes) -> dict[str, object]:
    """Sizes come first, as an arg sees only those above it."""
    kernel = shapes.kernel
    args = Block({name: to_do(doubt) for name, doubt in sizes.doubts.items() if name not in kernel.supplied.values})
    for name in kernel.parameters:
        if name in sizes.blocks:
            args[name] = Remarked(expression(sizes.blocks[name]), _unless_tuned(name, kernel))
        elif name in shapes.strides:
            args[name] = shapes.strides[name][0]
        elif name in kernel.required and name not in (*args, *sizes.axes, *kernel.pointers):
            args[name] = to_do(_hint(name, kernel))
    return args


def _unless_tuned(name: str, kernel: ReadKernel) -> str:
    return "unless a decorator gives it" if kernel.may_be_tuned(name) else ""


def _hint(name: str, kernel: ReadKernel) -> str:
    if kernel.may_be_tuned(name):
        return "or remove this line, if a decorator gives it"
    if name in kernel.unused:
        return "the kernel never reads it"
    if stride := kernel.stride_of(name):
        return f"such as {stride}"
    if name in kernel.constants and BLOCK_NAME.fullmatch(name):
        return "such as 32"
    if name.lower().startswith("eps"):
        return "such as 1e-5"
    if SIZE_NAME.fullmatch(name):
        return "or make it an axis of 'matrix'"
    return "if it is a tensor, move it to 'tensors'" if name in kernel.flow.lost - {*kernel.constants} else ""


def _descriptor(name: str) -> Remarked:
    return Remarked(
        f"TensorDescriptor.from_tensor({name}_data, {PLACEHOLDER})", "the shape of its blocks, such as [32, 32]"
    )


def _grid(shapes: Shapes) -> object:
    kernel = shapes.kernel
    if (axes := shapes.grid()) is None:
        is_tuned = bool(kernel.supplied.values)
        example = "\"lambda meta: (triton.cdiv(n, meta['BLOCK']),)\"" if is_tuned else '["triton.cdiv(n, BLOCK)"]'
        return to_do(f"how many programs each axis has, such as {example}")

    def count(size: Sum, block: Sum | None) -> str:
        texts = [text_of(each) for each in (size, block) if each]
        texts = [f"meta['{text}']" if kernel.may_be_tuned(text) else text for text in texts]
        return f"triton.cdiv({', '.join(texts)})" if block else texts[0]

    return grid_of([" * ".join(count(*factor) for factor in axis) or "1" for axis in axes])
