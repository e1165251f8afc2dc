"""`--spec-record` on a suite of right kernels: what it writes passes once the references are filled in."""

import re
import runpy
import shutil

import pytest
import yaml
from projects import HAS_GPU, REPOSITORY

from specrun.spec import load_spec

CASES = REPOSITORY / "tests/tools/scaffold_cases"
ENVIRONMENT = {} if HAS_GPU else {"TRITON_INTERPRET": "1"}
RMS = "(X.square().mean(1) + eps).rsqrt()"
SUMS = "torch.stack([x[start:end].sum() for start, end in zip(starts, starts[1:])])"
REFERENCES = {
    "add": {"out_ptr": "x_ptr + y_ptr"},
    "apply_to_pair": {"out": "(pair_0 + pair_1) ** 3"},
    "biased_rows": {"out": "x + bias[ids].view(2, 2, 1)"},
    "embedding": {"out": "table[ids]"},
    "grouped_matmul": {"c": "a @ b"},
    "host_described_copy": {"target_data": "source_data"},
    "local": {"out": "x ** 3 + 3"},
    "lower_triangle": {"out": "x.tril()"},
    "matmul": {"c": "a @ b"},
    "move_tokens": {"out": "torch.where(slots[owners] >= 0, x[owners], 0)"},
    "rms_norm": {"X": f"X * {RMS}[:, None] * W", "Rstd": RMS},
    "running_sum": {"out": "x.cumsum(1)"},
    "scaled_gradient": {"dx": "dy * scale.sqrt()[:, None]"},
    "scatter": {"out": "x[places.argsort()]"},
    "segment_sums": {"out": f"{SUMS} * (-1 if MODE == 'negated' else 1)"},
    "tuned_total": {"total": "x.sum()"},
    "window_sums": {"out": "x.sum(1) + step"},
}


@pytest.fixture(scope="module")
def recorded(shared_project):
    """The project, after a run under xdist has recorded into `specs`; and that run."""
    shutil.copytree(CASES, shared_project.folder, dirs_exist_ok=True)
    shutil.copy(CASES / "recorded_tests.py", shared_project.folder / "test_suite.py")
    return shared_project, shared_project.pytest("--spec-record=specs", "-n2", target=None, env=ENVIRONMENT)


@pytest.fixture(scope="module")
def filled_in(recorded):
    """The folder `filled`, with a reference in place of each TODO."""
    project, _ = recorded
    for name, references in REFERENCES.items():
        text = (project.folder / f"specs/{name}.yaml").read_text()
        for output, reference in references.items():
            text = text.replace(f" {output}: TODO", f' {output}: "{reference}"')
        project.write(f"filled/{name}.spec.yaml", text)
    shutil.copy(project.folder / "specs/values_of_move_tokens.py", project.folder / "filled")
    return project.folder / "filled"


def axes_of(folder, name):
    return [case.axes for case in load_spec(folder / f"{name}.spec.yaml").cases]


def test_the_suite_passes_and_each_kernel_gets_a_spec(recorded):
    project, result = recorded
    assert (result.status, len(result.named("passed"))) == (0, 23), result.output
    assert sorted(path.stem for path in (project.folder / "specs").iterdir()) == sorted(
        [*REFERENCES, "load_by_address", "values_of_move_tokens"]
    )
    assert "specrun: wrote specs/add.yaml from 4 launches\n" in result.output
    assert "specrun: wrote specs/embedding.yaml from 1 launch\n" in result.output  # not the one that raised
    assert "specrun: wrote specs/window_sums.yaml from 16 launches; 4 more were left out\n" in result.output


def test_addresses_are_not_kept_as_values(recorded):
    text = (recorded[0].folder / "specs/load_by_address.yaml").read_text()
    assert "dtype: int64, values: TODO}  # it held addresses of other tensors" in text


