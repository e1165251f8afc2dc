"""`--spec-explore` for hand-written tests: a parametrised test is run on neighbours of its parameters, under the audit.

    parameters.py    a test's parameters as a flat table, and back
    ties.py          what the listed parameter sets say of how parameters belong together
    choices.py       which neighbours to try, and in which order
    runs.py          what a worker is asked, and what it answers
    watching.py      in a worker: what a run launches, and how it ends
    comparisons.py   in a worker: how far apart the values were that a failing test compared
    judging.py       from a failing neighbour to a finding, or to the reason why it is none
    workers.py       the processes that run the tests
    search.py        the loop that shares the workers among the tests
    ruling.py        a finding as its test's verdict, text and record
    summary.py       the lines at the end of the run

`specrun.plugin.neighbours` is the part that builds on pytest.
"""
