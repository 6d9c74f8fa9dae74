"""An erasure with no time, among producers whose clocks are wrong."""

import random

import msgpack
import pytest
from msgspec.structs import replace

from recallq.deck.erasure import EVERY_PARTITION
from recallq.events.arrival import Arrival
from recallq.events.event import ERASE
from tests.support.events import answer, erasure, microseconds, opening

NOW, HOUR = 5000, 3600  # seconds after START; the rig's clock is a little later


class Topic:
    """Records with their producers' stamps."""

    def __init__(self, identity=1, by_broker=False):
        self.records = []
        self._identity, self._by_broker = identity, by_broker

    def publish(self, event, partition=0, stamp=None):
        position = (partition, len(self.records), self._identity)
        self.records.append(Arrival(event, *position, stamp or event.at, self._by_broker))

    def mirrored(self):
        """On another cluster, where each offset is far higher."""
        return [
            replace(each, topic_id=2, offset=each.offset + 1000, by_broker=False)
            for each in self.records
        ]


async def consume(engine, records, batch=1000):
    for start in range(0, len(records), batch):
        await engine.apply(records[start : start + batch])


async def stored_terms(rig):
    decks = (await rig.export(model="ebisu"))["decks"]
    return sorted(answer["term_id"] for deck in decks for answer in deck["answers"])


@pytest.mark.parametrize("batch", [1, 3, 1000])
@pytest.mark.parametrize("before", [0, HOUR, -HOUR], ids="before{:+}".format)
@pytest.mark.parametrize("erasing", [0, HOUR, -HOUR], ids="erasing{:+}".format)
@pytest.mark.parametrize("after", [0, HOUR, -HOUR], ids="after{:+}".format)
async def test_it_parts_the_log_whatever_the_clocks_say(rig, before, erasing, after, batch):
    topic = Topic()
    topic.publish(opening(NOW + before - 9, set_id="opened"))
    topic.publish(opening(NOW + before - 8, set_id="opened"))
    topic.publish(answer("honest", NOW - 7))
    topic.publish(answer("before", NOW + before - 5))
    topic.publish(erasure(NOW + erasing))
    topic.publish(answer("after", NOW + after + 0.1))
    topic.publish(answer("last year", NOW - 3e7), stamp=microseconds(NOW + after + 1))
    topic.publish(answer("later", NOW + after + 5))

    await consume(rig.engine(), topic.records, batch)
    assert await stored_terms(rig) == ["after", "later"]
    # A replay, or a zombie, brings nothing back and takes nothing away, even for a moment.
    for record in topic.records:
        await consume(rig.engine(), [record])
        assert await stored_terms(rig) == ["after", "later"]
        assert not await rig.redis.exists(rig.keys.queue("ana", "opened"))
    await consume(rig.engine(), topic.mirrored(), batch)
    assert await stored_terms(rig) == ["after", "later"]


@pytest.mark.parametrize("seed", range(10))
async def test_copies_in_every_partition_may_be_read_in_any_order(rig, seed):
    topic = Topic()
    topic.publish(answer("fast", NOW + HOUR), partition=0)
    topic.publish(answer("honest", NOW - 5), partition=1)
    for partition in range(3):
        topic.publish(erasure(NOW), partition)
    topic.publish(answer("after", NOW + 5), partition=1)
    topic.publish(answer("later", NOW + 6), partition=2)

    turns = [each.partition for each in topic.records]
    random.Random(seed).shuffle(turns)
    unread = {p: iter([each for each in topic.records if each.partition == p]) for p in range(3)}
    await consume(rig.engine(), [next(unread[partition]) for partition in turns], batch=2)
    assert await stored_terms(rig) == ["after", "later"]


async def test_records_that_the_broker_stamped_together_keep_their_order(rig):
    topic = Topic(by_broker=True)
    for event in (answer("a", NOW), erasure(NOW), answer("b", NOW), erasure(NOW), answer("c", NOW)):
        topic.publish(event)
    for _ in range(2):
        await consume(rig.engine(), topic.records)
        assert await stored_terms(rig) == ["c"]


async def test_an_answer_that_is_sent_again_at_once_stays_erased(rig):
    topic = Topic(by_broker=True)
    topic.publish(first := answer("a", NOW))
    topic.publish(erasure(NOW + 0.1))
    topic.publish(first, stamp=microseconds(NOW + 0.2))
    await consume(rig.engine(), topic.records)
    assert await stored_terms(rig) == []


async def test_a_dead_letter_from_before_it_stays_erased(rig):
    stamp = microseconds(NOW + HOUR)
    replay = Arrival(answer("a", NOW + HOUR), 1, 9, 1, stamp, by_broker=False, origin=(0, 4))
    erased_at = Arrival(erasure(NOW), 0, 5, 1, microseconds(NOW), by_broker=False)
    await consume(rig.engine(), [erased_at, replay])
    assert await stored_terms(rig) == []


async def test_the_command_erases_ahead_of_a_backlog(rig):
    topic = Topic()
    topic.publish(answer("stored", NOW + HOUR))
    topic.publish(answer("waiting", NOW + HOUR + 1))
    topic.publish(erasure(NOW))
    topic.publish(answer("after", NOW + 5))
    await consume(rig.engine(), topic.records[:1])
    by_command = [Arrival(erasure(NOW), EVERY_PARTITION, stamp=microseconds(NOW), by_broker=False)]
    await consume(rig.engine(), by_command)
    assert await stored_terms(rig) == []
    await consume(rig.engine(), topic.records[1:] + by_command)
    assert await stored_terms(rig) == ["after"]


