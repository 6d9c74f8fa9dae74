"""A real worker between real Kafka and real Redis."""

import asyncio
import json
import random
import time
from functools import cache
from itertools import pairwise

import ebisu
from redis import Redis

from recallq.client.inspection import inspect
from recallq.events.writing import encode
from recallq.kafka.topics import ensure_topics
from recallq.policy.rests import HELD_FOR
from recallq.store.keys import Keys
from tests.support.events import START, erasure, random_log
from tests.support.records import output, produce
from tests.support.servers import wait_until
from tests.support.worker import Worker, drained, wait_drained

USERS = ("ana", "ben", "cy", "dee")
HALFLIFE = 8.0  # seconds


async def exports(settings):
    async with inspect(settings) as inspector:
        found = [await inspector.export(user, START + 6000) for user in USERS]
    for deck in (deck for export in found for deck in export["decks"]):
        deck["cards"].sort(key=lambda card: (card["term_id"], card["direction"]))
    return found


async def test_order_duplicates_and_partitions_do_not_change_the_state(settings, tmp_path):
    rng = random.Random(2)
    log = [*random_log(rng, 3000, USERS, ("s", "t")), erasure(2000, "dee")]
    log.sort(key=lambda event: event.at)
    in_order = [{"key": event.user_id, "value": encode(event)} for event in log]
    mixed = [record | {"partition": rng.randrange(12)} for record in in_order * 2]
    rng.shuffle(mixed)
    other = settings.model_copy(update={"namespace": f"{settings.namespace}-mixed"})

    with (
        Worker(settings, tmp_path, wait=False, learn=False) as first,
        Worker(other, tmp_path, learn=False) as second,
    ):
        await ensure_topics(settings, *settings.topics)
        produce(settings, settings.topics.events, in_order)
        produce(other, other.topics.events, mixed)
        await drained(settings, first)
        await drained(other, second)
        assert second.metric("recallq_duplicates_total") >= len(log)
        assert second.metric("recallq_late_answers_total") > 0

    expected = await exports(settings)
    assert sum(len(deck["answers"]) for each in expected for deck in each["decks"]) > 2000
    assert await exports(other) == expected


def test_queues_reorder_by_themselves_and_agree_with_ebisu(settings, tmp_path):
    """Old, well-known cards decay slowly, so fresh ones overtake them with no new event."""
    model = tmp_path / "fast.json"
    model.write_text(json.dumps({"model": "ebisu", "halflife_hours": HALFLIFE / 3600}))
    with Worker(settings, tmp_path, model=model, queue_size=3) as worker:
        now = round(time.time(), 3)
        times = {f"old{n}": [now - 900, now - 600, now - 300, now - 120 - n] for n in range(3)}
        times |= {f"new{n}": [now - 0.1 * (n + 1)] for n in range(3)}
        just_asked = {f"held{n}": [now] for n in range(HELD_FOR)}
        answers = [
            {"user_id": "ana", "term_id": term, "correct": True, "answered_at": at}
            for term, history in (times | just_asked).items()
            for at in history
        ]
        produce(settings, settings.topics.events, [{"value": a, "partition": 0} for a in answers])
        wait_drained(settings, worker)

        queues = []
        with Redis.from_url(settings.redis_url()) as redis:

            def has_reordered():
                queue, scored_at, due_at = read_deck(redis, Keys(settings.namespace))
                assert error(queue, times, scored_at) < 0.001
                assert error(queue, times, max(scored_at, due_at)) <= 0.02
                queues.append(queue)
                return all(term.startswith("new") for term in queue)

            wait_until(has_reordered)
        assert any(term.startswith("old") for term in queues[0])
        refreshes = worker.metric("recallq_refresh_lateness_seconds_count")
        assert worker.metric("recallq_refresh_lateness_seconds_bucket", le="1.0") > refreshes / 2


def read_deck(redis, keys):
    """The queue, when it was scored and when it will be again, all as of one instant."""
    transaction = redis.pipeline()
    transaction.zrange(keys.queue("ana", "default"), 0, -1, withscores=True)
    transaction.get(keys.status("ana", "default"))
    transaction.zrange(keys.schedule(0), 0, 0, withscores=True)
    found, status, [(_, due_at)] = transaction.execute()
    queue = {member.decode().removeprefix("forward:"): score for member, score in found}
    return queue, json.loads(status)["scored_at"] / 1000, due_at / 1000


def error(queue, times, at):
    """How far the queue is, at `at`, from what the ebisu package predicts."""
    recall = {
        term: ebisu.predictRecall(belief(tuple(history)), at - history[-1], exact=True)
        for term, history in times.items()
    }
    outside = [max(queue.values()) - recall[term] for term in recall.keys() - queue]
    return max(outside + [abs(score - recall[term]) for term, score in queue.items()])


@cache
def belief(times):
    """A first answer is taken at the prior's half-life."""
    model = ebisu.defaultModel(HALFLIFE, 3.0)
    for gap in [HALFLIFE] + [later - earlier for earlier, later in pairwise(times)]:
        model = ebisu.updateRecall(model, 1, 1, gap)
    return model


def test_status_metrics_and_logs(settings, tmp_path):
    assert json.loads(output(settings, "status", "--json"))["partitions"] == []
    asyncio.run(ensure_topics(settings, *settings.topics))
    answers = [
        {"user_id": "secret-learner", "term_id": f"t{n % 5}", "correct": n % 2 == 0, "event_id": n}
        for n in range(40)
    ]
    produce(settings, settings.topics.events, [{"value": a, "partition": 3} for a in answers])
    status = json.loads(output(settings, "status", "--json"))
    assert status["lag"] == 40
    assert [row["partition"] for row in status["partitions"] if row["lag"]] == [3]

    folder = tmp_path / "worker"
    with Worker(settings, folder, log_level="debug") as worker:
        wait_drained(settings, worker)
        assert worker.get("/healthz")[0] == 200
        for name in ("events_applied_total", "predictions_total", "answer_to_queue_seconds_count"):
            assert worker.metric(f"recallq_{name}") == 40
        assert worker.metric("recallq_observed_recall_total") == 20
        assert worker.metric("recallq_log_loss_total") > 0
        assert "secret-learner" not in worker.get("/metrics")[1]
    assert worker.wait() == 0
    assert worker.logs()[-1]["event"] == "stopped"
    assert "secret-learner" not in worker.output()
    assert list(folder.iterdir()) == [worker.log]
    assert "Lag: 0" in output(settings, "status")
