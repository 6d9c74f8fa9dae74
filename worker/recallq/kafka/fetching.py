"""Fetching records from the brokers.

aiokafka keeps the connections, the metadata and the group's membership, but the fetch requests are
sent from here. Its own fetcher cannot be paced, hands out records whatever their size, and stops
for good at a header name that is not UTF-8.
"""

import asyncio
import random
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Final

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, READ_UNCOMMITTED
from aiokafka.errors import (
    KafkaError,
    NoError,
    OffsetOutOfRangeError,
    TopicAuthorizationFailedError,
)
from aiokafka.protocol.fetch import FetchRequest

from recallq.kafka.connection import Reader
from recallq.kafka.pacing import Pace
from recallq.kafka.unpacking import Buffer

Chunks = dict[TopicPartition, list[ConsumerRecord]]

# The partitions share this equally. A broker exceeds a share where a producer's batch is larger,
# so nothing more is fetched while the buffers hold twice as much.
BUFFER_BYTES: Final = 16 * 2**20
_LARGEST_SHARE_BYTES: Final = 2**20
_LONG_POLL_MS: Final = 250  # other requests to the broker wait behind a fetch for up to this long
_RETRY_SECONDS: Final = 0.1


class Fetcher:
    """Reads some partitions, each from the offset that `seek` gives it. Close it after use.

    It fetches only when asked to, so nothing piles up while its user is busy.
    """

    def __init__(
        self, reader: Reader, partitions: Collection[TopicPartition], committed_only: bool = True
    ) -> None:
        """The partitions must be assigned to the reader."""
        reader.stop_own_fetching(partitions)
        self.positions: dict[TopicPartition, int] = {}  # after all that was taken, markers too
        self.buffers: dict[TopicPartition, Buffer] = {}
        self._client = reader.client
        self._isolation_level = READ_COMMITTED if committed_only else READ_UNCOMMITTED
        self._share_bytes = min(BUFFER_BYTES // max(len(partitions), 1), _LARGEST_SHARE_BYTES)
        self._pace = Pace()
        self._fetches: dict[int, asyncio.Task[None]] = {}  # by broker
        self._answered = asyncio.Event()
        self._retry_at: dict[TopicPartition, float] = {}
        self._out_of_range: dict[TopicPartition, int] = {}
        self._forbidden: set[TopicPartition] = set()

    def seek(self, offsets: Mapping[TopicPartition, int]) -> None:
        for partition, offset in offsets.items():
            self.positions[partition] = offset
            self._out_of_range.pop(partition, None)
            if buffer := self.buffers.pop(partition, None):
                buffer.close()

    async def wait(self, seconds: float) -> None:
        """Fetch. Returns at once if there is a buffer, or else when any broker has answered.

        It waits out a broker that is away, `seconds` at a time. Raises OffsetOutOfRangeError, or
        TopicAuthorizationFailedError for as long as a partition may not be read.
        """
        self._answered.clear()
        self.start_fetches()
        if not self.buffers and not self._out_of_range:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds if self._fetches else _RETRY_SECONDS):
                    await self._answered.wait()
        if self._forbidden:
            raise TopicAuthorizationFailedError({each.topic for each in self._forbidden})
        if self._out_of_range:
            offsets, self._out_of_range = self._out_of_range, {}
            raise OffsetOutOfRangeError(offsets)

    def take(
        self, partition: TopicPartition, max_records: int, max_bytes: int
    ) -> tuple[list[ConsumerRecord], int]:
        """Take from a partition that has a buffer, as `Buffer.take` does."""
        buffer = self.buffers[partition]
        records, size = buffer.take(max_records, max_bytes)
        self.positions[partition] = buffer.next_fetch_offset
        if buffer.is_empty:
            del self.buffers[partition]
        self._pace.note_records(len(records), time.monotonic())
        return records, size

    def start_fetches(self) -> None:
        """Ask for more of the partitions that have no buffer, without waiting for the answers."""
        for broker, fetch in list(self._fetches.items()):
            if fetch.done():
                del self._fetches[broker]
                fetch.result()
        for broker in set(map(self._leader, self._wanted())):
            if broker < 0:
                self._client.force_metadata_update()
            elif broker not in self._fetches:
                self._fetches[broker] = asyncio.create_task(self._fetch_from(broker))

    def close(self) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()
        for buffer in self.buffers.values():
            buffer.close()
        self._fetches.clear()
        self.buffers.clear()
        self.positions.clear()
        self._out_of_range.clear()
        self._forbidden.clear()
        self._answered.set()

    def _wanted(self) -> list[TopicPartition]:
        if sum(len(buffer.data) for buffer in self.buffers.values()) >= 2 * BUFFER_BYTES:
            return []
        now = time.monotonic()
        return [
            partition
            for partition in self.positions
            if partition not in self.buffers and self._retry_at.get(partition, 0) <= now
        ]

    def _leader(self, partition: TopicPartition) -> int:
        """Negative while none is known."""
        leader: int | None = self._client.cluster.leader_for_partition(partition)
        return -1 if leader is None else leader

    async def _fetch_from(self, broker: int) -> None:
        if pause := self._pace.reserve(broker, time.monotonic()):
            await asyncio.sleep(pause)
        led = [partition for partition in self._wanted() if self._leader(partition) == broker]
        offsets = {partition: self.positions[partition] for partition in led}
        try:
            response = await self._client.send(broker, self._request(offsets))
        except KafkaError:  # the client connects again, and looks up the leaders
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            self._receive(response, offsets)
        finally:
            self._answered.set()

    def _request(self, offsets: Mapping[TopicPartition, int]) -> FetchRequest:
        # Only the first partition with records may exceed its share, so each must get to be first.
        partitions = list(offsets)
        random.shuffle(partitions)
        by_topic: dict[str, list[tuple[int, int, int]]] = {}
        for partition in partitions:
            wanted = (partition.partition, offsets[partition], self._share_bytes)
            by_topic.setdefault(partition.topic, []).append(wanted)
        return FetchRequest(
            # A long poll of the idle partitions would hold up the next fetch of the busy ones.
            max_wait_time=0 if self.buffers else _LONG_POLL_MS,
            min_bytes=1,
            max_bytes=BUFFER_BYTES,
            isolation_level=self._isolation_level,
            topics=list(by_topic.items()),
        )

    def _receive(self, response: Any, offsets: Mapping[TopicPartition, int]) -> None:
        # Version 11 put a field between the aborted transactions and the records.
        aborted_field = -3 if response.API_VERSION >= 11 else -2
        for topic, answers in response.topics:
            for number, error_code, *fields in answers:
                partition = TopicPartition(topic, number)
                offset = offsets[partition]
                if offset != self.positions.get(partition):  # there was a seek meanwhile
                    continue
                self._forbidden.discard(partition)
                if error_code != NoError.errno:
                    self._note_error(partition, error_code)
                elif (data := fields[-1]) and partition not in self.buffers:
                    aborted = fields[aborted_field]
                    buffer = Buffer(partition, offset, data, aborted, self._isolation_level)
                    self.buffers[partition] = buffer

    def _note_error(self, partition: TopicPartition, error_code: int) -> None:
        self._retry_at[partition] = time.monotonic() + _RETRY_SECONDS
        if error_code == OffsetOutOfRangeError.errno:
            self._out_of_range[partition] = self.positions[partition]
        elif error_code == TopicAuthorizationFailedError.errno:
            self._forbidden.add(partition)
        else:  # most likely, the partition has another leader
            self._client.force_metadata_update()
