"""What a batch holds, and how much is held beside it."""

import asyncio
import os
from contextlib import asynccontextmanager, closing

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition

from recallq.kafka.batching import MAX_BYTES, MAX_RECORDS, Batcher
from recallq.kafka.connection import open_reader
from recallq.kafka.fetching import BUFFER_BYTES, Fetcher
from tests.support.records import produce
from tests.support.topics import create_topic

START = 1_780_000_000_000


@asynccontextmanager
async def fetching(settings, partition_count):
    partitions = [TopicPartition(settings.topics.events, n) for n in range(partition_count)]
    async with open_reader(settings) as reader:
        reader.assign(partitions)
        with closing(Fetcher(reader, partitions)) as fetcher:
            fetcher.seek(dict.fromkeys(partitions, 0))
            yield fetcher


async def next_batch(fetcher, batcher):
    while not (chunks := batcher.take(fetcher)):
        await fetcher.wait(30)
    fetcher.start_fetches()
    return [record for records in chunks.values() for record in records]


@asynccontextmanager
async def backlog(settings, records):
    """`records` are partitions and timestamps. Yields a function that takes the next batch."""
    topic = settings.topics.events
    create_topic(settings, topic, 3)  # it keeps its producers' timestamps
    async with AIOKafkaProducer(bootstrap_servers=settings.kafka) as producer:
        for partition, timestamp in records:
            await producer.send(topic, b"", partition=partition, timestamp_ms=timestamp)
    batcher = Batcher()
    async with fetching(settings, 3) as fetcher:
        yield lambda: next_batch(fetcher, batcher)


async def test_a_backlog_comes_in_order_of_time_and_whole(settings):
    records = [
        ([0, 0, 0, 1, 1, 2][number % 6], START + number) for number in range(3 * MAX_RECORDS)
    ]
    async with backlog(settings, records) as take:
        taken = await take()
        assert max(record.timestamp for record in taken) < START + len(taken) + 400
        while len(taken) < len(records):
            taken += await take()
    assert sorted(record.timestamp for record in taken) == [timestamp for _, timestamp in records]


async def test_batches_start_small_and_grow(settings):
    async with backlog(settings, [(0, START)] * 3 * MAX_RECORDS) as take:
        sizes = [len(await take()) for _ in range(10)]
    assert sizes[0] <= 500 < max(sizes) / 1.5


async def test_old_timestamps_on_one_partition_do_not_starve_another(settings):
    old = [(0, START + number) for number in range(3 * MAX_RECORDS)]
    async with backlog(settings, old + [(1, START + 10**9)] * 500) as take:
        for _ in range(2):
            assert {record.partition for record in await take()} == {0, 1}


BULK = b"x" * 60_000  # compresses to almost nothing


@pytest.mark.parametrize(
    "large",
    [{"value": BULK}, {"key": BULK}, {"headers": [("name", BULK)]}],
    ids=["value", "key", "header"],
)
async def test_a_batch_is_bounded_by_its_size_once_decompressed(settings, large):
    create_topic(settings, settings.topics.events)
    produce(settings, settings.topics.events, [{"value": b"small"}] * 10 + [large] * 200)
    batcher, offsets = Batcher(), []
    async with fetching(settings, 1) as fetcher:
        while len(offsets) < 210:
            batch = await next_batch(fetcher, batcher)
            assert len([each for each in batch if each.offset >= 10]) < MAX_BYTES / len(BULK) + 3
            offsets += [record.offset for record in batch]
    assert offsets == list(range(210))


async def test_the_buffers_are_bounded_and_records_larger_than_a_share_still_come(settings):
    count, noise = 48, os.urandom(900_000)
    create_topic(settings, settings.topics.events, count)
    produce(
        settings, settings.topics.events, [{"value": noise, "partition": n} for n in range(count)]
    )
    batcher, taken = Batcher(), []
    async with fetching(settings, count) as fetcher:
        while len(fetcher.buffers) * len(noise) < 2 * BUFFER_BYTES:
            await fetcher.wait(30)
            await asyncio.sleep(0.001)
        for _ in range(20):
            await fetcher.wait(30)
            await asyncio.sleep(0.01)
        assert len(fetcher.buffers) * len(noise) < 2 * BUFFER_BYTES + 2 * len(noise)
        while len(taken) < count:
            taken += [record.partition for record in await next_batch(fetcher, batcher)]
    assert sorted(taken) == list(range(count))


async def test_an_answer_to_a_fetch_from_before_a_seek_is_dropped(settings):
    create_topic(settings, settings.topics.events)
    produce(settings, settings.topics.events, [{"value": b"x"}] * 5)
    partition, batcher = TopicPartition(settings.topics.events, 0), Batcher()
    async with fetching(settings, 1) as fetcher:
        await next_batch(fetcher, batcher)
        await asyncio.sleep(0)  # the fetch from offset 5 sets out
        fetcher.seek({partition: 2})
        produce(settings, settings.topics.events, [{"value": b"x"}])
        assert [record.offset for record in await next_batch(fetcher, batcher)] == [2, 3, 4, 5]
