"""The same hundred answers, in every format, give the same state through real Kafka."""

import ast
import asyncio
import hashlib
import json
import random
import re
import subprocess
import sys
import time
import uuid
from collections import Counter
from datetime import UTC, datetime

import pytest
from aiokafka import AIOKafkaProducer
from click.testing import CliRunner
from confluent_kafka import Producer
from confluent_kafka.serialization import MessageField

from recallq.cli.main import main
from recallq.client.inspection import inspect
from recallq.events.mapping_file import PRESETS
from recallq.kafka.topics import ensure_topics
from recallq.settings import Settings
from tests.support import formats
from tests.support import records as raw
from tests.support.docs import code_blocks
from tests.support.schema_registry import schema_registry
from tests.support.schemas import SCHEMAS
from tests.support.servers import wait_until
from tests.support.worker import Worker, environment, wait_drained

ACTOR = {"mbox": "mailto:ana@example.com"}
USER = hashlib.sha1(ACTOR["mbox"].encode()).hexdigest()
PLATFORM = str(SCHEMAS / "mappings/platform.toml")


def answers(set_id, graded=False):
    """Anki and FSRS logs can hold only graded flashcards, which xAPI and Duolingo's cannot."""
    rng = random.Random(6)
    for number in range(100):
        at = datetime.fromtimestamp(1_767_348_000 + number * 4001, UTC)
        grade = rng.randint(1, 4)
        yield {
            "event_id": f"e{number}",
            "user_id": USER,
            "set_id": set_id,
            "term_id": str(rng.randrange(12)),
            "answered_at": at.isoformat(),
            **(
                {"grade": grade, "question_type": "flashcard"} if graded else {"correct": grade > 1}
            ),
        }


def new_settings(kafka, redis_url):
    namespace = f"test-{uuid.uuid4().hex[:12]}"
    return Settings(kafka=kafka, redis=redis_url, namespace=namespace, model="ebisu", partitions=2)


def produce(settings, records):
    """Publishes (value, headers) pairs as a platform's own producer would."""

    async def run():
        topic = settings.topics.events
        await ensure_topics(settings, topic)
        async with AIOKafkaProducer(bootstrap_servers=settings.kafka) as producer:
            sent = [await producer.send(topic, _bytes(v), headers=h) for v, h in records]
            await asyncio.gather(*sent)

    asyncio.run(run())


def _bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def send(settings, folder, content, *flags):
    (folder / "log").write_bytes(content)
    arguments = ["send", str(folder / "log"), *flags]
    return CliRunner().invoke(main, arguments, env=environment(settings))


def decks(settings, worker):
    async def export():
        async with inspect(settings) as inspector:
            return await inspector.export(USER, time.time())

    wait_drained(settings, worker)
    return {deck["set_id"]: deck for deck in asyncio.run(export())["decks"]}


def state(deck, *ignored):
    ignored = ("set_id", *ignored)
    events = [{k: v for k, v in event.items() if k not in ignored} for event in deck["answers"]]
    assert len(events) == 100
    return events, deck["other_events"], deck["cards"]


@pytest.fixture(scope="module")
def unmapped(kafka, redis_url, tmp_path_factory):
    """Settings, a worker and a registry, with the answers applied as native JSON."""
    settings, folder = new_settings(kafka, redis_url), tmp_path_factory.mktemp("formats")
    with (
        schema_registry() as registry,
        Worker(settings, folder, schema_registry=registry.url) as worker,
    ):
        native = [*answers("native"), *answers("native-graded", graded=True)]
        produce(settings, [(answer, []) for answer in native])
        yield settings, worker, registry


