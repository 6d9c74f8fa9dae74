from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from recallq.kafka.fetching import MAX_RECORDS, Fetcher
from tests.support.topics import create_topic

START = 1_780_000_000_000


@asynccontextmanager
async def backlog(settings, records):
    """`records` are partitions and timestamps. Yields a function that takes the next batch."""
    topic = settings.topics.events
    create_topic(settings, topic, 3)  # it keeps its producers' timestamps
    async with AIOKafkaProducer(bootstrap_servers=settings.kafka) as producer:
        for partition, timestamp in records:
            await producer.send(topic, b"", partition=partition, timestamp_ms=timestamp)
    partitions = [TopicPartition(topic, number) for number in range(3)]
    async with AIOKafkaConsumer(bootstrap_servers=settings.kafka) as consumer:
        consumer.assign(partitions)
        for partition in partitions:
            consumer.seek(partition, 0)
        fetcher = Fetcher(consumer)

        async def take():
            chunks = await fetcher.take(partitions, 30)
            return [record for records in chunks.values() for record in records]

        yield take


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
