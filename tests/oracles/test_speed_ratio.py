"""The gate's statistics, on a simulated clock."""

import itertools
import random

import pytest

from pinproof.checks.speed import ratio


@pytest.fixture
def flagged(monkeypatch):
    def count(slowdown):
        chance = random.Random(1)
        # Noise of 8%, and one run in ten is disturbed.
        noisy = lambda action: action() * chance.lognormvariate(0, 0.08) * chance.choice([1] * 9 + [3])  # noqa: E731
        monkeypatch.setattr(ratio, "seconds_of", noisy)
        return sum(ratio.interleave(lambda: slowdown, lambda: 1, seconds=60).slower for _ in range(20))

    return count


def test_slowdown_of_15_percent_is_flagged(flagged):
    assert flagged(1.15) >= 19


def test_equal_speed_is_not_flagged(flagged):
    assert flagged(1.0) <= 1


def test_interval_is_the_sign_test_s():
    found = ratio.estimate(range(1, 21))
    assert (found.low, found.ratio, found.high) == (6, 10.5, 15)


@pytest.mark.parametrize(("every", "stall"), [(3, 6), (6, 6), (10, 30), (25, 200)])
def test_stalls_that_leave_the_median_alone_are_flagged(monkeypatch, every, stall):
    chance, calls = random.Random(1), itertools.count()
    monkeypatch.setattr(ratio, "seconds_of", lambda action: action() * chance.lognormvariate(0, 0.08))

    found = ratio.interleave(lambda: 1 if next(calls) % every else stall, lambda: 1, seconds=60)

    assert found.slower and found.ratio == pytest.approx(1 + (stall - 1) / every, rel=0.2)


def test_stalls_of_a_busy_machine_leave_equal_speed_clear(monkeypatch):
    chance = random.Random(1)
    busy = lambda action: chance.lognormvariate(0, 0.15) + chance.expovariate(1 / 20) * (chance.random() < 0.05)  # noqa: E731
    monkeypatch.setattr(ratio, "seconds_of", busy)

    found = [ratio.interleave(lambda: 1, lambda: 1, seconds=60) for _ in range(40)]

    assert all(each.decided for each in found) and sum(each.slower for each in found) <= 1


@pytest.mark.parametrize(
    ("median", "low", "high", "slower", "sound"),
    [
        (1.04, 0.99, 1.08, False, True),
        (1.11, 1.03, 1.20, True, False),
        (1.04, 0.95, 1.15, False, False),
        (1.09, 1.00, 1.12, False, False),
    ],
)
def test_interval_across_the_line_is_sound_only_if_it_rules_out_a_real_slowdown(median, low, high, slower, sound):
    found = ratio.Ratio(median, low, high, pairs=300)

    assert (found.decided, found.slower, found.sound) == (False, slower, sound)


@pytest.mark.parametrize(
    ("median", "low", "high", "again"),
    [(1.076, 1.014, 1.093, True), (1.15, 1.1, 1.2, True), (1.0, 0.98, 1.03, False), (1.0, 0.98, 1.6, False)],
)
def test_ratio_at_the_line_is_timed_again_and_unclear_stalls_are_not(median, low, high, again):
    assert ratio.Ratio(median, low, high, pairs=200).needs_new_servers == again
