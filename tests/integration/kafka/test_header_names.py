"""A header name that is not UTF-8 stops none of recallq's readers, and changes no other."""

import codecs

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.producer import message_accumulator, producer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy

from recallq.kafka.anchors import Bookmark, rebase
from recallq.kafka.group import join_group
from recallq.kafka.replay import read_letters
from recallq.kafka.topics import ensure_topics
from recallq.store.checkpoints import Lineage, Log

VALUES = [b"%d" % number for number in range(7)]
BAD = 3  # in the middle of the middle batch


class NotUtf8(str):
    def encode(self, *_):
        return b"a\xff"


@pytest.fixture
async def settings(settings):
    settings = settings.model_copy(update={"partitions": 1})
    await ensure_topics(settings, *settings.topics)
    return settings


@pytest.fixture
def publish(settings, monkeypatch):
    # Only aiokafka's pure Python builder can be made to write such a name.
    for module in (producer, message_accumulator):
        monkeypatch.setattr(module, "DefaultRecordBatchBuilder", _DefaultRecordBatchBuilderPy)

    async def publish(topic, compression=None):
        options = {"bootstrap_servers": settings.kafka, "compression_type": compression}
        async with AIOKafkaProducer(**options) as sender:
            for numbers in ([0, 1], [2, 3, 4], [5, 6]):
                batch = sender.create_batch()
                for number in numbers:
                    name = NotUtf8("ab") if number == BAD else "ñ"
                    headers = [(name, b"x" * 200)]
                    batch.append(key=b"k", value=VALUES[number], timestamp=None, headers=headers)
                await (await sender.send_batch(batch, topic, partition=0))
        return TopicPartition(topic, 0)

    return publish


async def consumed(settings, partition):
    records = []
    async with join_group(settings) as group:
        while not group.assignment:
            await group.poll(1)
        group.assignment.seek({partition: 0})
        while len(records) < len(VALUES):
            records += (await group.poll(1)).get(partition, [])
    return records


@pytest.mark.parametrize("compression", [None, "gzip"])
async def test_the_worker_reads_each_record_once(settings, publish, compression):
    records = await consumed(settings, await publish(settings.topics.events, compression))
    assert [record.value for record in records] == VALUES
    assert {type(record.value) for record in records} == {bytes}
    assert [record.headers[0][0] for record in records] == [*"ñññ", "a\ufffd", *"ñññ"]


async def test_the_dead_letters_are_read(settings, publish):
    await publish(settings.topics.dead_letters)
    batches = [letters async for letters in read_letters(settings, (), lambda *_: None)]
    assert [letter.value for letters in batches for letter in letters] == VALUES


@pytest.mark.parametrize("offset", [BAD, BAD + 1])
async def test_an_anchor_is_read(settings, publish, offset):
    partition, lineage = await publish(settings.topics.events), Lineage(1, 1)
    bookmarks = {partition: Bookmark(offset + 1, Log(lineage))}
    rebased = await rebase(settings, bookmarks, {partition: lineage})
    assert rebased[partition].bookmark.log.anchor.offset == offset


async def test_codecs_and_other_consumers_are_untouched(settings, publish):
    partition = await publish(settings.topics.events)
    await consumed(settings, partition)
    assert codecs.lookup_error("strict") is codecs.strict_errors
    async with AIOKafkaConsumer(bootstrap_servers=settings.kafka) as other:
        other.assign([partition])
        other.seek(partition, 0)
        with pytest.raises(UnicodeDecodeError):
            await other.getmany(timeout_ms=30_000)
