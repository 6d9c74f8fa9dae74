"""The one task that polls, applies, refreshes and checkpoints."""

import asyncio
import time
from contextlib import suppress

import structlog

from recallq.errors import OutageError
from recallq.kafka.commits import partition_name
from recallq.kafka.group import Assignment, Group, OutOfRangeError
from recallq.kafka.ledger import Ledger
from recallq.service.batches import Batches, Reading
from recallq.service.health import Health
from recallq.service.metrics import Metrics
from recallq.service.patience import Patience, StoppedWaitingError
from recallq.settings import Settings
from recallq.store.checkpoints import Checkpoints
from recallq.store.connection import Connection
from recallq.store.losses import Losses
from recallq.store.preflight import check_eviction, check_format
from recallq.stream.engine import Engine

log = structlog.get_logger()

BUSY_SETTLE_SECONDS = 0.2  # between checkpoints, after writes
IDLE_SETTLE_SECONDS = 1.0
RECHECK_SECONDS = 10.0


class Loop:
    def __init__(
        self,
        settings: Settings,
        connection: Connection,
        group: Group,
        engine: Engine,
        batches: Batches,
        metrics: Metrics,
        health: Health,
        patience: Patience,
    ) -> None:
        self.ledger: Ledger | None = None
        self.idle_polls = 0
        self._settings = settings
        self._connection = connection
        self._checkpoints = Checkpoints(connection, settings.namespace)
        self._losses = Losses(connection, settings.namespace)
        self._group = group
        self._engine = engine
        self._batches = batches
        self._metrics = metrics
        self._health = health
        self._patience = patience
        self._retry = patience.retry
        self._shards: tuple[list[int], int] | None = None
        self._settled_at = self._tick_at = self._recheck_at = 0.0

    async def run(self) -> None:
        """Works until `health.stopping`, then checkpoints and commits what it has done."""
        with suppress(StoppedWaitingError):
            while not self._health.stopping:
                await self._turn()
            await self._settle()

    async def _turn(self) -> None:
        self._health.beat()
        assignment = self._group.assignment
        if assignment and (self.ledger is None or self.ledger.assignment is not assignment):
            await self._take_over(assignment)
        self._health.has_assignment = bool(self.ledger and self.ledger.assignment.active)
        await self._follow_logs()
        started, _ = await self._consume()
        await self._refresh(seconds=time.monotonic() - started)
        if time.monotonic() >= self._settle_at():
            await self._settle()
        # Even with no pause, heartbeats and HTTP requests get their turn here.
        await asyncio.sleep(0)

    async def _take_over(self, assignment: Assignment) -> None:
        self._health.has_assignment = False
        ledger = Ledger(
            assignment, self._group, self._checkpoints, self._losses, self._metrics, self._on_loss
        )
        self._assign_shards(assignment)
        await self._retry("kafka", ledger.load)
        await self._retry("redis", ledger.claim)
        self.ledger = ledger
        self._metrics.rebalances.inc()
        log.info("assigned", partitions=list(map(partition_name, assignment.partitions)))

    async def _follow_logs(self) -> None:
        """It is not retried here, so that refreshes go on if Kafka has gone away."""
        try:
            if self.ledger:
                await self.ledger.follow_logs()
        except OutageError as error:
            log.warning("cannot check a partition's log yet", cause=str(error))

    def _assign_shards(self, assignment: Assignment) -> None:
        """The engine keeps its shards through a rebalance, so refreshes go on without Kafka."""
        events = self._settings.topics.events
        owned = [tp.partition for tp in assignment.partitions if tp.topic == events]
        shards = (owned, max(self._group.partition_count(), max(owned, default=0) + 1))
        if shards != self._shards:
            self._shards = shards
            self._engine.assign(*shards)
            self._metrics.partitions.set(len(owned))

    async def _consume(self) -> tuple[float, int]:
        """Process one batch, if one comes in time. Returns when it came, and its size."""
        wait = min(self._tick_at, self._settle_at()) - time.monotonic()
        try:
            chunks = await self._retry("kafka", self._group.poll, max(wait, 0))
        except OutOfRangeError as missing:
            assert self.ledger
            await self._retry("kafka", self.ledger.skip_missing, missing.offsets)
            chunks = {}
        started = time.monotonic()
        if not chunks:
            self.idle_polls += 1
            return started, 0
        self._note_write()
        assert self.ledger
        tracker = self.ledger.tracker
        lineages = {partition: tracker.logs[partition].lineage for partition in chunks}
        if await self._batches.process(chunks, Reading(lineages, self.ledger.beat)):
            self._settled_at = 0.0  # commit at once, so that a crash repeats few dead letters
        tracker.note_applied(chunks)
        return started, sum(map(len, chunks.values()))

    async def _refresh(self, seconds: float) -> None:
        """Run due ticks: at least one, and more for as long as the last batch took."""
        until = time.monotonic() + seconds
        while time.monotonic() >= self._tick_at:
            tick = await self._retry("redis", self._engine.tick)
            self._tick_at = time.monotonic() + tick.wait
            if tick.wrote:
                self._note_write()
            if len(tick.lateness):
                self._metrics.refresh_lateness.observe(tick.lateness)
            self._metrics.conflicts.inc(tick.conflicts)
            if time.monotonic() >= until:
                return

    def _note_write(self) -> None:
        if self.ledger:
            self.ledger.unsettled = True

    def _settle_at(self) -> float:
        busy = self._patience.interrupted or (self.ledger and self.ledger.unsettled)
        return self._settled_at + (BUSY_SETTLE_SECONDS if busy else IDLE_SETTLE_SECONDS)

    async def _settle(self) -> None:
        if self.ledger and self.ledger.assignment.active:
            self._assign_shards(self.ledger.assignment)
            await self._retry("redis", self._settle_ledger, self.ledger)
            self._patience.recovered()
        self._settled_at = time.monotonic()

    async def _settle_ledger(self, ledger: Ledger) -> None:
        await ledger.settle(self._patience.interrupted)
        if time.monotonic() >= self._recheck_at:
            await self._recheck()

    async def _recheck(self) -> None:
        """Redis can be reconfigured or replaced under a running worker."""
        await check_eviction(self._connection)
        await check_format(self._connection, self._settings.namespace)
        self._metrics.unacknowledged_losses.set(len(await self._losses.unacknowledged()))
        self._recheck_at = time.monotonic() + RECHECK_SECONDS

    async def _on_loss(self) -> None:
        await self._recheck()
        await self._engine.reset()
