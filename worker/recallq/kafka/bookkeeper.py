"""The consumer's work between batches: taking over partitions, checkpoints and commits."""

import time
from typing import Final

import structlog

from recallq.errors import OutageError
from recallq.kafka.activity import Activity
from recallq.kafka.commits import partition_name
from recallq.kafka.counters import Counters
from recallq.kafka.group import Assignment, Group
from recallq.kafka.ledger import Ledger
from recallq.pipeline import Pipeline
from recallq.store.checkpoints import Checkpoints
from recallq.store.connection import Connection
from recallq.store.losses import Losses
from recallq.store.migration import claim_format
from recallq.store.preflight import check_eviction

log = structlog.get_logger()

BUSY_CHECKPOINT_SECONDS: Final = 0.2  # between checkpoints, after writes or an outage
IDLE_CHECKPOINT_SECONDS: Final = 1.0
RECHECK_SECONDS: Final = 10.0


class Bookkeeper:
    """Keeps a ledger for each assignment in turn, and the pipeline's shards in step with it.

    It holds the pipeline's lock while it reads or moves the marks, so that no job writes meanwhile.
    It never holds it while it waits for Kafka, so refreshes go on while Kafka is away.
    Its methods wait out outages, as `Activity.retry` does.
    """

    def __init__(
        self,
        group: Group,
        connection: Connection,
        pipeline: Pipeline,
        activity: Activity,
        counters: Counters,
    ) -> None:
        self._group = group
        self._connection = connection
        self._pipeline = pipeline
        self._activity = activity
        self._counters = counters
        self._namespace = group.settings.namespace
        self._checkpoints = Checkpoints(connection, self._namespace)
        self._losses = Losses(connection, self._namespace)
        self._ledger: Ledger | None = None
        self._shards: tuple[list[int], int] | None = None  # as last given to the pipeline
        self._writes_seen = pipeline.writes
        self._checkpoint_at = 0.0
        self._recheck_at = 0.0

    @property
    def ledger(self) -> Ledger:
        """The latest. There is one by the time that a poll gives anything."""
        assert self._ledger
        return self._ledger

    @property
    def active_ledger(self) -> Ledger | None:
        """None while the group rebalances, and until the new partitions are taken over."""
        return self._ledger if self._ledger and self._ledger.assignment.active else None

    async def follow_changes(self) -> None:
        """Take over a new assignment, and go back in any partition whose log has changed."""
        if self._group.assignment and not self.active_ledger:
            await self._take_over(self._group.assignment)
        ledger = self.active_ledger
        self._activity.has_assignment = ledger is not None
        try:
            if ledger:
                await ledger.follow_logs()
        except OutageError as error:  # The other partitions go on, and this one comes up again.
            log.warning("cannot check a partition's log yet", cause=str(error))

    def seconds_to_checkpoint(self) -> float:
        """Zero if one is due."""
        is_busy = self._activity.interrupted or self._has_new_writes()
        interval = BUSY_CHECKPOINT_SECONDS if is_busy else IDLE_CHECKPOINT_SECONDS
        return max(0.0, self._checkpoint_at + interval - time.monotonic())

    def hasten_checkpoint(self) -> None:
        self._checkpoint_at = 0.0

    async def checkpoint_and_commit(self) -> None:
        """All that was polled must be written by now. It rewinds if Redis has forgotten writes."""
        if ledger := self.active_ledger:
            await self._activity.retry("redis", self._checkpoint, ledger)
        self._checkpoint_at = time.monotonic()

    async def _take_over(self, assignment: Assignment) -> None:
        self._activity.has_assignment = False
        ledger = Ledger(
            assignment, self._group, self._checkpoints, self._losses, self._counters, self._on_loss
        )
        async with self._pipeline.lock:
            self._assign_shards(assignment)
        await self._activity.retry("kafka", ledger.load)
        await self._activity.retry("redis", self._claim, ledger)
        self._ledger = ledger
        self._counters.rebalances.inc()
        log.info("assigned", partitions=list(map(partition_name, assignment.partitions)))

    async def _claim(self, ledger: Ledger) -> None:
        async with self._pipeline.lock:
            await ledger.claim()

    async def _checkpoint(self, ledger: Ledger) -> None:
        async with self._pipeline.lock:
            self._assign_shards(ledger.assignment)  # The topic may have gained partitions.
            ledger.has_new_writes = self._has_new_writes()
            self._writes_seen = self._pipeline.writes
            await ledger.checkpoint(self._activity.interrupted)
            if time.monotonic() >= self._recheck_at:
                await self._recheck()
            self._activity.note_checkpoint()

    def _has_new_writes(self) -> bool:
        """Whether a batch or a job has written since the last checkpoint."""
        ledger = self.active_ledger
        if ledger is None:
            return False
        return ledger.has_new_writes or self._pipeline.writes != self._writes_seen

    def _assign_shards(self, assignment: Assignment) -> None:
        """The pipeline keeps its shards through a rebalance, so refreshes go on without Kafka."""
        events = self._group.settings.topics.events
        owned = [each.partition for each in assignment.partitions if each.topic == events]
        partition_count = max(self._group.partition_count(), max(owned, default=0) + 1)
        if (owned, partition_count) != self._shards:
            self._shards = (owned, partition_count)
            self._pipeline.assign(owned, partition_count)
            self._counters.partitions.set(len(owned))

    async def _recheck(self) -> None:
        """Redis can be reconfigured or replaced under a running worker."""
        await check_eviction(self._connection)
        await claim_format(self._connection, self._namespace)
        self._counters.unacknowledged_losses.set(len(await self._losses.unacknowledged()))
        self._recheck_at = time.monotonic() + RECHECK_SECONDS

    async def _on_loss(self) -> None:
        await self._recheck()
        await self._pipeline.reset()
