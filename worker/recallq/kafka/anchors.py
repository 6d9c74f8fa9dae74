"""Telling whether an offset still means the same records.

It does while the partition's lineage is the same. After an election, on a topic that was created
again or on a mirror, it does only up to an anchor: a record that was applied, and that the log
still holds at the same offset.
"""

from collections.abc import Mapping
from contextlib import closing
from hashlib import blake2b
from typing import Final, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from recallq.kafka.connection import Reader, kafka_errors, open_reader
from recallq.kafka.fetching import Fetcher
from recallq.settings import Settings
from recallq.store.checkpoints import Anchor, Lineage, Log

_READ_SECONDS: Final = 5


class Bookmark(NamedTuple):
    """Where to go on reading a partition, and the log in which that offset counts."""

    offset: int
    log: Log


class Rebased(NamedTuple):
    bookmark: Bookmark
    log_differs: bool  # false after an election that kept the log


def anchor_of(record: ConsumerRecord) -> Anchor:
    digest = blake2b(b"%d" % (record.timestamp or 0), digest_size=8)
    digest.update(record.key or b"")
    digest.update(record.value or b"")
    return Anchor(record.offset, int.from_bytes(digest.digest()))


async def rebase(
    settings: Settings,
    bookmarks: Mapping[TopicPartition, Bookmark],
    lineages: Mapping[TopicPartition, Lineage],
) -> dict[TopicPartition, Rebased]:
    """Move bookmarks into the logs that `lineages` name, far enough back to miss no record.

    A bookmark that has no anchor and is in the right log already is given one, if it can be.
    Raises OutageError.
    """
    if not bookmarks:
        return {}
    rebased = {}
    async with open_reader(settings) as reader:
        reader.assign(list(bookmarks))
        reader.stop_own_fetching(bookmarks)
        for partition, bookmark in bookmarks.items():
            async with kafka_errors(f"read {partition.topic}", _READ_SECONDS):
                if bookmark.log.lineage == lineages[partition]:
                    anchor = await _anchor_from(reader, partition, bookmark.offset - 1)
                    rebased[partition] = _anchored(bookmark, anchor)
                else:
                    rebased[partition] = await _move(
                        reader, partition, bookmark, lineages[partition]
                    )
    return rebased


def _anchored(bookmark: Bookmark, anchor: Anchor | None) -> Rebased:
    if anchor and anchor.offset < bookmark.offset:
        bookmark = Bookmark(bookmark.offset, Log(bookmark.log.lineage, anchor))
    return Rebased(bookmark, log_differs=False)


async def _move(
    reader: Reader, partition: TopicPartition, bookmark: Bookmark, lineage: Lineage
) -> Rebased:
    old_lineage, anchor = bookmark.log
    found = await _anchor_from(reader, partition, anchor.offset) if anchor else None
    if anchor and found == anchor:
        offset = min(bookmark.offset, anchor.offset + 1)
        return Rebased(Bookmark(offset, Log(lineage, anchor)), log_differs=False)

    start = (await reader.beginning_offsets([partition]))[partition]
    if old_lineage.topic != lineage.topic:
        return Rebased(Bookmark(start, Log(lineage)), log_differs=True)

    # An anchor that retention or compaction has removed proves nothing either way.
    expired = anchor is None or anchor.offset < start
    compacted = anchor is not None and found is not None and found.offset > anchor.offset
    # A bookmark before the start stays there, so that the gap is reported.
    offset = min(bookmark.offset, start)
    return Rebased(Bookmark(offset, Log(lineage)), log_differs=not (expired or compacted))


async def _anchor_from(reader: Reader, partition: TopicPartition, offset: int) -> Anchor | None:
    """The first record at or after `offset`, if the log reaches over that offset."""
    start = (await reader.beginning_offsets([partition]))[partition]
    end = (await reader.end_offsets([partition]))[partition]
    if offset < start:
        return None
    with closing(Fetcher(reader, [partition], committed_only=False)) as fetcher:
        fetcher.seek({partition: offset})
        while fetcher.positions[partition] < end:
            await fetcher.wait(_READ_SECONDS)
            if partition in fetcher.buffers:
                records, _ = fetcher.take(partition, max_records=1, max_bytes=1)
                if records:
                    return anchor_of(records[0])
    return None
