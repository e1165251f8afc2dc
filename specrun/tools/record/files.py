"""Writes a spec for each recorded kernel, and says what became of it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

from specrun.model.location import display_path
from specrun.spec.jinja.rendering import has_jinja
from specrun.spec.project import Project
from specrun.spec.yaml.writer import Block
from specrun.tools.record import integers
from specrun.tools.record.entry import RecordedEntry
from specrun.tools.record.seen import KernelOrigin, SeenKernel, SeenLaunch
from specrun.tools.record.table import unused
from specrun.tools.scaffold import kernel_in
from specrun.tools.scaffold.entry import spec_text
from specrun.util.files import write_whole

MOST_CASES = 200  # for one kernel; the smallest launches are kept
_MOST_CHARACTERS = 1_000_000  # of kept values, well within the limit of a file


class Fate(Enum):
    WRITTEN = "written"
    LEFT = "left as it is"
    LOST = "lost, as its file could not be written"


def write_specs(kernels: dict[KernelOrigin, SeenKernel], folder: Path, project: Project) -> Iterator[tuple[Fate, str]]:
    """What became of each kernel, with a line that says so."""
    stems = _stems(sorted(kernels))
    for origin, kernel in sorted(kernels.items(), key=lambda pair: stems[pair[0]]):
        if kernel.launches:
            yield _write(origin, kernel, _path(folder, stems[origin], project))
        for error in sorted(kernel.errors):
            yield Fate.LEFT, f"could not record a launch of {origin.name}: {error}"


def _stems(origins: list[KernelOrigin]) -> dict[KernelOrigin, str]:
    """Kernels of one name are told apart by their files, and then by numbers; where letter case is ignored too."""
    counts = Counter(origin.name.lower() for origin in origins)
    stems: dict[KernelOrigin, str] = {}
    for origin in origins:
        stem = origin.name if counts[origin.name.lower()] == 1 else f"{Path(origin.file).stem}-{origin.name}"
        stem = re.sub(r"[^\w-]", "_", stem)[:200]
        stems[origin] = unused(stem, lambda name: name.lower() in {each.lower() for each in stems.values()})
    return stems


def _path(folder: Path, stem: str, project: Project) -> Path:
    """Named so that pytest collects it."""
    path = folder / f"{stem}.yaml"
    is_among_specs = project.is_spec(folder / "any name.yaml", named=False) and project.is_spec(path, named=True)
    return path if is_among_specs else folder / f"{stem}.spec.yaml"


def _write(origin: KernelOrigin, kernel: SeenKernel, path: Path) -> tuple[Fate, str]:
    if os.path.lexists(path):
        return Fate.LEFT, f"kept {display_path(path)}, which exists"
    launches = _chosen(kernel)
    if not launches:
        return Fate.LEFT, f"could not record a launch of {origin.name}: its integer inputs are too long to keep"
    groups = defaultdict(list)
    for launch in launches:
        groups[_form(launch)].append(launch)
    packed = {key: text for launch in launches for key, text in _packed(launch).items()}
    values_file, entries = _values_file(path), {}
    for number, group in enumerate(groups.values(), 1):
        name = origin.name if number == 1 else f"{origin.name}_{number}"
        entries[name] = Block({**_code(origin, group, values_file), **RecordedEntry(group, kernel).keys()})
    try:
        if packed:
            write_whole(values_file, integers.file_text(packed))
        write_whole(path, spec_text(entries))
    except OSError as error:
        return Fate.LOST, f"cannot write {display_path(path)}: {error.strerror}"
    left_out = len(kernel.left_out) + len(kernel.launches) - len(launches)
    rest = f"; {left_out} more {'was' if left_out == 1 else 'were'} left out" if left_out else ""
    files = display_path(path) + (f" and {values_file.name}" if packed else "")
    return Fate.WRITTEN, f"wrote {files} from {len(launches)} launch{'es' * (len(launches) != 1)}{rest}"


def _packed(launch: SeenLaunch) -> dict[str, str]:
    return {key: text for tensor in launch.tensors.values() for key, text in tensor.packed.items()}


def _values_file(spec: Path) -> Path:
    """pytest would collect one whose name starts with `test_`."""
    name = f"values_of_{spec.name.partition('.')[0]}"
    return spec.with_name(unused(name, lambda each: os.path.lexists(spec.with_name(f"{each}.py"))) + ".py")


def _chosen(kernel: SeenKernel) -> list[SeenLaunch]:
    """In an order that does not depend on that of the tests."""
    ordered = sorted(kernel.launches.items(), key=lambda pair: (pair[1].size, _numbers(pair[1]), pair[0]))
    chosen, room = [], _MOST_CHARACTERS
    packed: dict[str, str] = {}
    for _, launch in ordered[:MOST_CASES]:
        room -= sum(len(tensor.values or "") for tensor in launch.tensors.values()) + len(launch.source or "")
        packed |= _packed(launch)
        if room < 0 or sum(map(len, packed.values())) > integers.ROOM:
            break
        chosen.append(launch)
    return chosen


def _numbers(launch: SeenLaunch) -> list[tuple[int, str]]:
    texts = (
        *(tensor.dtype for tensor in launch.tensors.values()),
        *(str(each).lower() for each in launch.constants.values()),
    )
    return [(len(text), text) for text in texts]


def _form(launch: SeenLaunch) -> str:
    """What the launches of one entry have in common. Each other kind will want a reference of its own."""
    outputs = {name: tensor.is_output for name, tensor in launch.tensors.items()}
    return repr((outputs, list(launch.constants), launch.expressions, launch.options, launch.setup, launch.source))


def _code(origin: KernelOrigin, group: list[SeenLaunch], values_file: Path) -> Block:
    launch, folder = group[0], values_file.parent
    setups = [values_file.name] if any(map(_packed, group)) else []
    setups += [_block("\n\n".join(launch.setup))] if launch.setup else []
    keys = Block({"setup": setups[0] if len(setups) == 1 else setups} if setups else {})
    if launch.source:
        keys["kernel"] = _block(launch.source)
    else:
        is_installed = bool(origin.module)
        keys["kernel"] = (
            f"{origin.module}:{origin.name}" if is_installed else kernel_in(Path(origin.file), origin.name, folder)
        )
    return keys


def _block(source: str) -> str:
    if has_jinja(source):
        source = "{% raw %}\n" + source.replace("endraw", r"\x65ndraw") + "\n{% endraw %}"
    return f"{source}\n"
