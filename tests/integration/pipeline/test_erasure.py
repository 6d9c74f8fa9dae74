import random

import pytest

from recallq.errors import OutageError
from recallq.events.event import TermSet
from recallq.store import save
from tests.support.events import answer, erasure, opening, random_log

USER = "the-learner"


def history():
    return random_log(random.Random(0), 100, [USER], ["s", "t"])


async def traces(rig):
    return [key for key, value in (await rig.dump()).items() if USER in f"{key}{value}"]


async def test_only_the_time_of_erasure_is_left_and_a_replay_brings_nothing_back(rig):
    events, engine = history(), rig.engine("adaptive", shards=[0, 1])
    await rig.apply(engine, [*events[:50], answer("a", 0, user="bo")])
    await rig.apply(engine, events[50:], shard=1)
    await rig.apply(rig.engine("adaptive"), [erasure(5500, USER)])
    await rig.apply(engine, events)

    assert await traces(rig) == [rig.keys.learner(USER)]
    export = await rig.export(USER)
    assert (export["decks"], any(export["profile"])) == ([], False)
    assert export["erased_until"] == "2026-05-28T21:58:20Z"
    assert await rig.terms("bo") == ["a"]


async def test_later_answers_start_afresh_whichever_arrives_first(rig):
    engine = rig.engine()
    later = [answer("t1", 5600, user=USER), answer("new", 5700, user=USER)]
    await rig.apply(engine, [*history(), later[0]])
    await rig.apply(engine, [erasure(5500, USER)])
    await rig.apply(engine, later[1:])
    await rig.apply(engine, [event._replace(user_id="fresh") for event in later])

    assert await rig.cards(USER, model="ebisu") == await rig.cards("fresh", model="ebisu")
    assert await rig.status(USER) == await rig.status("fresh")
    assert await rig.settle(engine, 86400) == 2
    assert not await rig.redis.exists(rig.keys.queue(USER, "t"))


async def test_a_replica_that_missed_the_erasure_leaves_no_trace(rig):
    await rig.apply(engine := rig.engine(), history())
    await rig.apply(rig.engine(shards=[]), [erasure(5500, USER)])
    await rig.apply(engine, [answer("a", 100, user=USER, set_id="another")])
    assert await traces(rig) == [rig.keys.learner(USER)]


async def test_an_erasure_that_is_cut_short_is_finished_by_a_refresh(rig, monkeypatch):
    async def fail(*_):
        raise OutageError("down")

    for shard in 0, 1:
        await rig.apply(rig.engine(shards=[shard]), [answer("a", shard, user=USER)], shard)
    engine = rig.engine(shards=[0, 1])
    with monkeypatch.context() as patch:
        patch.setattr("recallq.store.schedule.Schedule.finish", fail)
        with pytest.raises(OutageError):
            await rig.apply(engine, [erasure(5500, USER)])
    await rig.settle(engine, 61)
    assert await traces(rig) == [rig.keys.learner(USER)]


async def test_a_first_write_that_never_happened_leaves_no_listing(rig, monkeypatch):
    engine, run = rig.engine(), rig.connection.run

    async def fail_to_save(script, parts):
        if script is save._SAVE:
            raise OutageError("down")
        return await run(script, parts)

    with monkeypatch.context() as patch:
        patch.setattr(rig.connection, "run", fail_to_save)
        with pytest.raises(OutageError):
            await rig.apply(engine, [answer("a", 5990, user=USER)])
    await rig.settle(engine, 61)
    await rig.apply(engine, [erasure(6000, USER)])
    assert await traces(rig) == [rig.keys.learner(USER)]


async def test_a_set_edit_reaches_what_another_replica_left_of_a_deck(rig):
    first, second = rig.engine(shards=[0]), rig.engine(shards=[1])
    await rig.define(first, "s", TermSet("s", ("old",)))
    await rig.apply(first, [answer("old", 5), opening(200)], shard=0)
    await rig.apply(second, [opening(200, user="bo")], shard=1)
    await rig.settle(second)
    await rig.define(first, "s", TermSet("s", ("new",)))
    await rig.settle(first)
    await rig.apply(second, [erasure(100)], shard=1)
    await rig.settle(second)
    assert await rig.terms() == ["new"]


@pytest.mark.parametrize("set_id", ["s", "[s]*?\\"])
async def test_a_damaged_deck_leaves_no_trace_and_takes_no_other_with_it(rig, set_id):
    engine = rig.engine(shards=[0, 1])
    events = [opening(10, user=user, set_id=set_id) for user in (USER, "bo")]
    await rig.apply(engine, events, shard=1)
    await rig.redis.setrange(rig.keys.deck(USER, set_id), 9, b"xx")
    await rig.apply(engine, [erasure(100, USER)])
    assert await traces(rig) == [rig.keys.learner(USER)]
    assert await rig.redis.zcard(rig.keys.schedule(1)) == 1
