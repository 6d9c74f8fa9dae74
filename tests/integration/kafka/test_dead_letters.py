"""Bad input goes to the dead-letter topic, and can be listed and replayed."""

import json
import random
import time

from redis import Redis

from recallq.client.inspection import inspect
from recallq.store.keys import Keys
from tests.support.records import output, produce, read_topic
from tests.support.topics import create_topic, set_config
from tests.support.worker import Worker, drained


def answer(**fields):
    return {"user_id": "ana", "term_id": "t", "correct": True} | fields


# The value, and a word of the error.
BAD = [
    (b'{"user_id": "ana", ', "JSON"),
    (b"\xff\xfe\x00", "JSON"),
    (b"[" * 50_000, "JSON"),
    (None, "value"),
    (answer(correct="perhaps"), "correct"),
    (answer(user_id=["ana"]), "user_id"),
    (answer(correct=None, score=float("nan")), "score"),
    (answer(answered_at=-1e30), "answered_at"),
    (answer(answered_at="2026-01-02T10:00:00"), "answered_at"),
    (answer(term_id="x" * 257), "term_id"),
    (answer(padding="x" * 70_000), "limit"),
    (answer(padding="x" * 1_500_000), "limit"),
]
ODD_USERS = ["a", "a}", "a}:queue:{b", "{a}", "a%7D", "a b:c", "学生", "\x1b[2J"]


async def answer_counts(settings, *users):
    async with inspect(settings) as inspector:
        exports = [await inspector.export(user, time.time()) for user in users]
    return [sum(len(deck["answers"]) for deck in export["decks"]) for export in exports]


async def test_bad_records_are_dead_lettered_and_their_neighbours_applied(settings, tmp_path):
    events, rng = settings.topics.events, random.Random(3)
    records = []
    for number, (value, _) in enumerate(BAD):
        records.append({"value": value, "key": b"k", "headers": [("trace", b"%d" % number)]})
        records.append({"value": answer(event_id=number)})
    records += [{"value": answer(user_id=user)} for user in ODD_USERS]
    noise = [rng.randbytes(rng.randrange(200)) for _ in range(300)]
    records += [{"value": value, "headers": [("recallq-origin", value)]} for value in noise]
    records.append({})  # no key and no value
    with Worker(settings, tmp_path) as worker:
        produce(settings, events, [record | {"partition": 0} for record in records])
        produce(settings, settings.topics.sets, [{"key": "s", "value": {"terms": 5}}])
        await drained(settings, worker)
        total = len(BAD) + len(noise) + 2
        assert worker.metric("recallq_dead_letters_total") == total
        assert worker.metric("recallq_dead_letters_total", reason="too_large") >= 2

    assert await answer_counts(settings, "ana", *ODD_USERS) == [len(BAD)] + [1] * len(ODD_USERS)
    with Redis.from_url(settings.redis_url()) as redis:
        keys = Keys(settings.namespace)
        assert all(redis.zcard(keys.queue(user, "default")) == 1 for user in ODD_USERS)

    originals = read_topic(settings, events)
    letters = [
        each for each in read_topic(settings, settings.topics.dead_letters) if each.key() == b"k"
    ]
    for number, (letter, (_, word)) in enumerate(zip(letters, BAD, strict=True)):
        original, headers = originals[2 * number], dict(letter.headers())
        assert letter.value() == (original.value() and original.value()[:900_000])
        assert ("recallq-truncated" in headers) == (letter.value() != original.value())
        assert headers["trace"] == b"%d" % number
        assert word in headers["recallq-error"].decode()
        position = f"{events}:0:{2 * number}:{original.timestamp()[1]}"
        assert headers["recallq-origin"].decode() == position

    summary = json.loads(output(settings, "dead-letters", "list", "--json"))
    assert summary["total"] == sum(summary["reasons"].values()) == total
    assert summary["reasons"]["ambiguous_time"] == 1
    assert f"{total}  in all" in output(settings, "dead-letters", "list")
    (line,) = output(
        settings, "dead-letters", "list", "--each", "--reason=ambiguous_time"
    ).splitlines()
    assert json.loads(json.loads(line)["value"]) == BAD[8][0]


async def test_replay_is_safe_to_repeat_and_cannot_undo_an_erasure(settings, tmp_path):
    """The times name no zone and lie ahead, so each answer takes its record's timestamp."""
    events, sets, sent_at = settings.topics.events, settings.topics.sets, time.time() - 60
    ahead = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(time.time() + 86400))
    records = [
        {"key": user, "value": answer(user_id=user, answered_at=ahead)} for user in ("ana", "ben")
    ]
    records.append({"value": b"never valid"})
    create_topic(settings, events, settings.partitions)  # this one keeps producers' timestamps
    with Worker(settings, tmp_path) as worker:
        produce(settings, events, [each | {"timestamp": int(sent_at * 1000)} for each in records])
        produce(settings, events, [{"key": "ben", "value": {"type": "erase", "user_id": "ben"}}])
        produce(settings, sets, [{"key": "s", "value": {"terms": terms}} for terms in (5, ["a"])])
        await drained(settings, worker)
    assert await answer_counts(settings, "ana", "ben") == [0, 0]

    with Worker(settings, tmp_path, timezone="UTC") as worker:
        for _ in range(2):
            report = output(settings, "dead-letters", "replay").splitlines()
            assert report == ["Replayed 3", "Left out 1: the set has been sent again since"]
            await drained(settings, worker)
            assert await answer_counts(settings, "ana", "ben") == [1, 0]
        assert worker.metric("recallq_dead_letters_total") == 2
    async with inspect(settings) as inspector:
        (deck,) = (await inspector.export("ana", time.time()))["decks"]
    assert not deck["other_events"]
    assert abs(deck["answers"][0]["answered_at"].timestamp() - sent_at) < 0.002
    assert json.loads(output(settings, "dead-letters", "list", "--json"))["total"] == 4


async def test_a_letter_is_cut_to_fit_a_topic_with_a_low_limit(settings, tmp_path):
    topic = settings.topics.dead_letters
    value = random.Random(4).randbytes(100_000)
    with Worker(settings, tmp_path) as worker:
        set_config(settings, topic, "max.message.bytes", "20000")
        produce(settings, settings.topics.events, [{"value": value}])
        await drained(settings, worker)
    (letter,) = read_topic(settings, topic)
    assert value.startswith(letter.value())
    assert len(letter.value()) > 1000
    assert dict(letter.headers())["recallq-truncated"] == b"100000"
