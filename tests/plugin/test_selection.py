"""Cases are ordinary pytest items. Collecting them runs none of a spec's Python, and imports no torch."""

import pytest

SPEC = """
specrun: 1
tests:
  - name: bitwise
    template: binary
    ops: ["&", "|"]
    dtypes: {x: [int8, int16], y: [int32]}
  - name: negate
    template: unary
    marks: [slow]
    setup: raise SystemExit("collection ran this")
    ops: ["-"]
    dtypes: [float16, float32]
"""
BITWISE = [f"bitwise[{op}-{dtype}-int32]" for op in ("and", "or") for dtype in ("int8", "int16")]
NEGATE = ["negate[sub-float16]", "negate[sub-float32]"]


@pytest.fixture(scope="module")
def collect(shared_project):
    shared_project.write("specs/ops.yaml", SPEC)
    shared_project.write("pytest.ini", "[pytest]\nmarkers = slow: takes long\n")
    shared_project.write("config/other.yaml", "not: a spec")
    shared_project.write(
        "conftest.py",
        """
        import sys

        def pytest_unconfigure():
            assert not {"torch", "triton", "numpy"} & sys.modules.keys()
        """,
    )

    def collect(*words):
        result = shared_project.pytest("--collect-only", "-q", "--strict-markers", *words)
        assert result.status == 0, result.output
        return [line.removeprefix("specs/ops.yaml::") for line in result.output.splitlines() if "::" in line]

    return collect


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ([], BITWISE + NEGATE),
        (["-k", "bitwise and int16"], BITWISE[1::2]),
        (["-m", "slow"], NEGATE),
        (["specs/ops.yaml::bitwise[or-int8-int32]"], ["bitwise[or-int8-int32]"]),
        (["specs/ops.yaml::negate"], NEGATE),
        (["--spec-where", "dtype == fp16 or dtype_x == int8"], [*BITWISE[::2], NEGATE[0]]),
        (["--spec-where", "dtype.bits > 16"], NEGATE[1:]),
    ],
)
def test_selects(collect, words, names):
    assert collect(*words) == names


def test_shards_are_even_and_complete(collect):
    shards = [collect(f"--spec-shard={number}/4") for number in (1, 2, 3, 4)]
    assert sorted(map(len, shards)) == [1, 1, 2, 2]
    assert sorted(name for shard in shards for name in shard) == sorted(BITWISE + NEGATE)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--spec-where=dtpye == int8", "--spec-where: unknown name 'dtpye' in a condition; did you mean 'dtype'?"),
        ("--spec-shard=0/2", "'0/2' is not K/N with K from 1 to N"),
        ("--spec-target=cuda", "'cuda' is not a target: use auto, gpu, interpreter, or one like cuda:90"),
        ("--spec-jobs=0", "'0' is not a whole number, 1 or more"),
    ],
)
def test_a_bad_option_is_a_usage_error(shared_project, collect, option, message):
    result = shared_project.pytest("--collect-only", option)
    assert result.status == 4
    assert message in result.output


def test_without_specs_the_plugin_changes_nothing(project):
    project.cold = True
    project.write(
        "test_plain.py",
        """
        import sys

        def test_nothing_heavy_is_loaded():
            assert not {"torch", "jinja2", "jsonschema", "specrun.pool"} & sys.modules.keys()
        """,
    )
    project.write("settings.yaml", "{")
    result = project.pytest("--no-header", target=None)
    assert result.status == 0, result.output
    assert "specrun" not in result.output
    assert not (project.folder / ".specrun").exists()
