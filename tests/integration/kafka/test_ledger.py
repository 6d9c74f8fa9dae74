"""Moments too narrow for the fault suite to hit, staged step by step on real servers."""

import asyncio
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from recallq.errors import OutageError
from recallq.kafka.commits import partition_name
from recallq.kafka.connection import open_reader
from recallq.kafka.group import OutOfRangeError, join_group
from recallq.kafka.lag import open_lag_reader
from recallq.kafka.ledger import Ledger
from recallq.kafka.topics import ensure_topics
from recallq.service.metrics import Metrics
from recallq.store.checkpoints import Checkpoints, Mark, Promise
from recallq.store.connection import connect
from recallq.store.losses import Loss, Losses
from tests.faults.topologies import command
from tests.support.records import delete_records, produce
from tests.support.servers import redis_server
from tests.support.topics import create_topic


@pytest.fixture
async def stage(settings, tmp_path):
    """Five records in one partition, and a Redis of its own."""
    settings = settings.model_copy(update={"partitions": 1})
    await ensure_topics(settings, *settings.topics)
    produce(settings, settings.topics.events, [{"value": b"x"}] * 5)
    with redis_server(tmp_path, ["--enable-debug-command", "local"]) as server:
        async with connect(server.url) as connection:
            yield SimpleNamespace(
                settings=settings,
                server=server,
                checkpoints=Checkpoints(connection, settings.namespace),
                losses=Losses(connection, settings.namespace),
                events=TopicPartition(settings.topics.events, 0),
                metrics=Metrics(),
                resets=[],
            )


async def claim(stage, group):
    async def on_loss():
        stage.resets.append(True)

    while not group.assignment:
        await asyncio.sleep(0.02)
    ledger = Ledger(
        group.assignment, group, stage.checkpoints, stage.losses, stage.metrics, on_loss
    )
    await ledger.load()
    await ledger.claim()
    await ledger.follow_logs()
    return ledger


async def polled_offsets(group):
    while not (chunks := await group.poll(0.2)):
        pass
    return [record.offset for records in chunks.values() for record in records]


async def test_a_new_primary_with_the_last_mark_may_still_lack_later_writes(stage):
    async with join_group(stage.settings) as group:
        ledger = await claim(stage, group)
        assert await polled_offsets(group) == [0, 1, 2, 3, 4]
        ledger.has_new_writes = True
        command(stage.server, "DEBUG", "CHANGE-REPL-ID")  # as a promotion does
        await ledger.checkpoint(interrupted=False)
        assert ledger.promises[stage.events].mark.offset == 0
        assert stage.resets
        assert await polled_offsets(group) == [0, 1, 2, 3, 4]
        await ledger.checkpoint(interrupted=False)
        assert ledger.promises[stage.events].mark.offset == 5


async def test_an_offset_that_an_operator_sets_is_obeyed(stage):
    async with open_reader(stage.settings, group_id=stage.settings.namespace) as tool:
        tool.assign([stage.events])
        await tool.commit({stage.events: OffsetAndMetadata(3, "")})
    async with join_group(stage.settings) as group:
        await claim(stage, group)
        assert await polled_offsets(group) == [3, 4]
    assert not stage.resets


async def test_a_gap_is_seen_even_after_the_groups_commits_have_expired(stage):
    name, tags = partition_name(stage.events), await stage.checkpoints.locate()
    await stage.checkpoints.advance({name: Promise(Mark(0, 0), ())}, {name: Mark(9, 1)}, tags)
    delete_records(stage.settings, stage.events.topic, {0: 4})
    async with join_group(stage.settings) as group:
        ledger = await claim(stage, group)
        with pytest.raises(OutOfRangeError) as missing:
            await polled_offsets(group)
        await ledger.skip_missing(missing.value.offsets)
        assert await polled_offsets(group) == [4]
    assert await stage.losses.unacknowledged() == [Loss(stage.events.topic, 0, 1, 4)]
    assert stage.metrics.registry.get_sample_value("recallq_missed_records_total") == 3


