"""One batch of records: decode, apply, dead-letter what is refused, and count."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import structlog
from aiokafka import ConsumerRecord, TopicPartition

from recallq.errors import OutageError
from recallq.events.decode import Decoder
from recallq.events.event import BadEventError
from recallq.events.times import record_time
from recallq.kafka.dead_letters import ORIGIN, DeadLetters, Origin
from recallq.kafka.fetching import Chunks
from recallq.kafka.topics import STAMPED_BY_BROKER
from recallq.service.metrics import Metrics
from recallq.service.patience import Patience
from recallq.settings import Settings
from recallq.store.checkpoints import Lineage
from recallq.store.sets import SetUpdate
from recallq.stream.engine import Engine
from recallq.stream.engine.isolation import Fuse, refusal_for
from recallq.study.erasure import Place

log = structlog.get_logger()

T = TypeVar("T")
Refusal = tuple[ConsumerRecord, BadEventError]


class Reading(NamedTuple):
    """The circumstances in which a batch was read."""

    lineages: Mapping[TopicPartition, Lineage]
    beat: int


class Decoded(NamedTuple, Generic[T]):
    values: list[T]
    records: list[ConsumerRecord]  # one for each value
    refused: list[Refusal]


class Batches:
    def __init__(
        self,
        settings: Settings,
        decoder: Decoder,
        engine: Engine,
        dead_letters: DeadLetters,
        metrics: Metrics,
        patience: Patience,
    ) -> None:
        self._sets_topic = settings.topics.sets
        self._decoder = decoder
        self._engine = engine
        self._dead_letters = dead_letters
        self._metrics = metrics
        self._retry = patience.retry
        self._decoding_fuse = Fuse()

    async def process(self, chunks: Chunks, reading: Reading) -> int:
        """Returns once every record is in Redis or dead-lettered, with the number of the latter."""
        sets: list[ConsumerRecord] = []
        events: list[ConsumerRecord] = []
        for partition, records in chunks.items():
            (sets if partition.topic == self._sets_topic else events).extend(records)
        refused = await self._apply_sets(sets, reading) if sets else []
        refused += await self._apply_events(events, reading) if events else []
        if refused:
            await self._retry("kafka", self._dead_letters.publish, refused)
            self._report(refused)
        return len(refused)

    async def _apply_sets(self, records: list[ConsumerRecord], reading: Reading) -> list[Refusal]:
        definitions, decoded, refused = await self._decode(self._decoder.decode_set, records)
        updates = []
        for (set_id, definition), record in zip(definitions, decoded, strict=True):
            lineage = reading.lineages[TopicPartition(record.topic, record.partition)]
            position = (record.partition, record.offset, record.timestamp or 0)
            updates.append(SetUpdate(set_id, definition, *position, lineage, reading.beat))
        failures = await self._retry("redis", self._engine.apply_sets, updates)
        self._metrics.sets.inc(len(updates) - len(failures))
        return refused + [(decoded[position], error) for position, error in failures]

    async def _apply_events(self, records: list[ConsumerRecord], reading: Reading) -> list[Refusal]:
        events, decoded, refused = await self._decode(self._decoder.decode, records)
        self._metrics.skipped.inc(len(records) - len(events) - len(refused))
        if not events:
            return refused
        topics = {
            tp.partition: lineage.topic
            for tp, lineage in reading.lineages.items()
            if tp.topic != self._sets_topic
        }
        places = [_place(record, topics[record.partition]) for record in decoded]
        outcome = await self._retry("redis", self._engine.apply, events, places)
        metrics = self._metrics
        metrics.applied.inc(outcome.applied)
        metrics.duplicates.inc(outcome.duplicates)
        metrics.late.inc(outcome.late)
        metrics.conflicts.inc(outcome.conflicts)
        metrics.quality.observe(outcome.predicted, outcome.observed)
        produced_at = np.array([place.stamp or 0 for place in places if not place.origin]) / 1e6
        metrics.delay.observe(time.time() - produced_at[produced_at > 0])
        return refused + [(decoded[position], error) for position, error in outcome.refused]

    async def _decode(
        self, decode: Callable[[ConsumerRecord], T | None], records: list[ConsumerRecord]
    ) -> Decoded[T]:
        decode_records = partial(decode_all, decode, records, self._decoding_fuse)
        if self._decoder.does_io:
            return await self._retry("registry", asyncio.to_thread, decode_records)
        return decode_records()

    def _report(self, refused: Sequence[Refusal]) -> None:
        """One line per reason. The error's text quotes input, so it stays out of the log."""
        examples = {error.reason: record for record, error in reversed(refused)}
        for reason, count in Counter(error.reason for _, error in refused).items():
            self._metrics.dead_letters.labels(reason).inc(count)
            first = examples[reason]
            position = f"{first.topic}:{first.partition}:{first.offset}"
            log.warning("dead-lettered records", reason=reason, count=count, first=position)


def decode_all(
    decode: Callable[[ConsumerRecord], T | None], records: list[ConsumerRecord], fuse: Fuse
) -> Decoded[T]:
    values, decoded, refused = result = Decoded[T]([], [], [])
    failures = []
    for record in records:
        try:
            replayed = record.headers and record.headers[-1][0] == ORIGIN
            value = decode(_as_first_sent(record) if replayed else record)
        except BadEventError as error:
            # A copy, since the traceback would keep the whole batch alive in a cycle.
            refused.append((record, BadEventError(error.reason, str(error))))
        except OutageError:
            raise
        except Exception as error:
            failures.append((record, error))
        else:
            if value is not None:
                values.append(value)
                decoded.append(record)
    if values:
        fuse.note_success()
    for record, failure in failures:
        if not values:
            fuse.note_failure((record.partition, record.offset), failure)
        refused.append((record, refusal_for(failure)))
    return result


def _place(record: ConsumerRecord, topic: int) -> Place:
    by_broker = record.timestamp_type == STAMPED_BY_BROKER
    if record.headers and (origin := Origin.from_header(record)):
        stamp = record_time(origin.timestamp)
        first_position = (origin.partition, origin.offset)
        return Place(record.partition, record.offset, topic, stamp, by_broker, first_position)
    return Place(record.partition, record.offset, topic, record_time(record.timestamp), by_broker)


def _as_first_sent(record: ConsumerRecord) -> ConsumerRecord:
    """With its first timestamp, a replay is the same event again, and stays before an erasure."""
    return replace(record, timestamp=Origin.of(record).timestamp)
