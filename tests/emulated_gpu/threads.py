"""Runs a kernel's PTX on the host's own memory.

All threads that stand at one instruction carry it out together, as one operation on arrays. Those that are furthest
behind go first, so that threads meet again after a branch. A thread that jumps back waits until all others have had
their turn, so that spinning on a lock lets its holder go on.
"""

import ctypes
import math
import re
from functools import cache
from pathlib import Path

import numpy as np

from emulated_gpu.arithmetic import SIMPLE, TYPE, computed, decoded, encoded, width
from specrun.backends.triton.trace.ptx.syntax import functions, items_of

RESIDENT = 2**16  # threads that run at once
MOST_TURNS = 10**5  # of loops, so that an endless kernel fails its test
_FIRST_ADDRESS = 4096
_MEMORY = np.frombuffer((ctypes.c_uint8 * 2**47).from_address(_FIRST_ADDRESS), np.uint8)
_WITHOUT_EFFECT = ("fence", "membar", "nanosleep", "prefetch", "griddepcontrol", "createpolicy")
_BY_WARP = ("shfl", "vote", "redux", "ldmatrix", "stmatrix")


class Fault(Exception):
    """In the driver's own words."""


class Module:
    def __init__(self, ptx):
        self.functions, self.labels, self.variables = {}, {}, {}
        for function in functions(ptx):
            header = ptx[: function.start].rpartition(".entry" if function.is_entry else ".func")[2]
            name, declared = re.search(r"([\w$]+)\s*\(([^()]*)\)[^()]*$", header).groups()
            self.functions[name] = function.instructions, re.findall(r"([%\w$]+)(?:\[\d+\])?\s*(?:,|$)", declared)
            starts = [each.start for each in function.instructions]
            for label in re.compile(r"([\w$]+):(?!:)").finditer(ptx, function.start, starts[-1]):
                self.labels[label[1]] = int(np.searchsorted(starts, label.start()))
        pattern = r"^(?:\.\w+ )?\.global \.align \d+ \.\w+ ([\w$]+)(?:\[(\d+)\])?(?: = \{(.*?)\})?;"
        for name, size, values in re.findall(pattern, ptx, re.MULTILINE):
            self.variables[name] = np.zeros(int(size or 8), np.uint8)
            self.variables[name][: values.count(",") + 1] = [int(each) for each in (values or "0").split(",")]

    def launch(self, name, grid, block, shared_bytes, parameters):
        """`parameters` are their bits."""
        instructions, names = self.functions[name]
        programs, at_once, mapped = math.prod(grid), max(1, RESIDENT // block), _mapped()
        for first in range(0, programs, at_once):
            threads = Threads(self, np.arange(first, min(programs, first + at_once)), grid, block, shared_bytes, mapped)
            threads.constants |= {name: address for address, name in enumerate(names)}
            threads.parameters = np.array(parameters, np.uint64).reshape(len(names))
            with np.errstate(all="ignore"):
                threads.run(instructions, threads.everyone)


def _mapped():
    """The edges of the memory that this process may write, in order. An address after an odd number of them is good."""
    ranges = re.findall(r"^(\w+)-(\w+) rw", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return np.array([int(edge, 16) for pair in ranges for edge in pair], np.uint64)


@cache
def _number(text):
    if re.fullmatch(r"0[fdFD]\w+", text):
        return int(text[2:], 16)
    return int(text.removesuffix("U"), 0) % 2**64 if re.match(r"-?\d", text) else None


class Threads:
    def __init__(self, module, programs, grid, block, shared_bytes, mapped):
        self.module, self.block, self.mapped = module, block, mapped
        self.everyone = np.arange(len(programs) * block)
        self.shared = np.zeros((len(programs), -(-shared_bytes // 16) * 16), np.uint8)
        self.is_alive = np.ones(len(self.everyone), bool)
        self._depth = 0  # of calls
        tid, ids = self.everyone % block, np.unravel_index(programs.repeat(block), grid, order="F")
        special = {"%tid.x": tid, "%laneid": tid % 32, "%lanemask_lt": (1 << tid % 32) - 1}
        special |= {f"%ctaid.{axis}": each for axis, each in zip("xyz", ids, strict=True)}
        self.registers = {name: values.astype(np.uint64) for name, values in special.items()}
        self.constants = {f"%nctaid.{axis}": size for axis, size in zip("xyz", grid, strict=True)}
        self.constants |= {"%ntid.x": block, "global_smem": 0}
        self.constants |= {name: memory.ctypes.data for name, memory in module.variables.items()}

    # Scheduling

    def run(self, instructions, lanes):
        ready, later, waiting = {0: lanes}, {}, {}
        for _ in range(MOST_TURNS):
            while ready or self._release(instructions, waiting, ready):
                position = min(ready)
                self._go_on(instructions, position, ready.pop(position), (ready, later, waiting))
            if not later:
                assert not waiting, "threads wait at a barrier that others never reach"
                return
            ready, later = later, {}
        raise Fault("the launch timed out and was terminated")

    def _go_on(self, instructions, position, lanes, queues):
        ready, later, waiting = queues
        while len(lanes):
            instruction = instructions[position]
            name, is_on = instruction.words[0], self._guard(instruction, lanes)
            active, rest = (lanes, lanes[:0]) if is_on is None else (lanes[is_on], lanes[~is_on])
            if name == "bra":
                target = self.module.labels[instruction.operands[0]]
                _join(ready if target > position else later, target, active)
                return _join(ready, position + 1, rest)
            if name in ("ret", "exit"):
                self.is_alive[active] = name == "ret" and self._depth > 0
                lanes = rest
            elif name in ("bar", "barrier", *_BY_WARP):
                _join(waiting, position, active)
                lanes = rest
            elif len(active):
                self._carry_out(instruction, active)
            position += 1
            if position in ready:
                return _join(ready, position, lanes)

    def _guard(self, instruction, lanes):
        return None if instruction.guard is None else self.read(instruction.guard, lanes) != 0

    def _release(self, instructions, waiting, ready):
        """Lets those go on whose whole warp or block has arrived."""
        for position in list(waiting):
            instruction, lanes = instructions[position], waiting.pop(position)
            is_by_warp = instruction.words[0] in _BY_WARP or "warp" in instruction.words
            size = 32 if is_by_warp else self.block
            alive = self.is_alive.reshape(-1, size).sum(axis=1)
            is_whole = (np.bincount(lanes // size, minlength=len(alive)) == alive)[lanes // size]
            if instruction.words[0] in _BY_WARP and is_whole.any():
                self._by_warp(instruction, lanes[is_whole])
            _join(ready, position + 1, lanes[is_whole])
            _join(waiting, position, lanes[~is_whole])
        return bool(ready)

    # Registers

    def read(self, operand, lanes):
        if operand in self.registers:
            bits = self.registers[operand]
            return bits if len(lanes) == len(bits) else bits[lanes]
        if operand.startswith("!"):
            return (self.read(operand[1:], lanes) == 0).astype(np.uint64)
        if operand.startswith("global_smem+"):
            operand = operand.partition("+")[2]
        number = self.constants.get(operand, _number(operand))
        if number is None and not operand.startswith("%"):
            raise NotImplementedError(operand)
        return np.full(len(lanes), 0xBAD0_BAD0_BAD0 if number is None else number, np.uint64)

    def write(self, operand, lanes, bits):
        """No array is changed in place, so that `read` need not copy one."""
        if len(lanes) == len(self.everyone):
            self.registers[operand] = np.asarray(bits, np.uint64)
            return
        before = self.registers.get(operand)
        self.registers[operand] = np.zeros(len(self.everyone), np.uint64) if before is None else before.copy()
        self.registers[operand][lanes] = bits

    def _carry_out(self, instruction, lanes):
        words, operands = instruction.words, instruction.operands
        if hasattr(self, f"_{words[0]}"):
            getattr(self, f"_{words[0]}")(words, operands, lanes)
        elif "mma" in words[0]:
            raise NotImplementedError(words[0])
        elif words[0] not in _WITHOUT_EFFECT:
            self.write(operands[0], lanes, computed(words, [self.read(each, lanes) for each in operands[1:]]))

    def _mov(self, words, operands, lanes):
        """It also packs a vector into one register, and unpacks it."""
        targets, sources = map(items_of, operands)
        size, bits = 1 if words[-1] == "pred" else width(words[-1]), np.uint64(0)
        for number, source in enumerate(sources):
            step = size // len(sources)
            bits = bits | (self.read(source, lanes) & np.uint64(2**step - 1)) << np.uint64(number * step)
        for number, target in enumerate(targets):
            self.write(target, lanes, bits >> np.uint64(number * size // len(targets)))

    _cvta = _mov

    def _isspacep(self, words, operands, lanes):
        self.write(operands[0], lanes, self.read(operands[1], lanes) >= _FIRST_ADDRESS)

    def _activemask(self, words, operands, lanes):
        masks = np.zeros(len(self.everyone) // 32, np.uint64)
        np.bitwise_or.at(masks, lanes // 32, (1 << lanes % 32).astype(np.uint64))
        self.write(operands[0], lanes, masks[lanes // 32])

    def _match(self, words, operands, lanes):
        """Only `match.all`, among the lanes that are here together."""
        values, (warps, firsts) = self.read(operands[1], lanes), np.unique(lanes // 32, return_index=True)
        differ = lanes[values != values[firsts][np.searchsorted(warps, lanes // 32)]] // 32
        self.write(operands[0], lanes, np.where(np.isin(lanes // 32, differ), 0, self.read(operands[2], lanes)))

    def _by_warp(self, instruction, lanes):
        words, operands = instruction.words, instruction.operands
        if words[0].endswith("matrix"):
            return self._move_matrices(words, operands, lanes)
        values, lane = self.read(operands[1], lanes), lanes % 32
        if words[0] == "shfl":
            step = self.read(operands[2], lanes).astype(np.int64) % 32
            other = {"idx": step, "bfly": lane ^ step, "up": lane - step, "down": lane + step}[words[2]]
            result = self.read(operands[1], np.where((other >= 0) & (other < 32), lanes - lane + other, lanes))
        elif words[0] == "redux":
            warps = decoded(values, words[-1]).reshape(-1, 32)
            operation = {"add": np.add, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
            result = encoded((operation.get(words[2]) or SIMPLE[words[2]]).reduce(warps, 1), words[-1]).repeat(32)
        else:
            assert "ballot" in words, words
            result = (values.reshape(-1, 32) << np.arange(32, dtype=np.uint64)).sum(axis=1).repeat(32)
        self.write(operands[0], lanes, result)

    def _move_matrices(self, words, operands, lanes):
        """Of 8 by 8 halves. Eight lanes give the addresses of the rows of each, and every lane holds two halves."""
        registers, address = operands if words[0] == "ldmatrix" else operands[::-1]
        lane, sixteen = lanes % 32, np.uint64(16)
        for number, register in enumerate(items_of(registers)):
            cells = []
            for half in range(2):
                row, column = (lane // 4, 2 * (lane % 4) + half)[:: -1 if "trans" in words else 1]
                memory, starts = self._cells(words, address, lanes - lane + 8 * number + row, 2, 8)
                cells.append(starts + column)
            if words[0] == "ldmatrix":
                self.write(register, lanes, memory[cells[0]] | memory[cells[1]].astype(np.uint64) << sixteen)
            else:
                memory[cells[0]], memory[cells[1]] = self.read(register, lanes), self.read(register, lanes) >> sixteen

    def _call(self, words, operands, lanes):
        """Only of a function whose parameters are registers."""
        if operands[0] == "__assertfail":
            raise Fault("device-side assert triggered")
        instructions, names = self.module.functions[operands[0]]
        values = [self.read(each.strip(), lanes) for each in operands[1].strip("()").split(",")]
        callers, self._depth = self.registers, self._depth + 1
        self.registers = {"%lanemask_lt": callers["%lanemask_lt"]}
        for name, bits in zip(names, values, strict=True):
            self.write(name, lanes, bits)
        self.run(instructions, lanes)
        self.registers, self._depth = callers, self._depth - 1

    # Memory

    def _cells(self, words, operand, lanes, size, count=1):
        """An array of all memory in cells of this size, and the first cell of each lane."""
        base, *offsets = (each.strip() for each in operand.strip("[] ").split("+"))
        addresses = self.read(base, lanes) + np.uint64(sum(int(each, 0) for each in offsets) % 2**64)
        if any(word.startswith("shared") for word in words):
            addresses = decoded(addresses, "u32").astype(np.int64)
            assert (addresses + size * count <= self.shared.shape[1]).all(), "outside of shared memory"
            addresses += lanes // self.block * self.shared.shape[1]
            return self.shared.ravel().view(f"u{size}"), addresses // size
        if not (np.searchsorted(self.mapped, addresses, side="right") % 2).all():
            raise Fault("an illegal memory access was encountered")
        if (addresses % np.uint64(size * count)).any():
            raise Fault("misaligned address")
        return _MEMORY.view(f"u{size}"), (addresses.astype(np.int64) - _FIRST_ADDRESS) // size

    def _ld(self, words, operands, lanes):
        kind, targets = _kind(words), items_of(operands[0])
        if any(word.startswith("param") for word in words):
            return self.write(targets[0], lanes, self.parameters[self.read(operands[1].strip("[] "), lanes)])
        memory, cells = self._cells(words, operands[1], lanes, width(kind) // 8, len(targets))
        for number, target in enumerate(targets):
            bits = memory[cells + number].astype(np.uint64)
            self.write(target, lanes, encoded(decoded(bits, kind), kind) if kind[0] == "s" else bits)

    def _st(self, words, operands, lanes):
        sources = items_of(operands[1])
        memory, cells = self._cells(words, operands[0], lanes, width(_kind(words)) // 8, len(sources))
        for number, source in enumerate(sources):
            memory[cells + number] = self.read(source, lanes)

    def _cp(self, words, operands, lanes):
        """An asynchronous copy is made at once. One that is to read no bytes gives zeros."""
        if words[2] in ("commit_group", "wait_group", "wait_all"):
            return
        if words[2] not in ("ca", "cg"):
            raise NotImplementedError(".".join(words))
        count = int(operands[2], 0) // 4
        reads = decoded(self.read(operands[3 if operands[3:] else 2], lanes), "u32") != 0
        shared, targets = self._cells(["shared"], operands[0], lanes, 4, count)
        memory, cells = self._cells(["global"], operands[1], lanes[reads], 4, count)
        for number in range(count):
            shared[targets + number] = 0
            shared[targets[reads] + number] = memory[cells + number]

    def _red(self, words, operands, lanes):
        self._atom(words, ["{" + ",".join("_" * len(items_of(operands[1]))) + "}", *operands], lanes)

    def _atom(self, words, operands, lanes):
        kind, targets = _kind(words), items_of(operands[0])
        name = next(word for word in words[1:] if word in ("cas", "exch", *SIMPLE))
        memory, cells = self._cells(words, operands[1], lanes, width(kind) // 8, len(targets))
        for number, target in enumerate(targets):
            values = [self.read(items_of(each)[number], lanes) for each in operands[2 : 4 if name == "cas" else 3]]
            self.write(target, lanes, _update(memory, cells + number, name, kind, values))


def _update(memory, cells, name, kind, values):
    """Gives what each lane found. Those that meet at a cell take turns."""
    if name == "add" and kind == "u64" and (cells == cells[0]).all():  # the count of a trace, at every access
        found = memory[cells[0]] + values[0].cumsum() - values[0]
        memory[cells[0]] += values[0].sum()
        return found
    found, rows = np.zeros(len(cells), np.uint64), np.arange(len(cells))
    while len(rows):
        firsts = np.unique(cells[rows], return_index=True)[1]
        turn, rows = rows[firsts], np.delete(rows, firsts)
        found[turn] = old = memory[cells[turn]].astype(np.uint64)
        given = [each[turn] for each in values]
        if name == "cas":
            memory[cells[turn]] = np.where(decoded(old, kind) == decoded(given[0], kind), given[1], old)
        else:
            memory[cells[turn]] = given[0] if name == "exch" else computed((name, kind), [old, *given])
    return found


def _kind(words):
    return next(word for word in reversed(words) if TYPE.fullmatch(word))


def _join(queue, position, lanes):
    if len(lanes):
        queue[position] = np.sort(np.concatenate([queue[position], lanes])) if position in queue else lanes
