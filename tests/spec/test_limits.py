"""Input past a limit is refused with a message. Without its guard, each of these would hang or fill the memory."""

import pytest

from specrun.spec import limits, load_spec

STEPS = "Jinja: rendering takes more than the limit of 2,000,000 steps"
BITS = "Jinja: a number has more than the limit of 4096 bits"
SIZE = "Jinja: the rendered text passes the limit of 500,000 characters"
NESTED_FIELD = "Jinja: a format's width cannot be a nested field; write '%*d' % (width, value)"
DEEP = "Jinja: this nests or recurses too deeply"
ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
NESTED_ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(60))
EXPANDED = "with its aliases expanded, the file passes the limit of 200,000 values here"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 2_000_001, "the file is larger than the limit of 2,000,000 bytes; split it"),
        ("[" * 100_000, "values are nested deeper than the limit of 50 levels"),
        (NESTED_ALIASES, "values are nested deeper than the limit of 50 levels"),
        (ALIASES, EXPANDED),
        (f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 1000}]", EXPANDED),
        ("a: &a [*a]", "no anchor '&a' is complete above this alias; text that starts with * needs quotes"),
    ],
    ids=["size", "nesting", "nested_aliases", "aliases", "aliased_text", "circle"],
)
def test_yaml(folder, text, message):
    assert [problem.message for problem in load_spec(folder.write("spec.yaml", text.encode())).problems] == [message]


def test_a_matrix_is_counted_before_it_is_expanded(folder):
    axes = ", ".join(f"a{index}: {list(range(10))}" for index in range(12))
    message = "with this entry the file has 1,000,000,000,000 cases, more than the limit of 250,000"
    assert folder.message(f"matrix: {{{axes}}}") == message


def test_groups_that_vary_together_are_counted_too(folder):
    names = ", ".join(f"a{index}" for index in range(30))
    message = "this gives more than the limit of 250,000 cases in a file"
    assert folder.message(f"matrix:\n  {names}: [[{'ints, ' * 30}]]") == message


def test_axes_and_matrices(folder):
    axes = ", ".join(f"a{index}: 1" for index in range(65))
    assert folder.message(f"matrix: {{{axes}}}") == "the entry has more than the limit of 64 axes"
    assert folder.message(f"matrix: [{'{}, ' * 5001}]") == "the entry has more than the limit of 5,000 matrices"


def test_names_and_problems(folder):
    args = ", ".join(f"a{index}: 1" for index in range(1001))
    assert folder.message(f"args: {{{args}}}") == "'args' has more than the limit of 1,000 names"
    problems = folder.load(f"matrix: {{shape: [{'x, ' * 5000}]}}").problems
    assert (len(problems), problems[-1].message) == (1001, "checking stops here, after 1,000 problems")


def test_the_rendering_of_all_cases_is_foreseen_from_the_first(folder):
    entry = f"matrix: {{n: {list(range(5000))}}}\nsetup: a = '{{{{ n ~ 'x' * 100000 }}}}'"
    assert (
        folder.message(entry) == "rendering the file's cases takes more than the limit of 250,000,000 steps; split it"
    )


@pytest.mark.parametrize(
    ("jinja", "message"),
    [
        ("{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", STEPS),
        ("{% set r = range(9999) %}{% for i in r %}{% for j in r if false %}{% endfor %}{% endfor %}", STEPS),
        ("{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(50) }}", STEPS),
        ("{% for i in [40] recursive %}{% if i %}{{ loop([i - 1, i - 1]) }}{% endif %}{% endfor %}", STEPS),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", DEEP),
        ("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", DEEP),
        ("{% set a = 'x' %}" + "{% set a = a ~ a %}" * 50, STEPS),
        ("{% set a = 'x' %}" + "{% set a = a + a %}" * 50, STEPS),
        ("{% set a = 'x' %}" + "{% set a %}{{ a }}{{ a }}{% endset %}" * 50, SIZE),
        ("{% set a = 1 %}" + "{% set a = [a, a] %}" * 50, STEPS),
        ("{% set a = 1 %}" + "{% set a = namespace(x=a, y=a) %}" * 50, STEPS),
        ("{% set a = [1] %}{% for i in range(50) %}{% do a.extend(a) %}{% endfor %}", STEPS),
        ("{% set a = [1] %}{% for i in a %}{% do a.append(i) %}{% endfor %}", STEPS),
        ("{% set a = 3 %}" + "{% set a = a * a %}" * 50, BITS),
        ("{% for i in range(9999) %}" + "x" * 1000 + "{% endfor %}", SIZE),
        ("{{ 9 ** (9 ** 9) }}", BITS),
        ("{{ 1 | round(-1000000000) }}", BITS),
        ("{{ 'x' * 10 ** 12 }}", STEPS),
        ("{{ 10 ** 12 * [1] }}", STEPS),
        ("{{ '%999999999999d' % 1 }}", STEPS),
        ("{{ '%*d' % (10 ** 12, 1) }}", STEPS),
        ("{{ '%.999999999999f' | format(1) }}", STEPS),
        ("{{ '{:999999999999}'.format(1) }}", STEPS),
        ("{{ '{:9{}{}}'.format(1, 99999, 99999) }}", NESTED_FIELD),
        ("{{ 'x' | center(10 ** 12) }}", STEPS),
        ("{{ ['x'] | map('center', 10 ** 12) | first }}", STEPS),
        ("{{ 'x'.zfill(10 ** 12) }}", STEPS),
        ("{{ 'a\\nb' | indent(10 ** 12) }}", STEPS),
        ("{{ [1] | batch(10 ** 12, 0) | first }}", STEPS),
        ("{{ [1] | slice(10 ** 12) | first }}", STEPS),
        ("{{ [1] | tojson(10 ** 12) }}", STEPS),
        ("{{ ('x' * 99999) | replace('x', 'y' * 99999) }}", STEPS),
        ("{{ ('x' * 99999).join('y' * 99999) }}", STEPS),
        ("{{ lipsum(10 ** 9) }}", "unknown name 'lipsum' in Jinja; the axes are: none"),
        ("{{ range.__globals__ }}", "Jinja: access to attribute '__globals__' of 'function' object is unsafe"),
        ("{% include name %}", "Jinja can load only a .j2 file of the template folders, by its plain name in quotes"),
    ],
    ids=lambda text: text[:40],
)
def test_jinja(folder, jinja, message):
    assert folder.message(f"setup: |\n  {jinja}") == message


def test_a_file_that_includes_itself(folder):
    folder.write("_loop.j2", "{% include '_loop.j2' %}")
    assert folder.message("setup: \"{% include '_loop.j2' %}\"") == DEEP + " (used at spec.yaml:3)"


def test_real_unrolling_is_far_below_the_budget(folder, monkeypatch):
    monkeypatch.setattr(limits, "RENDER_STEPS", limits.RENDER_STEPS // 10)
    line = "value_{{ i }} = tl.full([1], {{ i * 2 }}, {{ int8 | tl }})"
    setup = "setup: |\n  {% for i in range(1000) %}\n  " + line + "\n  {% endfor %}"
    assert len(folder.case(setup).sources[0].origins) == 1000


@pytest.mark.parametrize("text", ["(" * 5000, "-" * 100_000 + "1", "1" + "+1" * 100_000, "9" * 5000], ids=len)
@pytest.mark.parametrize("key", ["call", "setup", "exclude"])
def test_python_too_deep_or_long_to_parse(folder, key, text):
    assert "Python" in (message := folder.message(f"{key}: '{text}'")) or "at most 10,000 characters" in message
