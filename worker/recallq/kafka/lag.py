"""How far the workers are behind the log."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from recallq.errors import OutageError
from recallq.kafka.anchors import rebase
from recallq.kafka.bookmarks import find_bookmarks
from recallq.kafka.commits import read_commits
from recallq.kafka.connection import kafka_errors, open_admin, open_reader
from recallq.kafka.metadata import Metadata
from recallq.kafka.topics import list_partitions
from recallq.settings import Settings
from recallq.store.checkpoints import Checkpoints, Promise
from recallq.store.losses import Loss


class PartitionLag(NamedTuple):
    topic: str
    partition: int
    start: int  # the oldest offset that the log holds
    applied: int | None  # everything before this offset is in Redis; None before any commit
    end: int

    @property
    def lag(self) -> int:
        """Offsets not yet applied. Transaction markers and aborted records count until passed."""
        return max(0, self.end - max(self.start, self.applied or 0))

    @property
    def loss(self) -> Loss | None:
        """The records that are still needed and that the log no longer holds."""
        if self.applied is None or self.applied >= self.start:
            return None
        return Loss(self.topic, self.partition, self.applied, self.start)


class LagReader:
    """Its methods raise OutageError."""

    def __init__(
        self, settings: Settings, admin: AIOKafkaAdminClient, reader: AIOKafkaConsumer
    ) -> None:
        self.admin = admin
        self._settings = settings
        self._reader = reader
        self._metadata = Metadata(admin)

    async def read(self, checkpoints: Checkpoints | None = None) -> list[PartitionLag]:
        """Every partition of the events and sets topics.

        With `checkpoints`, what Redis has forgotten, or was given from another log, counts as lag
        before any worker has noticed.
        """
        topics = self._settings.topics
        partitions = await list_partitions(self.admin, topics.events, topics.sets)
        # The starts come first, so that retention cannot seem to overtake a worker that keeps up.
        async with kafka_errors("read offsets", right="Describe"):
            starts = await self._reader.beginning_offsets(partitions)
        commits = await read_commits(self.admin, self._settings.namespace, partitions)
        if checkpoints and partitions:
            applied = await self._in_redis(checkpoints, commits, starts)
        else:
            applied = {tp: promise.mark.offset for tp, promise in commits.items()}
        async with kafka_errors("read offsets", right="Describe"):
            ends = await self._reader.end_offsets(partitions)
        return [
            PartitionLag(tp.topic, tp.partition, starts[tp], applied.get(tp), ends[tp])
            for tp in partitions
        ]

    async def total(self, checkpoints: Checkpoints | None = None) -> int:
        return sum(partition.lag for partition in await self.read(checkpoints))

    async def _in_redis(
        self,
        checkpoints: Checkpoints,
        commits: Mapping[TopicPartition, Promise],
        starts: Mapping[TopicPartition, int],
    ) -> dict[TopicPartition, int]:
        """The offsets from which a worker would go on, for partitions that one has begun."""
        described = await self._metadata.describe({tp.topic for tp in starts})
        if not described.keys() >= starts.keys():
            raise OutageError("Kafka: a topic is being deleted or created")
        lineages = {tp: described[tp].lineage for tp in starts}
        findings = await find_bookmarks(checkpoints, commits, starts, lineages)
        bookmarks = {tp: found.bookmark for tp, found in findings.items()}
        stale = {tp: each for tp, each in bookmarks.items() if each.log.lineage != lineages[tp]}
        for partition, rebased in (await rebase(self._settings, stale, lineages)).items():
            bookmarks[partition] = rebased.bookmark
        return {
            tp: bookmark.offset
            for tp, bookmark in bookmarks.items()
            if tp in commits or bookmark.offset < starts[tp]
        }


@asynccontextmanager
async def open_lag_reader(settings: Settings) -> AsyncIterator[LagReader]:
    """Keeps its connections, so it is cheap to poll. It creates no topic and joins no group."""
    async with open_admin(settings) as admin, open_reader(settings) as reader:
        yield LagReader(settings, admin, reader)
