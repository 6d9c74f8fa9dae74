"""Turning Kafka's records into what the pipeline takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from aiokafka import ConsumerRecord

from recallq.errors import OutageError
from recallq.events.arrival import Arrival
from recallq.events.decode import Decoder
from recallq.events.event import BadEventError
from recallq.events.times import record_time
from recallq.isolation import Fuse, refusal_for
from recallq.kafka.dead_letters import Origin, RefusedRecord
from recallq.kafka.topics import STAMPED_BY_BROKER
from recallq.store.checkpoints import Lineage
from recallq.store.sets import SetUpdate

T = TypeVar("T")


class Decoded(NamedTuple, Generic[T]):
    values: list[T]
    refused: list[RefusedRecord]


def to_arrival(
    decoder: Decoder, lineages: Mapping[int, Lineage], record: ConsumerRecord
) -> Arrival | None:
    """None if the mapping's filter skips the record. `lineages` is by partition."""
    first_place = None
    if origin := Origin.from_header(record):
        # With its first timestamp, a replayed dead letter is the same event again, and it stays
        # before an erasure that has come since.
        record = replace(record, timestamp=origin.timestamp)
        first_place = (origin.partition, origin.offset)
    event = decoder.decode(record)
    if event is None:
        return None
    topic = lineages[record.partition].topic
    stamp = record_time(record.timestamp)
    by_broker = record.timestamp_type == STAMPED_BY_BROKER
    return Arrival(event, record.partition, record.offset, topic, stamp, by_broker, first_place)


def to_set_update(
    decoder: Decoder, lineages: Mapping[int, Lineage], beat: int, record: ConsumerRecord
) -> SetUpdate:
    set_id, definition = decoder.decode_set(record)
    lineage = lineages[record.partition]
    timestamp = record.timestamp or 0
    return SetUpdate(set_id, definition, record.partition, record.offset, timestamp, lineage, beat)


def decode_all(
    decode: Callable[[ConsumerRecord], T | None], records: Sequence[ConsumerRecord], fuse: Fuse
) -> Decoded[T]:
    """Decode each record, and refuse those that are bad or that meet a bug.

    Raises OutageError, or the exception of a bug that has spared no record for a while.
    """
    values = []
    refused = []
    bugs = []
    for record in records:
        try:
            value = decode(record)
        except BadEventError as error:
            # A copy, since the traceback would keep the whole batch alive in a cycle.
            refused.append(RefusedRecord(record, BadEventError(error.reason, str(error))))
        except OutageError:
            raise
        except Exception as error:
            bugs.append((record, error))
        else:
            if value is not None:
                values.append(value)
    if values:
        fuse.note_success()
    for record, bug in bugs:
        if not values:
            fuse.note_failure((record.partition, record.offset), bug)
        refused.append(RefusedRecord(record, refusal_for(bug)))
    return Decoded(values, refused)


def with_records(
    failures: Sequence[tuple[Arrival | SetUpdate, BadEventError]], records: Sequence[ConsumerRecord]
) -> list[RefusedRecord]:
    """Find the records of what the pipeline has refused. All are of one topic."""
    if not failures:
        return []
    by_place = {(record.partition, record.offset): record for record in records}
    return [RefusedRecord(by_place[each.partition, each.offset], error) for each, error in failures]
