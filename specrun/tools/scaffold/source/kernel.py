"""A kernel's parameters, decorators and body, read together."""

import ast
import re
from dataclasses import dataclass

from specrun.tools.scaffold.source.accesses import Reading
from specrun.tools.scaffold.source.decorators import Supplied, supplied_to
from specrun.tools.scaffold.source.indices import BLOCK_NAME
from specrun.tools.scaffold.source.statements import arguments_of, defaults_of, is_constant, read_kernel

SIZE_NAME = re.compile(r"(?i)[mnkdhl]|(n|num)_\w+|\w*(numel|size|len|length|elements|rows|cols|dim)")


@dataclass(frozen=True)
class Kernel:
    function: ast.FunctionDef
    reading: Reading
    supplied: Supplied

    @staticmethod
    def read(function: ast.FunctionDef, module: ast.Module) -> "Kernel":
        return Kernel(function, read_kernel(function, module), supplied_to(function, module))

    @property
    def parameters(self) -> list[str]:
        return [argument.arg for argument in arguments_of(self.function)]

    @property
    def constants(self) -> list[str]:
        return [argument.arg for argument in arguments_of(self.function) if is_constant(argument)]

    @property
    def required(self) -> list[str]:
        """Those that neither a default nor a decorator gives."""
        given = {*defaults_of(self.function), *self.supplied.values}
        return [name for name in self.parameters if name not in given]

    @property
    def pointers(self) -> list[str]:
        return [name for name in self.parameters if self.reading.of(name) or name.lower().endswith("ptr")]

    @property
    def unused(self) -> list[str]:
        used = {node.id for each in self.function.body for node in ast.walk(each) if isinstance(node, ast.Name)}
        return [name for name in self.required if name not in used]

    def may_be_tuned(self, name: str) -> bool:
        return name in self.supplied.values or (self.supplied.is_open and name in self.constants)

    def stride_of(self, name: str) -> str | None:
        """A guess such as `x.stride(1)`, from the addresses that the parameter has a part in."""
        for pointer in self.pointers:
            strides = [each for each in self.parameters if each in self.reading.multipliers(pointer)]
            strides = [each for each in strides if "stride" in each.lower() or not _is_a_count(each)]
            if name in strides:
                return f"{pointer}.stride({strides.index(name)})"
        return None


def _is_a_count(name: str) -> bool:
    return bool(SIZE_NAME.fullmatch(name) or BLOCK_NAME.fullmatch(name))
