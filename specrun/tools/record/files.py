"""Writes a spec for each recorded kernel, and says what became of it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from specrun.model.location import display_path
from specrun.spec.jinja.rendering import has_jinja
from specrun.spec.project import Project
from specrun.tools.record.entry import Entry
from specrun.tools.record.seen import Origin, SeenKernel, SeenLaunch
from specrun.tools.scaffold import quoted, spec_text
from specrun.tools.scaffold.file import kernel_line
from specrun.util.wording import counted

MOST_CASES = 200  # for one kernel; the smallest launches are kept
_MOST_CHARACTERS = 1_000_000  # of kept values, well within the limit of a file


def write_specs(kernels: dict[Origin, SeenKernel], folder: Path, project: Project) -> Iterator[str]:
    """Yields a line for each kernel."""
    stems = _stems(sorted(kernels))
    for origin, kernel in sorted(kernels.items(), key=lambda pair: stems[pair[0]]):
        if kernel.launches:
            yield _write(origin, kernel, _path(folder, stems[origin], project))
        yield from (f"could not record a launch of {origin.name}: {error}" for error in sorted(kernel.errors))


def _stems(origins: list[Origin]) -> dict[Origin, str]:
    """Kernels of one name are told apart by their files, and then by numbers; where letter case is ignored too."""
    counts = Counter(origin.name.lower() for origin in origins)
    stems: dict[Origin, str] = {}
    for origin in origins:
        stem = origin.name if counts[origin.name.lower()] == 1 else f"{Path(origin.file).stem}-{origin.name}"
        stem = re.sub(r"[^\w-]", "_", stem)[:200]
        taken = {each.lower() for each in stems.values()}
        numbered = (f"{stem}-{number}" for number in range(2, len(origins) + 2))
        stems[origin] = next(each for each in (stem, *numbered) if each.lower() not in taken)
    return stems


def _path(folder: Path, stem: str, project: Project) -> Path:
    """Named so that pytest collects it."""
    path = folder / f"{stem}.yaml"
    is_among_specs = project.is_spec(folder / "any name.yaml", named=False) and project.is_spec(path, named=True)
    return path if is_among_specs else folder / f"{stem}.spec.yaml"


def _write(origin: Origin, kernel: SeenKernel, path: Path) -> str:
    if os.path.lexists(path):
        return f"kept {display_path(path)}, which exists"
    launches = _chosen(kernel)
    groups = defaultdict(list)
    for launch in launches:
        groups[_form(launch)].append(launch)
    entries = {
        origin.name + (f"_{number}" if number > 1 else ""): [
            *_code_lines(origin, group[0], path.parent),
            *Entry(group, kernel).lines(),
        ]
        for number, group in enumerate(groups.values(), 1)
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(spec_text(entries))
    except OSError as error:
        return f"cannot write {display_path(path)}: {error.strerror}"
    left_out = len(kernel.left_out) + len(kernel.launches) - len(launches)
    rest = f"; {left_out} more {'was' if left_out == 1 else 'were'} left out" if left_out else ""
    return f"wrote {display_path(path)} from {counted(len(launches), 'launch').replace('launchs', 'launches')}{rest}"


def _chosen(kernel: SeenKernel) -> list[SeenLaunch]:
    """In an order that does not depend on that of the tests."""
    ordered = sorted(kernel.launches.items(), key=lambda pair: (pair[1].size, _numbers(pair[1]), pair[0]))
    chosen, room = [], _MOST_CHARACTERS
    for _, launch in ordered[:MOST_CASES]:
        room -= sum(len(tensor.values or "") for tensor in launch.tensors.values()) + len(launch.source or "")
        if room < 0:
            break
        chosen.append(launch)
    return chosen


def _numbers(launch: SeenLaunch) -> list[tuple[int, str]]:
    texts = (*(tensor.dtype for tensor in launch.tensors.values()), *launch.constants.values())
    return [(len(text), text) for text in texts]


def _form(launch: SeenLaunch) -> str:
    """What the launches of one entry have in common. Each other kind will want a reference of its own."""
    outputs = {name: tensor.is_output for name, tensor in launch.tensors.items()}
    return repr((outputs, list(launch.constants), launch.expressions, launch.options, launch.setup, launch.source))


def _code_lines(origin: Origin, launch: SeenLaunch, folder: Path) -> list[str]:
    setup = _block("setup", "\n\n".join(launch.setup)) if launch.setup else []
    if launch.source:
        return [*setup, *_block("kernel", launch.source)]
    if origin.module:
        return [*setup, f"kernel: {quoted(f'{origin.module}:{origin.name}')}"]
    return [*setup, kernel_line(Path(origin.file), origin.name, folder)]


def _block(key: str, source: str) -> list[str]:
    if has_jinja(source):
        source = "{% raw %}\n" + source.replace("endraw", r"\x65ndraw") + "\n{% endraw %}"
    return [f"{key}: |", *(f"  {line}" for line in source.split("\n"))]
