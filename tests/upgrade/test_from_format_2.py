"""Upgrading a namespace that the released worker has really written, and going back."""

import asyncio
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from redis import Redis, RedisCluster

from recallq.events.writing import encode
from recallq.jobs.rescore import Rescore
from recallq.models.registry import load_model
from recallq.pipeline import Pipeline
from recallq.settings import Settings
from recallq.store.connection import connect
from recallq.store.format import HEADER
from tests.faults.topologies import Cluster, Single, command
from tests.support.events import START, answer, erasure, opening, random_log
from tests.support.records import delete_records, output, produce, recallq
from tests.support.servers import wait_until
from tests.support.worker import Worker, environment, wait_drained

USERS = [f"u{number}" for number in range(12)]
NOW = START + 90_000
PARTITIONS = 3


def history():
    """Answers of every shape, undos, views, exams, erasures, and a deck of over 256 terms."""
    events = random_log(random.Random(0), 2500, USERS, ("defined", "free"))
    events += [answer(f"w{row}", row, row % 3, "u0", "wide") for row in range(300)]
    events += [opening(10, "u1", "only opened"), opening(20, "u2", "defined", exam=3e8)]
    return [*events, erasure(2000, "u3"), erasure(9000, "u4")]


def publish(settings, events):
    records = [{"key": event.user_id, "value": encode(event)} for event in events]
    produce(settings, settings.topics.events, records)


def snapshot(settings, version=None):
    script = Path(__file__).with_name("snapshot.py")
    env = environment(settings) | (version or {})
    printed = subprocess.check_output([sys.executable, script, str(NOW), *USERS], env=env)
    found = json.loads(printed)
    for export in found["exports"].values():
        for deck in export["decks"]:
            deck["cards"].sort(key=lambda card: (card["term_id"], card["direction"]))
    return found


def assert_same(found, expected):
    """Apart from the last digits of what is worked out."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for name in expected:
            assert_same(found[name], expected[name])
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == (pytest.approx(expected, 1e-9) if type(expected) is float else expected)


def write_with_the_release(settings, folder, released):
    """Returns the released worker, stopped, and all that it has stored and learned."""
    terms = [f"t{number}" for number in range(2, 20)]
    definition = {"terms": terms, "directions": ["forward", "reverse"]}
    with Worker(settings, folder, variables=released) as worker:
        produce(settings, settings.topics.sets, [{"key": "defined", "value": definition}])
        publish(settings, history())
        wait_drained(settings, worker)
        wait_until(
            lambda: snapshot(settings, released)["model"]["terms"].keys() >= {"wide", "free"}
        )
    expected = snapshot(settings, released)
    assert expected["model"]["weights"] != load_model("adaptive").weights
    assert sum(len(export["decks"]) for export in expected["exports"].values()) > 20
    return worker, expected


def formats(redis, settings):
    keys = redis.scan_iter(f"{settings.namespace}:{{*}}:deck:*", 1000)
    return {3 if redis.get(key).startswith(HEADER) else 2 for key in keys}


def test_a_rolling_upgrade_and_the_way_back(kafka, namespace, tmp_path, released):
    with Single(tmp_path) as server, Redis.from_url(server.url) as redis:
        settings = Settings(
            kafka=kafka, redis=server.url, namespace=namespace, partitions=PARTITIONS
        )
        old, expected = write_with_the_release(settings, tmp_path, released)
        command(server.nodes[0], "SAVE")
        queues = list(redis.scan_iter(f"{namespace}:{{*}}:queue:*", 1000))

        def is_migrated():
            assert redis.exists(*queues) == len(queues)
            return formats(redis, settings) == {3}

        with old, Worker(settings, tmp_path, wait=False) as new:
            wait_until(is_migrated, timeout=120)
            assert old.wait(0) == 1
            assert "damaged" not in old.output()
            assert_same(snapshot(settings), expected)
            assert new.metric("recallq_duplicates_total") == 0  # Nothing was read again.

            # A replay counts nothing twice, and brings back nothing that was erased.
            publish(settings, [event for event in history() if event.term_id or not event.set_id])
            wait_drained(settings, new)
            assert_same(snapshot(settings), expected)
            publish(settings, [answer("after", 9500, user="u4")])
            wait_drained(settings, new)
            assert new.metric("recallq_dead_letters_total") == 0

        server.nodes[0].kill()
        server.nodes[0].start()  # from the snapshot
        with old:
            wait_until(lambda: redis.exists(f"{namespace}:{{u4}}:queue:s"))
            wait_drained(settings, old)
        exports = snapshot(settings, released)["exports"]
        assert [len(deck["answers"]) for deck in exports["u4"]["decks"]] == [1]
        assert [deck["answers"] for deck in exports["u0"]["decks"]] == [
            deck["answers"] for deck in expected["exports"]["u0"]["decks"]
        ]


async def migrate_one_slice(settings):
    async with connect(settings.redis_url()) as connection:
        pipeline = Pipeline(connection, settings, load_model("adaptive"))
        pipeline.assign(range(PARTITIONS), PARTITIONS)
        await Rescore(pipeline).step()


def test_an_interrupted_upgrade_of_a_cluster_needs_no_kafka_log(
    kafka, namespace, tmp_path, released
):
    with Cluster(tmp_path) as servers, RedisCluster.from_url(servers.url) as redis:
        settings = Settings(
            kafka=kafka, redis=servers.url, namespace=namespace, partitions=PARTITIONS
        )
        _, expected = write_with_the_release(settings, tmp_path, released)
        for row in json.loads(recallq(settings, "status", "--json").stdout)["partitions"]:
            if row["topic"] == settings.topics.events:
                delete_records(settings, row["topic"], {row["partition"]: row["end"]})

        redis.set(f"{namespace}:format", 3)
        asyncio.run(migrate_one_slice(settings))
        assert formats(redis, settings) == {2, 3}
        assert_same(snapshot(settings), expected)

        started = time.time()
        with Worker(settings, tmp_path) as worker:
            wait_until(lambda: "every deck is rescored" in worker.output())
        assert formats(redis, settings) == {3}
        assert_same(snapshot(settings), expected)
        assert json.loads(output(settings, "status", "--json"))["losses"] == []
        assert json.loads(redis.get(f"{namespace}:{{u2}}:status:defined"))["exam_at"] > started
