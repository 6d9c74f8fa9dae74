"""Keeping Kafka's offsets and Redis's checkpoints in step, and rewinding when they part."""

import time
from collections.abc import Awaitable, Callable, Mapping

import structlog
from aiokafka import TopicPartition

from recallq.kafka.anchors import Bookmark
from recallq.kafka.bookmarks import Findings, find_bookmarks
from recallq.kafka.commits import partition_name
from recallq.kafka.counters import Counters
from recallq.kafka.fetching import Chunks
from recallq.kafka.group import Assignment, Group
from recallq.kafka.log_tracker import LogTracker
from recallq.store.checkpoints import Checkpoints, Lineage, Log, Mark, Promise
from recallq.store.losses import Loss, Losses

log = structlog.get_logger()

# A new owner's beats start this far ahead, so that a replica woken from a freeze cannot catch up.
_CLAIM_BEATS = 1000
_LOCATE_SECONDS = 0.9


class Ledger:
    """The account of one assignment. An offset is committed only after Redis has its mark.

    A *mark* in Redis says that all of a partition before some offset is written. Its *beat* is a
    number that rises with every checkpoint, so that it also covers writes that no record caused,
    such as refreshes. A *promise* is a mark that Redis has acknowledged, and it is what a commit
    holds. If Redis is later found with less than it promised, it has forgotten writes.

    Its methods raise OutageError, and are then safe to call again.
    """

    def __init__(
        self,
        assignment: Assignment,
        group: Group,
        checkpoints: Checkpoints,
        losses: Losses,
        counters: Counters,
        on_loss: Callable[[], Awaitable[None]],
    ) -> None:
        self.assignment = assignment
        self.tracker = LogTracker(group.settings, assignment, group.metadata, counters)
        self.promises: dict[TopicPartition, Promise] = {}
        self.beat = 0
        self.has_new_writes = False  # since the last checkpoint
        self._group = group
        self._checkpoints = checkpoints
        self._losses = losses
        self._counters = counters
        self._on_loss = on_loss
        self._starts: dict[TopicPartition, int] = {}  # of partitions that have no commit
        self._servers: dict[str, str] = {}
        self._tags: tuple[str, ...] = ()
        self._located_at = -_LOCATE_SECONDS
        self._restoring = self._loss_reported = False

    async def load(self) -> None:
        """Read from Kafka where the group left off. Call `claim` next."""
        if not self.assignment.active:  # its partitions may be gone for good
            return
        partitions = self.assignment.partitions
        await self.tracker.observe()
        self.promises = await self._group.commits(partitions)
        self._starts = await self._group.starts(set(partitions) - set(self.promises))

    async def claim(self) -> None:
        """Check that against Redis, and start consuming."""
        await self._restore(in_doubt=False)

    async def follow_logs(self) -> None:
        """Go back in any partition whose log may have changed. All that was polled is written."""
        if self.assignment.active and self.tracker.needs_following:
            await self.tracker.follow(self.assignment.positions())

    def lineages(self, topic: str) -> dict[int, Lineage]:
        """Of the logs that the topic's partitions are being read from."""
        logs = self.tracker.logs
        return {each.partition: logs[each].lineage for each in logs if each.topic == topic}

    def note_written(self, chunks: Chunks) -> None:
        self.has_new_writes = True
        self.tracker.note_applied(chunks)

    async def checkpoint(self, interrupted: bool) -> None:
        """Checkpoint and commit all that was polled, which must be written by now; or rewind.

        `interrupted` says that there was an outage since the last checkpoint.
        """
        if interrupted:  # a server that hides its id may have been replaced meanwhile
            self._servers = {tag: server or "unknown" for tag, server in self._servers.items()}
        await self._locate()
        if not self.assignment.active:
            return
        before = self.promises
        had_new_writes = self.has_new_writes
        if self._restoring or not await self._advance(before, self.assignment.positions()):
            await self._restore(in_doubt=had_new_writes)
        elif had_new_writes or _without_beats(before) != _without_beats(self.promises):
            self._group.commit(self.assignment, self.promises)

    async def skip_missing(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Go on from the start of partitions whose log does not hold `offsets`, and say so."""
        if not self.assignment.active:
            return
        await self.tracker.observe()
        # An offset in another log says nothing of what this one lacks: `follow_logs` sees to those.
        missing = {tp: offset for tp, offset in offsets.items() if self.tracker.is_current(tp)}
        starts = await self._group.starts(list(missing))
        gaps = [
            Loss(tp.topic, tp.partition, offset, starts[tp])
            for tp, offset in missing.items()
            if offset < starts[tp]
        ]
        await self._losses.record(gaps)  # before any mark can pass them
        for gap in gaps:
            self._report_gap(gap)
        for partition, start in starts.items():
            if missing[partition] > start:
                self.tracker.report_change(partition, start)
            lineage = self.tracker.logs[partition].lineage
            self.tracker.restart(partition, Bookmark(start, Log(lineage)))

    async def _restore(self, in_doubt: bool) -> None:
        """Seek to the first record that Redis may lack, and claim the marks from there.

        `in_doubt` says that writes made since the last checkpoint may be lost.
        """
        self._restoring = True  # until it is done, the consumer's positions prove nothing
        while self._restoring and self.assignment.active:
            await self._locate(at_once=True)
            findings = await find_bookmarks(
                self._checkpoints, self.promises, self._starts, self.tracker.lineages
            )
            offsets = {tp: found.bookmark.offset for tp, found in findings.items()}
            lost = any(found.writes_lost for found in findings.values())
            if lost:
                self._report_lost_writes(offsets)
            if lost or in_doubt:
                await self._on_loss()
            for partition, found in findings.items():
                self.tracker.adopt(partition, found.bookmark.log)
            self.assignment.seek(offsets)
            self._restoring = not await self._overwrite(findings)
        self._loss_reported = False
        self._group.commit(self.assignment, self.promises)

    async def _overwrite(self, findings: Mapping[TopicPartition, Findings]) -> bool:
        """Set every mark to what was kept. False if Redis has lost yet more since the survey."""
        promised_tags = {tp: promise.tags for tp, promise in self.promises.items()}
        every_tag = set(self._tags).union(*promised_tags.values())
        stored_beat = await self._checkpoints.highest_beat(every_tag)
        promised_beat = max((promise.mark.beat for promise in self.promises.values()), default=0)
        # Beats follow the clock, so a backup's marks are the older even if the group's commits and
        # Redis have both started afresh since it was taken.
        now_ms = time.time_ns() // 1_000_000
        self.beat = max(stored_beat + _CLAIM_BEATS, promised_beat + _CLAIM_BEATS, now_ms)
        self._servers = {}
        kept = {}
        offsets = {}
        for partition, found in findings.items():
            kept[partition] = Promise(found.kept, promised_tags.get(partition, ()))
            offsets[partition] = found.bookmark.offset
        return await self._advance(kept, offsets)

    async def _advance(
        self, promises: Mapping[TopicPartition, Promise], offsets: Mapping[TopicPartition, int]
    ) -> bool:
        """Write the marks. False if Redis may lack something before them."""
        self.beat += 1
        marks = {tp: Mark(self.beat, offsets[tp], self.tracker.logs[tp]) for tp in offsets}
        intact, servers = await self._checkpoints.advance(
            {partition_name(tp): promise for tp, promise in promises.items()},
            {partition_name(tp): mark for tp, mark in marks.items()},
            self._tags,
        )
        # A promoted replica can hold the last mark, and yet lack the writes that followed it.
        if not intact or (self.has_new_writes and self._replaced(servers)):
            return False
        self.promises = {tp: Promise(mark, self._tags) for tp, mark in marks.items()}
        self._servers = servers
        self.has_new_writes = False
        return True

    def _replaced(self, servers: Mapping[str, str]) -> bool:
        return any(server != servers.get(tag, server) for tag, server in self._servers.items())

    async def _locate(self, at_once: bool = False) -> None:
        if at_once or time.monotonic() - self._located_at >= _LOCATE_SECONDS:
            self._tags = await self._checkpoints.locate()
            self._located_at = time.monotonic()

    def _report_lost_writes(self, offsets: Mapping[TopicPartition, int]) -> None:
        if not self._loss_reported:
            self._loss_reported = True
            self._counters.lost_writes.inc()
            log.error(
                "Redis has forgotten writes: rewinding Kafka to restore them",
                offsets={partition_name(tp): offset for tp, offset in offsets.items()},
            )

    def _report_gap(self, gap: Loss) -> None:
        self._counters.retention_gaps.inc()
        self._counters.missed_records.inc(gap.end_offset - gap.first_offset)
        self._counters.unacknowledged_losses.inc()
        log.error(
            "Events are lost: retention has deleted records that are needed",
            partition=f"{gap.topic}:{gap.partition}",
            needed_offset=gap.first_offset,
            resuming_at=gap.end_offset,
        )


def _without_beats(promises: Mapping[TopicPartition, Promise]) -> list[object]:
    return [(promise.mark.offset, promise.tags) for promise in promises.values()]
