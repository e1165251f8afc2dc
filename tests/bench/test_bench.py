"""`specrun bench` from end to end: in the interpreter with a simulated device's clock, and on a GPU."""

import json
from pathlib import Path

import jsonschema
import pytest
from projects import HAS_GPU, needs_gpu
from simulated_gpu import Clock, gpu

from specrun.report.files import read_report
from specrun.tools.bench.sampling import sample
from specrun.util.resources import data_folder

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def done(shared_project):
    shared_project.write("specs/timed.yaml", (HERE / "timed.yaml").read_text())
    shared_project.write("specs/broken.yaml", "specrun: 1\ntests: {name: a}\n")
    options = ("--rounds=2", "--spec-level=basic", "--spec-json=r.json", "--spec-html=r.html")
    return shared_project.command(HERE.parent / "simulated_gpu.py", *options)


@pytest.fixture(scope="module")
def cases(done, shared_project):
    assert "Traceback" not in done.stderr, done.stderr
    return {case.name: case for case in read_report(shared_project.folder / "r.json").cases}


def microseconds(duration):
    return round(duration.median * 1e6, 3)


def test_the_sizes_of_bench_replace_those_of_the_tests(cases):
    assert [name for name in cases if name.startswith(("sizes", "left"))] == [
        "sizes[float16-1000]",
        "sizes[float16-4000]",
    ]


def test_the_figures(cases):
    [timing] = cases["sizes[float16-4000]"].timings
    assert (timing.direction, timing.time.rounds, timing.time.includes_host) == ("forward", [40e-6, 40e-6], False)
    assert (microseconds(timing.baseline), timing.baseline_name) == (100, "the reference")
    assert (timing.speedup, timing.gb_per_second, timing.tflop_per_second) == pytest.approx((2.5, 0.8, 5))


def test_forward_and_backward_are_timed_apart(cases):
    found = [
        (each.direction, microseconds(each.time), microseconds(each.baseline), round(each.gb_per_second, 3))
        for each in cases["both_passes"].timings
    ]
    assert found == [("forward", 20, 40, 0.05), ("backward", 50, 25, 0.1)]


def test_a_case_that_fails_is_not_timed(cases, done):
    assert (cases["wrong"].verdict, cases["wrong"].timings, done.returncode) == ("failed", [], 1)
    assert "rerun:   specrun bench specs/timed.yaml::wrong --spec-" in done.stdout


def test_the_autotuner_chooses_by_time(cases):
    [timing] = cases["tuned"].timings
    assert (microseconds(timing.time), timing.configs) == (15, ["config 2 of double (T=15 num_warps=4 num_stages=3)"])


def test_every_sample_starts_from_the_same_values(cases):
    assert [microseconds(each.time) for each in cases["counts_in_place"].timings] == [10], cases["counts_in_place"]


def test_code_that_waits_for_the_device_is_marked(cases, done):
    assert cases["waits"].timings[0].time.includes_host
    assert "* includes the host's time" in done.stdout


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("counts_in_place", "a baseline: the reference computes no tensor"),
        ("waits", "a baseline: the reference reads the kernel's results"),
        ("reference_for_wide_dtypes", "a baseline: the reference fails on the case's own tensors: expect.out: "),
        ("raises", "it is expected to raise"),
    ],
)
def test_what_is_not_timed_is_named(cases, done, name, why):
    assert cases[name].verdict == "passed" and cases[name].untimed[0].startswith(why)
    assert [each.baseline for each in cases[name].timings] == ([] if name == "raises" else [None])
    assert f"specrun: not timed in 1 case: {why}" in done.stdout


@pytest.mark.parametrize(
    ("name", "verdict", "start"),
    [
        ("broken_baseline", "error", "baseline: AttributeError"),
        ("broken_bytes", "error", "bytes: ValueError: it must be one number, 0 or more; got tensor("),
        ("fails_when_repeated", "failed", "ZeroDivisionError"),
    ],
)
def test_what_goes_wrong_during_timing_is_a_failure(cases, name, verdict, start):
    case = cases[name]
    assert (case.verdict, case.timings) == (verdict, [])
    assert case.headline.startswith(start) and case.headline.endswith("; while it was timed")


def test_the_table(done):
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["case", "pass", "time", "spread", "baseline", "speed-up", "GB/s", "TFLOP/s"] in rows
    assert ["sizes[float16-4000]", "forward", "40.0", "us", "±0.0%", "100", "us", "2.50x", "0.800", "5.00"] in rows


