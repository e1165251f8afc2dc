"""An entry for a template. No template is known by name: all comes from its files and from specs that use it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from specrun.spec.discovery import TEMPLATE_SUFFIX, find_specs, template_folders, template_names
from specrun.spec.jinja.rendering import Renderer
from specrun.spec.jinja.sandbox import Sandbox
from specrun.spec.matrix.axes import PLACEHOLDER
from specrun.spec.matrix.matrices import SHORTHANDS, MatrixReader
from specrun.spec.problems import Invalid, Problems
from specrun.spec.project import Project
from specrun.spec.templates import KernelTemplate, Templates
from specrun.spec.yaml.document import read_document
from specrun.spec.yaml.nodes import List, Map, Node, Scalar, children, has_flaw
from specrun.spec.yaml.writer import Block, comment
from specrun.tools.scaffold.entry import SIZES_REMARK, section, size_rows, vary_keys
from specrun.tools.scaffold.source.sizes import HIGHEST_OF_SEVERAL, HIGHEST_SIZE, Axis
from specrun.util.errors import CommandError
from specrun.util.resources import data_folder
from specrun.util.wording import did_you_mean

_UNKNOWN_BLOCK = 1024  # one past it is also one past a multiple of every smaller power of two
_EXAMPLE_VALUES = 3
_HIGHEST_ROWS = 8
_AXIS_KEYS = {"name", "description", "marks", "template", "matrix", *SHORTHANDS}


def template_entry(name: str, folder: Path, project: Project) -> Block:
    """The entry's keys after its name. `folder` will hold the spec."""
    folders = template_folders(folder, project.template_dirs)
    template = _read(name, folders)
    own = _first_values(template.keys)
    example = next(_examples(name), None) if _is_built_in(template) else None
    resizable = [axis for axis, value in own.items() if type(value) is int and _is_tiled(template.keys, own)]
    sizes = [axis for axis in _sizes_in_shapes(template.keys) if axis not in own or axis in resizable]
    needed = [axis for axis in _required_names(template, folders) if axis not in {*own, *sizes, "shape"}]
    given = {key: node for key in ("ops", "dtypes") if example and (node := example.get(key))}
    blocks = [value for axis, value in own.items() if "block" in axis.lower() and isinstance(value, int)]
    block = max(blocks, default=_UNKNOWN_BLOCK)
    covered = _first_values(Map(template.source.at, given, dict.fromkeys(given, template.source.at)))
    matrix = {axis: _start(axis) for axis in needed if axis not in covered}
    rank = _free_rank(template.keys, own)
    ranges = _shape_range(rank, block) | {name: _range(len(sizes), block) for name in sizes}
    others = [f"{axis} ({value})" for axis, value in own.items() if axis not in {*sizes, *covered, "shape"}]
    return Block(
        {
            **comment(template.keys.text("description") or ""),
            "template": name,
            **{key: _first_few(node, key) for key, node in given.items()},
            **_shapes(rank, block),
            **section("matrix", {**matrix, **size_rows(dict.fromkeys(sizes, Axis((1, 3, block + 1), None)))}),
            **vary_keys({axis: bounds for axis, bounds in ranges.items() if not template.keys.map("vary").get(axis)}),
            **comment(f"More axes for 'matrix', with their defaults: {', '.join(others)}." if others else ""),
        }
    )


def _read(name: str, folders: list[Path]) -> KernelTemplate:
    if name not in (names := template_names(folders)):
        raise CommandError(f"unknown template '{name}'{did_you_mean(name, names, or_list=True)}")
    problems = Problems()
    path = next(path for folder in folders if (path := folder / f"{name}{TEMPLATE_SUFFIX}").exists())
    if template := Templates(folders, problems, lambda _: None).read(path):
        return template
    raise CommandError("\n".join(map(str, problems.sorted())))


def _is_built_in(template: KernelTemplate) -> bool:
    return Path(template.source.at.file).parent == data_folder("templates")


def _first_values(keys: Map) -> dict[str, object]:
    """The first value of each axis that `keys` give."""
    matrix = MatrixReader(Problems()).matrices(keys, Map(keys.at), Map(keys.at))[0]
    return next((axes for axes, _, _ in matrix.expand()), {})


