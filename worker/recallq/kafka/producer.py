"""Publishing to Kafka. Imports neither Faust nor SciPy."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple, Self

from aiokafka import AIOKafkaProducer
from aiokafka.errors import ClusterAuthorizationFailedError
from aiokafka.partitioner import murmur2
from aiokafka.structs import RecordMetadata

from recallq.events.messages import NATIVE_HEADER
from recallq.kafka.connection import MissingAclError, client_options, kafka_errors, missing_acl
from recallq.kafka.topics import MAX_RECORD_BYTES, ensure_topics
from recallq.settings import Settings

Headers = Sequence[tuple[str, bytes | None]]

NATIVE: Headers = [NATIVE_HEADER]
BATCH_BYTES = 256 * 1024
MAX_UNACKNOWLEDGED_BATCHES = 64
_SENDS_PER_TURN = 50  # of the event loop; a send can take a millisecond to hash a long key


class Message(NamedTuple):
    """What is to be published. It becomes a record once Kafka has given it an offset."""

    key: bytes | None
    value: bytes | None
    headers: Headers


class Producer:
    """An idempotent producer that waits for all in-sync replicas. Use it with `async with`.

    Every method raises OutageError if Kafka refuses the work or does not answer in 30 seconds.
    """

    def __init__(self, settings: Settings, main_topic: str | None = None) -> None:
        """`main_topic` is the one that must exist from the start: by default, the events topic."""
        self._main_topic = main_topic or settings.topics.events
        self._settings = settings
        self._topics = settings.topics
        self._ensured: set[str] = set()
        self._ensuring = asyncio.Lock()
        self._unacknowledged: deque[asyncio.Future[Any]] = deque()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                await self.flush()
        finally:
            await self.close()

    async def start(self) -> None:
        """Connect, and create the main topic if it is missing."""
        await self._ensure(self._main_topic)
        compression = self._settings.kafka_compression
        self._kafka = AIOKafkaProducer(
            **client_options(self._settings),
            enable_idempotence=True,
            compression_type=None if compression == "none" else compression,
            max_batch_size=BATCH_BYTES,
            max_request_size=MAX_RECORD_BYTES,
            metadata_max_age_ms=30_000,
        )
        try:
            await self._connect()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Disconnect. What Kafka has not acknowledged within a second is dropped: flush first."""
        for batch in self._unacknowledged:
            batch.cancel()
        try:
            await asyncio.wait_for(self._kafka.stop(), 1)
        except TimeoutError:
            # An idempotent producer retries for ever, and has no public way to give up.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._kafka._sender.close(), 1)
            await self._kafka.client.close()

    async def event_partitions(self) -> list[int]:
        """The events topic's partitions, in order. They can trail the broker's by 30 seconds."""
        async with kafka_errors(f"find {self._topics.events}", right="Describe"):
            return sorted(await self._kafka.partitions_for(self._topics.events))

    async def send_event(
        self,
        user_id: str,
        event: bytes,
        timestamp_ms: int | None = None,
        *,
        partition: int | None = None,
    ) -> RecordMetadata:
        """Publish one encoded event and wait until Kafka has it. Concurrent calls share batches.

        It goes to the user's partition unless `partition` names another. The result has the
        record's timestamp, which is the broker's own on a topic with LogAppendTime.
        """
        message = Message(user_id.encode(), event, NATIVE)
        (stored,) = await self.send_records(self._topics.events, [message], timestamp_ms, partition)
        return stored

    async def send_set(self, set_id: str, definition: bytes | None) -> None:
        """Publish one encoded set, or None to delete it, and wait until Kafka has it."""
        await self.send_records(self._topics.sets, [Message(set_id.encode(), definition, NATIVE)])

    async def send_records(
        self,
        topic: str,
        messages: Iterable[Message],
        timestamp_ms: int | None = None,
        partition: int | None = None,
    ) -> list[RecordMetadata]:
        """Publish any messages and wait until Kafka has them. The timestamp defaults to now."""
        await self._ensure(topic)
        sent: list[asyncio.Future[Any]] = []
        try:
            async with kafka_errors(f"publish to {topic}", right="Write"):
                for key, value, headers in messages:
                    if key is None and value is None:
                        key = b""  # aiokafka wants one or the other
                    acknowledgement = await self._kafka.send(
                        topic, value, key, partition, timestamp_ms, list(headers)
                    )
                    sent.append(acknowledgement)
                    if len(sent) % _SENDS_PER_TURN == 0:
                        await asyncio.sleep(0)
                return [await acknowledgement for acknowledgement in sent]
        finally:
            for acknowledgement in sent:
                acknowledgement.cancel()  # so that asyncio logs no failure as unseen

    async def send_events(self, events: Iterable[tuple[str, bytes]]) -> None:
        """Queue (user id, encoded event) pairs in bulk; `flush` waits until Kafka has them.

        Blocks while too much is unacknowledged, so an iterator of any length takes bounded
        memory. Each call ends its batches, so give it thousands of events where you have them.
        """
        count = len(await self.event_partitions())
        batches = [self._kafka.create_batch() for _ in range(count)]
        for user_id, event in events:
            key, key_hash = _key(user_id)
            partition = key_hash % count
            # An empty batch takes a record of any size, so this loops at most once.
            while not batches[partition].append(
                timestamp=None, key=key, value=event, headers=NATIVE
            ):
                await self._queue(batches[partition], partition)
                batches[partition] = self._kafka.create_batch()
        for partition, batch in enumerate(batches):
            if batch.record_count():
                await self._queue(batch, partition)

    async def flush(self) -> None:
        """Wait until Kafka has every event that `send_events` queued."""
        await self._await_batches(leaving=0)

    async def _connect(self) -> None:
        async with kafka_errors("connect"):
            try:
                await self._kafka.start()
            except ClusterAuthorizationFailedError as error:
                # Kafka gives a producer its id if it may write to any topic at all.
                cause = missing_acl("Write", f"topic {self._main_topic}")
                raise MissingAclError(
                    f"Kafka: cannot publish: {cause} (before Kafka 2.8, IdempotentWrite on the"
                    " cluster too)"
                ) from error

    async def _queue(self, batch: Any, partition: int) -> None:
        topic = self._topics.events
        async with kafka_errors(f"publish to {topic}", right="Write"):
            sent = await self._kafka.send_batch(batch, topic, partition=partition)
        self._unacknowledged.append(sent)
        await self._await_batches(leaving=MAX_UNACKNOWLEDGED_BATCHES)

    async def _await_batches(self, leaving: int) -> None:
        while len(self._unacknowledged) > leaving:
            oldest = self._unacknowledged[0]
            async with kafka_errors(f"publish to {self._topics.events}", right="Write"):
                await asyncio.shield(oldest)
            with suppress(ValueError):  # a concurrent caller may have removed it
                self._unacknowledged.remove(oldest)

    async def _ensure(self, topic: str) -> None:
        if topic not in self._ensured:
            async with self._ensuring:
                if topic not in self._ensured:
                    await ensure_topics(self._settings, topic)
                    self._ensured.add(topic)


@lru_cache(maxsize=2**17)
def _key(user_id: str) -> tuple[bytes, int]:
    """A user's record key, and its hash under Kafka's default partitioner."""
    key = user_id.encode()
    return key, murmur2(key) & 0x7FFFFFFF
