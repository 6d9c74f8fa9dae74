"""Which log each assigned partition is being read from, and going back when Kafka's is another."""

from collections.abc import Mapping

import structlog
from aiokafka import ConsumerRecord, TopicPartition

from recallq.errors import OutageError
from recallq.kafka.anchors import Bookmark, anchor_of, rebase
from recallq.kafka.commits import partition_name
from recallq.kafka.counters import Counters
from recallq.kafka.fetching import Chunks
from recallq.kafka.group import Assignment
from recallq.kafka.metadata import Description, Metadata
from recallq.settings import Settings
from recallq.store.checkpoints import Lineage, Log

log = structlog.get_logger()


class LogTracker:
    """The consumer reads on without noticing when its log is replaced.

    So a record becomes an anchor only once the lineage has been seen unchanged after it was
    applied. Whatever came later is read again when the lineage changes.
    """

    def __init__(
        self, settings: Settings, assignment: Assignment, metadata: Metadata, counters: Counters
    ) -> None:
        self.logs: dict[TopicPartition, Log] = {}  # what the marks are to name
        self._settings = settings
        self._assignment = assignment
        self._metadata = metadata
        self._counters = counters
        self._described: dict[TopicPartition, Description] = {}
        self._last_applied: dict[TopicPartition, ConsumerRecord] = {}
        self._to_check: set[TopicPartition] = set()

    @property
    def lineages(self) -> dict[TopicPartition, Lineage]:
        """As Kafka last described them."""
        return {tp: description.lineage for tp, description in self._described.items()}

    @property
    def needs_following(self) -> bool:
        return bool(self._to_check)

    def adopt(self, partition: TopicPartition, named: Log) -> None:
        """Take the log from a mark. Call `follow` next, since Kafka's may be another."""
        self.logs[partition] = named
        self._last_applied.pop(partition, None)
        if named.anchor is None or self._has_changed(partition):
            self._to_check.add(partition)

    def note_applied(self, chunks: Chunks) -> None:
        for partition, records in chunks.items():
            self._last_applied[partition] = records[-1]

    async def observe(self) -> None:
        """Ask Kafka for the lineages, and move the anchors up. Another task may call it.

        Raises OutageError, also if a topic or a partition is missing.
        """
        candidates = dict(self._last_applied)
        before = dict(self.logs)
        partitions = self._assignment.partitions
        # Both are asked for, as the group silently leaves out a topic that it may not see.
        topics = self._settings.topics
        described = await self._metadata.describe([topics.events, topics.sets])
        for partition in partitions:
            if partition not in described:
                raise OutageError(f"Kafka: cannot find {partition_name(partition)}")
        self._described = {partition: described[partition] for partition in partitions}

        for partition, named in self.logs.items():
            if self._has_changed(partition):
                self._to_check.add(partition)
            elif partition in candidates and named is before.get(partition):
                self.logs[partition] = Log(named.lineage, anchor_of(candidates[partition]))

    async def follow(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Seek back in the partitions whose lineage has changed, from these positions.

        After an OutageError, or for a partition with no leader, the marks go on naming the old
        log, so the next `observe` brings it up again.
        """
        readable = [tp for tp in self._to_check if self._described[tp].has_leader]
        self._to_check = set()
        bookmarks = {tp: Bookmark(offsets[tp], self.logs[tp]) for tp in readable}
        rebased = await rebase(self._settings, bookmarks, self.lineages)
        for partition, (bookmark, log_differs) in rebased.items():
            if log_differs:
                self.report_change(partition, bookmark.offset)
            self.restart(partition, bookmark)

    def restart(self, partition: TopicPartition, bookmark: Bookmark) -> None:
        self.logs[partition] = bookmark.log
        self._last_applied.pop(partition, None)
        self._assignment.seek({partition: bookmark.offset})

    def report_change(self, partition: TopicPartition, offset: int) -> None:
        self._counters.log_changes.inc()
        log.warning(
            "Kafka's log is not the one that was read: reading it again",
            partition=partition_name(partition),
            resuming_at=offset,
        )

    def is_current(self, partition: TopicPartition) -> bool:
        """Whether the partition's position counts in the log that Kafka last described."""
        return not self._has_changed(partition)

    def _has_changed(self, partition: TopicPartition) -> bool:
        return self.logs[partition].lineage != self._described[partition].lineage
