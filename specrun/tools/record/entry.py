"""The entry for launches that differ only in what a matrix can hold."""

from collections.abc import Sequence

from specrun.model.dtypes import DTYPES
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.tensors.layouts import Geometry, geometry
from specrun.tools.record.grids import grid_text
from specrun.tools.record.seen import SeenKernel, SeenLaunch, SeenTensor
from specrun.tools.record.table import Column, Table, has_a_meaning, is_constant
from specrun.tools.scaffold import indented, quoted
from specrun.tools.scaffold.entry import TF32_LINES, expect_lines, expression, listed, remarked

_MOST_CONSTANTS = 24  # in a matrix; beyond that, those that never change are args
_LAYOUTS = ("contiguous", "transposed", "padded", "strided", "misaligned")


class Entry:
    def __init__(self, launches: Sequence[SeenLaunch], kernel: SeenKernel) -> None:
        self._launches, self._kernel, first = launches, kernel, launches[0]
        self._tensors = {name: [launch.tensors[name] for launch in launches] for name in first.tensors}
        self._table = Table([*first.tensors, *first.constants, *first.expressions])
        self._args: dict[str, str] = {}
        self._numbers: dict[str, Column] = {}

    def lines(self) -> list[str]:
        """Those after `name`, `setup` and `kernel`."""
        first = self._launches[0]
        floats = [each for each in self._tensors.values() if DTYPES[each[0].dtype].is_floating_point]
        for seen in (floats or list(self._tensors.values()))[:1]:
            self._table.put("dtype", tuple(each.dtype for each in seen))
        self._place_constants()
        tensors = [self._tensor(name, seen) for name, seen in self._tensors.items()]
        grid = grid_text(self._launches, self._kernel, self._numbers, self._table)
        args = [f"{name}: {text}" for name, text in self._args.items()]
        args += [_expression_line(name, text) for name, text in first.expressions.items()]
        outputs = [name for name, tensor in first.tensors.items() if tensor.is_output]
        has_float32 = any(each.dtype == "float32" and not each.is_output for seen in floats for each in seen)
        return [
            *indented("matrix", self._table.lines()),
            *indented("tensors", tensors),
            *indented("args", args),
            *indented("options", [_expression_line(name, text) for name, text in first.options.items()]),
            f"grid: {grid}",
            *expect_lines(outputs, [name for name, each in first.tensors.items() if each.values or not each.is_output]),
            *(TF32_LINES if self._kernel.may_use_tf32 and has_float32 and outputs else []),
        ]

    def _place_constants(self) -> None:
        columns = {name: tuple(each.constants[name] for each in self._launches) for name in self._launches[0].constants}
        for name, column in columns.items():
            if stride := self._as_stride(name, column):
                self._args[name] = stride
        columns = {name: column for name, column in columns.items() if name not in self._args}
        for name, column in columns.items():
            is_whole = all(cell.removeprefix("-").isdecimal() for cell in column)
            if len(columns) > _MOST_CONSTANTS and is_whole and is_constant(column) and not name.startswith("num_"):
                self._args[name] = column[0]
            elif has_a_meaning(name):
                self._args[name] = self._table.add(f"the_{name}", column, shared=False)
            else:
                self._table.put(name, column)
            if is_whole and name not in self._kernel.strides and name not in ("num_warps", "num_stages", "num_ctas"):
                self._numbers[name] = column

    def _as_stride(self, name: str, column: Column) -> str | None:
        pointer = self._kernel.strides.get(name, "")
        geometries = [each.geometry for each in self._tensors.get(pointer, [])]
        taken = set(self._args.values())
        for dimension in range(min((len(each.shape) for each in geometries), default=0)):
            text = f"{pointer}.stride({dimension})"
            if tuple(str(each.strides[dimension]) for each in geometries) == column and text not in taken:
                return text
        return None

    def _tensor(self, name: str, seen: list[SeenTensor]) -> str:
        geometries, dtypes = [each.geometry for each in seen], tuple(each.dtype for each in seen)
        fields = {"shape": self._shape(name, [each.shape for each in geometries])}
        if dtypes != self._table.columns["dtype"]:
            fields["dtype"] = dtypes[0] if is_constant(dtypes) else self._table.add(f"{name}_dtype", dtypes)
        layouts = tuple(map(_layout, geometries))
        if "" in layouts:
            fields["layout"] = self._table.add(f"{name}_strides", tuple(str(list(each.strides)) for each in geometries))
        elif set(layouts) != {"contiguous"}:
            fields["layout"] = layouts[0] if is_constant(layouts) else self._table.add(f"{name}_layout", layouts)
        values = _values(seen)
        if values:
            text = self._table.expression(f"{name}_values", values)
            fields["values"] = text if text.startswith("[") else expression(text)
        line = f"{name}: {{{', '.join(f'{key}: {text}' for key, text in fields.items())}}}"
        return remarked(line, "it held addresses of other tensors" if PLACEHOLDER in values else "")

    def _shape(self, name: str, shapes: list[tuple[int, ...]]) -> str:
        """A size is named after a parameter that always had it."""
        if not is_constant([len(shape) for shape in shapes]):
            return self._table.add(f"{name}_shape", tuple(str(list(shape)) for shape in shapes))
        sizes: list[str] = []
        for dimension, column in enumerate(zip(*([str(size) for size in shape] for shape in shapes), strict=True)):
            names = [each for each, other in self._numbers.items() if other == column and each in self._kernel.sizes]
            names.sort(key=sizes.__contains__)  # M and N, where both have one value
            sizes.append(names[0] if names else self._table.add(f"{name}_size{dimension}", column))
            self._numbers = {sizes[-1]: column} | self._numbers  # first, as a grid most likely means a size
        return listed(sizes)


def _layout(seen: Geometry) -> str:
    """Empty if it has no name."""
    return next((name for name in _LAYOUTS if geometry(seen.shape, name) == seen), "")


def _values(seen: list[SeenTensor]) -> list[str]:
    """For each launch, or none at all."""
    filled = [each for each in seen if each.geometry.count]
    spans = [each.span for each in filled if each.span]
    if spans and len(spans) == len(filled):
        low, high = min(low for low, _ in spans), max(high for _, high in spans)
        if not low < 0 < high:
            low, high = sorted((low, high / 2)) if low == high else (low, high)
            return [f"uniform({low:.6g}, {high:.6g})"] * len(seen)
    given = [each.values for each in seen if each.values]
    if PLACEHOLDER in given or not given:
        return [PLACEHOLDER] * len(seen) if given else []
    spare = given[0] if is_constant(given) and not any(sign in given[0] for sign in "[(") else "typical()"
    return [each.values or spare for each in seen]


def _expression_line(name: str, text: str) -> str:
    if text == PLACEHOLDER:
        return f"{name}: {text}  # specrun cannot write down what it was given"
    return f"{name}: {text if text.isidentifier() or text.isdecimal() else quoted(text)}"
