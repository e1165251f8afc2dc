"""What the summary leaves out, it can be asked for."""


def test_a_long_list_of_what_was_not_checked_is_whole_on_request(project):
    conftest = """
        import pytest
        from specrun.model.notes import NotChecked
        from specrun.model.outcome import Outcome, Verdict
        from specrun.plugin.summary import digest

        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(call):
            report = yield
            if call.when == "call":
                gaps = tuple(NotChecked("unsupported", f"gap {number}") for number in range(10))
                report.specrun = digest(Outcome(Verdict.PASSED, unchecked=gaps), report)
            return report
        """
    project.write("conftest.py", conftest)
    project.write("test_one.py", "def test_one(): pass")
    short, whole = project.pytest().output, project.pytest("-v").output
    assert short.count("not checked in 1 case") == 8 and "not checked: 2 more; -v lists them all" in short
    assert whole.count("not checked in 1 case") == 10 and "2 more" not in whole