def _examples(name: str) -> Iterator[Map]:
    """Entries of the built-in specs that give this template nothing but axes."""
    for path in find_specs(data_folder("specs"), patterns=(), root=data_folder("specs")):
        with suppress(Invalid):
            document = read_document(path, Problems())
            for entry in [] if has_flaw(document) else document.maps("tests"):
                keys = Map(entry.at, document.map("defaults").items | entry.items)
                is_plain = keys.items.keys() <= _AXIS_KEYS and not _has_one_record(keys.get("ops"))
                if keys.text("template") == name and is_plain:
                    yield keys


def _has_one_record(ops: Node | None) -> bool:
    """Such an entry probes some oddity, and is no model."""
    return isinstance(ops, Map) and len(ops.items) == 1


def _first_few(node: Node, key: str) -> Node:
    if isinstance(node, List):
        return List(node.at, node.items[:_EXAMPLE_VALUES])
    if isinstance(node, Map) and key == "ops":
        return Map(node.at, dict(list(node.items.items())[:_EXAMPLE_VALUES]))
    return node


def _sizes_in_shapes(keys: Map) -> list[str]:
    """The axes that stand alone as a size of a tensor."""
    tensors = keys.map("tensors")
    shapes = (tensors.map(name).get("shape") for name in tensors.items)
    sizes = (
        size.text for shape in shapes if isinstance(shape, List) for size in shape.items if isinstance(size, Scalar)
    )
    return sorted({size for size in sizes if size.isidentifier()} - keys.map("args").items.keys())


def _texts(node: Node) -> list[Scalar]:
    return [node] if isinstance(node, Scalar) else [text for child in children(node) for text in _texts(child)]


def _required_names(template: KernelTemplate, folders: list[Path]) -> list[str]:
    """What the template's Jinja reads, and neither sets nor asks whether it is there."""
    renderer = Renderer(folders, lambda _: None)
    texts = [
        template.source,
        *(t for key, node in template.keys.items.items() if key != "description" for t in _texts(node)),
    ]
    names = {name for text in texts for name in renderer.reading(text).names} - Sandbox().globals.keys()
    guard = r"(?<![\w.])(\w+)\s*(?:is\s+(?:not\s+)?(?:un)?defined|\|\s*d(?:efault)?\b)"
    whole = " ".join(text.text for text in texts)
    assigned = re.findall(r"\w+", " ".join(re.findall(r"\{%-?\s*set\s([\w\s,]+)", whole)))
    return sorted(names.difference(re.findall(guard, whole), assigned))


def _start(axis: str) -> list[str]:
    return ["float16", "float32"] if axis.partition("_")[0] == "dtype" else [PLACEHOLDER]


def _is_tiled(keys: Map, own: dict[str, object]) -> bool:
    """A template without a block size takes its tensors as one block each, so their sizes cannot be odd."""
    return any("block" in name.lower() for name in (*own, *keys.map("args").items))


def _free_rank(keys: Map, own: dict[str, object]) -> int:
    """Of the axis `shape`; 0 unless the template's user may choose any."""
    tensors = keys.map("tensors")
    if "shape" not in own and all(tensors.map(name).get("shape") for name in tensors.items):
        return 0
    if "shape" in own and not _is_tiled(keys, own):
        return 0
    return len(shape) if isinstance(shape := own.get("shape"), tuple) else 1


def _shapes(rank: int, block: int) -> dict[str, object]:
    return {**SIZES_REMARK, "shapes": [[1] * rank, [3] * rank, [*[3] * (rank - 1), block + 1]]} if rank else {}


def _shape_range(rank: int, block: int) -> dict[str, object]:
    if rank > 1:
        return {"shape": [*[[1, _HIGHEST_ROWS]] * (rank - 1), _range(1, block)]}
    return {"shape": _range(1, block)} if rank else {}


def _range(sizes: int, block: int) -> list[int]:
    """Of one of so many sizes. Several blocks fit in it."""
    return [1, max(HIGHEST_SIZE if sizes == 1 else HIGHEST_OF_SEVERAL, 4 * block)]
