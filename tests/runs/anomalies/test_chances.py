import pytest

from workflow_copilot.runs.anomalies.chances import Moments, chance_of_count


def test_counts_of_values_that_are_independent_and_of_values_that_are_all_alike() -> None:
    assert chance_of_count(9, 10, 0.5, 1e-6) == pytest.approx(11 / 1024, rel=0.01)
    assert chance_of_count(10, 10, 0.2, 1) == pytest.approx(0.2, rel=0.05)


def test_the_tail_is_that_of_students_t() -> None:
    moments = Moments()
    for value in [-1, 1] * 5 + [0]:
        moments.add(value, 100)

    # With ten degrees of freedom, one value in a thousand is beyond 4.144.
    assert moments.chance_of(4.144 * (12 / 11) ** 0.5, 0) == pytest.approx(0.001, rel=0.1)


def test_a_number_that_only_one_run_has_had_has_a_wide_tail() -> None:
    moments = Moments()
    moments.add(3, 100)

    assert 0.01 < moments.chance_of(5, 0.1) < 0.5
