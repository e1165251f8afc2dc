"""Rendering a spec's texts with Jinja."""

import copy
import re
import threading
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, TracebackType
from typing import Any

from jinja2 import BaseLoader, Environment, Template, TemplateError, TemplateSyntaxError, meta, nodes

from specrun.conditions.comparisons import Group
from specrun.model.case import Source
from specrun.model.dtypes import DTYPES, GROUPS
from specrun.model.location import Location
from specrun.model.target import TARGET_NAMES
from specrun.spec import limits
from specrun.spec.files import read_text
from specrun.spec.jinja.budget import OverBudget, fresh_budget
from specrun.spec.jinja.origins import Marker, trace
from specrun.spec.jinja.sandbox import GLOBALS, Meter, Sandbox, UnknownName
from specrun.spec.problems import Invalid, TooLarge
from specrun.spec.yaml.nodes import Scalar
from specrun.util.wording import did_you_mean, shorten

_INCLUDABLE = re.compile(r"\w[\w.-]{0,200}\.j2")
_FRAME_PREFIX = "<jinja>"


def has_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


def file_as_scalar(path: Path, text: str) -> Scalar:
    at = Location(str(path), 1)
    return Scalar(at, text, text, "|", at)


@dataclass(frozen=True)
class Reading:
    """What a text takes from outside itself."""

    names: frozenset[str] = frozenset()
    equalities: tuple[tuple[str, object, Location], ...] = ()  # a name, and a literal that it is compared with


_compiling = threading.Lock()


@cache
def _compiler() -> Sandbox:
    return Sandbox()


def _compile(text: str, name: str, marked: bool) -> CodeType:
    with _compiling:  # the threads that feed the children all meet a template at once, and would each compile it
        return _compile_once(text, name, marked)


@lru_cache(maxsize=2048)
def _compile_once(text: str, name: str, marked: bool) -> CodeType:
    tree = _compiler().parse(text)
    tree = Meter().visit(Marker(name).visit(tree) if marked else tree)
    with fresh_budget():
        return _compiler().compile(tree.set_environment(_compiler()), name, _FRAME_PREFIX + name)


@lru_cache(maxsize=2048)
def _outline(text: str) -> tuple[nodes.Template, frozenset[str]]:
    tree = _compiler().parse(text)
    with fresh_budget():
        undeclared = meta.find_undeclared_variables(Meter().visit(_compiler().parse(text)).set_environment(_compiler()))
    # An axis may hide a global, which Jinja does not count as undeclared.
    hidden = {node.name for node in tree.find_all(nodes.Name) if node.name in _compiler().globals}
    return tree, frozenset(undeclared | hidden)


def _equalities(tree: nodes.Template) -> Iterator[tuple[str, object, int]]:
    for node in tree.find_all(nodes.Compare):
        operator, other = node.ops[0].op, node.ops[0].expr
        listed = other.items if operator in ("in", "notin") and isinstance(other, nodes.List | nodes.Tuple) else []
        for item in [other] if operator in ("eq", "ne") else listed:
            if isinstance(node.expr, nodes.Name) and isinstance(item, nodes.Const):
                yield node.expr.name, item.value, node.lineno
            elif isinstance(node.expr, nodes.Name) and isinstance(item, nodes.Name) and item.name in GROUPS:
                yield node.expr.name, Group(item.name), node.lineno


class _Includes(BaseLoader):
    def __init__(self, texts: Mapping[str, Scalar], marked: bool) -> None:
        self.texts, self.marked = texts, marked

    def load(self, environment: Environment, name: str, globals: MutableMapping[str, Any] | None = None) -> Template:
        return Template.from_code(environment, _compile(self.texts[name].text, name, self.marked), globals or {})


