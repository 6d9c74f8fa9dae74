"""The dead letter's format, and publishing letters.

A letter has the refused record's key, value and headers, followed by headers of ours.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

from aiokafka import ConsumerRecord
from aiokafka.errors import MessageSizeTooLargeError

from recallq.errors import OutageError
from recallq.events.event import BadEventError
from recallq.kafka.producer import Headers, Message, Producer
from recallq.settings import Settings

REASON = "recallq-reason"
ERROR = "recallq-error"
TRUNCATED = "recallq-truncated"  # present if anything was cut; the value's size in bytes
ORIGIN = "recallq-origin"  # always the last header, of a letter and of a replayed record

MAX_VALUE_BYTES = 900_000  # fits a topic with Kafka's default limit
_MAX_KEY_BYTES = 4096
_MAX_HEADER_BYTES = 32_768
_MAX_ERROR_CHARACTERS = 1000
_HEADER_FRAME_BYTES = 8  # for the lengths of a header's name and value


class RefusedRecord(NamedTuple):
    record: ConsumerRecord
    error: BadEventError


class Origin(NamedTuple):
    """Where and when a record first entered the log."""

    topic: str
    partition: int
    offset: int
    timestamp: int  # epoch milliseconds; -1 if it had none

    def header(self) -> tuple[str, bytes]:
        return ORIGIN, ":".join(map(str, self)).encode()

    @classmethod
    def from_header(cls, record: ConsumerRecord) -> Self | None:
        if not record.headers or record.headers[-1][0] != ORIGIN:
            return None
        try:
            topic, *numbers = (record.headers[-1][1] or b"").decode().split(":")
            partition, offset, timestamp = map(int, numbers)
        except ValueError:
            return None
        in_range = len(topic) < 256 and max(map(abs, (partition, offset, timestamp))) < 2**63
        return cls(topic, partition, offset, timestamp) if in_range else None

    @classmethod
    def of(cls, record: ConsumerRecord) -> Self:
        """The record's own position or, if it is a replay, the original's."""
        timestamp = -1 if record.timestamp is None else record.timestamp
        return cls.from_header(record) or cls(
            record.topic, record.partition, record.offset, timestamp
        )


class Letter(NamedTuple):
    origin: Origin
    reason: str
    error: str
    key: bytes | None
    value: bytes | None
    headers: Headers  # the original's
    truncated_from: int | None

    @classmethod
    def refusing(cls, record: ConsumerRecord, error: BadEventError, limit: int) -> Self:
        """`limit` is the most bytes of the value to keep."""
        headers = _original_headers(record)
        headers_fit = _size_of(headers) <= min(limit, _MAX_HEADER_BYTES)
        whole = Message(record.key, record.value, headers)
        kept = Message(
            key=record.key and record.key[:_MAX_KEY_BYTES],
            value=record.value and record.value[:limit],
            headers=headers if headers_fit else [],
        )
        truncated_from = None if kept == whole else len(record.value or b"")
        text = str(error)[:_MAX_ERROR_CHARACTERS]
        return cls(Origin.of(record), error.reason, text, *kept, truncated_from)

    @classmethod
    def read(cls, record: ConsumerRecord) -> Self:
        """From a record of the dead-letter topic, whoever wrote it."""
        ours = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
        size = ours.get(TRUNCATED, "")
        return cls(
            Origin.of(record),
            ours.get(REASON, "unknown"),
            ours.get(ERROR, ""),
            record.key,
            record.value,
            _original_headers(record),
            int(size) if size.isdecimal() else None,
        )

    def as_message(self) -> Message:
        ours = {REASON: self.reason, ERROR: self.error, TRUNCATED: self.truncated_from}
        encoded = [
            (name, str(value).encode(errors="replace"))
            for name, value in ours.items()
            if value is not None
        ]
        return Message(self.key, self.value, [*self.headers, *encoded, self.origin.header()])

    def as_replay(self) -> Message:
        return Message(self.key, self.value, [*self.headers, self.origin.header()])


def _size_of(headers: Headers) -> int:
    return sum(_HEADER_FRAME_BYTES + len(name) + len(value or b"") for name, value in headers)


def _original_headers(record: ConsumerRecord) -> Headers:
    return [
        header for header in record.headers if header[0] not in (REASON, ERROR, TRUNCATED, ORIGIN)
    ]


class DeadLetters:
    """Connects when the first letter comes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._producer: Producer | None = None
        self._limit = MAX_VALUE_BYTES

    async def publish(self, refusals: Sequence[RefusedRecord]) -> None:
        """Returns once Kafka has every letter. After an OutageError, some may be there."""
        topic = self._settings.topics.dead_letters
        if self._producer is None:
            producer = Producer(self._settings, topic)
            await producer.start()
            self._producer = producer
        letters = [Letter.refusing(record, error, self._limit) for record, error in refusals]
        try:
            await self._producer.send_records(topic, map(Letter.as_message, letters))
        except OutageError as error:
            if isinstance(error.__cause__, MessageSizeTooLargeError):
                self._limit //= 4  # the topic's limit is lower than Kafka's default
            await self.close()  # a failed batch leaves a gap in the producer's sequence numbers
            raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await producer.close()
