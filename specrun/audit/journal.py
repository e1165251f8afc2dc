"""How the processes of one audit tell it what they saw: through files in a private folder.

A process may be killed, or leave by `os._exit`, at any moment. So it writes each result at once, and holds no file
open, which a program that closes all descriptors could take from it.

Each process has one journal. An entry is a header and a pickled `Audited`. A launch that repeats an entry only raises
the count in its header, so the journal of a server does not grow with its work. The header also says how much of the
count has been taken. That lies in the file, and not with the reader, because a fork of pytest may be the next to read.

Each process that starts imports this module, so what only a launch needs is imported late.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specrun.audit.audited import Audited
    from specrun.model.notes import NotChecked

_SIZE = struct.Struct("<Q")  # of the pickle
_COUNT = struct.Struct("<Qd")  # launches and seconds: first those made, then those taken
_HEADER = _SIZE.size + 2 * _COUNT.size
_INTACT = "intact"  # a process that cannot write removes this file, which even a full disk allows
_OWN_AUDIT = "own-audit"


class Journal:
    """Of this process."""

    def __init__(self, folder: str, starter: str) -> None:
        self._folder, self._starter = folder, starter
        self._path = _new_journal(folder, os.getpid())
        self._offsets: dict[Audited, int] = {}
        self._is_broken = False

    def write(self, audited: "Audited") -> None:
        if not self._is_broken:
            try:
                return self._write(audited)
            except OSError:
                self._is_broken = True
                _admit_loss(self._folder)
        for finding in audited.outcome.findings if audited.count == 1 else ():
            with suppress(OSError):
                os.write(2, os.fsencode(f"specrun: {audited.headline(finding)}\n"))

    def _write(self, audited: "Audited") -> None:
        import pickle

        count = _COUNT.pack(audited.count, audited.seconds)
        if audited in self._offsets:
            with open(self._path, "r+b") as file:
                file.seek(self._offsets[audited] + _SIZE.size)
                file.write(count)
            return
        entry = pickle.dumps(audited.for_another_process(self._starter))
        with open(self._path, "ab") as file:
            self._offsets[audited] = file.tell()
            file.write(_SIZE.pack(len(entry)) + count + _COUNT.pack(0, 0) + entry)


def _new_journal(folder: str, pid: int) -> str:
    return os.path.join(folder, f"{pid}.{os.urandom(4).hex()}.journal")


def note_process(folder: str, pid: int) -> None:
    """An empty journal tells the audit of a process that may yet launch."""
    _append(folder, _new_journal(folder, pid), b"")


def note_gap(folder: str, text: str) -> None:
    """`text` says which process is not followed, and why."""
    _append(folder, os.path.join(folder, f"{os.urandom(8).hex()}.gap"), os.fsencode(f"{text}\n"))


def note_own_audit(folder: str) -> None:
    _append(folder, os.path.join(folder, _OWN_AUDIT), b"")


def _append(folder: str, path: str, data: bytes) -> None:
    try:
        with open(path, "ab") as file:
            file.write(data)
    except OSError:
        _admit_loss(folder)


def _admit_loss(folder: str) -> None:
    with suppress(OSError):
        os.unlink(os.path.join(folder, _INTACT))


class Journals:
    """Those of all the other processes, for the one that started the audit."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._ended: set[str] = set()
        with open(os.path.join(folder, _INTACT), "xb"):
            pass

    @property
    def are_intact(self) -> bool:
        return os.path.exists(os.path.join(self._folder, _INTACT))

    def take(self) -> list["Audited"]:
        """What has been launched since the last time."""
        launched: list[Audited] = []
        for path in self._files(".journal"):
            if path not in self._ended:
                has_ended = not _command_of(path)  # asked first, so that its last words are read
                try:
                    launched += _take_from(path)
                except Exception:  # it is gone, or is another release's; the program must not be stopped for that
                    _admit_loss(self._folder)
                if has_ended:
                    self._ended.add(path)
        return launched

    def take_gaps(self) -> list["NotChecked"]:
        from specrun.model.notes import RUN, NotChecked

        gaps = []
        for path in self._files(".gap"):
            with suppress(FileNotFoundError), open(path, "rb") as file:
                if (text := os.fsdecode(file.read())).endswith("\n"):  # else it is being written
                    gaps.append(NotChecked("process-not-followed", text.strip(), check=RUN))
                    os.unlink(path)
        return gaps

    def last_gaps(self) -> list["NotChecked"]:
        """What can only be said at the end. The next `take` reads every journal once more."""
        from specrun.audit.following import program_of
        from specrun.model.notes import RUN, NotChecked

        self._ended.clear()
        running = {program_of(words) for path in self._files(".journal") if (words := _command_of(path))}
        gaps = [
            NotChecked("process-still-running", f"later launches of `{program}`: it is still running", check=RUN)
            for program in sorted(running)
        ]
        if self._files(_OWN_AUDIT):
            gaps.append(NotChecked("own-audit", "a process that has an audit of its own, and reports that", check=RUN))
        return gaps

    def _files(self, ending: str) -> list[str]:
        try:
            return [os.path.join(self._folder, name) for name in os.listdir(self._folder) if name.endswith(ending)]
        except FileNotFoundError:  # the program has emptied the temporary folder, and `are_intact` says so
            return []


def _command_of(journal: str) -> list[str]:
    """Of the process that writes it; empty if that has ended, or is this one."""
    pid = int(os.path.basename(journal).partition(".")[0])
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1] if pid != os.getpid() else []
    except OSError:
        return []


def _take_from(journal: str) -> Iterator["Audited"]:
    import pickle

    with open(journal, "r+b", buffering=0) as file:
        data, start = file.read(), 0
        while start + _HEADER <= len(data):
            end = start + _HEADER + _SIZE.unpack_from(data, start)[0]
            if end > len(data):  # it is being written
                return
            made, taken = _COUNT.iter_unpack(data[start + _SIZE.size : start + _HEADER])
            if made[0] > taken[0]:
                audited = pickle.loads(data[start + _HEADER : end])
                audited.count, audited.seconds = made[0] - taken[0], made[1] - taken[1]
                os.pwrite(file.fileno(), _COUNT.pack(*made), start + _SIZE.size + _COUNT.size)
                yield audited
            start = end
