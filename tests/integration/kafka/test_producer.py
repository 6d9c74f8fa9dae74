import os
import random
import time

import pytest
from aiokafka.conn import create_conn
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.default_records import DefaultRecordBatch
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, murmur2

from recallq.kafka.producer import Producer
from recallq.settings import split_address
from tests.support.records import read_topic
from tests.support.topics import create_topic, overrides


async def test_events_go_where_javas_partitioner_puts_them_in_order(settings):
    rng = random.Random(1)
    events = [(f"üser{rng.randrange(300)}", rng.randbytes(500)) for _ in range(8000)]
    async with Producer(settings) as producer:
        await producer.send_events(iter(events[:-1]))
        await producer.send_event(*events[-1])

    messages = read_topic(settings, settings.topics.events)
    events.sort(key=lambda event: murmur2(event[0].encode(), settings.partitions))
    assert [(message.key().decode(), message.value()) for message in messages] == events
    assert all(m.partition() == murmur2(m.key(), settings.partitions) for m in messages)
    assert all(message.headers() == [("recallq-format", b"native")] for message in messages)


async def test_an_event_can_be_given_its_timestamp_on_a_platforms_topic(settings):
    create_topic(settings, settings.topics.events)
    ahead = int(time.time() * 1000) + 5000
    async with Producer(settings) as producer:
        stored = await producer.send_event("ana", b"{}", ahead)
    (message,) = read_topic(settings, settings.topics.events)
    assert message.timestamp()[1] == stored.timestamp == ahead


async def test_the_broker_stamps_the_events_topic_that_recallq_creates(settings):
    ahead = int(time.time() * 1000) + 3_000_000
    async with Producer(settings) as producer:
        stored = await producer.send_event("ana", b"{}", ahead)
    (message,) = read_topic(settings, settings.topics.events)
    assert message.timestamp() == (TIMESTAMP_LOG_APPEND_TIME, stored.timestamp)
    assert stored.timestamp < ahead


async def test_an_event_can_go_to_every_partition(settings):
    async with Producer(settings) as producer:
        partitions = await producer.event_partitions()
        for partition in partitions:
            stored = await producer.send_event("ana", b"{}", partition=partition)
            assert (stored.partition, stored.offset) == (partition, 0)
    assert partitions == list(range(settings.partitions))


@pytest.mark.parametrize(("compression", "codec"), [("none", 0), ("gzip", 1), ("zstd", 4)])
async def test_the_compression_is_the_one_that_was_set(settings, compression, codec):
    settings = settings.model_copy(update={"kafka_compression": compression, "partitions": 1})
    async with Producer(settings) as producer:
        await producer.send_event("ana", b"x" * 1000)
    assert await codec_of_first_batch(settings, settings.topics.events) == codec


async def codec_of_first_batch(settings, topic):
    """Consumers hide a batch's codec, so this fetches the batch as the broker stored it."""
    connection = await create_conn(*split_address(settings.kafka))
    try:
        response = await connection.send(
            FetchRequest(1000, 1, 2**20, 0, [(topic, [(0, 0, 2**20)])])
        )
    finally:
        connection.close()
    ((_, (partition,)),) = response.topics
    return DefaultRecordBatch(partition[-1]).compression_type


async def test_the_sets_topic_is_compacted_and_takes_a_set_at_the_limit(settings):
    incompressible = os.urandom(2**20)
    async with Producer(settings) as producer:
        await producer.send_set("s", incompressible)
        await producer.send_set("s", None)

    assert [m.value() for m in read_topic(settings, settings.topics.sets)] == [incompressible, None]
    assert overrides(settings, settings.topics.sets)["cleanup.policy"] == "compact"
