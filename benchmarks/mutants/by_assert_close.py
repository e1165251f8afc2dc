"""What a plain test makes of a case: one run on the same inputs, and `torch.testing.assert_close`."""

from specrun.model.change import Change, Fill, Filling
from specrun.model.outcome import Finding, Kind, Outcome, Verdict


def assert_close(subject):
    """Zeros stand in and around its tensors, as in fresh memory. The reference is the spec's, in float64."""
    import torch

    from specrun.engine import exceptions

    run = subject.run(Change(filling=Filling(guards=Fill.ZERO, poison=Fill.ZERO)))
    if run.error:
        return exceptions.unexpected(subject, run)
    for path, got, want in subject.reference(run).comparable(run).values():
        try:
            torch.testing.assert_close(got, want.to(got).expand_as(got))
        except AssertionError:
            return Outcome(Verdict.FAILED, (Finding(Kind.VALUES, f"{path}: assert_close fails"),))
    return Outcome(Verdict.PASSED)
