"""Where each partition must be read from, going by the group's commits and Redis's marks."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from aiokafka import TopicPartition

from recallq.kafka.anchors import Bookmark
from recallq.kafka.commits import partition_name
from recallq.store.checkpoints import UNKNOWN_LOG, Checkpoints, Lineage, Log, Mark, Promise

_NO_EPOCH: Final = -2  # matches no partition's, so the log is read again from its start


class Findings(NamedTuple):
    bookmark: Bookmark  # its log is the one that Redis was written from, which may be gone
    kept: Mark  # what is left in Redis of the promised mark
    writes_lost: bool


async def find_bookmarks(
    checkpoints: Checkpoints,
    promises: Mapping[TopicPartition, Promise],
    starts: Mapping[TopicPartition, int],
    lineages: Mapping[TopicPartition, Lineage],
) -> dict[TopicPartition, Findings]:
    """For each partition in `lineages`. One that has no promise needs its log's start in `starts`.

    Raises OutageError.
    """
    kept_marks = await checkpoints.survey({partition_name(tp): promises[tp] for tp in promises})
    present_marks = await checkpoints.find(list(map(partition_name, lineages)))
    findings = {}
    for partition, lineage in lineages.items():
        promise = promises.get(partition)
        present = present_marks.get(partition_name(partition))
        if promise and promise.tags:
            kept = kept_marks[partition_name(partition)]
            findings[partition] = _after_promise(promise.mark, kept, lineage)
            continue
        if promise:
            bookmark = _set_by_hand(promise.mark.offset, present, lineage)
        else:
            bookmark = _never_committed(starts[partition], present, lineage)
        findings[partition] = Findings(bookmark, Mark(0, bookmark.offset), writes_lost=False)
    return findings


def _after_promise(promised: Mark, kept: Mark, lineage: Lineage) -> Findings:
    writes_lost = kept.beat < promised.beat
    log = kept.log
    if log == UNKNOWN_LOG:
        # A mark that names no log is trusted only as long as it is the one that was promised.
        log = Log(Lineage(lineage.topic, _NO_EPOCH) if writes_lost else lineage)
    return Findings(Bookmark(kept.offset, log), kept, writes_lost)


def _set_by_hand(offset: int, present: Mark | None, lineage: Lineage) -> Bookmark:
    """An operator's offset is obeyed, unless Redis was written from another topic or cluster."""
    if present and not _is_of_topic(present, lineage):
        return Bookmark(offset, present.log)
    return Bookmark(offset, Log(lineage))


def _never_committed(start: int, present: Mark | None, lineage: Lineage) -> Bookmark:
    """Kafka drops an idle group's commits, but Redis's marks still show a gap or another log."""
    if present is None:
        return Bookmark(start, Log(lineage))
    if _is_of_topic(present, lineage):
        return Bookmark(min(present.offset, start), Log(lineage))
    return Bookmark(start, Log(present.log.lineage))


def _is_of_topic(mark: Mark, lineage: Lineage) -> bool:
    return mark.log == UNKNOWN_LOG or mark.log.lineage.topic == lineage.topic
