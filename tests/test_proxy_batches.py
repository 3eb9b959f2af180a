"""Where the proxy ends the prefix that its jobs share."""

import pytest

from pinproof.subjects.jev.judge import _worth_sharing


@pytest.mark.parametrize(
    ("jobs", "shared", "expected"),
    [
        ([8, 8, 7, 10, 9], 150, 145),  # 42 tokens become 67
        ([8, 8, 7, 10, 9], 105, 100),
        ([8, 8, 7, 10, 9], 104, 104),  # the state is never decoded for each job
        ([32, 32], 150, 150),
        ([13], 100, 100),
    ],
)
def test_short_jobs_fill_a_fast_batch_from_what_they_share(jobs, shared, expected):
    assert _worth_sharing([(0,) * (shared + job) for job in jobs], 100, shared) == expected
