"""Templates, Jinja, and where rendered lines came from."""

from pathlib import Path

import pytest

from specrun.spec import load_spec

SOURCE = "@triton.jit\ndef {name}():\n    pass\n"


def lines(case):
    source = case.sources[-1]
    return [
        (line, f"{Path(at.file).name}:{at.line}")
        for line, at in zip(source.text.splitlines(), source.origins, strict=True)
    ]


@pytest.mark.parametrize(
    ("jinja", "text"),
    [
        ("dtype | tl", "tl.float16"),
        ("'bool' | tl ~ ' ' ~ 'half' | torch", "tl.int1 torch.float16"),
        (
            "[dtype.bits, dtype.is_floating_point, dtype in floats, dtype == 'fp16', dtype == float32]",
            "[16, True, True, True, False]",
        ),
        ("op.ref | replace('x', 'y')", "y + 1"),
        ("op | upper ~ op.upper ~ op['ref']", "INCfieldx + 1"),
        ("op | replace('i', 'I') ~ op | length", "Inc3"),
        ("[op.title | default('-'), op.absent is defined, op == 'inc', absent | default(1)]", "['-', False, True, 1]"),
        ("shape | join('*') ~ shape", "2*3(2, 3)"),
        ("'a' if false", ""),
        ("range(3) | map('string') | select('ne', '1') | join", "02"),
        ("'%03d' % 7 ~ '{:>3}'.format(1) ~ 2 ** 64", "007  118446744073709551616"),
    ],
)
def test_what_jinja_sees(folder, jinja, text):
    entry = "dtypes: fp16\nshapes: [[2, 3]]\nops: {inc: {ref: x + 1, upper: field}}\nenv:\n  TEXT: |-\n    {{ %s }}"
    assert folder.case(entry % jinja).env["TEXT"] == text


def test_an_axis_hides_a_predefined_name(folder):
    cases = folder.cases("matrix: {i8: [1, 2], range: 3}\ncall: abs({{ i8 + range }})")
    assert [case.call.text for case in cases] == ["abs(4)", "abs(5)"]


def test_each_rendered_line_knows_where_it_was_written(folder):
    folder.write("_shared.j2", "{% macro load(name) %}\n{{ name }} = 1\n{{ name }} += 1\n{% endmacro %}\n")
    folder.write(
        "k.py.j2",
        """
        {% from "_shared.j2" import load %}
        {# a comment #}
        import os


        @triton.jit
        def k():
            {% for name in "ab" %}
            {{ name }} = 0
            {% endfor %}
            {{ load("c") | trim | indent }}
            {{ "" }}
            {% if false %}never{% else %}last = c{% endif %}
        """,
    )
    assert lines(folder.case("template: k")) == [
        *[("import os", "k.py.j2:3"), ("", "k.py.j2:4"), ("", "k.py.j2:5")],
        *[
            ("@triton.jit", "k.py.j2:6"),
            ("def k():", "k.py.j2:7"),
            ("    a = 0", "k.py.j2:9"),
            ("    b = 0", "k.py.j2:9"),
        ],
        *[("    c = 1", "k.py.j2:11"), ("    c += 1", "_shared.j2:3"), ("    last = c", "k.py.j2:13")],
    ]


def test_tracing_lines_never_changes_the_source(folder):
    setup = """
        setup: |
          {% set word %}abc{% endset %}
          size = {{ word | length }}
          {% if word == 'abc' %}same = 1{% endif %}
        """
    assert folder.case(setup).sources[0].text == "size = 3\nsame = 1\n"


def test_inline_source_knows_its_lines_in_the_spec(folder):
    assert lines(folder.case("setup: |\n  a = 1\n\n  b = 2")) == [
        *[("a = 1", "spec.yaml:5"), ("", "spec.yaml:6"), ("b = 2", "spec.yaml:7")]
    ]


def test_included_and_extended_files_read_axes(folder):
    folder.write("_base.j2", "{% include '_part.j2' %}\n{% block body %}{% endblock %}\n")
    folder.write("_part.j2", "a = {{ n }}\n")
    folder.write("k.py.j2", "{% extends '_base.j2' %}{% block body %}b = 0{% endblock %}")
    spec = folder.load("template: k\nmatrix: {n: [1, 2]}")
    assert [case.build().sources[0].text for case in spec.cases] == ["a = 1\nb = 0\n", "a = 2\nb = 0\n"]
    assert [file.name for file in spec.files] == ["spec.yaml", "k.py.j2", "_base.j2", "_part.j2"]


def test_templates_are_looked_up_beside_the_spec_first(folder):
    spec = folder.write("specs/a.yaml", "specrun: 1\ntests: [{name: t, template: binary, assert: '1'}]")
    for place in ("second", "first", "specs"):
        folder.write(f"{place}/binary.py.j2", SOURCE.format(name=place))
        (case,) = load_spec(spec, [Path("first"), Path("second")]).cases
        assert case.build().sources[0].text == SOURCE.format(name=place)


def test_a_templates_yaml_gives_defaults_with_paths_relative_to_itself(folder):
    folder.write("lib/k.py.j2", SOURCE.format(name="k"))
    folder.write(
        "lib/k.yaml", "specrun: 1\nsetup: refs.py\ncall: launch(k)\nexpect: {result: 1}\ntimeout: 1\nupcast: false"
    )
    refs = folder.write("lib/refs.py", "def launch(kernel): ...")
    case = folder.case("template: lib/k\ntimeout: 3", "timeout: 2\nupcast: true", base=False)
    assert (case.sources[0].file, case.call.text, case.timeout, case.upcast) == (str(refs), "launch(k)", 3, True)


def test_a_kernel_replaces_the_templates_source_and_keeps_its_defaults(folder):
    folder.write("k.py.j2", "{{ undefined }}")
    folder.write("k.yaml", "assert: '1'\ngrid: 7")
    case = folder.case("template: k\nkernel: |\n  @triton.jit\n  def planted(): pass", base=False)
    assert (case.grid.text, [source.text for source in case.sources]) == (
        "(7,)",
        ["@triton.jit\ndef planted(): pass\n"],
    )


def test_a_file_of_macros_is_no_template(folder):
    folder.write("_k.py.j2", SOURCE.format(name="k"))
    assert folder.message("template: _k").startswith("unknown template '_k'")


def test_a_spec_with_the_name_of_its_template(folder):
    folder.write("spec.py.j2", SOURCE.format(name="k"))
    message = "this file is read as the defaults of the template spec.py.j2; give a spec another name"
    assert folder.message("template: spec") == message
