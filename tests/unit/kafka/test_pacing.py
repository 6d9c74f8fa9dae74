import random

import pytest

from recallq.kafka.pacing import PERIOD_SECONDS, Pace


def simulate(rate, seconds=20):
    """Records come at random to a broker that answers at once. Returns fetches and delays."""
    rng, pace = random.Random(1), Pace()
    arrivals = sorted((rng.uniform(0, seconds) for _ in range(rate * seconds)), reverse=True)
    now, fetches, delays = 0.0, 0, []
    while arrivals:
        now = max(now + pace.reserve(1, now), arrivals[-1])
        fetches += 1
        while arrivals and arrivals[-1] <= now:
            delays.append(now - arrivals.pop())
            pace.note_records(1, now)
    return fetches, delays


def test_records_that_come_slowly_never_wait():
    _, delays = simulate(rate=30)
    assert max(delays) == 0


@pytest.mark.parametrize("rate", [300, 3000])
def test_records_that_come_quickly_share_fetches_and_wait_a_period_at_most(rate):
    fetches, delays = simulate(rate, seconds=20)
    assert fetches < 1.1 * 20 / PERIOD_SECONDS
    assert max(delays) < 1.001 * PERIOD_SECONDS


def test_pacing_ends_soon_after_a_burst():
    pace = Pace()
    pace.note_records(50_000, now=0.0)
    assert [pace.reserve(1, now=5.0) for _ in range(3)] == [0, 0, 0]


def test_brokers_wait_for_the_same_moment_and_not_for_each_other():
    pace = Pace()
    pace.note_records(1000, now=0.0)
    assert pace.reserve(1, now=0.001) == pace.reserve(2, now=0.005) == 0
    assert pace.reserve(1, now=0.01) == pace.reserve(2, now=0.01) > 0
