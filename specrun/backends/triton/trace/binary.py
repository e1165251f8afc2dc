"""The traced binary of a compiled kernel: its PTX rewritten, assembled, and kept in Triton's cache. It needs no GPU."""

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
from specrun.backends.triton.trace.ptx.rewriting import rewritten
from specrun.backends.triton.trace.ptx.survey import Spot, SpotKind, Survey, survey
from specrun.backends.triton.trace.records import Op

_BINARY, _BINARYS_KEY, _SURVEY = "traced.cubin", "traced.key", "survey.pickle"


class TracedBinary:
    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel
        self.loaded: Any = None  # a copy of the kernel with this binary, once it is on the device

    @property
    def function(self) -> Any:
        """The kernel without its decorators; None if it was compiled from IR."""
        return getattr(getattr(self.kernel.src, "fn", None), "fn", None)

    @property
    def signature(self) -> dict[str, Any]:
        return dict(self.kernel.src.signature)

    @cached_property
    def survey(self) -> Survey:
        """Without its `functions`. Reading PTX is slow, so this is kept beside the binary."""
        manager = get_cache_manager(_key(self.kernel.hash))
        if path := manager.get_file(_SURVEY):
            found: Survey = pickle.loads(Path(path).read_bytes())
        else:
            found = replace(self._whole_survey, functions=[])
            manager.put(pickle.dumps(found), _SURVEY)
        return replace(found, spots=[self._located(spot) for spot in found.spots])

    @cached_property
    def _whole_survey(self) -> Survey:
        return survey(self.kernel.asm["ptx"], getattr(self.kernel.metadata, "clc", False))

    def _located(self, spot: Spot) -> Spot:
        function = self.function
        file, line = (function.__code__.co_filename, function.__code__.co_firstlineno) if function else ("kernel", 1)
        if not spot.site.file:  # the PTX has no line numbers
            return spot._replace(site=spot.site._replace(file=file, line=line))
        # The cache may have it from a copy of the file.
        if spot.site.file != file and os.path.basename(spot.site.file) == os.path.basename(file):
            return spot._replace(site=spot.site._replace(file=file))
        return spot

    @cached_property
    def forges_pointers(self) -> bool:
        """From integers, or by loading them from a table."""
        ttgir = self.kernel.asm.get("ttgir")
        return ttgir is None or "int_to_ptr" in ttgir or "!tt.ptr<!tt.ptr" in ttgir

    @cached_property
    def may_subtract_addresses(self) -> bool:
        return "ttgir" not in self.kernel.asm or self.kernel.asm["ttgir"].count("ptr_to_int") > 1

    def may_conflict(self, programs: int, tensors: Sequence[Hashable] | None = None) -> bool:
        """`tensors` tells which parameters share their memory."""
        if programs > 1 and "st.global" in self.kernel.asm["ptx"]:
            return True
        if self.survey.unseen:  # the traced run says what it cannot follow
            return True
        spots = self.distinct_accesses
        writes = [spot for spot in spots if spot.site.writes]
        if (programs > 1 or self.survey.has_loop) and any(spot.site.op is Op.STORE for spot in writes):
            return True
        if programs > 1 and writes and any(spot.site.is_local for spot in spots):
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
        kinds = (SpotKind.ACCESS, SpotKind.COPY, SpotKind.BOX)
        return [spot for spot in self.survey.spots if spot.kind in kinds and spot.site.op is not Op.FENCE]

    @cached_property
    def distinct_accesses(self) -> list[Spot]:
        """One of all that differ only in their address. A line of the kernel may become hundreds."""
        return list({(spot.kind, spot.site, spot.owner, spot.is_indirect): spot for spot in self.accesses()}.values())

    def cubin(self, launches: Launches) -> bytes:
        started, key = time.perf_counter(), _key(self.kernel.hash)
        with exclusively(launches.lock_file, key):
            if path := _assembled(self.kernel.hash):
                launches.cache_hits += 1
            else:
                path = self._assemble(launches)
                launches.cache_misses += 1
        launches.compile_seconds += time.perf_counter() - started
        return Path(path).read_bytes()

    def _assemble(self, launches: Launches) -> str:
        """Configs often compile to the same PTX. So the binary is kept under that, and the kernel's entry names it."""
        metadata, whole = self.kernel.metadata, replace(self.survey, functions=self._whole_survey.functions)
        options, arch = SimpleNamespace(**metadata._asdict()), metadata.target.arch
        ptx = _for_this_ptxas(rewritten(self.kernel.asm["ptx"], whole), options, arch)
        options.ptx_options = f"{options.ptx_options or ''} --opt-level 1".strip()  # it runs only a few times
        backend = make_backend(metadata.target)
        key = _key(f"{backend.hash()}{options.ptx_options}{options.enable_fp_fusion}{ptx}")
        with exclusively(launches.lock_file, key):
            manager = get_cache_manager(key)
            path = manager.get_file(_BINARY) or manager.put(bytes(backend.make_cubin(ptx, {}, options, arch)), _BINARY)
        get_cache_manager(_key(self.kernel.hash)).put(key, _BINARYS_KEY)
        return str(path)


def is_assembled(kernel_hash: str) -> bool:
    return _assembled(kernel_hash) is not None


def _assembled(kernel_hash: str) -> str | None:
    """The path of its traced binary."""
    entry = get_cache_manager(_key(kernel_hash)).get_file(_BINARYS_KEY)
    return get_cache_manager(Path(entry).read_text()).get_file(_BINARY) if entry else None


def _for_this_ptxas(ptx: str, options: Any, arch: int) -> str:
    """Triton stamps PTX with the newest version that its ptxas reads, and an older ptxas refuses the stamp.

    Inductor changes ptxas in mid-run, so the cache may hold PTX that was stamped for another.
    """
    from triton.backends.nvidia.compiler import get_ptx_version_from_options  # a port of Triton may lack it

    major, minor = divmod(get_ptx_version_from_options(options, arch), 10)
    return re.sub(r"\.version \d+\.\d+", f".version {major}.{minor}", ptx, count=1)


def _key(kernel_hash: str) -> str:
    return hashlib.sha256(f"{kernel_hash}{_own_version()}".encode()).hexdigest()


@cache
def _own_version() -> str:
    folder = Path(__file__).parent
    files = [folder / "records.py", *sorted(folder.glob("ptx/*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
