import os
import subprocess
from pathlib import Path

import pytest
import warm
import yaml

from specrun.spec import load_spec
from specrun.spec.discovery import template_names
from specrun.util.resources import data_folder

BUILT_IN = template_names([data_folder("templates")])
KERNELS = """\
import triton
import triton.language as tl

CONFIGS = [triton.Config({"BLOCK": 64})]


@triton.jit
def add(x_ptr, y, out, n_elements, BLOCK_SIZE: tl.constexpr, DEBUG: tl.constexpr = False):
    i = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    inside, target = i < n_elements, 0
    target = out + i
    tl.store(target, tl.load(x_ptr + i, mask=inside) + tl.load(y + i, mask=inside), mask=inside)


@triton.autotune(CONFIGS, key=[])
@triton.jit
def rows(total, X, stride, M, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    tl.atomic_add(total, eps + tl.sum(tl.load(X + row * stride + tl.arange(0, BLOCK))), mask=row < M)


def launcher(): ...
"""
ROWS = """\
specrun: 1
tests:
  - name: rows
    kernel: k.py:rows
    dtypes: [float32]  # add float16 or bfloat16 if it takes them
    matrix:
      # The sizes that catch bugs: 1, 3, and a block plus one.
      M: [1, 3, 5]
    # Where each size is valid. specrun picks more sizes from there, around the kernel's blocks.
    vary: {M: [1, 40]}
    tensors:
      total: {shape: [], dtype: float32, values: 0}
      X: {shape: TODO}  # line 19 does not tell its sizes
    args:
      stride: TODO  # such as X.stride(0)
      eps: TODO  # such as 1e-5
    grid: [M]
    expect:
      total: TODO  # the right value, in torch, from X
"""


def run_pytest(*words):
    return subprocess.run(warm.python(["-m", "pytest", "-q", *words], os.environ), capture_output=True, text=True)


def last_case(path, entry):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump({"specrun": 1, "tests": [entry]}, sort_keys=False))
    return f"{path}::{load_spec(path).cases[-1].name}"


def at_the_top_of(ranges, entry):
    if "shape" in ranges:
        each = ranges["shape"] if isinstance(ranges["shape"][0], list) else [ranges["shape"]]
        return entry | {"shapes": [[highest for _, highest in each]]}
    return entry | {"matrix": {name: highest for name, (_, highest) in ranges.items()}}


def test_the_scaffold_of_every_built_in_template_passes(specrun):
    """At its largest listed size with every check, and where its ranges end. A sweep of each would take 20 s."""
    listed, highest = [], []
    for name in BUILT_IN:
        assert specrun("new", name) == (0, f"wrote specs/{name}.yaml; run it with pytest\n", "")
        [entry] = yaml.safe_load(Path(f"specs/{name}.yaml").read_text())["tests"]
        if ranges := entry.pop("vary", None):
            highest.append(last_case(Path(f"highest/{name}.yaml"), at_the_top_of(ranges, entry)))
            listed.append(last_case(Path(f"listed/{name}.yaml"), entry))
        else:
            listed.append(f"specs/{name}.yaml::{load_spec(Path(f'specs/{name}.yaml')).cases[-1].name}")
    assert highest
    for done in (run_pytest(*listed), run_pytest(*highest, "--spec-level=basic")):
        assert done.returncode == 0, done.stdout


def test_a_users_template(specrun):
    Path("templates/tiled.py.j2").write_text(
        "@triton.jit\ndef k(x):\n    {{ op }} {{ dtype }} {{ extra | default(1) }}"
    )
    keys = 'description: "Two\\nlines: {{ x }}"\nmatrix: {BLOCK: 64}\ntensors: {x: {}}\nassert: x'
    Path("templates/tiled.yaml").write_text(keys)
    assert (
        specrun("new", "tiled").out
        == "wrote specs/tiled.yaml; left to do:\nspecs/tiled.yaml:10:12: fill in this TODO\n"
    )
    assert Path("specs/tiled.yaml").read_text().splitlines()[3:] == [
        "    # Two lines: {{ x }}",
        "    template: tiled",
        "    # The sizes that catch bugs: 1, 3, and a block plus one.",
        "    shapes: [[1], [3], [65]]",
        "    matrix:",
        "      dtype: [float16, float32]",
        "      op: [TODO]",
        "    # Where each size is valid. specrun picks more sizes from there, around the kernel's blocks.",
        "    vary: {shape: [1, 5000]}",
        "    # More axes for 'matrix', with their defaults: BLOCK (64).",
    ]