class Renderer:
    """Renders the texts of one spec. Its methods raise `Invalid`."""

    def __init__(self, folders: Sequence[Path], note_file: Callable[[Path], None]) -> None:
        self.folders, self.note_file = folders, note_file
        self.spent = 0
        self._included: dict[str, Scalar] = {}
        self._sandboxes = {marked: Sandbox(_Includes(self._included, marked)) for marked in (False, True)}
        self._templates: dict[tuple[str, bool], Template] = {}
        self._readings: dict[Scalar, Reading] = {}
        self._origins: dict[tuple[Location, ...], tuple[Location, ...]] = {}

    def with_fresh_budget(self) -> "Renderer":
        """For cases beyond those that the file lists. It shares all that has been read and compiled."""
        fresh = copy.copy(self)
        fresh.spent = 0
        return fresh

    def reading(self, text: Scalar) -> Reading:
        """Must come before rendering: it finds the files that the text includes."""
        if not has_jinja(text.text):
            return Reading()
        if text not in self._readings:
            self._readings[text] = self._read_with_includes(text)
        return self._readings[text]

    def _read_with_includes(self, root: Scalar) -> Reading:
        names: set[str] = set()
        equalities = []
        texts = [root]
        for text in texts:  # it grows as includes are found
            with self._blaming(text, {}):
                tree, undeclared = _outline(text.text)
            names |= undeclared
            equalities += [(name, value, text.locate(line)) for name, value, line in _equalities(tree)]
            for node in tree.find_all((nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)):
                included = self._include(node.template, text.locate(node.lineno))  # type: ignore[attr-defined]
                texts += [] if included in texts else [included]
        return Reading(frozenset(names), tuple(equalities))

    def _include(self, node: nodes.Expr, at: Location) -> Scalar:
        name = node.value if isinstance(node, nodes.Const) else None
        if not isinstance(name, str) or not _INCLUDABLE.fullmatch(name):
            raise Invalid(at, "Jinja can load only a .j2 file of the template folders, by its plain name in quotes")
        if name not in self._included:
            path = next((folder / name for folder in self.folders if (folder / name).is_file()), None)
            if path is None:
                for folder in self.folders:  # so that `watch` sees it appear
                    self.note_file(folder / name)
                others = [path.name for folder in self.folders for path in folder.glob("*.j2")]
                raise Invalid(at, f"no template folder holds '{name}'{did_you_mean(name, others)}")
            self.note_file(path)
            self._included[name] = file_as_scalar(path, read_text(path, at))
        return self._included[name]

    def text(self, text: Scalar, axes: Mapping[str, object]) -> str:
        if not has_jinja(text.text):
            return text.text
        with self._blaming(text, axes):
            return self._render(text, axes, marked=False)

    def traced(self, text: Scalar, axes: Mapping[str, object], plain: str) -> Source:
        """`plain`, which `text` rendered to, with the origin of each line. It renders again, and cannot fail."""
        if not has_jinja(text.text):
            lines = [(line, ("", number)) for number, line in enumerate(plain.split("\n"), 1)]
        else:
            try:
                lines = trace(plain, self._render(text, axes, marked=True))
            except Exception:  # the markers upset a filter or passed a limit; only the origins are lost
                lines = trace(plain, "")
        while lines and not lines[-1][0].strip():
            lines.pop()
        origins = tuple(self._included.get(name, text).locate(number) for _, (name, number) in lines)
        return Source("".join(f"{line}\n" for line, _ in lines), self._origins.setdefault(origins, origins))

    def _render(self, text: Scalar, axes: Mapping[str, object], marked: bool) -> str:
        if (template := self._templates.get((text.text, marked))) is None:
            sandbox = self._sandboxes[marked]
            template = Template.from_code(sandbox, _compile(text.text, "", marked), sandbox.globals)
            self._templates[text.text, marked] = template
        with fresh_budget() as budget:
            try:
                return template.render(axes)
            finally:
                self.spent += 0 if marked else min(budget.spent, limits.RENDER_STEPS)

    @contextmanager
    def _blaming(self, text: Scalar, axes: Mapping[str, object]) -> Iterator[None]:
        try:
            yield
        except TemplateSyntaxError as error:
            raise Invalid(text.locate(error.lineno), f"Jinja: {_syntax_message(error)}") from None
        except Exception as error:  # a template can make Python raise anything
            kind = TooLarge if isinstance(error, OverBudget) else Invalid
            raise kind(self._locate(error.__traceback__, text), _render_message(error, axes)) from None

    def _locate(self, traceback: TracebackType | None, text: Scalar) -> Location:
        at = text.locate()
        while traceback:
            file = traceback.tb_frame.f_code.co_filename
            if file.startswith(_FRAME_PREFIX):
                at = self._included.get(file.removeprefix(_FRAME_PREFIX), text).locate(traceback.tb_lineno)
            traceback = traceback.tb_next
        return at


def _syntax_message(error: TemplateSyntaxError) -> str:
    message = error.message or "syntax error"
    if unknown := re.fullmatch(r"No (filter|test) named '(.*)'\.", message):
        choices = _compiler().filters if unknown[1] == "filter" else _compiler().tests
        return f"unknown {unknown[1]} '{unknown[2]}'{did_you_mean(unknown[2], choices)}"
    return message.rstrip(".")


def _render_message(error: Exception, axes: Mapping[str, object]) -> str:
    if isinstance(error, UnknownName):
        name = str(error)
        if name in TARGET_NAMES:
            return f"Jinja does not see '{name}': cases are rendered before a target is chosen"
        hint = did_you_mean(name, [*axes, *GLOBALS.keys() & {*DTYPES, *GROUPS}])
        return f"unknown name '{name}' in Jinja{hint or '; the axes are: ' + (', '.join(axes) or 'none')}"
    if isinstance(error, RecursionError):
        return "Jinja: this nests or recurses too deeply"
    named = "" if isinstance(error, TemplateError | OverBudget) else f"{type(error).__name__}: "
    return f"Jinja: {named}{shorten(str(error), 200).rstrip('.')}"
