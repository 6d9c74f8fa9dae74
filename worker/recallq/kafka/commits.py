"""The group's committed offsets. Each carries the promise that Redis gave for it."""

import asyncio
from collections.abc import Collection

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata

from recallq.kafka.connection import kafka_errors
from recallq.store.checkpoints import Mark, Promise

_PREFIX = "recallq"


def partition_name(partition: TopicPartition) -> str:
    return f"{partition.topic}:{partition.partition}"


def to_commit(promise: Promise) -> OffsetAndMetadata:
    mark, tags = promise
    return OffsetAndMetadata(mark.offset, " ".join((_PREFIX, str(mark.beat), *tags)))


def from_commit(commit: OffsetAndMetadata) -> Promise:
    """An offset that an operator has set promises nothing, so it is taken as it is."""
    match (commit.metadata or "").split():
        case [prefix, beat, *tags] if prefix == _PREFIX:
            return Promise(Mark(int(beat), commit.offset), tuple(tags))
    return Promise(Mark(0, commit.offset), ())


async def read_commits(
    admin: AIOKafkaAdminClient, group: str, partitions: Collection[TopicPartition]
) -> dict[TopicPartition, Promise]:
    """For those of `partitions` that have a commit. Raises OutageError."""
    if not partitions:
        return {}
    async with kafka_errors("read the group's offsets", right="Describe"):
        while True:
            try:
                commits = await admin.list_consumer_group_offsets(group, partitions=partitions)
            except KafkaError as error:
                if not error.retriable:
                    raise
            else:
                # A coordinator that is still loading the group answers with no partitions.
                if commits:
                    return {tp: from_commit(c) for tp, c in commits.items() if c.offset >= 0}
            await asyncio.sleep(0.1)
