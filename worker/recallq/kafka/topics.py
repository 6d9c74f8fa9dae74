"""Finding the topics, and creating those that are missing."""

import asyncio
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import (
    InvalidConfigurationError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)
from aiokafka.protocol.metadata import MetadataRequest

from recallq.errors import RecallqError
from recallq.kafka.connection import kafka_errors, open_admin
from recallq.settings import Settings

MAX_RECORD_BYTES = 2 * 2**20  # a set at its limit of 1 MB is just past Kafka's default
STAMPED_BY_BROKER = 1  # Kafka's timestamp type LogAppendTime

DAY_MS = 86_400_000
# How long the sets topic keeps tombstones: the first of these that the broker accepts.
# The broker adds the value to its clock, so the largest integer would overflow and keep none.
# The second is the most that Confluent Cloud allows.
TOMBSTONE_RETENTIONS_MS = (100 * 365 * DAY_MS, 701 * DAY_MS)

_BROKER_DEFAULT = -1


class Partition(NamedTuple):
    number: int
    copies: int


async def describe_topic(admin: AIOKafkaAdminClient, topic: str) -> list[Partition]:
    """The topic's partitions, or none if it does not exist. This never creates it.

    Raises MissingAclError if the user may not see the topic, and OutageError.
    """
    # A listing of all topics would hide those that the user may not see. aiokafka's public call
    # that asks by name makes the broker create the topic, with the wrong settings.
    request = MetadataRequest([topic], allow_auto_topic_creation=False)
    async with kafka_errors(f"find {topic}", right="Describe"):
        response = await admin._send_request(request)
        (described,) = response.to_object()["topics"]
        if described["error_code"] not in (0, UnknownTopicOrPartitionError.errno):
            raise for_code(described["error_code"])(topic)
    return [Partition(each["partition"], len(each["replicas"])) for each in described["partitions"]]


async def list_partitions(admin: AIOKafkaAdminClient, *topics: str) -> list[TopicPartition]:
    """The partitions of those `topics` that exist. Raises what `describe_topic` does."""
    partitions = []
    for topic in topics:
        for partition in await describe_topic(admin, topic):
            partitions.append(TopicPartition(topic, partition.number))
    return sorted(partitions)


async def ensure_topics(settings: Settings, *names: str) -> None:
    """Create the missing ones among `names`. Raises RecallqError if the broker refuses."""
    async with open_admin(settings) as admin:
        for name in names:
            if not await describe_topic(admin, name):
                async with kafka_errors(f"create the missing topic {name}", right="Create"):
                    await _create(admin, settings, name)
                    await _wait_for_leaders(admin, name)


async def _create(admin: AIOKafkaAdminClient, settings: Settings, name: str) -> None:
    cluster = await admin.describe_cluster()
    brokers = [broker["node_id"] for broker in cluster["brokers"]]
    if cluster["controller_id"] not in brokers:
        # The in-memory broker has no controller. It creates the topic once it is waited for.
        return

    partitions = settings.partitions if name == settings.topics.events else 1
    for configs in _configs_to_try(settings, name):
        # aiokafka lets the broker choose the number of copies only beside an empty assignment.
        topic = NewTopic(name, partitions, _BROKER_DEFAULT, {}, configs)
        response = await admin.create_topics([topic])
        ((_, code, message),) = response.topic_errors
        if code not in (PolicyViolationError.errno, InvalidConfigurationError.errno):
            break

    if code == TopicAuthorizationFailedError.errno:
        raise TopicAuthorizationFailedError(name)
    if code not in (0, TopicAlreadyExistsError.errno):
        cause = message or for_code(code).__name__
        raise RecallqError(f"Kafka has no topic {name} and refuses to create it: {cause}")


def _configs_to_try(settings: Settings, name: str) -> list[dict[str, str]]:
    """The configs of a new topic, the best first."""
    if name == settings.topics.events:
        # An event's time is capped at its record's, which must not come from the same clock.
        return [{"message.timestamp.type": "LogAppendTime"}]
    large_records = {"max.message.bytes": str(MAX_RECORD_BYTES)}
    if name == settings.topics.sets:
        return [
            large_records | {"cleanup.policy": "compact", "delete.retention.ms": str(retention)}
            for retention in TOMBSTONE_RETENTIONS_MS
        ]
    return [large_records]


async def _wait_for_leaders(admin: AIOKafkaAdminClient, name: str) -> None:
    # Unlike describe_topic, this takes the errors of a topic that is still being created.
    while True:
        (described,) = await admin.describe_topics([name])
        leaders = [partition["leader"] for partition in described["partitions"]]
        if leaders and min(leaders) >= 0:
            return
        await asyncio.sleep(0.05)
