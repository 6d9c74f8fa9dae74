"""Turning the bytes that a broker sent into records, a few at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, Final, Self

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy

_BYTES_PER_HEADER: Final = 64  # what an empty header costs in memory, at the least
_FIRST_FORMAT_WITH_HEADERS: Final = 2


class Buffer(PartitionRecords):  # type: ignore[misc]
    """What one fetch gave for one partition. It stays compressed until its records are taken.

    aiokafka's base class checks the checksums, and leaves out markers and aborted transactions.
    Its `next_fetch_offset` is the offset after all that has been taken or left out.
    """

    def __init__(
        self,
        partition: TopicPartition,
        offset: int,
        data: bytes,
        aborted_transactions: Sequence[tuple[int, int]] | None,
        isolation_level: int,
    ) -> None:
        self.data = data
        self.is_empty = False
        super().__init__(
            tp=partition,
            records=MemoryRecords(data),
            aborted_transactions=aborted_transactions,
            fetch_offset=offset,
            key_deserializer=None,
            value_deserializer=None,
            check_crcs=True,
            isolation_level=isolation_level,
        )

    def take(self, max_records: int, max_bytes: int) -> tuple[list[ConsumerRecord], int]:
        """The next records and their size. Only the last of them can pass `max_bytes`.

        Raises KafkaError if the bytes are corrupt.
        """
        records = []
        size = 0
        for record in self._records_iterator:
            records.append(record)
            size += record.serialized_key_size + record.serialized_value_size
            for name, value in record.headers:
                size += _BYTES_PER_HEADER + len(name) + len(value or b"")
            if size >= max_bytes or len(records) >= max_records:
                break
        else:
            self.is_empty = True
        return records, size

    def close(self) -> None:
        """Break the cycle through the generator, so that the bytes are freed at once."""
        self._records_iterator.close()

    def _unpack_records(self) -> Iterator[ConsumerRecord]:
        """Reads on past a header name that is not UTF-8, and replaces the bad bytes as Java does.

        Brokers accept such a name. aiokafka's compiled reader raises and cannot be resumed, so the
        rest of this buffer goes through its slower reader, which is written in Python.
        """
        try:
            yield from super()._unpack_records()
        except UnicodeDecodeError:
            self._records = _LenientBatches(self.data, self.next_fetch_offset)
            yield from super()._unpack_records()


class _LenientBatches(_MemoryRecordsPy):  # type: ignore[misc]
    """The producers' batches in `data`, from the one that holds `offset`."""

    def __init__(self, data: bytes, offset: int) -> None:
        super().__init__(data)
        while self._next_ends_before(offset):
            self._cache_next()

    def next_batch(self) -> "_LenientBatch":
        batch = _LenientBatch(self._next_slice)
        self._cache_next()
        return batch

    def _next_ends_before(self, offset: int) -> bool:
        if self._next_slice[self.MAGIC_OFFSET] < _FIRST_FORMAT_WITH_HEADERS:
            return True
        return bool(_LenientBatch(self._next_slice).next_offset <= offset)


class _LenientBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    """Its base class reads a header's name as `self._buffer[start:end].decode("utf-8")`."""

    _buffer: bytes

    def __iter__(self) -> Self:
        super().__iter__()  # decompresses the buffer
        self._buffer = _LenientBytes(self._buffer)
        return self


class _LenientBytes(bytes):
    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _LenientBytes(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