def test_a_kernels_scaffold_fails_until_it_is_filled_in(specrun):
    Path("my #1 kernels.py").write_text(KERNELS)
    out = "wrote specs/add.yaml; left to do:\nspecs/add.yaml:19:12: fill in this TODO\n"
    assert specrun("new", "my #1 kernels.py:add") == (0, out, "")
    spec = Path("specs/add.yaml")
    assert specrun("validate", str(spec)).status == 1
    spec.write_text(spec.read_text().replace("TODO", "x_ptr + y"))
    assert "1 passed, 5 deselected" in run_pytest(str(spec), "-k", "float16-129").stdout  # `vary` tries the other sizes


def test_what_a_signature_cannot_tell_is_left_to_do(specrun):
    Path("k.py").write_text(KERNELS)
    assert specrun("new", "k.py:rows", "-o", "-") == (0, ROWS, "")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["binray"], "unknown template 'binray'; did you mean 'binary'?"),
        (["k.py:rosw"], "k.py has no kernel or function 'rosw'; did you mean 'rows'?"),
        (["k.py"], "k.py needs ':NAME' after it; choose from add, rows, launcher"),
        (["absent.py:k"], "absent.py:1:1: cannot read the file: No such file or directory"),
        (["lib.kernels:k"], "'lib.kernels' is not a .py file; name the file that defines the kernel"),
        (["fill", "-o", "specs/good.yaml"], "specs/good.yaml exists; choose another path with -o"),
        (
            ["fill", "-o", "a.txt"],
            "a.txt cannot be a spec: its name must end in .yaml or .yml, and not be a template's",
        ),
    ],
)
def test_mistakes(specrun, words, message):
    Path("k.py").write_text(KERNELS)
    assert specrun("new", *words) == (1, "", message + "\n")


def test_beside_its_template_a_spec_gets_another_name(specrun):
    for path in Path("templates").iterdir():
        path.rename(Path("specs", path.name))
    assert specrun("new", "fill").out == "wrote specs/fill.spec.yaml; run it with pytest\n"


def test_a_path_that_looks_like_jinja_stays_a_path(specrun):
    Path("{{x}} {%.py").write_text(KERNELS)
    assert specrun("new", "{{x}} {%.py:add").out.count("\n") == 2  # its reference alone is left to do
    Path("specs/add.yaml").write_text(Path("specs/add.yaml").read_text().replace("TODO", "x_ptr + y"))
    assert load_spec(Path("specs/add.yaml")).cases[0].build().kernel.file == str(Path("{{x}} {%.py").absolute())


def test_what_a_function_does_not_prove_is_not_guessed(specrun):
    source = """
@triton.jit
def unpack(x, packed, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    words = tl.reshape(tl.load(packed + i), [BLOCK])
    tl.store(out + i, tl.load(x + i) * (words & 15))

def scaled(x, packed, T, scales, other):
    with torch.cuda.device(x.device):
        unpack[(triton.cdiv(T, 64),)](x, packed, out := torch.empty_like(x), BLOCK=64)
    return finish(out * scales.view(-1), other)
"""
    Path("k.py").write_text(source)
    written = specrun("new", "k.py:scaled", "-o", "-").out
    [entry] = yaml.safe_load(written)["tests"]
    dtypes = {name: fields.get("dtype") for name, fields in entry["tensors"].items()}
    assert dtypes == {"x": None, "packed": "TODO", "scales": "TODO", "other": "TODO"}
    assert entry["args"]["T"] == "TODO" and "skip" not in entry and written.count("if it is no tensor") == 1
