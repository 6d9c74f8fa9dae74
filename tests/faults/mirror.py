"""Copying a namespace's topics and commits to another cluster, as MirrorMaker does."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from confluent_kafka import Producer

from tests.faults.admin import Admin
from tests.support.records import read_topic

_TOPIC_CONFIGS = ("cleanup.policy", "delete.retention.ms", "max.message.bytes")


def mirror(settings, target, *, repeats, with_metadata):
    """The copies keep their partitions, and their timestamps on topics with CreateTime.

    A copy's offset is lower than its original's by all that retention has taken, and in the events
    topic higher by `repeats`: so often an answer is first written again, as after failed attempts.
    The group's commits are translated, and keep their metadata only if `with_metadata`.
    """
    source_admin, target_admin = Admin(settings.kafka), Admin(target)
    commits = asyncio.run(_read_commits(settings.kafka, settings.namespace))
    translated = {}
    for topic in (settings.topics.events, settings.topics.sets):
        partition_count = len(source_admin.partitions(topic))
        config = {name: source_admin.config(topic, name) for name in _TOPIC_CONFIGS}
        target_admin.create_topic(topic, partition_count, config)
        messages = read_topic(settings, topic)
        padding = [_lasting_answer(messages)] * repeats if topic == settings.topics.events else []
        for partition in range(partition_count):
            originals = [message for message in messages if message.partition() == partition]
            _write(target, topic, partition, padding + originals)
            commit = commits[topic, partition]
            offset = len(padding) + sum(message.offset() < commit.offset for message in originals)
            metadata = commit.metadata if with_metadata else ""
            translated[TopicPartition(topic, partition)] = (offset, metadata)
    asyncio.run(_write_commits(target, settings.namespace, translated))


# Commits go through aiokafka, because confluent-kafka adds stray bytes to their metadata.
async def _read_commits(kafka, group):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await admin.start()
    try:
        return await admin.list_consumer_group_offsets(group)
    finally:
        await admin.close()


async def _write_commits(kafka, group, commits):
    options = {"bootstrap_servers": kafka, "group_id": group, "enable_auto_commit": False}
    async with AIOKafkaConsumer(**options) as consumer:
        consumer.assign(list(commits))
        await consumer.commit(commits)


def _lasting_answer(messages):
    """One by the first user, whom the load never erases."""
    return next(message for message in messages if message.key() == b"u0")


def _write(kafka, topic, partition, messages):
    errors = []
    producer = Producer({"bootstrap.servers": kafka, "queue.buffering.max.messages": 0})
    for message in messages:
        _, timestamp = message.timestamp()
        producer.produce(
            topic,
            message.value(),
            message.key(),
            partition,
            timestamp=timestamp,
            on_delivery=lambda error, _: errors.append(error),
        )
    assert producer.flush(120) == 0
    assert not any(errors)
