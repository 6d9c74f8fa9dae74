"""Reading the dead-letter topic, and sending its records back to where they came from."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import closing
from dataclasses import dataclass

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from recallq.kafka.batching import Batcher
from recallq.kafka.connection import Reader, kafka_errors, open_admin, open_reader
from recallq.kafka.dead_letters import Letter, Origin
from recallq.kafka.fetching import Fetcher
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
    async with open_reader(settings, isolation_level="read_committed") as reader:
        reader.assign(partitions)
        with closing(Fetcher(reader, partitions)) as fetcher:
            async with kafka_errors(f"read {topic}"):
                fetcher.seek(await reader.beginning_offsets(partitions))
                ends = await reader.end_offsets(partitions)
            batcher = Batcher()
            total = _left(fetcher, ends)
            while _left(fetcher, ends):
                async with kafka_errors(f"read {topic}"):
                    await _fill(reader, fetcher, ends)
                    chunks = batcher.take(fetcher)
                for partition, records in chunks.items():
                    yield [record for record in records if record.offset < ends[partition]]
                progress(total - _left(fetcher, ends), total)


async def _fill(reader: Reader, fetcher: Fetcher, ends: Mapping[TopicPartition, int]) -> None:
    """Wait until the fetcher has a buffer, or until retention has taken all that was left."""
    while _left(fetcher, ends) and not fetcher.buffers:
        try:
            await fetcher.wait(seconds=1)
        except OffsetOutOfRangeError as error:
            fetcher.seek(await reader.beginning_offsets(list(error.args[0])))


def _left(fetcher: Fetcher, ends: Mapping[TopicPartition, int]) -> int:
    return sum(max(0, end - fetcher.positions[partition]) for partition, end in ends.items())
