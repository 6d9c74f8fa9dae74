"""Reading the dead-letter topic, and sending its records back to where they came from."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from dataclasses import dataclass

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from recallq.kafka.connection import kafka_errors, open_admin, open_reader
from recallq.kafka.dead_letters import Letter, Origin
from recallq.kafka.header_names import tolerate_bad_header_names
from recallq.kafka.producer import Producer
from recallq.kafka.topics import list_partitions
from recallq.settings import Settings

Progress = Callable[[int, int], None]  # offsets read, and offsets in all


@dataclass
class ReplayCounts:
    replayed: int = 0
    truncated: int = 0  # only a prefix was kept
    superseded: int = 0  # a set that has been sent again since
    foreign: int = 0  # from a topic that these settings do not name


async def read_letters(
    settings: Settings, reasons: Collection[str], progress: Progress
) -> AsyncIterator[list[Letter]]:
    """The letters with one of `reasons`, or all if none is given. Raises OutageError.

    A rewind, a crash or a replay can refuse one record again. Only its first letter is given.
    """
    seen: set[Origin] = set()
    async for records in _read_topic(settings, settings.topics.dead_letters, progress):
        letters = []
        for letter in map(Letter.read, records):
            if letter.origin not in seen and (not reasons or letter.reason in reasons):
                seen.add(letter.origin)
                letters.append(letter)
        yield letters


async def replay(settings: Settings, reasons: Collection[str], progress: Progress) -> ReplayCounts:
    """Publish each refused record again. Its origin goes with it, so this is safe to repeat."""
    counts, topics = ReplayCounts(), settings.topics
    latest_sets = await _latest_sets(settings)
    async with Producer(settings) as producer:
        async for letters in read_letters(settings, reasons, progress):
            sendable: dict[str, list[Letter]] = {topics.events: [], topics.sets: []}
            for letter in letters:
                origin = letter.origin
                if origin.topic not in sendable:
                    counts.foreign += 1
                elif letter.truncated_from is not None:
                    counts.truncated += 1
                elif origin.topic == topics.sets and latest_sets.get(letter.key, origin) != origin:
                    counts.superseded += 1
                else:
                    sendable[origin.topic].append(letter)
            for topic, batch in sendable.items():
                if batch:
                    await producer.send_records(topic, [letter.as_replay() for letter in batch])
                    counts.replayed += len(batch)
    return counts


async def _latest_sets(settings: Settings) -> dict[bytes | None, Origin]:
    """Replaying any older record of a set would put it after the newer one."""
    return {
        record.key: Origin.of(record)
        async for records in _read_topic(settings, settings.topics.sets, lambda *_: None)
        for record in records
    }


async def _read_topic(
    settings: Settings, topic: str, progress: Progress
) -> AsyncIterator[list[ConsumerRecord]]:
    """What the topic holds now, and nothing that is added meanwhile."""
    async with open_admin(settings) as admin:
        partitions = await list_partitions(admin, topic)
    if not partitions:
        return
    tolerate_bad_header_names()
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    async with open_reader(settings, fetch_max_wait_ms=50, **options) as reader:
        reader.assign(partitions)
        async with kafka_errors(f"read {topic}"):
            ends = await reader.end_offsets(partitions)
            total = left = await _left(reader, ends)
        while left:
            async with kafka_errors(f"read {topic}"):
                before = left
                while left == before:
                    chunks = await reader.getmany(timeout_ms=200, max_records=2000)
                    left = await _left(reader, ends)
            yield [r for tp, records in chunks.items() for r in records if r.offset < ends[tp]]
            progress(total - left, total)


async def _left(reader: AIOKafkaConsumer, ends: Mapping[TopicPartition, int]) -> int:
    return sum([max(0, end - await reader.position(tp)) for tp, end in ends.items()])
