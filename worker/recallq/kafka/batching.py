"""Making batches of bounded size from what has been fetched, in order of time."""

import heapq
from typing import Final, NamedTuple

from aiokafka import ConsumerRecord, TopicPartition

from recallq.kafka.fetching import Chunks, Fetcher

MAX_RECORDS: Final = 4000
MAX_BYTES: Final = 2**20  # once decompressed; a batch ends with the piece that passes this
# A new model learns most from its first answers, and only between batches, so those start small.
_FIRST_RECORDS: Final = 500
_GROWTH: Final = 0.1  # the limit grows by this share of the records taken
# A piece is what is taken from one partition before the others are looked at again.
_PIECE_RECORDS: Final = 50
_PIECE_BYTES: Final = 64 * 1024


class _Reached(NamedTuple):
    """How far a partition has been taken. The least goes next."""

    timestamp: int = 0
    pieces: int = 0  # that ended on this timestamp, so that partitions which tie take turns


class Batcher:
    """Takes a backlog from whichever partition is furthest behind.

    If it emptied one buffer before it began the next, the others would wait, and the model would
    see some learners' last week before others' first, which costs it accuracy.
    """

    def __init__(self) -> None:
        self._reached: dict[TopicPartition, _Reached] = {}
        self._max_records: float = _FIRST_RECORDS

    def take(self, fetcher: Fetcher) -> Chunks:
        """The next batch from the fetcher's buffers. Raises KafkaError if they are corrupt."""
        chunks: Chunks = {}
        count = size = 0
        # Each gives one piece first, so that a backfill with old timestamps starves no other.
        line = sorted(self._place(partition, served=False) for partition in fetcher.buffers)
        while line and count < self._max_records and size < MAX_BYTES:
            *_, partition = heapq.heappop(line)
            piece, piece_size = fetcher.take(partition, _PIECE_RECORDS, _PIECE_BYTES)
            if piece:
                chunks.setdefault(partition, []).extend(piece)
                self._note_reached(partition, piece[-1])
            count += len(piece)
            size += piece_size
            if partition in fetcher.buffers:
                heapq.heappush(line, self._place(partition, served=True))
        self._max_records = min(self._max_records + _GROWTH * count, MAX_RECORDS)
        return chunks

    def _place(
        self, partition: TopicPartition, served: bool
    ) -> tuple[bool, _Reached, TopicPartition]:
        return served, self._reached.get(partition) or _Reached(), partition

    def _note_reached(self, partition: TopicPartition, record: ConsumerRecord) -> None:
        timestamp = record.timestamp or 0
        before = self._reached.get(partition) or _Reached()
        pieces = before.pieces + 1 if timestamp == before.timestamp else 0
        self._reached[partition] = _Reached(timestamp, pieces)