FILES = {
    "csv": (formats.table, []),
    "tsv": (lambda rows: formats.table(rows, "\t"), []),
    "jsonl": (formats.json_lines, []),
    "parquet": (formats.parquet, []),
    "csv.gz": (formats.gzipped(formats.table), []),
    "jsonl.gz": (formats.gzipped(formats.json_lines), []),
    "parquet.gz": (formats.gzipped(formats.parquet), []),
    "mapped": (lambda rows: formats.json_lines(map(formats.platform, rows)), [PLATFORM]),
    "xapi": (lambda rows: formats.json_lines(formats.statement(r, ACTOR) for r in rows), ["xapi"]),
    "duolingo": (lambda rows: formats.table([*map(formats.trace, rows)]), ["duolingo"]),
    "anki": (formats.reviews("id", "cid", "ease"), ["anki"]),
    "fsrs": (formats.reviews("review_time", "card_id", "review_rating"), ["fsrs"]),
}


@pytest.mark.parametrize("name", FILES)
def test_files(unmapped, tmp_path, name):
    settings, worker, _ = unmapped
    write, mapping = FILES[name]
    graded = name in ("anki", "fsrs")
    flags = ["--mapping", *mapping] if mapping else []
    flags += ["--user", USER, "--set", name] if graded else []
    result = send(settings, tmp_path, write([*answers(name, graded)]), *flags)
    assert result.output == "Sent 100 events.\n"
    found = decks(settings, worker)
    ignored = ["event_id"] if graded or name == "duolingo" else []  # these logs have no ids
    reference = found["native-graded" if graded else "native"]
    assert state(found[name], *ignored) == state(reference, *ignored)


def test_standard_input(unmapped):
    settings, worker, _ = unmapped
    command = [sys.executable, "-m", "recallq", "send", "-"]
    content = formats.parquet([*answers("piped")])
    subprocess.run(command, input=content, env=environment(settings), check=True)
    found = decks(settings, worker)
    assert state(found["piped"]) == state(found["native"])


def test_registry_frames_wait_out_an_outage(unmapped):
    settings, worker, registry = unmapped
    avro = registry.avro((SCHEMAS / "event.avsc").read_text())
    framed_json = registry.json((SCHEMAS / "event.schema.json").read_text())
    values = [avro(formats.timestamped(answer)) for answer in answers("avro")]
    values += [*map(framed_json, answers("json-schema")), b"\0\0\0\0\x63{}"]
    registry.failure, registry.requests = (503, {}), 0
    produce(settings, [(value, []) for value in values])
    wait_until(lambda: registry.requests >= 2)
    registry.failure = None
    found = decks(settings, worker)
    assert state(found["avro"]) == state(found["json-schema"]) == state(found["native"])
    assert worker.metric("recallq_dead_letters_total", reason="unknown_schema") == 1
    assert worker.metric("recallq_dead_letters_total") == 1


def test_sending_twice_counts_once_even_with_future_and_bad_rows(unmapped, tmp_path):
    settings, worker, _ = unmapped
    answer = {"user_id": USER, "set_id": "twice", "term_id": "a", "correct": True}
    rows = [
        {"set_id": "twice", "terms": ["a", "b"]},
        {**answer, "answered_at": "2150-01-01T00:00:00Z"},
        {**answer, "answered_at": "soon"},
        {**answer, "answered_at": "2150-01-02T00:00:00Z"},
        {**answer, "event_id": "undated"},
    ]
    runs = []
    for _ in range(2):
        result = send(settings, tmp_path, formats.json_lines(rows))
        assert result.exit_code == 1
        assert "line 3: answered_at" in result.stderr
        deck = decks(settings, worker)["twice"]
        runs.append(
            (
                deck["answers"],
                [card["answers"] for card in deck["cards"]],
                list(deck["set"]["terms"]),
            )
        )
    assert runs[0] == runs[1]
    assert (len(runs[0][0]), runs[0][2]) == (3, ["a", "b"])


TOPICS = {
    "platform": (lambda answer: (formats.platform(answer), []), {"event": "page.viewed"}),
    "cloudevents-structured": (lambda answer: (formats.cloudevent(answer), []), None),
    "cloudevents-binary": (formats.binary_cloudevent, None),
    "xapi": (lambda answer: (formats.statement(answer, ACTOR), []), {"verb": {"id": "a/viewed"}}),
}


