"""Joins an audit as Python starts. An audit puts this folder at the front of PYTHONPATH for what it starts.

Any Python may run this file, even one that is too old for specrun, so it keeps to the syntax that all of them know.
"""

import os
import sys


class _TellOfTriton:
    """For a Python that cannot be audited. That matters only if it imports Triton."""

    def __init__(self, folder, why):
        self.folder, self.why = folder, why

    def find_spec(self, name, path=None, target=None):
        if name == "triton":
            try:  # the same file as `journal.note_gap` writes
                with open(os.path.join(self.folder, str(os.getpid()) + ".gap"), "wb") as file:
                    file.write(os.fsencode("a process of " + sys.executable + ": " + self.why + "\n"))
            except OSError:
                return


def _join():
    folder = os.environ.get("SPECRUN_AUDIT")
    # A process may outlive its audit, and another user may then make a folder of that name.
    if not folder or not os.path.isdir(folder) or os.lstat(folder).st_uid != os.getuid():
        return
    why = "specrun needs Python 3.11 or later"
    if sys.version_info >= (3, 11):
        try:
            from specrun.audit.process import join

            return join(folder)
        except ImportError:
            why = "this version of specrun is not installed for that Python"
    if sys.version_info >= (3, 4):
        sys.meta_path.insert(0, _TellOfTriton(folder, why))


sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
_this = sys.modules.pop(__name__)  # Python 2 would empty a module that nothing refers to
try:
    # The one that this file hides. If there is none, `site` takes the ImportError as it does without an audit.
    __import__(__name__)
finally:
    _join()
