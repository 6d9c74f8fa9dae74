"""This replica's membership of the consumer group: fetching, seeking and committing."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress

import structlog
from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    KafkaError,
    OffsetOutOfRangeError,
    TopicAuthorizationFailedError,
)

from recallq.errors import OutageError, RecallqError
from recallq.kafka.batching import Batcher
from recallq.kafka.commits import read_commits, to_commit
from recallq.kafka.connection import (
    MissingAclError,
    Reader,
    describe_error,
    kafka_errors,
    open_admin,
    open_reader,
)
from recallq.kafka.fetching import Chunks, Fetcher
from recallq.kafka.metadata import Metadata
from recallq.settings import Settings
from recallq.store.checkpoints import Promise

log = structlog.get_logger()

POLL_INTERVAL_SESSIONS = 10  # a replica that is stuck for so many sessions gives up its partitions
_REBALANCE_POLL_SECONDS = 0.02
_LAST_COMMIT_SECONDS = 1.5
_COMMIT_RETRY_SECONDS = 0.5


class OutOfRangeError(Exception):
    """The log does not hold these offsets."""

    def __init__(self, offsets: Mapping[TopicPartition, int]) -> None:
        self.offsets = offsets


class Assignment:
    """The partitions owned from one rebalance to the next. None is read until `seek`."""

    def __init__(self, consumer: Reader, partitions: Collection[TopicPartition]) -> None:
        self.partitions = sorted(partitions)
        self.active = True
        self.fetcher = Fetcher(consumer, partitions)

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        if self.active:
            self.fetcher.seek(offsets)

    def positions(self) -> dict[TopicPartition, int]:
        """The offsets after all that was polled, transaction markers included. Only if `active`."""
        return dict(self.fetcher.positions)

    def end(self) -> None:
        self.active = False
        self.fetcher.close()


class Group(ConsumerRebalanceListener):  # type: ignore[misc]
    """A rebalance never waits for the work in hand: the next owner repeats it, which is safe."""

    def __init__(self, settings: Settings, consumer: Reader, admin: AIOKafkaAdminClient) -> None:
        self.assignment: Assignment | None = None  # None during a rebalance
        self.settings = settings
        self.metadata = Metadata(admin)
        self._consumer = consumer
        self.admin = admin
        self._batcher = Batcher()
        self._uncommitted: tuple[Assignment, Mapping[TopicPartition, Promise]] | None = None
        self._committing: asyncio.Task[None] | None = None

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        if self.assignment:
            self.assignment.end()
        self.assignment = None

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.assignment = Assignment(self._consumer, assigned)

    async def poll(self, seconds: float) -> Chunks:
        """A batch of the records that are waiting. If none is, it waits for up to `seconds`.

        Raises OutOfRangeError or MissingAclError, or RecallqError when the consumer cannot go on.
        """
        self.note_progress()
        try:
            self._consumer.check_group()
            if self.assignment is None:
                await asyncio.sleep(_REBALANCE_POLL_SECONDS)
                return {}
            fetcher = self.assignment.fetcher
            await fetcher.wait(seconds)
            chunks = self._batcher.take(fetcher)
            fetcher.start_fetches()  # so that the next batch travels while this one is applied
            return chunks
        except OffsetOutOfRangeError as error:
            raise OutOfRangeError(error.args[0]) from None
        except (TopicAuthorizationFailedError, GroupAuthorizationFailedError) as error:
            raise MissingAclError(f"Kafka: cannot consume: {describe_error(error)}") from error
        except KafkaError as error:
            raise RecallqError(f"Kafka: cannot consume: {describe_error(error)}") from error

    def note_progress(self) -> None:
        """Keep this replica in the group, as a poll does. Call it during long work that moves."""
        self._consumer.restart_poll_interval()

    def partition_count(self) -> int:
        """Of the events topic. It can trail the broker's by a few seconds."""
        return len(self._consumer.partitions_for_topic(self.settings.topics.events) or ())

    async def commits(
        self, partitions: Collection[TopicPartition]
    ) -> dict[TopicPartition, Promise]:
        return await read_commits(self.admin, self.settings.namespace, partitions)

    async def starts(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        async with kafka_errors("read offsets", 5, right="Describe"):
            return dict(await self._consumer.beginning_offsets(partitions))

    async def ends(self, partitions: Collection[TopicPartition]) -> dict[TopicPartition, int]:
        """How far each partition can be read: up to its oldest open transaction."""
        async with kafka_errors("read offsets", 5, right="Describe"):
            return dict(await self._consumer.end_offsets(partitions))

    def commit(self, assignment: Assignment, promises: Mapping[TopicPartition, Promise]) -> None:
        """Commit in the background, so that refreshes go on while Kafka is away."""
        if not promises:  # there are more replicas than partitions
            return
        self._uncommitted = (assignment, promises)
        if self._committing is None or self._committing.done():
            if self._committing:
                self._committing.result()
            self._committing = asyncio.create_task(self._commit_latest())

    async def finish_commits(self, seconds: float) -> None:
        if self._committing:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._committing, seconds)

    async def _commit_latest(self) -> None:
        while latest := self._uncommitted:
            assignment, promises = latest
            if not assignment.active:
                return
            offsets = {partition: to_commit(promise) for partition, promise in promises.items()}
            try:
                async with kafka_errors("commit offsets"):
                    await self._consumer.commit(offsets)
            except OutageError as error:
                log.warning("commit failed", cause=str(error))
                await asyncio.sleep(_COMMIT_RETRY_SECONDS)
            else:
                if self._uncommitted is latest:
                    self._uncommitted = None


@asynccontextmanager
async def join_group(settings: Settings) -> AsyncIterator[Group]:
    session_ms = int(settings.kafka_session_seconds * 1000)
    async with (
        open_admin(settings) as admin,
        open_reader(
            settings,
            group_id=settings.namespace,
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 5),
            max_poll_interval_ms=session_ms * POLL_INTERVAL_SESSIONS,
            request_timeout_ms=session_ms + 10_000,  # a join can take a whole session
            metadata_max_age_ms=session_ms // 2,  # how soon added partitions are found
        ) as consumer,
    ):
        consumer.survive_rebalances_while_leaving()
        group = Group(settings, consumer, admin)
        consumer.subscribe([settings.topics.events, settings.topics.sets], listener=group)
        try:
            yield group
        finally:
            await group.finish_commits(_LAST_COMMIT_SECONDS)
            if group.assignment:
                group.assignment.end()
