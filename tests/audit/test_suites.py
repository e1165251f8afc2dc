"""The audit on hand-written tests: it fails the wrong ones with the cause, and changes nothing for the others."""

import re
from types import SimpleNamespace

import pytest
from projects import COMPILING_TARGETS, RUNNING_TARGETS

READ = r"source: 1 element is read out of bounds, past its end"
BEFORE = READ.replace("past its end", "before its start")
NO_STRIDES = "and the kernel is not given its strides"
WRITTEN = r"target: 1 element is written out of bounds, past its end"
UNWRITTEN = r"source\[63\]: is loaded at kernels.py:\d+ before it is written, and target depends on it"
RACE = r"out\[\d\]: program \S+ stores it at kernels.py:\d+ while program \S+ stores it at .*"
UNDER = r"; under autotune config \(BLOCK={} num_warps=4 num_stages=3\)"
DEPENDS = r"its one element depends on memory that nothing has written"
TAIL = r"out: 16 of 48 elements differ between two configs, all in the tail.*" + UNDER.format(32)
CAUSES = {
    "discarded_load": READ,
    "store_past_a_view": WRITTEN,
    "store_into_the_next_view": WRITTEN,
    "store_past_a_view_of_the_input": WRITTEN,
    "decorator_of_a_library": READ,
    "load_between_rows": r"source: \d elements? \w+ read out of bounds, between its elements",
    "expanded_input": READ,
    "overlapping_windows": READ,
    "restrided_input": r"source: 8 elements are read out of bounds, past its end",
    "tuple": r"pair\[0\]: 1 element is read out of bounds, past its end",
    "reinterpreted": READ,
    "pointer_that_is_no_tensor": READ,
    "negative_stride": BEFORE,
    "pointer_to_the_end_of_its_tensor": BEFORE,
    "table_of_pointers": r"\*sources\[1\]: 1 element is read out of bounds, past its end" + UNDER.format(16),
    "table_that_names_a_target_twice": r"element \[0, 0\] of \*targets\[0\]: program \S+ stores it .* while .*",
    "star_args": READ.replace("source", r"rest\[1\]"),
    "small_view_of_a_large_cache": READ,
    "global_of_a_helper": READ,
    "gradient_of_a_sum": f"source: 39 elements are read out of bounds, past its end; it is expanded, {NO_STRIDES}",
    "columns_as_if_contiguous": f"source: 16 elements .* between its elements; it is not contiguous, {NO_STRIDES}",
    "overlapping_views": r"element \[8\] of source and target: program \(1,0,0\) stores it .* \(0,0,0\) loads it .*",
    "table_of_pointers_beside_millions_of_indices": READ.replace("source", r"\*sources\[0\]"),
    "repeated_index": RACE,
    "repeated_index_among_millions": RACE,
    "stores_that_differ": RACE,
    "unwritten_by_a_kernel": UNWRITTEN,
    "unwritten_among_small_halves": UNWRITTEN.replace("63", "60"),
    "unwritten_from": UNWRITTEN,
    "unwritten_by_torch": UNWRITTEN,
    "unwritten_descriptor": r"source\[15, 0\]: is loaded at .* before it is written, and target depends on it",
    "sum_into_unwritten": f"total: {DEPENDS}",
    "tickets_from_unwritten": f"counter: {DEPENDS}",
    "maximum_into_unwritten": f"highest: {DEPENDS}",
    "config_leaves_the_tail": TAIL,
    "config_sums_less": r"out: its one element differs between two configs" + UNDER.format(64),
    "config_strays": r"x: 16 elements are read out of bounds, past its end" + UNDER.format(32),
    "pruned_config": TAIL,
    "config_clears_its_output": f"total: {DEPENDS}" + UNDER.format(16),
    "backward": READ,
    "other_thread": READ,
    "inference_mode": UNWRITTEN,
    "within_a_handler_of_everything": READ,
    "launch_that_another_test_made": READ,
    "fixture": READ,
    "wrong": READ,
    "barrier": r"x\[\d+\]: in program \(0,0,0\), warp \d stores it .* with no barrier between",
    "race_in_two_gibibytes": RACE.replace(r"\d\]", r"536870911\]", 1),
    "unwritten_in_two_gibibytes": UNWRITTEN,
    "handle": READ,
    "long_trace": r"x: 1024 elements are (read|written) out of bounds, past its end",
    "long_trace_mostly_astray": r"x: 2096128 elements are read out of bounds, past its end",
}


