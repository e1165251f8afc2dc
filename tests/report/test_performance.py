"""What `diff` says of resources and times."""

import random

import pytest

from specrun.model.outcome import Binary
from specrun.report.timings import Speed, compare

CHANGED, MORE = "changed in registers, spills or shared memory", "began to spill more"


@pytest.fixture
def diff(project, made, specrun):
    def run(old, new, *words):
        for name, report in (("a.json", old), ("b.json", new)):
            project.write(name, report if isinstance(report, str) else made.text(report, command="bench"))
        return specrun("diff", "a.json", "b.json", *words)

    return run


@pytest.mark.parametrize(
    ("old", "new", "speed"),
    [
        ((100, 101, 102), (111, 111, 112), Speed.SLOWER),
        ((100, 101, 102), (90, 91, 91), Speed.FASTER),
        ((100, 101, 102), (103, 104, 104), Speed.SAME),
        ((100, 101, 120), (111, 111, 112), Speed.UNCLEAR),
        ((90, 100, 110), (100, 100, 100), Speed.UNCLEAR),
        ((100,), (200,), Speed.UNCLEAR),
        ((2, 2, 2), (2.2, 2.2, 2.2), Speed.UNCLEAR),
    ],
)
def test_a_change_counts_beyond_the_noise_and_the_tolerance(made, old, new, speed):
    assert compare(made.timing(*old).time, made.timing(*new).time) is speed


def test_noise_of_a_percent_neither_raises_an_alarm_nor_hides_a_tenth(made):
    draw = random.Random(0).gauss

    def measured(time):
        return made.timing(*(draw(time, time / 100) for _ in range(3))).time

    assert Speed.SLOWER not in {compare(measured(100), measured(100)) for _ in range(1000)}
    assert sum(compare(measured(100), measured(110)) is Speed.SLOWER for _ in range(1000)) >= 990


def test_slower_is_worse_and_each_pass_counts_apart(made, diff):
    old = made.case("a", timings=[made.timing(100, 100, 101), made.timing(200, 200, 200, direction="backward")])
    new = made.case("a", timings=[made.timing(100, 101, 101), made.timing(220, 220, 221, direction="backward")])
    status, out, _ = diff(old, new)
    assert "slower (1):\n  specs/a.yaml::a  backward: 200 us -> 220 us (+10.0%, noise 0.6%)\n" in out
    assert (status, out.endswith("times: 1 the same, 1 slower\n\nB is worse: 1 slower\n")) == (1, True)
    assert [diff(old, new, *words).status for words in (["--allow", "slower"], ["--percent", "20"])] == [0, 0]
    assert diff(new, old).status == 0 and "faster (1):" in diff(new, old).out


def test_a_time_that_is_gone_is_worse(made, diff):
    status, out, _ = diff(made.case("a", timings=[made.timing(9, 9, 9)]), made.case("a", untimed=["it raises"]))
    assert (status, "no longer timed (1):\n  specs/a.yaml::a  forward: it raises" in out) == (1, True)


def test_times_of_different_devices_are_compared_only_on_request(made, diff):
    old = made.case("a", timings=[made.timing(100, 100, 100)])
    new = made.text(made.case("a", timings=[made.timing(200, 200, 200)]), command="bench", device="L4")
    status, out, _ = diff(old, new)
    assert status == 2 and "times are not compared: A ran on H100, B on L4" in out and "slower" not in out
    status, out, _ = diff(old, new, "--across-devices")
    assert status == 1 and "different GPUs: H100 in A, L4 in B" in out and "slower (1)" in out


def test_a_report_of_pytest_has_no_times_to_compare(made, diff):
    status, out, _ = diff(made.case("a", timings=[made.timing(9, 9, 9)]), made.text(made.case("a")))
    assert (status, "times are not compared: only A comes from specrun bench" in out) == (0, True)


def test_a_time_of_zero_is_refused(made, diff):
    case = made.case("a", timings=[made.timing(0, 0, 0)])
    assert diff(case, case) == (2, "", "a.json: cases[0].timings must hold times above 0, of one round or more\n")


def binaries(text):
    """`k:1:A=2:8` is the kernel k under its config 1, with the setting A=2, that spills 8 words."""
    parts = (each.split(":") for each in text.split())
    return [Binary(k, n and f"config {n} of {k} ({settings})", 255, int(spills), 0) for k, n, settings, spills in parts]


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [
        ("k:::0", "k:::8", "k: 8 words, at 255 registers"),
        ("k:1:A=1:0 k:2:A=2:4", "k:1:A=1:8 k:2:A=2:4", "config 1 of k (A=1): 8 words, at 255 registers"),
        ("k:::0", "renamed:::8", "renamed: 8 words, at 255 registers"),
        ("k:1:A=1:0 k:2:A=2:4", "k:1:A=2:4 k:2:A=1:0", None),
        ("", "k:::8", None),
    ],
)
def test_a_kernel_that_began_to_spill(made, diff, old, new, note):
    status, out, _ = diff(*(made.case("a", "compiled", binaries=binaries(each)) for each in (old, new)))
    assert status == (1 if note else 0)
    assert (f"began to spill (1):\n  specs/a.yaml::a  {note}\n" if note else "no differences") in out


@pytest.mark.parametrize(
    ("old", "new", "heading", "note"),
    [
        ([(32, 0, 0)], [(40, 0, 512)], CHANGED, "32 -> 40 registers, 0 -> 512 bytes of shared memory"),
        ([(255, 8, 0)], [(128, 0, 0)], CHANGED, "255 -> 128 registers, 8 -> 0 spilt words"),
        ([(32, 0, 0)], [(32, 0, 0), (40, 0, 0)], CHANGED, "32 -> 32/40 registers"),
        ([(255, 8, 0)], [(255, 6, 0), (255, 4, 0)], CHANGED, "8 -> 4/6 spilt words"),
        ([(255, 8, 0)], [(255, 12, 0)], MORE, "8 -> 12 spilt words"),
        ([(255, 8, 0), (255, 0, 0)], [(255, 4, 0), (255, 8, 0)], MORE, "0/8 -> 4/8 spilt words"),
    ],
)
def test_a_change_of_resources_is_listed_once_and_only_more_spills_are_worse(made, diff, old, new, heading, note):
    """The verdict is that of an audited kernel with a known finding."""
    reports = [
        made.text(*(made.case(name, "xfailed", binaries=[Binary("k", None, *each) for each in some]) for name in "abc"))
        for some in (old, new)
    ]
    status, out, _ = diff(*reports)
    assert f"{heading} (1):\n  specs/a.yaml::a  k: {note} (and in 2 other cases)\n" in out
    assert (status, diff(*reports, "--allow", "spills").status) == (heading == MORE, 0)
    assert "no differences" in diff(reports[1], reports[1]).out


def test_resources_that_cannot_be_compared_are_said_to_be(made, diff):
    old = made.text(made.case("a", binaries=binaries("k:::0")))
    new = made.text(made.case("a", binaries=binaries("k:::8")))
    status, out, _ = diff(old, new.replace("sm_90", "sm_80"))
    assert status == 0 and "are not compared: A was compiled for sm_90, B for sm_80" in out
    assert "shared memory are not compared: only B has any" in diff(made.text(made.case("a")), new).out
