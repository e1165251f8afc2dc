"""An entry's `setup` and kernel: the pieces of its module, and what is launched."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import decode_source
from pathlib import Path

from specrun.model.case import Kernel, Source
from specrun.model.location import Location, display_path
from specrun.spec.build.family import AxisValues, Family, PerCase
from specrun.spec.build.syntax import PARSE_ERRORS, Function, Outline, outline, syntax_problem
from specrun.spec.files import absolute, read_bytes
from specrun.spec.problems import Invalid
from specrun.spec.yaml.nodes import Scalar
from specrun.util.wording import did_you_mean, shorten

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_NAMED_KERNEL = re.compile(rf"(?:(?:(?P<file>[^\n]+\.py)|(?P<module>{_NAME}))::?)?(?P<name>{_NAME})")
_FILE = re.compile(r"(?!(?:import|from) )[^\n=()#]+\.py|[^\n=#]*/[^\n=#]+\.py")


@dataclass(frozen=True)
class Piece:
    """A setup or a kernel, for some cases."""

    source: Source | None  # None for a kernel that is only named; its text has no origins yet
    outline: Outline | None  # of the source, or of the file that holds a named kernel
    kernel: Kernel | None = None
    trace: Callable[[], Source] | None = None

    @cached_property
    def traced(self) -> Source | None:
        """Origins cost a second rendering, so they are found only for a problem, or a case that runs."""
        return self.trace() if self.trace else self.source

    def locate(self, line: int, offset: int) -> Location:
        if self.source and self.traced and self.traced.origins:
            # Tracing drops blank lines, so the two texts agree only on the others.
            filled = sum(1 for text in self.source.text.split("\n")[:line] if text.strip())
            lines = zip(self.traced.text.split("\n"), self.traced.origins, strict=False)
            origin = [origin for text, origin in lines if text.strip()][max(filled, 1) - 1]
            return origin._replace(column=origin.column + offset)
        return Location(
            (self.source and self.source.file) or (self.kernel and self.kernel.file) or "", line, offset + 1
        )

    @property
    def launched(self) -> Function | None:
        """The kernel's definition, where reading can tell for sure which it is."""
        if not self.outline or not self.kernel:
            return None
        if self.kernel.name is None:
            return self.outline.functions[-1] if self.outline.ends_with_function else None
        return next((found for found in reversed(self.outline.functions) if found.name == self.kernel.name), None)


class PythonFiles:
    """The `.py` files that a spec names, each read once."""

    def __init__(self, note_file: Callable[[Path], None]) -> None:
        self.note_file = note_file
        self._outlines: dict[Path, Outline] = {}

    def read(self, written: str, at: Location) -> tuple[str, Outline]:
        path = absolute(Path(at.file).parent / written)
        if path not in self._outlines:
            self.note_file(path)
            data = read_bytes(path, at)
            try:
                self._outlines[path] = outline(decode_source(data))
            except (*PARSE_ERRORS, LookupError) as error:
                raise syntax_problem(
                    error, lambda line, offset: Location(str(path), line, offset + 1), "the file"
                ) from None
        return str(path), self._outlines[path]


def setup_piece(family: Family, written: Scalar, files: PythonFiles) -> PerCase[Piece]:
    def compute(axes: AxisValues) -> Piece:
        text = family.renderer.text(written, axes)
        if _FILE.fullmatch(name := text.strip()):
            file, found = files.read(name, written.at)
            return Piece(Source(file=file), found)
        return _inline(family, written, axes, text, "setup")

    return family.rendered(written, compute)


def kernel_piece(family: Family, written: Scalar, files: PythonFiles) -> PerCase[Piece]:
    def compute(axes: AxisValues) -> Piece:
        text = (plain := family.renderer.text(written, axes)).strip()
        if text.endswith(".py") and _FILE.fullmatch(text):
            raise Invalid(written.at, f"name the kernel in the file too, as in '{shorten(text)}:my_kernel'")
        if "\n" not in text and (named := _NAMED_KERNEL.fullmatch(text)):
            return _named_kernel(named, written.at, files)
        return replace(_inline(family, written, axes, plain, "the kernel source"), kernel=Kernel(written.locate()))

    return family.rendered(written, compute)


def _named_kernel(named: re.Match[str], at: Location, files: PythonFiles) -> Piece:
    name = named["name"]
    if not named["file"]:
        if not named["module"] and "." in name:
            raise Invalid(at, f"a colon stands between module and kernel: '{':'.join(name.rsplit('.', 1))}'")
        return Piece(None, None, Kernel(at, name, module=named["module"]))
    file, found = files.read(named["file"], at)
    if not found.is_open and name.partition(".")[0] not in found.defines:
        hint = did_you_mean(name, [function.name for function in found.functions], or_list=True)
        raise Invalid(at, f"'{display_path(file)}' does not define '{name}'{hint}")
    return Piece(None, found, Kernel(at, name, file=file))


def _inline(family: Family, written: Scalar, axes: AxisValues, text: str, what: str) -> Piece:
    piece = Piece(Source(text), None, trace=partial(family.renderer.traced, written, dict(axes), text))
    try:
        return replace(piece, outline=outline(text))
    except PARSE_ERRORS as error:
        invalid = syntax_problem(error, piece.locate, what)
        folded = written.style == ">" or (written.style != "|" and written.text.startswith("@"))
        hint = "; YAML joined its lines, so start the block with |" if folded else ""
        raise Invalid(invalid.at, invalid.message + hint) from None
