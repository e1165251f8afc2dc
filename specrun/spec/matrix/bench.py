"""Reading `bench`: other values of an entry's axes, for `specrun bench` alone."""

from collections.abc import Collection, Sequence

from specrun.spec import limits
from specrun.spec.matrix.matrices import SHORTHANDS, Matrix, MatrixReader
from specrun.spec.problems import Invalid, Problems
from specrun.spec.yaml.nodes import Map
from specrun.util.wording import did_you_mean, shorten


def check_bench_axes(layer: Map, axes: Collection[str], problems: Problems) -> None:
    """A misspelt axis would replace nothing, and the small sizes would be timed."""
    for written in layer.maps("bench"):
        for key, at in written.key_at.items():
            for name in (name for name in map(str.strip, key.split(",")) if name not in axes):
                hint = did_you_mean(name, dict.fromkeys(axes), or_list=True)
                if SHORTHANDS.get(name) in axes:
                    hint = f"; inside 'bench' it is called '{SHORTHANDS[name]}'"
                problems.add(at, f"'{shorten(name)}' in bench is no axis, so it replaces nothing{hint}")


def bench_matrices(keys: Map, tested: Sequence[Matrix], reader: MatrixReader) -> list[Matrix]:
    """Empty for `bench: false`."""
    if keys.scalar("bench"):
        return list(tested) if keys.flag("bench", True) else []
    matrices = [_replaced(matrix, reader.matrix(written)) for matrix in tested for written in keys.maps("bench")]
    if len(matrices) > limits.MATRICES or sum(matrix.count for matrix in matrices) > limits.CASES:
        message = f"bench gives more than the limit of {limits.MATRICES:,} matrices or {limits.CASES:,} cases"
        raise Invalid(keys.key_at["bench"], message)
    return matrices


def _replaced(tested: Matrix, bench: Matrix) -> Matrix:
    """Only the axes that `tested` has, since defaults serve many entries; and in its order, so that ids read alike."""
    foreign = set(bench.names).difference(tested.names)
    own = Matrix(tuple(rest for key in bench.keys if (rest := key.without(foreign))))
    merged = own.over(tested, lower_first=True)
    return Matrix(tuple(sorted(merged.keys, key=lambda key: tested.names.index(key.names[0]))), merged.hidden)
