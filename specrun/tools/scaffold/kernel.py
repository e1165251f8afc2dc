"""An entry for a kernel. What its source does not prove is left as TODO, which does not validate."""

from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tools.scaffold import indented, quoted
from specrun.tools.scaffold.entry import (
    TF32_LINES,
    axis_lines,
    dtype_lines,
    expect_lines,
    listed,
    remarked,
    tensor_line,
    to_do,
)
from specrun.tools.scaffold.source.contents import dtypes_of, fields_of
from specrun.tools.scaffold.source.indices import BLOCK_NAME
from specrun.tools.scaffold.source.kernel import SIZE_NAME, Kernel
from specrun.tools.scaffold.source.shapes import Shapes, text_of
from specrun.tools.scaffold.source.sizes import Sizes
from specrun.tools.scaffold.source.sums import Sum

DESCRIPTOR_IMPORT = "from triton.tools.tensor_descriptor import TensorDescriptor"


def kernel_entry(kernel: Kernel) -> list[str]:
    """The entry's lines after `name` and `kernel`."""
    shapes, reading = Shapes(kernel), kernel.reading
    sizes, dtypes = Sizes(shapes, {}), dtypes_of(kernel)
    pointers = [name for name in kernel.pointers if name in kernel.required or reading.of(name)]
    outputs = [name for name in pointers if reading.writes(name)]
    inputs = [name for name in pointers if any(access.operation == "load" for access in reading.of(name))]
    described = [name for name in pointers if any(access.descriptor == "host" for access in reading.of(name))]
    # In `expect` a parameter's name would mean its descriptor, so the tensor behind that has a name of its own.
    names = {name: f"{name}_data" if name in described else name for name in pointers}
    return [
        *([f"setup: {DESCRIPTOR_IMPORT}"] if described else []),
        *dtype_lines(dtypes if any("dtype" not in fields_of(name, shapes)[0] for name in pointers) else None),
        *axis_lines(sizes.axes),
        *indented("tensors", [_tensor(name, names[name], shapes, dtypes is not None) for name in pointers]),
        *indented("args", [*_args(shapes, sizes), *map(_descriptor, described)]),
        _grid(shapes),
        *expect_lines([names[name] for name in outputs], [names[name] for name in inputs]),
        *(TF32_LINES if reading.may_use_tf32 and dtypes == ["float32"] else []),
    ]


def _tensor(name: str, written: str, shapes: Shapes, has_dtypes: bool) -> str:
    fields, remark = fields_of(name, shapes)
    shape = [text_of(size) for size in shapes.shapes[name]] if name in shapes.shapes else None
    dtype = {} if has_dtypes else {"dtype": PLACEHOLDER}
    return tensor_line(written, shape, dtype | fields, [shapes.doubts.get(name, ""), remark])


def _args(shapes: Shapes, sizes: Sizes) -> list[str]:
    """Sizes come first, as an arg sees only those above it."""
    kernel = shapes.kernel
    lines = {name: to_do(name, doubt) for name, doubt in sizes.doubts.items() if name not in kernel.supplied.values}
    for name in kernel.parameters:
        if name in sizes.blocks:
            lines[name] = remarked(f"{name}: {sizes.blocks[name]}", _unless_tuned(name, kernel))
        elif name in shapes.strides:
            lines[name] = f"{name}: {shapes.strides[name][0]}"
        elif name in kernel.required and name not in (*lines, *sizes.axes, *kernel.pointers):
            lines[name] = to_do(name, _hint(name, kernel))
    return list(lines.values())


def _unless_tuned(name: str, kernel: Kernel) -> str:
    return "unless a decorator gives it" if kernel.may_be_tuned(name) else ""


def _hint(name: str, kernel: Kernel) -> str:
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
    return "if it is a tensor, move it to 'tensors'" if name in kernel.reading.lost - {*kernel.constants} else ""


def _descriptor(name: str) -> str:
    return (
        f"{name}: TensorDescriptor.from_tensor({name}_data, {PLACEHOLDER})  # the shape of its blocks, such as [32, 32]"
    )


def _grid(shapes: Shapes) -> str:
    kernel = shapes.kernel
    if (axes := shapes.grid()) is None:
        is_tuned = bool(kernel.supplied.values)
        example = "\"lambda meta: (triton.cdiv(n, meta['BLOCK']),)\"" if is_tuned else '["triton.cdiv(n, BLOCK)"]'
        return to_do("grid", f"how many programs each axis has, such as {example}")

    def count(size: Sum, block: Sum | None) -> str:
        texts = [text_of(each) for each in (size, block) if each]
        texts = [f"meta['{text}']" if kernel.may_be_tuned(text) else text for text in texts]
        return f"triton.cdiv({', '.join(texts)})" if block else texts[0]

    counts = [" * ".join(count(*factor) for factor in axis) or "1" for axis in axes]
    if any("meta[" in each for each in counts):
        return "grid: " + quoted(f"lambda meta: ({', '.join(counts)}{',' if len(counts) == 1 else ''})")
    return f"grid: {listed(counts)}"