def test_an_address_in_a_low_heap_is_told_from_an_offset_of_its_size(project):
    """The heap of Debian's Python lies below 4 GiB."""
    project.write(
        "test_low.py",
        """
        import ctypes, mmap
        import torch, triton, triton.language as tl

        @triton.jit
        def load_by_address(addresses, offsets, out):
            tl.store(out, tl.load((tl.load(addresses) + tl.load(offsets) % 2).to(tl.pointer_type(tl.float32))))

        def test_low():
            low, place = 2**31, ctypes.CDLL(None).mmap
            place.restype = ctypes.c_size_t
            access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            assert place(ctypes.c_void_p(low), ctypes.c_size_t(4), access, kind, -1, ctypes.c_size_t(0)) == low
            x = torch.frombuffer((ctypes.c_float * 1).from_address(low), dtype=torch.float32)
            load_by_address[(1,)](torch.tensor([x.data_ptr()]), torch.tensor([low + 64]), torch.empty(1))
        """,
    )
    result = project.pytest("--spec-record=specs", target=None, env={"TRITON_INTERPRET": "1"})
    assert result.status == 0, result.output
    tensors = yaml.safe_load((project.folder / "specs/load_by_address.yaml").read_text())["tests"][0]["tensors"]
    assert (tensors["addresses"]["values"], tensors["offsets"]["values"]) == ("TODO", [2**31 + 64])


@pytest.mark.parametrize("name", REFERENCES)
def test_only_the_references_are_left_to_do(recorded, name):
    path = recorded[0].folder / f"specs/{name}.yaml"
    lines = path.read_text().splitlines()
    left = [(lines[problem.at.line - 1].split(":")[0].strip(), problem.message) for problem in load_spec(path).problems]
    assert left == [(output, "fill in this TODO") for output in REFERENCES[name]]


def test_the_matrix_is_what_was_seen(filled_in):
    added = [(axes["dtype"], axes["n_elements"], axes["BLOCK_SIZE"]) for axes in axes_of(filled_in, "add")]
    assert added == [("float16", 5, 256), ("float32", 5, 256), ("float16", 300, 256), ("float32", 300, 256)]
    # The cotangents of a sum, and a slice of a wider tensor.
    assert {axes["dy_strides"] for axes in axes_of(filled_in, "scaled_gradient")} == {(0, 0), (20, 1)}
    assert {axes["starts_values"] for axes in axes_of(filled_in, "segment_sums")} == {"[0, 3, 3, 12]", "[0, 1, 11, 12]"}
    assert [axes["num_warps"] for axes in axes_of(filled_in, "matmul")] == [2]
    entries = {
        path.name.partition(".")[0]: yaml.safe_load(path.read_text())["tests"][0] for path in filled_in.glob("*.yaml")
    }
    assert entries["embedding"]["tensors"]["ids"]["values"] == [49, 0, 7]
    assert entries["matmul"]["tensors"]["b"] == {"shape": ["K", "N"], "layout": "transposed"}
    assert entries["rms_norm"]["args"] == {"stride": "X.stride(0)", "Y": "X"}
    grid = "lambda meta: (triton.cdiv(M, meta['BM']) * triton.cdiv(N, meta['BN']),)"
    assert entries["grouped_matmul"]["grid"] == grid


def entry_of(folder, name):
    return yaml.safe_load((folder / f"{name}.spec.yaml").read_text())["tests"][0]


def test_long_indices_keep_their_rule(recorded, filled_in):
    scattered = entry_of(filled_in, "scatter")["tensors"]
    assert (scattered["places"]["values"], scattered["out"]["shape"]) == ("permutation()", ["n"])
    assert "wrote specs/move_tokens.yaml and values_of_move_tokens.py from 1 launch" in recorded[1].output
    entry = entry_of(filled_in, "move_tokens")
    names = runpy.run_path(filled_in / entry["setup"])
    slots, owners = (eval(entry["tensors"][name]["values"], names) for name in ("slots", "owners"))
    assert (slots[::7] == -1).all()
    assert owners[slots[slots >= 0]].tolist() == [i for i in range(1500) if i % 7]


def test_a_size_is_named_only_where_the_source_says_so(filled_in):
    entry = entry_of(filled_in, "biased_rows")
    shapes = {name: tensor["shape"] for name, tensor in entry["tensors"].items()}
    assert shapes == {"x": [2, 2, "D"], "ids": ["rows"], "bias": [4], "out": [2, 2, "D"]}
    assert (entry["args"], entry["grid"]) == ({"rows": "math.prod(x.shape[:-1])"}, ["rows"])
    # One program was enough, and yet the grid follows the size.
    assert entry_of(filled_in, "matmul")["grid"] == ["triton.cdiv(M, BM)", "triton.cdiv(N, BN)"]


