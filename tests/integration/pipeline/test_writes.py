import asyncio
import gc
import random
from contextlib import suppress

import pytest

from recallq.deck.catalog import Catalog
from recallq.errors import OutageError
from recallq.events.event import TermSet
from recallq.store import save
from tests.support.events import answer, erasure, opening, random_log, undo
from tests.support.promises import worst_error

USERS, SETS = ("ana", "bo", "cy"), ("s", "t")


async def snapshot(rig):
    exports = [await rig.export(user, model="ebisu") for user in USERS]
    return exports, [await rig.queue(user, set_id) for user in USERS for set_id in SETS]


@pytest.mark.parametrize("seed", range(3))
async def test_racing_replicas_reach_the_state_of_one_orderly_pass(rig, seed):
    rng = random.Random(seed)
    events = [*random_log(rng, 500, USERS, SETS), erasure(2000, "bo"), erasure(900, "bo")]
    await rig.apply(rig.engine(), events)
    expected = await snapshot(rig)
    await rig.redis.delete(*await rig.dump())

    async def replica(shard, share):
        engine, conflicts = rig.engine(shards=[shard]), 0
        for start in range(0, len(share), 20):
            conflicts += (await rig.apply(engine, share[start : start + 20], shard)).conflicts
        return conflicts

    disordered = events + rng.choices(events, k=200)
    rng.shuffle(disordered)
    conflicts = await asyncio.gather(replica(0, disordered[::2]), replica(1, disordered[1::2]))
    assert sum(conflicts) > 0
    assert await snapshot(rig) == expected


async def test_the_outcome_accounts_for_every_event(rig):
    engine = rig.engine()
    await rig.apply(engine, [answer("a", 5), erasure(1)])
    outcome = await rig.apply(
        engine, [answer("a", 5), answer("a", 3), answer("b", 9), answer("b", 0)]
    )
    assert (outcome.applied, outcome.duplicates, outcome.late, outcome.refused) == (2, 2, 1, [])
    predicted, observed = outcome.outcomes()
    assert (len(predicted), observed.tolist()) == (2, [1, 1])


async def test_a_cached_deck_is_read_again_only_when_it_must_be_folded_again(rig, monkeypatch):
    engine, read_strings, reads = rig.engine(), rig.connection.read_strings, []
    await rig.apply(engine, [answer("a", 5), answer("a", 5, user="bo")])

    async def noting(groups):
        reads.extend(key for keys in groups for key in keys if ":deck:" in key)
        return await read_strings(groups)

    monkeypatch.setattr(rig.connection, "read_strings", noting)
    outcome = await rig.apply(engine, [answer("b", 6), answer("b", 4, user="bo")])
    assert reads == [rig.keys.deck("bo", "s")]
    assert (outcome.applied, outcome.late, outcome.conflicts) == (2, 1, 0)


@pytest.mark.parametrize("applied", [False, True])
async def test_a_failed_write_can_be_repeated(rig, monkeypatch, applied):
    engine, run = rig.engine(), rig.connection.run
    await rig.apply(engine, [answer("a", 0)])

    async def time_out(script, jobs):
        if script is not save._SAVE:
            return await run(script, jobs)
        if applied:
            await run(script, jobs)
        raise OutageError("timed out")

    with monkeypatch.context() as patch:
        patch.setattr(rig.connection, "run", time_out)
        with pytest.raises(OutageError):
            await rig.apply(engine, [answer("a", 1)])
    await rig.apply(engine, [answer("a", 1)])
    assert [card["answers"] for card in await rig.cards(model="ebisu")] == [2]


async def test_a_deck_that_is_read_later_cannot_vouch_for_one_in_memory(rig):
    await rig.apply(engine := rig.engine(), [answer("a", 0)])
    await rig.apply(rig.engine(), [answer("a", 1)])
    outcome = await rig.apply(engine, [answer("a", 2, set_id="t"), answer("a", 3)])
    assert [card["answers"] for card in await rig.cards(model="ebisu")] == [3]
    assert outcome.conflicts == 1


async def test_only_those_who_lose_a_race_are_written_again(rig):
    engine, users = rig.engine(), [f"u{number}" for number in range(600)]
    await rig.apply(engine, [answer("a", 0, user=user) for user in users])
    await rig.apply(rig.engine(), [answer("a", 1, user=user) for user in users[::85]])
    outcome = await rig.apply(engine, [answer("a", 2, user=user) for user in users])
    assert (outcome.applied, outcome.conflicts) == (600, len(users[::85]))
    for number, user in enumerate(users):
        expected = ["a@0", "a@2"] if number % 85 else ["a@0", "a@1", "a@2"]
        assert (await rig.status(user))["event_ids"] == expected


async def test_a_deck_that_grows_in_place_holds_no_spare_memory(rig):
    engine, key = rig.engine(), rig.keys.deck("ana", "s")
    for start in range(0, 3000, 100):
        await rig.apply(engine, [answer("a", second) for second in range(start, start + 100)])
        assert await rig.redis.memory_usage(key) < await rig.redis.strlen(key) + 200
    assert [card["answers"] for card in await rig.cards(model="ebisu")] == [3000]


