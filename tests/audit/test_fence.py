"""A stray access is reported and never made, whether or not its launch is judged in full."""

import re

import pytest
from projects import COMPILING_TARGETS

KNOWN = """
    specrun_known: 1
    skip: [{entry: skipped, file: wild.py, reason: it waits}]
    xfail: [{entry: expected, file: wild.py, reason: it reaches its base}]
    """
FAR = "at offset 1099511627776"


@pytest.fixture(scope="module", params=["interpreter", *COMPILING_TARGETS])
def target(request):
    return request.param


@pytest.fixture(scope="module")
def result(audit, shared_project, target):
    shared_project.write("known.yaml", KNOWN)
    return audit("wild.py", "--spec-known=known.yaml", target=target)


@pytest.mark.parametrize(
    ("name", "headline", "offset"),
    [
        ("wild[load]", "x: 1 element is read", FAR),
        ("wild[store]", "x: 1 element is written", FAR),
        ("wild[add]", "x: 1 element is written", FAR),
        ("wild[swap]", "x: 1 element is written", FAR),
        ("neighbour_is_spared", "target: 2 elements are written", "at offset 39"),
        ("descriptor_spares_the_next_argument", "x: 16 elements are written", "at offset 16"),
        ("repeated", "out: 1 element is written", FAR),
        ("judged_with_other_floats", "x: 1 element is written", FAR),
        ("too_large", "x: 1 element is written", FAR),
        ("skipped_and_wild", "x: 1 element is written", FAR),
        ("config_that_is_only_timed", "x: 16 elements are read", "at offset 16"),
        ("waits_for_a_stray_flag", "flag: 1 element is read", "at offset 4"),
        ("strays_and_raises", "x: 1 element is written", "at offset 4"),
        ("strays_and_is_interrupted", "x: 1 element is written", "at offset 5"),
        ("difference_of_addresses[1]", "first: 1 element is written", "at offset"),
        ("own_address_opens_no_other_tensor", "x: 1 element is written", "at offset 4"),
    ],
)
def test_a_stray_access_is_reported_and_withheld(result, target, name, headline, offset):
    case = result[f"test_{name}"]
    if case.status == "skipped" and target != "interpreter":
        pytest.skip(case.text)
    if "difference" in name and target != "interpreter":  # in PTX the pointer stems from both, so the nearer is named
        headline = headline.replace("first", "second")
    assert case.headline.startswith(f"{headline} out of bounds") and offset in case.text, case.text
    assert re.search(r"at: +(wild|kernels).py:\d+\n", case.text) and "fails by itself" not in case.text


def test_the_other_tests_run_as_they_would(result):
    assert result.named("xfailed") == ["test_known_to_reach_its_base[expected]"]
    right = [
        "test_known_to_reach_its_base[skipped]",
        "test_table_of_other_memory",
        "test_difference_of_addresses[0]",
        "test_output_is_not_swallowed",
        "test_negative_bit",
        "test_strays_only_in_tritons_interpreter",
        "test_last",
    ]
    assert result.named("passed") == [name for name in right if name not in result.named("skipped")]
    assert result["test_last"].status == "passed"


def test_a_kernel_with_a_known_finding_still_reaches_its_base(result):
    assert result["test_known_to_reach_its_base[expected]"].status == "xfailed"


@pytest.mark.parametrize("target", ["interpreter"], indirect=True)
def test_what_only_the_interpreter_can_follow(result):
    assert not result.named("skipped")
    assert "not checked in increment_through: the whole launch: it makes pointers from integers" in result.output
    assert re.search(r"an access at wild.py:\d+ left source and was withheld", result.output)
    assert result["test_wild_entry_of_a_table"].headline == "address 0x10000000000 is read, and lies in no tensor"


@pytest.mark.parametrize("target", COMPILING_TARGETS)
def test_a_launch_that_the_gpu_could_never_copy_is_an_error_and_is_still_fenced(audit, shared_project, target):
    shared_project.write(
        "beyond.py",
        """
        import pytest, torch
        from wild import store_at_a_float
        from kernels import DEVICE

        @pytest.mark.parametrize("place", [0.0, 2.0**40], ids=["right", "wild"])
        def test_beyond(monkeypatch, place):
            monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**32, 2**32))
            x = torch.empty(2**28 + 1, device=DEVICE)
            store_at_a_float[(1,)](x, torch.tensor([place], device=DEVICE))

        def test_beside_other_tensors(monkeypatch):
            monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**31, 2**34))
            monkeypatch.setattr(torch.cuda, "memory_allocated", lambda *_: 14 * 2**30)
            store_at_a_float[(1,)](torch.empty(2**28 + 1, device=DEVICE), torch.tensor([0.0], device=DEVICE))
        """,
    )
    result = audit("beyond.py", target=target)
    assert "the GPU has 16.0 GiB, of which this process holds 14.0" in result["test_beside_other_tensors"].text
    assert result.status == 1
    text = result["test_beyond[right]"].text
    assert "too large to be checked: its tensors span 1.0 GiB" in text and "the GPU has 4.0 GiB" in text
    assert "from:    beyond.py:" in text
    assert result["test_beyond[wild]"].headline.startswith("x: 1 element is written out of bounds")