async def test_any_number_of_erasures_take_bounded_room(rig):
    topic = Topic()
    for number in range(200):
        topic.publish(answer(f"t{number}", number * 10))
        topic.publish(erasure(number * 10 + 5))
    topic.publish(answer("last", 3000))
    for _ in range(2):
        await consume(rig.engine(), topic.records)
        assert await stored_terms(rig) == ["last"]
    undated = msgpack.unpackb(await rig.redis.get(rig.keys.learner("ana")), strict_map_key=False)[
        3
    ][1]
    assert len(undated) == 32


async def test_a_time_in_the_past_erases_up_to_that_time(rig):
    topic = Topic()
    topic.publish(answer("early", NOW - 100))
    topic.publish(answer("kept", NOW - 10))
    topic.publish(erasure(NOW - 50), stamp=microseconds(NOW))
    topic.publish(answer("backfilled", NOW - 60))
    await consume(rig.engine(), topic.records)
    assert await stored_terms(rig) == ["kept"]


@pytest.mark.parametrize("stored_until", [NOW, 2e9], ids=["its time", "far in the future"])
async def test_a_replay_over_a_record_with_only_a_time_keeps_later_answers(rig, stored_until):
    record = msgpack.packb([bytes(8), microseconds(stored_until), b""])
    await rig.redis.set(rig.keys.learner("ana"), record)
    topic = Topic()
    topic.publish(answer("before", NOW - 5))
    topic.publish(erasure(NOW))
    topic.publish(answer("after", NOW + 5))
    await consume(rig.engine(), [each for each in topic.records if each.event.kind != ERASE])
    await consume(rig.engine(), topic.records)
    assert await stored_terms(rig) == ["after"]


async def test_a_slow_clock_erases_what_came_after_a_dated_erasure(rig):
    topic = Topic()
    topic.publish(erasure(NOW - 10), stamp=microseconds(NOW))
    topic.publish(answer("before", NOW + 10))
    topic.publish(erasure(NOW - 40))
    topic.publish(answer("after", NOW + 30))
    for _ in range(2):
        await consume(rig.engine(), topic.records)
        assert await stored_terms(rig) == ["after"]


async def test_many_erasures_from_a_fast_clock_block_no_later_answer_or_erasure(rig):
    topic = Topic()
    for number in range(40):
        topic.publish(erasure(rig.seconds + HOUR + number))
    topic.publish(answer("between", rig.seconds + 0.2))
    await consume(rig.engine(), topic.records)
    assert await stored_terms(rig) == ["between"]

    topic.publish(erasure(rig.seconds + 0.5))
    topic.publish(answer("after", rig.seconds + 0.8))
    for _ in range(2):
        await consume(rig.engine(), topic.records)
        assert await stored_terms(rig) == ["after"]


async def test_a_copy_that_lags_behind_a_switch_to_the_brokers_stamps_keeps_later_answers(rig):
    first = Arrival(erasure(NOW), 0, 1, 1, microseconds(NOW), by_broker=False)
    later = Arrival(answer("after", NOW + 500), 0, 2, 1, microseconds(NOW + 500), by_broker=True)
    await consume(rig.engine(), [first, later, replace(first, partition=1)], batch=1)
    assert await stored_terms(rig) == ["after"]


async def test_the_command_finishes_what_a_worker_has_begun(rig):
    topic = Topic()
    topic.publish(answer("fast", NOW + HOUR), partition=1)
    topic.publish(erasure(NOW), partition=0)
    topic.publish(answer("after", NOW + 5), partition=0)
    by_command = Arrival(erasure(NOW), EVERY_PARTITION, stamp=microseconds(NOW), by_broker=False)
    await consume(rig.engine(), [*topic.records, by_command])
    assert await stored_terms(rig) == ["after"]


async def test_the_time_of_an_erased_answer_is_not_kept(rig):
    topic = Topic()
    topic.publish(answer("a", 1234))
    topic.publish(erasure(NOW - 50), stamp=microseconds(NOW))
    await consume(rig.engine(), topic.records)
    assert msgpack.packb(microseconds(1234)) not in await rig.redis.get(rig.keys.learner("ana"))


async def test_the_command_keeps_an_answer_that_the_broker_stamped_after_it(rig):
    topic = Topic(by_broker=True)
    topic.publish(answer("before", NOW - 1), partition=1)
    topic.publish(answer("after", NOW + 0.5), partition=1)
    by_command = Arrival(erasure(NOW), EVERY_PARTITION, stamp=microseconds(NOW))
    await consume(rig.engine(), [*topic.records, by_command])
    assert await stored_terms(rig) == ["after"]


async def test_an_erasure_that_loses_to_the_command_leaves_no_listing(rig, monkeypatch):
    topic, worker = Topic(), rig.engine(shards=[0, 1])
    topic.publish(answer("before", NOW + 3), partition=1)
    topic.publish(erasure(NOW), partition=0)
    await consume(worker, topic.records[:1])
    by_command = Arrival(erasure(NOW), EVERY_PARTITION, stamp=microseconds(NOW), by_broker=False)
    save = worker._saver.save

    async def after_the_command(writes):
        monkeypatch.undo()
        await rig.engine(shards=[]).apply([by_command])
        return await save(writes)

    monkeypatch.setattr(worker._saver, "save", after_the_command)
    await consume(worker, topic.records[1:])
    await rig.settle(worker, 61)
    naming = [key for key, value in (await rig.dump()).items() if "ana" in f"{key}{value}"]
    assert naming == [rig.keys.learner("ana")]
