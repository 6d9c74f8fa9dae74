"""What is lost for good shows in `status` until an operator acknowledges it."""

import json

from redis import Redis

from tests.support.records import delete_records, output, produce, recallq
from tests.support.servers import wait_until
from tests.support.worker import Worker, wait_drained

GAUGE = "recallq_unacknowledged_losses"


def test_an_empty_redis_and_an_expired_log(settings, tmp_path):
    events, redis = settings.topics.events, Redis.from_url(settings.redis_url())
    answers = [{"user_id": "ana", "term_id": number, "correct": True} for number in range(5)]
    worker = Worker(settings, tmp_path, model="bkt")
    with worker:
        produce(settings, events, [{"value": answer, "partition": 2} for answer in answers])
        wait_drained(settings, worker)
    delete_records(settings, events, {2: 5})
    assert "Redis: ok" in output(settings, "status")

    def assert_reported():
        done = recallq(settings, "status", "--json")
        loss = {"topic": events, "partition": 2, "first_offset": 0, "end_offset": 5}
        assert (done.returncode, json.loads(done.stdout)["losses"]) == (1, [loss])
        assert "--acknowledge-losses" in done.stderr

    redis.delete(*redis.scan_iter(f"{settings.namespace}:*", 10_000))
    assert_reported()
    with worker:
        wait_until(lambda: worker.metric(GAUGE) == 1)
    assert_reported()
    assert "Redis: ok" not in recallq(settings, "status").stdout

    with worker:
        wait_until(lambda: worker.metric(GAUGE) == 1)
    output(settings, "status", "--acknowledge-losses")
    assert json.loads(output(settings, "status", "--json"))["losses"] == []