def test_the_report_is_the_usual_one(done, shared_project):
    data = json.loads((shared_project.folder / "r.json").read_text())
    jsonschema.validate(data, json.loads((data_folder("schema") / "report.schema.json").read_text()))
    assert data["complete"] and [each["file"] for each in data["problems"]] == ["specs/broken.yaml"]
    assert "specs/broken.yaml:2:8: entry 'a' has nothing to test" in done.stderr
    assert "40.0 us" in (shared_project.folder / "r.html").read_text()


@pytest.mark.parametrize("host", [1, 100, 1000, 15_000])
def test_a_sample_has_a_cold_cache_and_none_of_the_hosts_time(host):
    def two_launches():
        gpu.launch(8, host / 2)
        gpu.launch(6, host / 2)  # it finds the cache warm

    samples = sample(lambda: two_launches, Clock())
    assert ({round(each * 1e6, 3) for each in samples.seconds}, samples.includes_host) == ({11}, False)


def test_work_that_no_event_waits_for_is_timed_to_its_end():
    def leaves_work_behind():
        gpu.launch(2)
        gpu.launch_unseen(400)

    samples = sample(lambda: leaves_work_behind, Clock())
    assert samples.includes_host and all(400e-6 < each < 500e-6 for each in samples.seconds)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_with_no_gpu_it_says_so_in_one_line(shared_project):
    done = shared_project.command("-m", "specrun", "bench")
    assert (done.returncode, done.stdout, done.stderr) == (
        1,
        "",
        "specrun bench needs a GPU, and torch finds none here\n",
    )


@needs_gpu
def test_on_a_gpu_both_passes_are_queued_ahead_and_only_a_wait_is_marked(project):
    project.write(
        "specs/a.yaml",
        """
        specrun: 1
        defaults:
          shapes: [[256, 1024]]
          waive: {check: vacuous, reason: only the times matter here}
        tests:
          - {name: kernel, template: softmax}
          - {name: call, tensors: {x: {grad: true}}, call: x.sin(), expect: {result: torch.sin(x)}}
          - {name: waits, tensors: {x: {}}, call: x * x.max().item(), expect: {result: x * x.max()}}
        """,
    )
    done = project.command("-m", "specrun", "bench", "--rounds=1", "--spec-json=r.json")
    assert done.returncode == 0, done.stdout + done.stderr
    timings = [(case.entry, each) for case in read_report(project.folder / "r.json").cases for each in case.timings]
    found = [(entry, each.direction, each.time.includes_host, each.baseline.includes_host) for entry, each in timings]
    assert found == [
        ("kernel", "forward", False, False),
        ("call", "forward", False, False),
        ("call", "backward", False, False),
        ("waits", "forward", True, False),
    ]


SIDE_STREAMS = """
specrun: 1
tests:
  - name: spin
    matrix:
      way: [own_stream, context, entered, new_each_time, handle]
    setup: |
      @triton.jit
      def spin(x, out, rounds):
          i = tl.arange(0, 128)
          v = tl.load(x + i)
          for _ in range(rounds):
              v = tl.abs(v) * 0.5 + 1
          tl.store(out + i, v)

      side = torch.cuda.Stream()

      def spun(x, out, way):
          own, stream = torch.cuda.current_stream(), torch.cuda.Stream() if way == "new_each_time" else side
          if way == "own_stream":
              return spin[(1,)](x, out, 200_000)
          stream.wait_stream(own)
          if way == "handle":
              return spin.warmup(x, out, 200_000, grid=(1,))[(1, 1, 1)](x, out, 200_000, stream=stream.cuda_stream)
          with stream if way == "entered" else torch.cuda.stream(stream):
              spin[(1,)](x, out, 200_000)
    tensors: {x: {shape: [128]}, out: {shape: [128]}}
    call: spun(x, out, way) and None
    expect: {out: 2}
"""


@needs_gpu
def test_on_a_gpu_work_left_on_a_side_stream_is_timed(project):
    project.write("specs/a.yaml", SIDE_STREAMS)
    done = project.command("-m", "specrun", "bench", "--rounds=1", "--spec-level=basic", "--spec-json=r.json")
    assert done.returncode == 0, done.stdout + done.stderr
    times = {case.name: case.timings[0].time.median for case in read_report(project.folder / "r.json").cases}
    assert len(times) == 5
    # Unseen, the kernel would count for about a hundredth of its time.
    assert all(each > times["spin[own_stream]"] / 4 for each in times.values()), str(times)