async def test_a_duplicate_restores_what_redis_forgot(rig):
    engine = rig.engine()
    await rig.apply(engine, [answer("a", 0)])
    await rig.redis.delete(*await rig.dump())
    await rig.apply(engine, [answer("a", 0)])
    assert await rig.terms() == ["a"]


async def test_a_growing_deck_is_read_back_whole(rig):
    events = [answer(f"t{number % 700}", number, number % 3) for number in range(2100)]
    for start in range(0, len(events), 300):
        await rig.apply(rig.engine(queue_size=1000), events[start : start + 300])
    cards = await rig.cards(model="ebisu")
    assert [card["answers"] for card in cards] == [3] * 700
    assert worst_error(await rig.queue(), cards, 1000) < 1e-6


async def test_ids_cannot_reach_other_learners_keys(rig):
    users = ["a", "a}:queue:s", "{a}", "%7Ba%7D", "a b:c", "аня", "}", "*"]
    await rig.apply(rig.engine(), [answer(user, 0, user=user, set_id="{s}: x") for user in users])
    for user in users:
        assert await rig.terms(user, "{s}: x") == [user]
    assert await rig.redis.exists(f"{rig.keys.namespace}:{{%257Ba%257D}}:queue:{{s}}: x")


async def test_status_and_announcement(rig):
    async with rig.redis.pubsub(ignore_subscribe_messages=True) as listener:
        await listener.execute_command("SSUBSCRIBE", rig.keys.status("ana", "s"))
        await listener.parse_response()
        events = [answer("a", second) for second in range(10)] + [answer("b", 11, False)]
        await rig.apply(rig.engine(), [*events, opening(12, exam=9000)])
        assert (await listener.parse_response())[0] == b"smessage"
    status = await rig.status()
    assert status.pop("due_at") > rig.now() * 1000
    assert status == {
        "event_ids": ["a@7", "a@8", "a@9", "b@11", "open@12"],
        "scored_at": rig.now() * 1000,
        "model": "ebisu",
        "unseen": 0,
        "learning": 1,
        "mastered": 1,
        "done": False,
        "exam_at": (rig.now() + 3000) * 1000,
    }


async def test_a_damaged_deck_refuses_its_own_events_only(rig):
    await rig.apply(rig.engine(), [answer("a", 0)])
    await rig.redis.set(rig.keys.deck("ana", "s"), "something else")
    outcome = await rig.apply(rig.engine(), [answer("a", 1, user="bo"), answer("a", 1)])
    assert [(position, error.reason) for position, error in outcome.refused] == [
        (1, "damaged_state")
    ]
    assert await rig.terms("bo") == ["a"]
    await rig.apply(rig.engine(), [erasure(10)])
    assert not await rig.redis.exists(rig.keys.deck("ana", "s"))


async def test_with_no_cache_nothing_is_lost(rig):
    engine = rig.engine(cache_mb=0)
    for second in range(3):
        await rig.apply(engine, [answer("a", second)])
    assert [card["answers"] for card in await rig.cards(model="ebisu")] == [3]


async def test_a_learner_may_have_more_decks_than_one_call_takes(rig):
    engine, sets = rig.engine("bkt"), [f"s{number}" for number in range(4200)]
    await rig.apply(engine, [answer(set_id, 10, set_id=set_id) for set_id in sets])
    await rig.apply(engine, [erasure(5)])
    for set_id in sets[::97]:
        assert await rig.terms(set_id=set_id) == [set_id]


async def test_failed_writes_leave_nothing_in_memory(rig, monkeypatch):
    async def refuse(*_):
        raise OutageError("out of memory")

    engine = rig.engine()
    monkeypatch.setattr(save.Saver, "save", refuse)
    for _ in range(10):
        with suppress(OutageError):
            await rig.apply(engine, [answer("a", 0)])
    gc.collect()
    assert engine.sets.catalog_bytes == 0  # which any deck would keep alive


async def test_large_sets_count_towards_the_cache(rig):
    def catalogs_in_memory():
        return sum(type(each) is Catalog and each.set_size == 2001 for each in gc.get_objects())

    engine, terms = rig.engine(cache_mb=2), tuple(map(str, range(2001)))
    for number in range(20):
        await rig.define(engine, f"s{number}", TermSet(f"s{number}", terms))
        await rig.apply(engine, [opening(0, set_id=f"s{number}")])
    assert catalogs_in_memory() <= 6


async def test_a_set_whose_learners_bring_their_own_terms_stays_within_the_cache(rig):
    engine = rig.engine("adaptive", cache_mb=1)
    for user in map(str, range(40)):
        events = [answer(f"{user}-{n}", n, user=user, set_id="own") for n in range(500)]
        await rig.apply(engine, events)
    held = [each for each in gc.get_objects() if type(each) is Catalog and each.set_id == "own"]
    assert all(len(each.term_ids) < 5000 for each in held)
    assert engine.sets.catalog_bytes < 2**20


async def test_an_undone_first_answer_leaves_no_queue(rig):
    await rig.define(engine := rig.engine(), "s", TermSet("s", ("a", "b")))
    await rig.apply(engine, [first := answer("a", 0)])
    assert await rig.terms() == ["b"]
    await rig.apply(engine, [undo(first, 1)])
    assert (await rig.terms(), await rig.cards()) == ([], [])
