"""Starts an audit in this process, or joins that of the process which started it.

torch and Triton are imported only if the program imports them. Each Python that an audited program starts imports this
module, so what only a launch needs is imported late.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar

from specrun.audit.following import follow, is_service, program_of, set_variable
from specrun.audit.journal import Journal, Journals, note_gap, note_own_audit, note_process
from specrun.audit.listening import listen, once_imported
from specrun.util.errors import CommandError

if TYPE_CHECKING:
    from specrun.audit.audited import Audited
    from specrun.audit.auditor import Auditor
    from specrun.backends.launch import Launch
    from specrun.known.audited import AuditRules
    from specrun.model.checks import Level
    from specrun.model.target import Target

T = TypeVar("T")
_STARTER = "SPECRUN_AUDIT_STARTER"
_SETTINGS = "settings"


class AuditedProcess:
    """The audit of this process, and of all that it starts. An audit that was here before waits until this one ends."""

    def __init__(self, level: "Level", rules: "AuditRules") -> None:
        """It watches from now until `close`."""
        import pickle
        import tempfile

        self._undo, self._pid = ExitStack(), os.getpid()
        try:
            folder = tempfile.mkdtemp(prefix="specrun-audit-")
            self._undo.callback(self._remove, folder)
            with open(os.path.join(folder, _SETTINGS), "xb") as file:
                pickle.dump((level, rules), file)
            self.journals = Journals(folder)
        except OSError as error:
            self._undo.close()
            why = f"cannot write in the temporary folder: {error.strerror}; make room, or set TMPDIR"
            raise CommandError(f"specrun: {why}", status=2) from None
        if outer := _Watch.current:
            note_own_audit(outer.folder)
            outer.stop()
            self._undo.callback(outer.start)
        set_variable(self._undo, _STARTER, "")
        self._watch = _Watch(folder, None, (level, rules))
        self._watch.start()
        self._undo.callback(self._watch.stop)

    def take(self) -> list["Audited"]:
        """What has been launched since the last time, here and in the other processes."""
        return self._watch.take() + self.journals.take()

    def serve(self, noted: Callable[["Audited"], None], expects_findings: Callable[["Target"], bool]) -> None:
        """For what runs tests here: it learns of each launch at once, and says if a rule names the running test."""
        self._watch.noted, self._watch.expects_findings = noted, expects_findings

    @contextmanager
    def starting_for(self, starter: str) -> Iterator[None]:
        """The launches of processes that are started meanwhile have this as their `starter`."""
        with ExitStack() as undo:
            set_variable(undo, _STARTER, starter)
            yield

    def close(self) -> None:
        self._undo.close()

    def _remove(self, folder: str) -> None:
        import shutil

        if os.getpid() == self._pid:  # a fork that ends by `sys.exit` runs its parent's clean-up
            shutil.rmtree(folder, ignore_errors=True)


def join(folder: str) -> None:
    """Called as Python starts, in a process that an audited one has started."""
    if _Watch.current:
        return
    if is_service(sys.orig_argv):
        os.environ[_STARTER] = ""
    _Watch(folder, _begun_journal(folder), None).start()


def _begun_journal(folder: str) -> Journal:
    if not is_service(sys.orig_argv):
        note_process(folder, os.getpid())
    return Journal(folder, os.environ.get(_STARTER, ""))


class _Watch:
    """Checks the launches of this process."""

    current: "_Watch | None" = None

    def __init__(self, folder: str, journal: Journal | None, settings: "tuple[Level, AuditRules] | None") -> None:
        """Only the process that starts an audit has no journal. One that joins it finds the settings in the folder."""
        self.folder, self._journal, self._settings = folder, journal, settings
        self.noted: Callable[[Audited], None] = lambda audited: None
        self.expects_findings: Callable[[Target], bool] = lambda target: False
        self._undo, self._has_given_up = ExitStack(), False
        self._auditor: Auditor | None = None

    def start(self) -> None:
        _Watch.current = self
        follow(self._undo, self.folder)
        once_imported(self._undo, "triton", lambda: self._attempt(lambda: listen(self._undo, self._around)))
        once_imported(self._undo, "torch", lambda: self._attempt(self._mark_empty_tensors))

    def stop(self) -> None:
        _Watch.current = None
        self._undo.close()

    def take(self) -> list["Audited"]:
        launched = self._auditor.take() if self._auditor else []
        return [] if self._journal else launched

    def after_fork(self) -> None:
        """What has been launched so far is the parent's to report."""
        self._journal = _begun_journal(self.folder)
        self.take()

    def _around(self, launch: "Launch") -> AbstractContextManager[None] | None:
        self._auditor = self._auditor or self._attempt(self._new_auditor)
        return self._auditor.around(launch) if self._auditor else None

    def _new_auditor(self) -> "Auditor":
        import pickle

        from specrun.audit.auditor import Auditor

        if self._settings:
            level, rules = self._settings
        else:
            with open(os.path.join(self.folder, _SETTINGS), "rb") as file:
                if os.fstat(file.fileno()).st_uid != os.getuid():
                    raise PermissionError("the audit has ended, and another user has made a folder of its name")
                level, rules = pickle.load(file)

        def is_expected(kernel: str, file: str, target: "Target") -> bool:
            return bool(rules.xfails(kernel, file, target)) or self.expects_findings(target)

        return Auditor(level, rules.why_skipped, self._note, is_expected)

    def _note(self, audited: "Audited") -> None:
        if self._journal:
            self._journal.write(audited)
        else:
            self.noted(audited)

    def _mark_empty_tensors(self) -> None:
        from specrun.subjects.launch.marks import marking

        self._undo.enter_context(marking())

    def _attempt(self, step: Callable[[], T]) -> T | None:
        """A process that has joined may be of another environment, with no torch or too old a Triton. It goes on."""
        from specrun.model.signals import LostHook

        if self._settings:
            return step()
        if not self._has_given_up:
            try:
                return step()
            except (Exception, LostHook) as error:
                self._has_given_up = True
                why = f"the audit cannot start in it: {type(error).__name__}: {error}"
                note_gap(self.folder, f"the process `{program_of(sys.orig_argv)}`: {why}")
        return None


def _after_fork() -> None:
    if _Watch.current:
        _Watch.current.after_fork()


os.register_at_fork(after_in_child=_after_fork)
