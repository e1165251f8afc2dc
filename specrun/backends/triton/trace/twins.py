"""The traced twin of a compiled kernel: its PTX rewritten, assembled, and kept in Triton's cache."""

import copy
import ctypes
import hashlib
import os
import pickle
import re
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from triton.compiler.compiler import make_backend
from triton.runtime.cache import get_cache_manager

from specrun.backends.locks import exclusively
from specrun.backends.protocol import Launches
from specrun.backends.triton.trace.ptx.rewriting import LOG_VARIABLE, rewritten
from specrun.backends.triton.trace.ptx.survey import Role, Spot, Survey, survey
from specrun.backends.triton.trace.records import Op

_BINARY, _SURVEY = "traced.cubin", "survey.pickle"


class Twin:
    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._loaded: Any = None
        self.counts: dict[tuple[int, ...], float] = {}  # by grid, the records of a launch that did not fit

    @cached_property
    def survey(self) -> Survey:
        """Without its `functions`. Reading PTX is slow, so this is kept beside the binary."""
        manager = get_cache_manager(_key(self._kernel.hash))
        if path := manager.get_file(_SURVEY):
            found: Survey = pickle.loads(Path(path).read_bytes())
        else:
            found = replace(self._whole_survey, functions=[])
            manager.put(pickle.dumps(found), _SURVEY)
        return replace(found, spots=[self._located(spot) for spot in found.spots])

    @cached_property
    def _whole_survey(self) -> Survey:
        return survey(self._kernel.asm["ptx"])

    def _located(self, spot: Spot) -> Spot:
        function = getattr(getattr(self._kernel.src, "fn", None), "fn", None)
        file, line = (function.__code__.co_filename, function.__code__.co_firstlineno) if function else ("kernel", 1)
        if not spot.site.file:  # the PTX has no line numbers
            return spot._replace(site=spot.site._replace(file=file, line=line))
        if os.path.basename(spot.site.file) == os.path.basename(file):  # the cache may have it from a copy of the file
            return spot._replace(site=spot.site._replace(file=file))
        return spot

    @cached_property
    def forges_pointers(self) -> bool:
        return "int_to_ptr" in self._kernel.asm.get("ttgir", "int_to_ptr")

    def may_conflict(self, programs: int, tensors: Sequence[Hashable] | None = None) -> bool:
        """`tensors` tells which parameters share their memory."""
        if programs > 1 and "st.global" in self._kernel.asm["ptx"]:
            return True
        spots = self.accesses()
        writes = [spot for spot in spots if spot.site.writes]
        if (programs > 1 or self.survey.has_loop) and any(spot.site.op is Op.STORE for spot in writes):
            return True

        def tensor_of(spot: Spot) -> Hashable:
            return tensors[spot.owner] if tensors and spot.owner is not None else spot.owner

        # In one program, one line cannot conflict with itself.
        lines = {(tensor_of(spot), spot.site.op, spot.site.line) for spot in spots}
        for tensor in set(map(tensor_of, writes)):
            if sum(tensor is None or other in (tensor, None) for other, _, _ in lines) > 1:
                return True
        return False

    def accesses(self) -> list[Spot]:
        roles = (Role.ACCESS, Role.COPY, Role.BOX)
        return [spot for spot in self.survey.spots if spot.role in roles and spot.site.op is not Op.FENCE]

    def binary(self, launches: Launches) -> bytes:
        key = _key(self._kernel.hash)
        started, manager = time.perf_counter(), get_cache_manager(key)
        with exclusively(launches.lock_file, key):
            if path := manager.get_file(_BINARY):
                launches.cache_hits += 1
            else:
                path = manager.put(self._assemble(), _BINARY)
                launches.cache_misses += 1
        launches.compile_seconds += time.perf_counter() - started
        return Path(path).read_bytes()

    def function(self, launches: Launches, log_address: int) -> Any:
        """The loaded twin, set to write its records there."""
        if self._loaded is None:
            loaded = copy.copy(self._kernel)
            loaded.module = loaded.function = None
            loaded.kernel = self.binary(launches)
            loaded._init_handles()
            self._loaded = loaded
        variable, value = ctypes.c_uint64(), ctypes.c_uint64(log_address)
        module = ctypes.c_void_p(self._loaded.module)
        status = _driver().cuModuleGetGlobal_v2(ctypes.byref(variable), None, module, LOG_VARIABLE.encode())
        if status := status or _driver().cuMemcpyHtoD_v2(variable, ctypes.byref(value), ctypes.c_size_t(8)):
            raise RuntimeError(f"the CUDA driver gave the error {status}")
        return self._loaded.function

    def crowds_out(self, programs: int, multiprocessors: int) -> bool:
        """Whether programs that wait for each other all run at once, but their twins, with more registers, do not."""
        if not (self.survey.has_loop and any(spot.site.polls for spot in self.survey.spots)):
            return False
        return _resident(self._loaded) * multiprocessors < programs <= _resident(self._kernel) * multiprocessors

    def _assemble(self) -> bytes:
        metadata, whole = self._kernel.metadata, replace(self.survey, functions=self._whole_survey.functions)
        ptx, options = rewritten(self._kernel.asm["ptx"], whole), SimpleNamespace(**metadata._asdict())
        ptx = _for_this_ptxas(ptx, options, metadata.target.arch)
        return bytes(make_backend(metadata.target).make_cubin(ptx, {}, options, metadata.target.arch))


def is_assembled(kernel_hash: str) -> bool:
    return get_cache_manager(_key(kernel_hash)).get_file(_BINARY) is not None


def _for_this_ptxas(ptx: str, options: Any, arch: int) -> str:
    """Triton stamps PTX with the newest version that its ptxas reads, and an older ptxas refuses the stamp.

    Inductor changes ptxas in mid-run, so the cache may hold PTX that was stamped for another.
    """
    from triton.backends.nvidia.compiler import get_ptx_version_from_options  # a port of Triton may lack it

    major, minor = divmod(get_ptx_version_from_options(options, arch), 10)
    return re.sub(r"\.version \d+\.\d+", f".version {major}.{minor}", ptx, count=1)


def _key(kernel_hash: str) -> str:
    return hashlib.sha256(f"{kernel_hash}{_own_version()}".encode()).hexdigest()


def _resident(kernel: Any) -> int:
    """How many of its programs one multiprocessor holds."""
    count, threads, shared = ctypes.c_int(), 32 * kernel.metadata.num_warps, ctypes.c_size_t(kernel.metadata.shared)
    function = ctypes.c_void_p(kernel.function)
    _driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(ctypes.byref(count), function, threads, shared)
    return count.value


@cache
def _own_version() -> str:
    folder = Path(__file__).parent
    files = [folder / "records.py", *sorted(folder.glob("ptx/*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
