"""The entry for launches that differ only in what a matrix can hold."""

import math
from collections.abc import Sequence
from operator import itemgetter

from specrun.model.case import OPTION_AXES
from specrun.model.dtypes import DTYPES
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.spec.yaml.writer import Block, Remarked, Verbatim
from specrun.tensors.layouts import Geometry, geometry
from specrun.tools.record.grid import recorded_grid
from specrun.tools.record.seen import SeenKernel, SeenLaunch, SeenTensor
from specrun.tools.record.table import Column, LaunchTable, has_a_meaning, is_constant
from specrun.tools.scaffold.entry import expect_keys, expression, section

_MOST_CONSTANTS = 24  # in a matrix; beyond that, those that never change are args
_LAYOUTS = ("contiguous", "transposed", "padded", "strided", "misaligned")


class RecordedEntry:
    def __init__(self, launches: Sequence[SeenLaunch], kernel: SeenKernel) -> None:
        self._launches, self._kernel, first = launches, kernel, launches[0]
        self._tensors = {name: [launch.tensors[name] for launch in launches] for name in first.tensors}
        self._table = LaunchTable([*first.tensors, *first.constants, *first.expressions])
        self._args: dict[str, object] = {}
        self._numbers: dict[str, Column] = {}
        self._products: dict[str, str] = {}  # the parameters that are computed from a shape, each with its tensor

    def keys(self) -> Block:
        """Those after `name`, `setup` and `kernel`."""
        first = self._launches[0]
        floats = [each for each in self._tensors.values() if DTYPES[each[0].dtype].is_floating_point]
        for seen in (floats or list(self._tensors.values()))[:1]:
            self._table.put("dtype", tuple(each.dtype for each in seen))
        self._place_constants()
        tensors = {name: self._tensor(name, seen) for name, seen in self._tensors.items()}
        grid = recorded_grid(self._launches, self._kernel, self._numbers, self._table)
        outputs = [name for name, tensor in first.tensors.items() if tensor.is_output]
        inputs = [name for name, tensor in first.tensors.items() if tensor.values or not tensor.is_output]
        return Block(
            {
                **section("matrix", self._table.matrix()),
                **section("tensors", tensors),
                **section("args", self._args | _expressions(first.expressions)),
                **section("options", _expressions(first.options)),
                "grid": grid,
                **expect_keys(outputs, inputs),
            }
        )

    def _place_constants(self) -> None:
        columns = {name: tuple(each.constants[name] for each in self._launches) for name in self._launches[0].constants}
        for name, column in columns.items():
            if stride := self._as_stride(name, column):
                self._args[name] = stride
            elif product := self._as_product(name, column):
                self._products[name], self._args[name] = product
                self._numbers[name] = column
        columns = {name: column for name, column in columns.items() if name not in self._args}
        for name, column in columns.items():
            is_whole = all(type(cell) is int for cell in column)
            if len(columns) > _MOST_CONSTANTS and is_whole and is_constant(column) and not name.startswith("num_"):
                self._args[name] = column[0]
            elif has_a_meaning(name):
                self._args[name] = self._table.add(f"the_{name}", column, shared=False)
            else:
                self._table.put(name, column)
            if is_whole and name not in self._kernel.strides and name not in OPTION_AXES:
                self._numbers[name] = column

    def _as_stride(self, name: str, column: Column) -> str | None:
        pointer = self._kernel.strides.get(name, "")
        geometries = [each.geometry for each in self._tensors.get(pointer, [])]
        taken = set(self._args.values())
        for dimension in range(min((len(each.shape) for each in geometries), default=0)):
            text = f"{pointer}.stride({dimension})"
            if repr(tuple(each.strides[dimension] for each in geometries)) == repr(column) and text not in taken:
                return text
        return None

    def _as_product(self, name: str, column: Column) -> tuple[str, str] | None:
        """A tensor whose leading dimensions the kernel takes for one of this size, and their product."""
        for pointer, (first, *rest) in filter(itemgetter(1), self._kernel.shapes.items()):
            shapes = [each.geometry.shape for each in self._tensors.get(pointer, [])]
            leading = [shape[: max(len(shape) - len(rest), 0)] for shape in shapes]
            is_split = any(sizes[-1:] != (size,) for sizes, size in zip(leading, column, strict=False))
            if first == name and is_split and repr(tuple(map(math.prod, leading))) == repr(column):
                return pointer, f"math.prod({pointer}.shape[:-{len(rest)}])" if rest else f"{pointer}.numel()"
        return None

    def _tensor(self, name: str, seen: list[SeenTensor]) -> Remarked:
        geometries, dtypes = [each.geometry for each in seen], tuple(each.dtype for each in seen)
        fields: dict[str, object] = {"shape": self._shape(name, [each.shape for each in geometries])}
        if dtypes != self._table.columns["dtype"]:
            fields["dtype"] = dtypes[0] if is_constant(dtypes) else self._table.add(f"{name}_dtype", dtypes)
        layouts = tuple(map(_layout, geometries))
        if "" in layouts:
            fields["layout"] = self._table.add(f"{name}_strides", tuple(each.strides for each in geometries))
        elif set(layouts) != {"contiguous"}:
            fields["layout"] = layouts[0] if is_constant(layouts) else self._table.add(f"{name}_layout", layouts)
        values = _values(seen)
        if values:
            text = self._table.expression(f"{name}_values", values)
            fields["values"] = Verbatim(text) if text.startswith("[") else expression(text)
        return Remarked(fields, next((each.remark for each in seen if each.remark), ""))

    def _shape(self, name: str, shapes: list[tuple[int, ...]]) -> object:
        if not is_constant([len(shape) for shape in shapes]):
            return self._table.add(f"{name}_shape", tuple(shapes))
        columns = list(zip(*shapes, strict=True))
        sizes: list[object] = []
        for dimension, column in enumerate(columns):
            if parameter := self._parameter_for(name, columns, dimension):
                sizes.append(parameter)
            elif is_constant(column):
                sizes.append(column[0])
            else:
                sizes.append(own := self._table.add(f"{name}_size{dimension}", column))
                self._numbers = {own: column} | self._numbers  # first, as a grid most likely means a size
        return sizes

    def _parameter_for(self, name: str, columns: list[Column], dimension: int) -> str | None:
        """That a parameter had the same value proves nothing. The source must tie them, or they must vary together."""
        column, kernel = columns[dimension], self._kernel
        equal = {each for each, other in self._numbers.items() if other == column} & kernel.sizes
        if name in self._products.values():  # or its shape might be defined through itself
            equal -= self._products.keys()
        proved, from_the_end = kernel.shapes.get(name, []), len(columns) - dimension
        if from_the_end <= len(proved) and proved[-from_the_end] in equal:
            return proved[-from_the_end]
        bounds, indices = kernel.bounds.get(name, set()), kernel.gathered_by.get(name, "")
        if {each.values for each in self._tensors.get(indices, [])} == {"permutation()"}:  # then both are as long
            bounds = bounds | kernel.bounds.get(indices, set())
        tied = equal & bounds or (set() if is_constant(column) else equal)
        return tied.pop() if len(tied) == 1 and columns.count(column) == 1 else None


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


def _expressions(texts: dict[str, str]) -> dict[str, object]:
    remark = "specrun cannot write down what it was given"
    return {name: Remarked(expression(text), remark if text == PLACEHOLDER else "") for name, text in texts.items()}