async def test_a_replica_with_no_partition_stands_by(stage):
    async with AsyncExitStack() as stack:
        groups = [await stack.enter_async_context(join_group(stage.settings)) for _ in range(3)]
        while not (idle := [g for g in groups if g.assignment and not g.assignment.partitions]):
            await asyncio.sleep(0.02)
        ledger = await claim(stage, idle[0])
        await ledger.checkpoint(interrupted=False)
        assert await idle[0].poll(0.05) == {}
        command(stage.server, "CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(OutageError, match="maxmemory"):
            await ledger.checkpoint(interrupted=False)


async def test_a_backlog_is_taken_in_order_of_time_across_partitions(stage):
    settings = stage.settings.model_copy(
        update={"namespace": f"{stage.settings.namespace}-b", "partitions": 3}
    )
    create_topic(settings, settings.topics.events, 3)  # it keeps its producers' timestamps
    await ensure_topics(settings, *settings.topics)
    first = int(time.time() * 1000) - 10_000
    records = [{"value": b"x", "partition": n % 3, "timestamp": first + n} for n in range(6000)]
    produce(settings, settings.topics.events, records)
    async with join_group(settings) as group:
        await claim(stage, group)
        batches = []
        while sum(map(len, batches)) < len(records):
            chunks = await group.poll(0.2)
            batches.append([each.timestamp - first for chunk in chunks.values() for each in chunk])
    assert sorted(number for batch in batches for number in batch) == list(range(6000))
    assert max(next(filter(None, batches))) < 2500


async def read_five_and_anchor(stage):
    async with join_group(stage.settings) as group:
        ledger = await claim(stage, group)
        while not (chunks := await group.poll(0.2)):
            pass
        ledger.tracker.note_applied(chunks)
        await ledger.tracker.observe()
        await ledger.checkpoint(interrupted=False)
    (key,) = command(stage.server, "KEYS", "*:checkpoints:*")
    return key, command(stage.server, "HGET", key, partition_name(stage.events)).split()


@pytest.mark.parametrize(
    ("altered", "first_offset", "changes"),
    [
        ([], 5, 0),
        (["epoch"], 5, 0),
        (["topic"], 5, 0),
        (["epoch", "digest"], 0, 1),
        (["topic", "digest"], 0, 1),
    ],
)
async def test_a_mark_from_another_log_counts_only_up_to_a_record_in_both(
    stage, altered, first_offset, changes
):
    key, mark = await read_five_and_anchor(stage)
    for name in altered:
        mark[["topic", "epoch", "anchor", "digest"].index(name) + 3] = "12345"
    command(stage.server, "HSET", key, partition_name(stage.events), " ".join(mark))
    produce(stage.settings, stage.events.topic, [{"value": b"x"}])
    async with open_lag_reader(stage.settings) as reader:
        assert await reader.total(stage.checkpoints) == 6 - first_offset
    async with join_group(stage.settings) as group:
        await claim(stage, group)
        assert await polled_offsets(group) == list(range(first_offset, 6))
    assert stage.metrics.registry.get_sample_value("recallq_log_changes_total") == changes
    assert not stage.resets


@pytest.mark.parametrize(("beats_behind", "first_offset"), [(0, 5), (1, 0)])
async def test_a_mark_that_names_no_log_is_trusted_only_if_it_is_the_last(
    stage, beats_behind, first_offset
):
    key, (beat, offset, layout, *_) = await read_five_and_anchor(stage)
    mark = f"{int(beat) - beats_behind} {offset} {layout}"
    command(stage.server, "HSET", key, partition_name(stage.events), mark)
    produce(stage.settings, stage.events.topic, [{"value": b"x"}])
    async with join_group(stage.settings) as group:
        await claim(stage, group)
        assert await polled_offsets(group) == list(range(first_offset, 6))
