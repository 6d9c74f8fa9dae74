"""Erasure from end to end, on a topic that recallq made and on a platform's own."""

import json
import time

import pytest
from redis import Redis

from tests.support.records import output, produce
from tests.support.servers import wait_until
from tests.support.topics import create_topic
from tests.support.worker import Worker, wait_drained

FAST = 50 * 60  # seconds


def publish(settings, messages, clock_error=0, timestamp=None):
    """Keyed by user, through librdkafka's own partitioner."""
    stamp = timestamp or int((time.time() + clock_error) * 1000)
    records = [{"key": each["user_id"], "value": each, "timestamp": stamp} for each in messages]
    produce(settings, settings.topics.events, records)


def answer(user, term, **fields):
    return {"user_id": user, "term_id": term, "correct": True} | fields


@pytest.mark.parametrize("platforms_own", [False, True], ids=["recallq's topic", "a platform's"])
def test_an_erasure_parts_before_from_after_and_survives_a_rebuild(
    settings, tmp_path, platforms_own
):
    if platforms_own:
        create_topic(settings, settings.topics.events, 12)
    redis = Redis.from_url(settings.redis_url())
    users = ["by event", "by command", "by fast event", "in 2099"]

    def stored():
        exports = [json.loads(output(settings, "export", user)) for user in users]
        return [
            [each["term_id"] for deck in export["decks"] for each in deck["answers"]]
            for export in exports
        ]

    with Worker(settings, tmp_path, model="bkt") as worker:
        ahead = time.time() + FAST
        publish(settings, [answer(user, "fast", answered_at=ahead) for user in users], FAST)
        in_2099 = [answer(user, "2099", answered_at="2099-01-01T00:00:00Z") for user in users]
        publish(settings, in_2099, timestamp=int(time.time()))
        wait_drained(settings, worker)

        publish(settings, [{"type": "erase", "user_id": "by event"}])
        publish(settings, [{"type": "erase", "user_id": "by fast event"}], FAST)
        erasure = {"type": "erase", "user_id": "in 2099", "at": "2099-01-01T00:00:00Z"}
        publish(settings, [erasure], timestamp=int(time.time()))
        output(settings, "erase", "by command")
        assert not redis.exists(f"{settings.namespace}:{{by command}}:queue:default")

        publish(settings, [answer(user, "after", answered_at=time.time()) for user in users])
        wait_drained(settings, worker)
        assert stored() == [["after"]] * len(users)

        keys = sorted(redis.scan_iter(f"{settings.namespace}:*", 10_000))
        redis.delete(*keys)
        wait_until(lambda: worker.metric("recallq_lost_writes_total"))
        wait_drained(settings, worker)
        assert stored() == [["after"]] * len(users)
        assert worker.metric("recallq_dead_letters_total") == 0
