"""Follows values through the registers of one function: where an address comes from, and where a load ends up.

Sets are held as the bits of an integer.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from specrun.backends.triton.trace.ptx.syntax import Instruction, names_in

_STEERING = {"bra", "brx", "ret", "exit", "trap"}
_WITHOUT_RESULT = _STEERING | {"bar", "barrier", "call", "nanosleep"}
_STEERS = 1  # the other bits are outlets


class RegisterFlow:
    """An outlet is where a value leaves the registers. Those with one guard in one block count as one."""

    def __init__(self, instructions: Sequence[Instruction], roots: dict[str, int], from_memory: int) -> None:
        """`roots` gives the bit of each parameter or variable, `from_memory` that of any loaded 64-bit value."""
        self.outlets: list[Instruction] = []  # the first of each
        self._origins: defaultdict[str, int] = defaultdict(int, roots)
        self._uses: defaultdict[str, int] = defaultdict(int)
        forward, backward, numbers = [], [], dict[tuple[int, str | None], int]()
        for each in instructions:
            results, sources = _results_and_sources(each)
            backward.append((results, sources))
            is_load = each.words[0] in ("ld", "atom") and not any(word.startswith("param") for word in each.words)
            if is_load and each.words[-1].endswith("64"):
                _add(self._origins, results, from_memory)
            elif not is_load and each.words[0] != "setp":
                forward.append((sources, results))
            if each.words[0] in _STEERING:
                _add(self._uses, sources, _STEERS)
            elif each.words[0] in ("atom", "call") or (each.is_memory_first and each.words[0] != "tensormap"):
                if (each.block, each.guard) not in numbers:
                    numbers[each.block, each.guard] = len(self.outlets)
                    self.outlets.append(each)
                _add(self._uses, sources, 2 << numbers[each.block, each.guard])
            elif each.words[0] == "tensormap":
                _add(self._uses, sources, _STEERS)
        _spread(self._origins, [*forward, *_through_shared_memory(instructions)])
        _spread(self._uses, backward[::-1])

    def origins(self, register: str) -> int:
        return self._origins[register]

    def is_heeded(self, instruction: Instruction) -> bool:
        return any(self._uses[name] for name in _results_and_sources(instruction)[0])

    def outlets_of(self, load: Instruction) -> list[int]:
        """A warp has used what it loaded if it passes one of these."""
        uses = 0
        for name in _results_and_sources(load)[0]:
            uses |= self._uses[name]
        return [
            number
            for number, outlet in enumerate(self.outlets)
            if uses & (2 << number) or (uses & _STEERS and outlet.block > load.block)
        ]


def _results_and_sources(instruction: Instruction) -> tuple[list[str], list[str]]:
    operands = [*instruction.operands, instruction.guard or ""]
    if instruction.is_memory_first or instruction.words[0] in _WITHOUT_RESULT:
        return [], names_in(" ".join(operands))
    return names_in(operands[0]), names_in(" ".join(operands[1:]))


def _through_shared_memory(instructions: Sequence[Instruction]) -> Iterator[tuple[list[str], list[str]]]:
    """The 64-bit values that a change of layout stores, with those that it then loads. They may be pointers."""
    shared = (
        each
        for each in instructions
        if each.words[0] in ("st", "ld") and any(word.startswith("shared") for word in each.words)
    )
    stores: list[Instruction] = []
    for name, run in groupby(shared, key=lambda each: each.words[0]):
        if name == "st":
            stores = list(run)
            continue
        for load in (each for each in run if each.words[-1].endswith("64")):
            own = (store for store in stores if (store.block, store.place) == (load.block, load.place))
            yield [value for store in own for value in names_in(store.operands[1])], names_in(load.operands[0])


def _add(sets: defaultdict[str, int], names: list[str], bits: int) -> None:
    for name in names:
        sets[name] |= bits


def _spread(sets: defaultdict[str, int], edges: list[tuple[list[str], list[str]]]) -> None:
    has_grown = True
    while has_grown:
        has_grown = False
        for sources, targets in edges:
            bits = 0
            for name in sources:
                bits |= sets[name]
            for name in targets if bits else ():
                has_grown |= bool(bits & ~sets[name])
                sets[name] |= bits