@pytest.fixture(scope="module", params=RUNNING_TARGETS)
def result(request, audit):
    return audit("twins.py", "honest.py", target=request.param)


def test_just_the_wrong_tests_fail_and_with_their_cause(result):
    ran = {name: case for name, case in result.cases.items() if case.status != "skipped"}
    assert len(ran) >= 80, result.output
    mistaken = {}
    for name, case in ran.items():
        cause = CAUSES[name.removeprefix("test_").partition("[")[0]] if "wrong" in name else ""
        if not re.fullmatch(cause, case.headline) or "fails by itself" in case.text:
            mistaken[name] = case.text or case.status
    assert mistaken == {}


def test_a_failure_shows_the_launch_and_how_to_repeat_it(result):
    text = result["test_store_past_a_view[wrong]"].text
    assert "launch:  copy[(1,)](source: float32[64], target: float32[40], loaded=64, stored=41)" in text
    assert re.search(r"at: +kernels.py:\d+\n.*from: +twins.py:\d+\n.*target is a view", text, re.DOTALL)
    assert text.endswith("pytest 'twins.py::test_store_past_a_view[wrong]' --spec-audit")
    assert re.search(r"source is allocated at twins.py:\d+", result["test_unwritten_by_torch[wrong]"].text)


def test_an_expanded_tensor_is_shown_as_it_was_passed(result):
    text = result["test_gradient_of_a_sum[wrong]"].text
    assert "the tensor has shape [5, 8] and strides [0, 0]" in text and "its 40 elements share 1 value" in text
    assert re.search(r"call \.contiguous\(\) on source before the launch at twins.py:\d+", text)
    assert "mask" not in text.partition("launch:")[2]


@pytest.mark.parametrize(
    "line",
    [
        r"  copy_pair \(kernels.py:\d+\): 2 launches, 1 with a finding",
        r"specrun: not checked in increment: the whole launch: too large; .* (1 GiB|the GPU's free memory)",
        r"specrun: not checked in scatter: the whole launch: it has been made with 8 other sets of values before",
        r"specrun: not checked in accumulate: loads of unwritten memory: the kernel has a pre-run hook.*",
        r"specrun: not checked in block_maxima: whether autotune configs agree: parts holds partial results.*",
        r"specrun: in copy \S+, source\[50\]: is loaded at .*, though no result depends on it here",
    ],
)
def test_the_summary_lists_the_kernels_and_what_was_not_checked(result, line):
    assert re.search(f"^{line}$", result.output, re.MULTILINE), result.output


@pytest.mark.parametrize("target", COMPILING_TARGETS)
def test_a_fault_that_no_fence_stops_is_blamed_on_its_launch(audit, shared_project, target):
    shared_project.write(
        "faulting.py",
        """
        import kernels, torch
        def test_faults():
            kernels.increment_through[(1,)](torch.tensor([2**45], device=kernels.DEVICE))
        """,
    )
    case = audit("faulting.py", target=target)["test_faults"]
    assert case.headline.startswith("device fault: CUDA error: an illegal memory access")
    assert "increment_through[" in case.text


@pytest.mark.parametrize(("x", "is_bare"), [(2**40, True), (0, False), (object(), False)])
def test_a_compiled_kernel_that_is_given_an_address_is_not_replayed(x, is_bare):
    from specrun.backends.launch import Launch
    from specrun.backends.triton.replaying import has_bare_addresses

    compiled = SimpleNamespace(asm={}, src=SimpleNamespace(signature={"x": "*fp32", "n": "i64", "B": "constexpr"}))
    assert has_bare_addresses(Launch(compiled, (1, 1, 1), (x, 2**40, 32), {})) == is_bare
