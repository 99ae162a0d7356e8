"""The wait between tries."""

import pytest

from workflow_copilot.backoff import backoff_seconds


@pytest.mark.parametrize(("failures", "expected"), [(0, 2), (1, 4), (4, 32), (5, 60), (10_000, 60)])
def test_the_wait_doubles_up_to_its_limit_and_varies_by_a_quarter(failures, expected):
    waits = {backoff_seconds(failures, first=2, longest=60) for _ in range(50)}
    assert 0.75 * expected <= min(waits) < max(waits) <= 1.25 * expected


def test_the_wait_is_at_least_what_the_other_side_asked_for():
    assert backoff_seconds(0, first=2, longest=60, retry_after=120) == 120
    assert backoff_seconds(0, first=2, longest=60, retry_after=0.1) >= 1.5