def test_filled_in_they_pass_and_catch_a_wrong_kernel(recorded, filled_in):
    project, _ = recorded
    wrong = (project.folder / "test_suite.py").read_text().replace("cols * column_stride", "cols")
    project.write("wrong.py", wrong)
    spec = (filled_in / "scaled_gradient.spec.yaml").read_text().replace("test_suite.py", "wrong.py")
    project.write("wrong/strides.spec.yaml", spec.replace("name: scaled_gradient", "name: wrong"))
    result = project.pytest("filled", "wrong", "-W", "error::specrun.WeakCheck", target="auto")
    assert result.named("failed") == ["wrong[0x0]"], result.output
    assert len(result.named("passed")) == len(result.cases) - 1 == 39, result.output


def test_a_grid_counts_the_blocks_of_programs_and_not_those_of_a_loop(project):
    project.write(
        "test_rows.py",
        """
        import torch, triton, triton.language as tl

        CONFIGS = [triton.Config({"BM": size, "BK": size}) for size in (16, 32)]

        @triton.autotune(CONFIGS, key=[], do_bench=lambda launch, quantiles: [1.0] * 3)
        @triton.jit
        def row_sums(x, out, K, M, BM: tl.constexpr, BK: tl.constexpr):
            rows = tl.program_id(0) * BM + tl.arange(0, BM)
            total = tl.zeros([BM], tl.float32)
            for start in range(0, K, BK):
                cols = start + tl.arange(0, BK)
                inside = (cols[None, :] < K) & (rows[:, None] < M)
                total += tl.sum(tl.load(x + rows[:, None] * K + cols[None, :], mask=inside, other=0), 1)
            tl.store(out + rows, total, mask=rows < M)

        def test_sizes_with_as_many_blocks():
            device = "cuda" if torch.cuda.is_available() else "cpu"
            x, out = torch.randn(20, 32, device=device), torch.empty(20, device=device)
            row_sums[lambda meta: (triton.cdiv(20, meta["BM"]),)](x, out, 32, 20)
        """,
    )
    run = project.pytest("--spec-record=specs", target=None, env=ENVIRONMENT)
    assert run.status == 0, run.output
    [entry] = yaml.safe_load((project.folder / "specs/row_sums.yaml").read_text())["tests"]
    assert entry["grid"] == "lambda meta: (triton.cdiv(M, meta['BM']),)"


def test_no_file_is_overwritten(recorded):
    """Outside a folder called `specs`, a name must end in `.spec.yaml` to be collected."""
    project, _ = recorded
    mine = project.write("new/add.spec.yaml", "mine\n")
    result = project.pytest(
        "test_suite.py", "-k", "(add and not addresses) or tuned", "--spec-record=new", target=None, env=ENVIRONMENT
    )
    assert mine.read_text() == "mine\n"
    assert re.findall(r"(?m)^specrun: (.*)", result.output) == [
        "kept new/add.spec.yaml, which exists",
        "wrote new/grouped_matmul.spec.yaml from 2 launches",
        "wrote new/tuned_total.spec.yaml from 1 launch",
        "fill in each TODO, then run: pytest new",
    ]
    without_xdist, with_it = (project.folder / each for each in ("new/tuned_total.spec.yaml", "specs/tuned_total.yaml"))
    assert without_xdist.read_text() == with_it.read_text()


def test_a_file_is_no_folder(project):
    result = project.pytest("--spec-record=pytest.ini/specs", target=None)
    assert result.status == pytest.ExitCode.USAGE_ERROR
    assert "--spec-record: pytest.ini is not a folder that can be written to" in result.output


def test_a_suite_without_launches_says_so(project):
    project.write("test_plain.py", "def test_nothing(): ...")
    result = project.pytest("--spec-record=specs", target=None)
    assert "specrun: no test launched a Triton kernel, so nothing was recorded" in result.output
    assert not (project.folder / "specs").exists()
