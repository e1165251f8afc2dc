"""What a kernel's names hold, as far as its text shows: data that it loaded, or positions and sizes."""

import ast

from specrun.tools.score.syntax import called, names_in

_POSITIONS = {"arange", "program_id", "num_programs"}
_ACCESSES = {"load", "store", "atomic_add"}


class Flow:
    def __init__(self, function: ast.FunctionDef) -> None:
        parameters = function.args.args
        self.strides = [each.arg for each in parameters if "stride" in each.arg.lower()]
        self._assignments: list[tuple[set[str], ast.expr]] = []
        self._positions: set[str] = set()
        for node in ast.walk(function):
            match node:
                case ast.Assign(targets=[target], value=value) | ast.AugAssign(target=target, value=value):
                    self._assignments.append((names_in(target), value))
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._assignments.append((names_in(target), value))
                case ast.For(target=target):
                    self._positions |= names_in(target)
                case ast.While(test=ast.Compare(left=ast.Name(id=counter))):
                    self._positions.add(counter)
        accesses = (node for node in ast.walk(function) if isinstance(node, ast.Call) and called(node) in _ACCESSES)
        addresses = [call.args[0] for call in accesses if call.args]
        self._pointers = set(map(_base, addresses)) - {""}
        # A helper gets its offsets as parameters.
        self._positions |= {_base(each.right) for each in addresses if isinstance(each, ast.BinOp)} - {""}
        self._data: set[str] = set()
        for _ in self._assignments:  # as many rounds as a value can take steps
            before = len(self._data) + len(self._positions)
            for names, value in self._assignments:
                self._data |= names if self.is_data(value) else set()
                self._positions |= names if self._has_position(value) else set()
            if before == len(self._data) + len(self._positions):
                break

    def is_data(self, node: ast.AST) -> bool:
        """It depends on something loaded, or is a float."""
        return bool(names_in(node) & self._data) or any(map(_is_source_of_data, ast.walk(node)))

    def is_position(self, node: ast.AST) -> bool:
        """A comparison of which one side is a position bounds a range, even if the other side was loaded."""
        if isinstance(node, ast.Compare):
            return any(map(self.is_position, (node.left, *node.comparators)))
        return self._has_position(node) and not self.is_data(node)

    def is_pointer(self, node: ast.AST) -> bool:
        return _base(node) in self._pointers

    def _has_position(self, node: ast.AST) -> bool:
        return bool(names_in(node) & self._positions) or any(called(each) in _POSITIONS for each in ast.walk(node))

    def wide_accumulator(self, name: str) -> str | None:
        """For a name that starts as a block of float32: how the kernel spells float16."""
        for names, value in self._assignments:
            if name in names and called(value) in ("zeros", "full"):
                for node in ast.walk(value):
                    if isinstance(node, ast.Attribute) and node.attr in ("float32", "float64"):
                        return f"{ast.unparse(node.value)}.float16"
        return None


def _base(node: ast.AST) -> str:
    """`x` of `x + row * stride + cols`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _base(node.left)
    return node.id if isinstance(node, ast.Name) else ""


def _is_source_of_data(node: ast.AST) -> bool:
    return called(node) in ("load", "float") or (isinstance(node, ast.Constant) and isinstance(node.value, float))
