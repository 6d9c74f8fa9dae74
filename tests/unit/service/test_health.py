"""A replica that does no work must not look healthy."""

import aiohttp
import pytest
from aiokafka import TopicPartition

from recallq.dev.process import HOST, free_port
from recallq.errors import OutageError, RecallqError
from recallq.kafka.activity import Activity
from recallq.service.health import STUCK_SECONDS, serve_health
from recallq.service.metrics import Metrics
from recallq.service.watch import STALLED_ROUNDS, Stalls


async def test_health_follows_the_loop_and_readiness_the_dependencies(monkeypatch):
    address, metrics = f"{HOST}:{free_port()}", Metrics()
    activity = Activity()
    async with serve_health(address, activity, metrics), aiohttp.ClientSession() as session:

        async def statuses():
            activity.note_progress()
            paths = ("healthz", "readyz")
            return [(await session.head(f"http://{address}/{path}")).status for path in paths]

        assert await statuses() == [200, 503]
        activity.has_assignment = True
        assert await statuses() == [200, 200]
        activity.report_outage("refresh", "redis", OutageError("Redis: away"))
        assert await statuses() == [200, 503]
        activity.report_recovery("refresh")
        assert await statuses() == [200, 200]
        monkeypatch.setattr(activity, "seconds_since_progress", lambda: STUCK_SECONDS + 1)
        assert await statuses() == [503, 503]


def test_a_partition_that_waits_at_one_offset_is_a_stall():
    stalls, partition = Stalls(), TopicPartition("events", 3)
    for offset in range(2 * STALLED_ROUNDS):
        stalls.check({partition: offset})
    stalls.check({})
    for _ in range(STALLED_ROUNDS - 1):
        stalls.check({partition: 7})
    with pytest.raises(RecallqError, match="offset 7 of events partition 3"):
        stalls.check({partition: 7})