@pytest.mark.parametrize("name", TOPICS)
def test_mapped_topics(kafka, redis_url, tmp_path, name):
    settings = new_settings(kafka, redis_url)
    write, other = TOPICS[name]
    produce(settings, [*map(write, answers(name)), *([(other, [])] if other else [])])
    assert send(settings, tmp_path, formats.json_lines(answers("native"))).exit_code == 0
    with Worker(settings, tmp_path, mapping=PLATFORM if name == "platform" else name) as worker:
        found = decks(settings, worker)
        assert worker.metric("recallq_events_skipped_total") == bool(other)
        assert worker.metric("recallq_dead_letters_total") == 0
    assert state(found[name], "event_source") == state(found["native"])


def test_a_topic_that_is_read_again_with_sources_counts_each_cloudevent_once(
    kafka, redis_url, tmp_path
):
    settings = new_settings(kafka, redis_url)
    web = [formats.cloudevent(answer) for answer in answers("s")]
    ios = {**web[0], "source": "/ios", "time": "2026-02-01T00:00:00Z"}
    records = [(event, []) for event in [*web, ios]]
    preset = PRESETS["cloudevents-structured"].read_text()
    sourceless = tmp_path / "sourceless.toml"
    sourceless.write_text(re.sub(r"(?m)^event_source = .*", "", preset))
    produce(settings, records)
    with Worker(settings, tmp_path, mapping=str(sourceless)) as worker:
        assert len(decks(settings, worker)["s"]["answers"]) == 100

    with Worker(settings, tmp_path, mapping="cloudevents-structured") as worker:

        def count_after(more):
            produce(settings, more)
            return sum(card["answers"] for card in decks(settings, worker)["s"]["cards"])

        assert count_after(records[:50]) == 100
        assert count_after(records) == 101
        undo = {"type": "undo", "user_id": USER, "set_id": "s", "target": "e0"}
        undo["term_id"] = ios["data"]["term_id"]
        assert count_after([({**ios, "id": "u", "data": undo}, [])]) == 100
        assert count_after([({"id": "v", "source": "/admin", "data": undo}, [])]) == 99


def test_a_framed_tombstone_deletes_its_set(unmapped):
    settings, worker, registry = unmapped
    key = registry.avro('"string"', part=MessageField.KEY)("framed")
    definition = registry.json((SCHEMAS / "set.schema.json").read_text())({"terms": ["a"]})
    produce(settings, [(next(answers("framed")), [])])
    raw.produce(settings, settings.topics.sets, [{"key": key, "value": definition}])
    assert list(decks(settings, worker)["framed"]["set"]["terms"]) == ["a"]
    raw.produce(settings, settings.topics.sets, [{"key": key, "value": None}])
    assert decks(settings, worker)["framed"]["set"] is None


def test_the_documented_producer_partitions_as_recallq_does(kafka, redis_url, tmp_path):
    settings = new_settings(kafka, redis_url)
    users = [f"learner-{number}" for number in range(200)]
    rows = [{**next(answers("s")), "user_id": user} for user in users]
    assert send(settings, tmp_path, formats.json_lines(rows)).exit_code == 0

    examples = "".join(code_blocks("formats.md", "python"))
    (config,) = map(ast.literal_eval, re.findall(r"Producer\((\{.*?\})\)", examples, re.DOTALL))
    producer = Producer({**config, "bootstrap.servers": kafka})
    for user in users:
        producer.produce(settings.topics.events, b"{}", key=user)
    assert producer.flush(60) == 0

    messages = raw.read_topic(settings, settings.topics.events)
    placements = Counter((message.key(), message.partition()) for message in messages)
    assert list(placements.values()) == [2] * len(users)
    assert len({partition for _, partition in placements}) == settings.partitions
