"""Finding, and where possible mending, what is wrong with topics that already exist.

An app that publishes before any worker has started gets topics with the broker's defaults.
"""

from collections.abc import Mapping
from typing import NamedTuple

import structlog
from aiokafka.admin import AIOKafkaAdminClient

from recallq.kafka.connection import MissingAclError, kafka_errors
from recallq.kafka.topic_configs import ConfigRefusedError, TopicConfig
from recallq.kafka.topics import (
    DAY_MS,
    MAX_RECORD_BYTES,
    TOMBSTONE_RETENTIONS_MS,
    Partition,
    describe_topic,
)
from recallq.settings import Settings

log = structlog.get_logger()

# A backup that is older than a set's tombstone brings the set back once that tombstone is gone.
SHORTEST_TOMBSTONE_RETENTION_MS = 365 * DAY_MS


class TopicProblem(NamedTuple):
    topic: str
    message: str  # one line that names the topic, what is wrong and the fix
    loses_data: bool


async def check_topics(admin: AIOKafkaAdminClient, settings: Settings) -> list[TopicProblem]:
    """The problems of those topics that exist. Changes nothing. Raises OutageError."""
    return await _survey(admin, settings, mend=False)


async def mend_topics(admin: AIOKafkaAdminClient, settings: Settings) -> list[TopicProblem]:
    """Mend what the broker allows, log that, and return the problems that remain.

    The events topic is never altered, since others may own it. Raises OutageError.
    """
    return await _survey(admin, settings, mend=True)


async def _survey(admin: AIOKafkaAdminClient, settings: Settings, mend: bool) -> list[TopicProblem]:
    async with kafka_errors("list the brokers"):
        cluster = await admin.describe_cluster()
    broker_count = len(cluster["brokers"])

    problems = []
    for topic in settings.topics:
        try:
            partitions = await describe_topic(admin, topic)
            if not partitions:
                continue
            problems += _layout_problems(settings, topic, partitions, broker_count)
            problems += await _config_problems(settings, TopicConfig(admin, topic), mend)
        except (MissingAclError, ConfigRefusedError) as error:
            message = f"The settings of {topic} cannot be checked: {error}"
            problems.append(TopicProblem(topic, message, loses_data=False))
    return problems


def _layout_problems(
    settings: Settings, topic: str, partitions: list[Partition], broker_count: int
) -> list[TopicProblem]:
    messages = []
    is_our_events_topic = topic == settings.topics.events and settings.events_topic is None
    if is_our_events_topic and len(partitions) == 1 and settings.partitions > 1:
        messages.append(
            f"{topic} has one partition, so only one worker can work:"
            f" raise its partitions to {settings.partitions}, or set RECALLQ_PARTITIONS=1"
        )
    if broker_count > 1 and any(partition.copies == 1 for partition in partitions):
        messages.append(
            f"{topic} has a single copy on a cluster of {broker_count} brokers:"
            " add replicas with kafka-reassign-partitions"
        )
    return [TopicProblem(topic, message, loses_data=False) for message in messages]


async def _config_problems(
    settings: Settings, config: TopicConfig, mend: bool
) -> list[TopicProblem]:
    topic = config.topic
    if topic == settings.topics.events:
        await config.read()
        messages = _lost_answers(config)
    elif topic == settings.topics.sets:
        await config.read()
        if mend:
            await _keep_sets(config)
            await _allow_large_records(config)
        messages = _lost_sets(config)
    else:
        # Letters are cut to fit any limit, so this topic's configuration is never a problem.
        if mend:
            await _mend_dead_letters(config)
        messages = []
    return [TopicProblem(topic, message, loses_data=True) for message in messages]


def _lost_answers(config: TopicConfig) -> list[str]:
    if not _has_policy(config, "compact"):
        return []
    return [
        f"{config.topic} is compacted, so Kafka keeps only the last event of each key:"
        " set cleanup.policy=delete on it"
    ]


def _lost_sets(config: TopicConfig) -> list[str]:
    messages = []
    if _deletes_old_records(config):
        messages.append(
            f"{config.topic} deletes old records, so Kafka will lose set definitions:"
            " set retention.ms=-1 and retention.bytes=-1 on it"
        )
    if _drops_tombstones(config):
        messages.append(
            f"{config.topic} drops tombstones, so an older Redis backup would bring deleted sets"
            f" back: set delete.retention.ms={TOMBSTONE_RETENTIONS_MS[0]} on it"
        )
    return messages


def _has_policy(config: TopicConfig, policy: str) -> bool:
    return policy in config.values.get("cleanup.policy", "")


def _deletes_old_records(config: TopicConfig) -> bool:
    limits = [int(config.values.get(name, -1)) for name in ("retention.ms", "retention.bytes")]
    return _has_policy(config, "delete") and max(limits) >= 0


def _drops_tombstones(config: TopicConfig) -> bool:
    retention = int(config.values.get("delete.retention.ms", -1))
    # Redpanda shows -1 for no limit. A value near 2**63 overflows in Kafka's delete horizon.
    is_short = 0 <= retention < SHORTEST_TOMBSTONE_RETENTION_MS
    overflows = retention > 2**63 - TOMBSTONE_RETENTIONS_MS[0]
    return _has_policy(config, "compact") and (is_short or overflows)


async def _keep_sets(config: TopicConfig) -> None:
    if _deletes_old_records(config):
        # Turning compaction on would delete the definitions that were published with no key.
        await _try_change(config, {"retention.ms": "-1", "retention.bytes": "-1"})
    for retention in TOMBSTONE_RETENTIONS_MS:
        if _drops_tombstones(config):
            await _try_change(config, {"delete.retention.ms": str(retention)})


async def _mend_dead_letters(config: TopicConfig) -> None:
    try:
        await config.read()
    except ConfigRefusedError as error:
        log.info("topic left as it is", topic=config.topic, cause=str(error))
    else:
        await _allow_large_records(config)


async def _allow_large_records(config: TopicConfig) -> None:
    if int(config.values.get("max.message.bytes", MAX_RECORD_BYTES)) < MAX_RECORD_BYTES:
        await _try_change(config, {"max.message.bytes": str(MAX_RECORD_BYTES)})


async def _try_change(config: TopicConfig, changes: Mapping[str, str]) -> None:
    try:
        await config.change(changes)
    except ConfigRefusedError as error:
        log.info("topic left as it is", topic=config.topic, wanted=changes, cause=str(error))
    else:
        log.info("topic mended", topic=config.topic, changes=changes)
