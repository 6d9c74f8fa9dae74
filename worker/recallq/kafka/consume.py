"""The consumer's loop: poll, decode, call the pipeline, dead-letter, commit.

An answer starts here, and goes on to `events/decode.py` and then `pipeline.py`.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import structlog
from aiokafka import ConsumerRecord

from recallq.events.arrival import Arrival
from recallq.events.decode import Decoder
from recallq.events.event import MICROSECONDS
from recallq.isolation import Fuse
from recallq.kafka.activity import Activity, StoppedWaitingError
from recallq.kafka.arrivals import Decoded, decode_all, to_arrival, to_set_update, with_records
from recallq.kafka.bookkeeper import Bookkeeper
from recallq.kafka.counters import Counters
from recallq.kafka.dead_letters import DeadLetters, RefusedRecord
from recallq.kafka.fetching import Chunks
from recallq.kafka.group import Group, OutOfRangeError
from recallq.pipeline import Pipeline

log = structlog.get_logger()

T = TypeVar("T")


class Consumer:
    """Has one batch in hand at a time. During an outage it keeps that batch, and polls no more."""

    def __init__(
        self,
        group: Group,
        decoder: Decoder,
        pipeline: Pipeline,
        dead_letters: DeadLetters,
        bookkeeper: Bookkeeper,
        activity: Activity,
        counters: Counters,
    ) -> None:
        self._group = group
        self._topics = group.settings.topics
        self._decoder = decoder
        self._pipeline = pipeline
        self._dead_letters = dead_letters
        self._bookkeeper = bookkeeper
        self._activity = activity
        self._retry = activity.retry
        self._counters = counters
        self._decoding_fuse = Fuse()

    async def run(self) -> None:
        """Works until `activity.stopping`, and then commits what it has done."""
        with suppress(StoppedWaitingError):
            while not self._activity.stopping:
                self._activity.note_progress()
                await self._bookkeeper.follow_changes()
                if chunks := await self._poll():
                    await self._handle(chunks)
                if self._bookkeeper.seconds_to_checkpoint() == 0:
                    await self._bookkeeper.checkpoint_and_commit()
            await self._bookkeeper.checkpoint_and_commit()

    async def _poll(self) -> Chunks:
        """The next batch, which is empty if no record comes soon."""
        seconds = self._bookkeeper.seconds_to_checkpoint()
        try:
            chunks = await self._retry("kafka", self._group.poll, seconds)
        except OutOfRangeError as missing:
            await self._retry("kafka", self._bookkeeper.ledger.skip_missing, missing.offsets)
            chunks = {}
        if not chunks:
            self._activity.idle_polls += 1
        return chunks

    async def _handle(self, chunks: Chunks) -> None:
        """Returns once every record is in Redis or in the dead-letter topic."""
        refused = []
        if records := _of_topic(self._topics.sets, chunks):
            refused += await self._apply_sets(records)
        if records := _of_topic(self._topics.events, chunks):
            refused += await self._apply_events(records)
        if refused:
            await self._dead_letter(refused)
        self._bookkeeper.ledger.note_written(chunks)

    async def _apply_events(self, records: list[ConsumerRecord]) -> list[RefusedRecord]:
        lineages = self._bookkeeper.ledger.lineages(self._topics.events)
        decode = partial(to_arrival, self._decoder, lineages)
        arrivals, refused = await self._decode(decode, records)
        if skipped := len(records) - len(arrivals) - len(refused):
            self._counters.skipped.inc(skipped)
        if not arrivals:
            return refused
        failures = await self._retry("redis", self._pipeline.apply, arrivals, self._note_progress)
        self._counters.new_delays += _delays(arrivals, now=time.time())
        return refused + with_records(failures, records)

    async def _apply_sets(self, records: list[ConsumerRecord]) -> list[RefusedRecord]:
        ledger = self._bookkeeper.ledger
        lineages = ledger.lineages(self._topics.sets)
        decode = partial(to_set_update, self._decoder, lineages, ledger.beat)
        updates, refused = await self._decode(decode, records)
        positions = await self._retry("redis", self._pipeline.apply_sets, updates)
        failures = [(updates[position], error) for position, error in positions]
        self._counters.sets.inc(len(updates) - len(failures))
        return refused + with_records(failures, records)

    async def _decode(
        self, decode: Callable[[ConsumerRecord], T | None], records: list[ConsumerRecord]
    ) -> Decoded[T]:
        work = partial(decode_all, decode, records, self._decoding_fuse)
        if self._decoder.does_io:
            return await self._retry("registry", asyncio.to_thread, work)
        decoded = work()
        await asyncio.sleep(0)  # Heartbeats and health checks get a turn, even if all is skipped.
        return decoded

    async def _dead_letter(self, refused: Sequence[RefusedRecord]) -> None:
        """Logs one line for each reason. An error's text quotes input, so it is not logged."""
        await self._retry("kafka", self._dead_letters.publish, refused)
        self._bookkeeper.hasten_checkpoint()  # so that a crash repeats few letters
        first_records = {error.reason: record for record, error in reversed(refused)}
        for reason, count in Counter(error.reason for _, error in refused).items():
            self._counters.dead_letters.labels(reason).inc(count)
            record = first_records[reason]
            first = f"{record.topic}:{record.partition}:{record.offset}"
            log.warning("dead-lettered records", reason=reason, count=count, first=first)

    def _note_progress(self) -> None:
        """Keep a replica healthy, and in its group, for as long as a long batch moves on.

        If it left the group, it could not commit the batch, and the next owner would fare the same.
        """
        self._activity.note_progress()
        self._group.note_progress()


def _of_topic(topic: str, chunks: Chunks) -> list[ConsumerRecord]:
    found = []
    for partition, records in chunks.items():
        if partition.topic == topic:
            found += records
    return found


def _delays(arrivals: Sequence[Arrival], now: float) -> list[float]:
    """Seconds since each record's time. A replayed dead letter's would say nothing of the lag."""
    return [now - each.stamp / MICROSECONDS for each in arrivals if each.stamp and not each.origin]
