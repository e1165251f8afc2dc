"""The way from a file to its cases."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from specrun.model.location import Location
from specrun.spec import limits
from specrun.spec.build.code import PythonFiles
from specrun.spec.build.entry import CaseRef, Entry, expand_entry
from specrun.spec.build.layers import merge
from specrun.spec.discovery import TEMPLATE_SUFFIX, template_folders
from specrun.spec.files import absolute
from specrun.spec.jinja.rendering import Renderer
from specrun.spec.matrix.bench import bench_matrices, check_bench_axes
from specrun.spec.matrix.matrices import MatrixReader
from specrun.spec.matrix.vary import read_vary, with_unlisted
from specrun.spec.problems import Problem, Problems, TooLarge
from specrun.spec.templates import Templates
from specrun.spec.yaml.document import read_document
from specrun.spec.yaml.nodes import Map, has_flaw
from specrun.util.wording import did_you_mean, shorten

__all__ = ["CaseRef", "Spec", "check_template", "entry_loader", "load_spec"]


@dataclass(frozen=True)
class Spec:
    path: Path
    cases: Sequence[CaseRef]  # empty if there are problems
    problems: Sequence[Problem]
    files: Sequence[Path]  # all that were read, or looked for by name; the spec is first


def load_spec(
    path: Path, template_dirs: Sequence[Path] = (), *, for_bench: bool = False, is_problem: bool = False
) -> Spec:
    """Read a spec and check all that can be checked without running it. Bad input never raises.

    `for_bench` gives the cases that `specrun bench` times, in place of those that pytest runs. With `is_problem`,
    a `call` may use names that a candidate of `specrun grade` will supply.
    """
    loader = _Loader(absolute(path), template_dirs, is_problem)
    return _loaded(loader, lambda: loader.cases(read_document(loader.path, loader.problems), for_bench))


def entry_loader(path: Path, template_dirs: Sequence[Path], is_problem: bool) -> Callable[[Map], Spec]:
    """For a valid spec: a function that loads an entry as if it stood in that file."""
    defaults = read_document(absolute(path), Problems()).map("defaults")

    def load(written: Map) -> Spec:
        loader = _Loader(absolute(path), template_dirs, is_problem)
        return _loaded(loader, lambda: loader.cases_of(written, defaults))

    return load


def _loaded(loader: "_Loader", find_cases: Callable[[], list[CaseRef]]) -> Spec:
    cases: list[CaseRef] = []
    with warnings.catch_warnings(), loader.problems.ending():
        warnings.simplefilter("ignore")  # Python's remarks on the spec's text show when it runs
        cases = find_cases()
    problems = loader.problems.sorted()
    return Spec(loader.path, () if problems else tuple(cases), problems, tuple(loader.files))


def check_template(path: Path, template_dirs: Sequence[Path] = ()) -> Spec:
    """The problems of a template's file that show without a spec: its YAML, its schema and Jinja's syntax."""
    loader = _Loader(absolute(path), template_dirs)
    source = loader.path if path.suffix == ".j2" else loader.path.with_name(path.stem + TEMPLATE_SUFFIX)
    with loader.problems.ending():
        if template := loader.templates.read(source):
            loader.renderer.reading(template.source)
    return Spec(loader.path, (), loader.problems.sorted(), tuple(loader.files))


class _Loader:
    def __init__(self, path: Path, template_dirs: Sequence[Path], is_problem: bool = False) -> None:
        self.path, self.is_problem = path, is_problem
        self.problems = Problems()
        self.files = {path: None}
        folders = template_folders(path.parent, template_dirs)
        self.templates = Templates(folders, self.problems, self.note_file)
        self.renderer = Renderer(folders, self.note_file)
        self.python_files = PythonFiles(self.note_file)
        self.matrix_reader = MatrixReader(self.problems)

    def note_file(self, path: Path) -> None:
        self.files[path] = None

    def cases(self, document: Map, for_bench: bool) -> list[CaseRef]:
        cases = []
        entries = self.entries(document)
        if len(entries) == len(document.maps("tests")):
            self.check_default_ranges(document.map("defaults").map("vary"), entries)
            check_bench_axes(document.map("defaults"), [name for each in entries for name in each.axes], self.problems)
        for entry in entries:
            with self.problems.catching():
                before = self.problems.count
                tested = timed = expand_entry(entry, self.renderer, self.python_files, self.problems)
                if entry.keys.get("bench") and self.problems.count == before:
                    timed = self.bench_cases(entry)  # always, so that `validate` finds their problems too
                cases += timed if for_bench else tested
        return cases

    def bench_cases(self, entry: Entry) -> list[CaseRef]:
        check_bench_axes(entry.written, entry.axes, self.problems)
        matrices = bench_matrices(entry.keys, entry.matrices, self.matrix_reader)
        timed = replace(entry, matrices=matrices, vary={}, unlisted=())
        return expand_entry(timed, self.renderer, self.python_files, self.problems) if matrices else []

    def cases_of(self, written: Map, defaults: Map) -> list[CaseRef]:
        entry = self.entry(written, defaults)
        return expand_entry(entry, self.renderer, self.python_files, self.problems) if entry else []

    def check_default_ranges(self, vary: Map, entries: list[Entry]) -> None:
        """Each is for the entries that have its axis, so a misspelt one would pass unseen."""
        axes = {name for entry in entries for name in entry.axes} if vary.items else set()
        for name in vary.items:
            if name not in axes and vary.get(name):
                hint = did_you_mean(name, axes) or "; list a first value in the matrix"
                self.problems.add(vary.key_at[name], f"no entry has an axis '{shorten(name)}' to vary{hint}")

    def entries(self, document: Map) -> list[Entry]:
        """Those without a problem so far: going on with another would only give more messages for one mistake."""
        self.check_names(document.maps("tests"))
        defaults = document.get("defaults")
        if (defaults and has_flaw(defaults)) or (document.flawed and not defaults):
            return []  # an unknown key at the top may be the defaults, misspelt
        entries, count = [], 0
        for written in document.maps("tests"):
            with self.problems.catching():
                if not has_flaw(written) and (entry := self.entry(written, document.map("defaults"))):
                    entries.append(entry)
                    count += sum(matrix.count for matrix in entry.matrices)
            if count > limits.CASES:
                message = f"with this entry the file has {count:,} cases, more than the limit of {limits.CASES:,}"
                raise TooLarge(written.at, message)
        return entries

    def check_names(self, entries: list[Map]) -> None:
        seen: dict[str, Location] = {}
        for name in (name for entry in entries for name in entry.scalars("name")):
            if name.text in seen:
                self.problems.add(
                    name.at, f"the name '{name.text}' is taken by the entry on line {seen[name.text].line}"
                )
            seen.setdefault(name.text, name.at)

    def entry(self, written: Map, defaults: Map) -> Entry | None:
        before = self.problems.count
        template_keys = Map(written.at)
        if name := (written if "template" in written.items else defaults).scalar("template"):
            if (template := self.templates.get(name)) is None:
                return None
            template_keys = Map(template.keys.at, dict(template.keys.items), dict(template.keys.key_at))
            template_keys.put("kernel", template.source.at, template.source)
        keys = merge([template_keys, defaults, written])
        if name and not keys.get("kernel"):  # `kernel: null` takes back the defaults' kernel, not the template's
            keys.put("kernel", template_keys.key_at["kernel"], template_keys.items["kernel"])
        matrices = self.matrix_reader.matrices(written, defaults, template_keys)
        vary = read_vary(keys.map("vary"), self.problems)
        if self.problems.count > before:
            return None
        own = [name for name in vary if name in written.map("vary").items]
        unlisted = {name: vary[name] for name in own if not any(name in matrix.names for matrix in matrices)}
        matrices = with_unlisted(matrices, unlisted)
        return Entry(written.text("name") or "", written, keys, matrices, vary, tuple(unlisted), self.is_problem)
