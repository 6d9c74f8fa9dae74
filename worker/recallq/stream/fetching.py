"""Taking records from the consumer's buffers in order of time."""

import heapq
from collections.abc import Collection

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

Chunks = dict[TopicPartition, list[ConsumerRecord]]

MAX_RECORDS = 4000  # in one batch
# A new model learns most from its first answers, and only between batches, so those start small.
_FIRST_RECORDS, _GROWTH = 500, 0.1  # the limit grows by this share of the records taken
_PIECE = 50  # records taken from a partition before the others are looked at again


class Fetcher:
    """In a backlog, aiokafka would empty one partition's buffer before it began the next.

    The others would wait, and the model would see some learners' last week before others' first,
    which costs it accuracy. So a backlog is taken from whichever partition is furthest behind.
    """

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        # Per partition: the last timestamp taken, and how many pieces in a row have ended on it.
        self._reached: dict[TopicPartition, tuple[int, int]] = {}
        self._in_backlog = False
        self._limit: float = _FIRST_RECORDS

    async def take(self, partitions: Collection[TopicPartition], seconds: float) -> Chunks:
        """What is waiting, or the first to come within `seconds`. Raises what `getmany` does."""
        chunks: Chunks = {}
        if self._in_backlog:
            await self._top_up(chunks, partitions)
        if not chunks:
            chunks = await self._consumer.getmany(timeout_ms=seconds * 1000, max_records=_PIECE)
            for partition, records in chunks.items():
                self._note(partition, records)
            if _count(chunks) == _PIECE:
                await self._top_up(chunks, partitions)
        self._in_backlog = (count := _count(chunks)) >= self._limit
        self._limit = min(self._limit + _GROWTH * count, MAX_RECORDS)
        return chunks

    async def _top_up(self, chunks: Chunks, partitions: Collection[TopicPartition]) -> None:
        # Each gives one piece first, so that a backfill with old timestamps starves no other.
        behind = sorted((False, self._reached.get(each, (0, 0)), each) for each in partitions)
        count = _count(chunks)
        while behind and count < self._limit:
            *_, partition = heapq.heappop(behind)
            try:
                piece = await self._consumer.getmany(partition, max_records=_PIECE)
            except KafkaError:
                if chunks:  # they must not be dropped, and the next fetch gives the error again
                    continue
                raise
            if records := piece.get(partition):
                chunks.setdefault(partition, []).extend(records)
                count += len(records)
                self._note(partition, records)
                if len(records) == _PIECE:
                    heapq.heappush(behind, (True, self._reached[partition], partition))

    def _note(self, partition: TopicPartition, records: list[ConsumerRecord]) -> None:
        timestamp = records[-1].timestamp or 0
        last, pieces = self._reached.get(partition, (0, 0))
        self._reached[partition] = timestamp, pieces + 1 if timestamp == last else 0


def _count(chunks: Chunks) -> int:
    return sum(map(len, chunks.values()))
