"""One learner's trouble stays theirs, and everyone's stops the worker."""

import asyncio

import pytest

from recallq import pipeline
from recallq.deck import rehearsal
from recallq.events.event import TermSet
from recallq.isolation import MOST_FAILURES_IN_A_ROW
from recallq.store import save
from recallq.store.sets import SetUpdate
from tests.support.events import answer, erasure

USERS = [f"u{number}" for number in range(9)]


def break_updates(monkeypatch, is_hit):
    update = pipeline.update

    def buggy(learner, *arguments):
        if is_hit(learner.user_id):
            raise KeyError("a secret term")
        return update(learner, *arguments)

    monkeypatch.setattr(pipeline, "update", buggy)
    monkeypatch.setattr(rehearsal, "update", buggy)


def reasons(outcome):
    return [(position, error.reason) for position, error in outcome.refused]


async def test_a_bug_that_hits_one_learner_refuses_their_events_alone(rig, monkeypatch):
    break_updates(monkeypatch, lambda user: user == "u3")
    outcome = await rig.apply(rig.engine("adaptive"), [answer("a", 0, user=user) for user in USERS])
    assert reasons(outcome) == [(3, "internal_error")]
    assert outcome.applied == 8
    assert "KeyError" in str(outcome.refused[0][1])
    assert "secret" not in str(outcome.refused[0][1])
    assert [user for user in USERS if not await rig.terms(user)] == ["u3"]


async def test_their_refresh_is_put_off_and_the_others_go_on(rig, monkeypatch):
    await rig.apply(engine := rig.engine(), [answer("a", 5990, user=user) for user in USERS])
    before = {user: await rig.queue(user) for user in USERS}
    break_updates(monkeypatch, lambda user: user == "u3")
    await rig.settle(engine, 86400)
    assert [user for user in USERS if await rig.queue(user) == before[user]] == ["u3"]
    assert await rig.settle(engine) == 0
    monkeypatch.undo()
    await rig.settle(engine, 601)
    assert await rig.queue("u3") != before["u3"]


async def test_a_bug_that_hits_everyone_is_raised_for_the_first_learner(rig, monkeypatch):
    break_updates(monkeypatch, lambda user: True)
    with pytest.raises(KeyError):
        await rig.apply(rig.engine(), [answer("a", 0)])


async def test_a_bug_that_hits_every_real_learner_is_raised_soon(rig, monkeypatch):
    break_updates(monkeypatch, lambda user: user != "user")
    engine = rig.engine()
    for number in range(MOST_FAILURES_IN_A_ROW - 1):
        assert (await rig.apply(engine, [answer("a", 0, user=f"u{number}")])).refused
    with pytest.raises(KeyError):
        await rig.apply(engine, [answer("a", 0, user="u-last")])


@pytest.mark.parametrize("damage", [b"", b"{", b"\xff", b'{"event_ids": 5}'])
async def test_a_status_that_does_not_decode_is_written_again(rig, damage):
    await rig.apply(rig.engine(), [answer("a", 0)])
    await rig.redis.set(rig.keys.status("ana", "s"), damage)
    assert not (await rig.apply(rig.engine(), [answer("a", 1)])).refused
    assert (await rig.status())["event_ids"] == ["a@0", "a@1"]
    assert [card["answers"] for card in await rig.cards(model="ebisu")] == [2]


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize(
    ("key", "refused"),
    [
        ("{u3}:deck:s", [3]),
        ("{u3}:sets", [9]),
        ("{u3}:learner", []),
        ("{u3}:queue:s", []),
        ("{u3}:status:s", []),
        ("set:other", [9]),
        ("learners:0:other", [9]),
    ],
)
async def test_a_key_of_the_wrong_type_harms_nobody_else(rig, key, refused, cached):
    await rig.apply(engine := rig.engine(), [answer("a", 0, user=user) for user in USERS])
    await rig.redis.delete(key := f"{rig.keys.namespace}:{key}")
    await rig.redis.rpush(key, "something else")

    events = [answer("a", 1, user=user) for user in USERS]
    events.append(answer("a", 1, user="u3" if key.endswith("sets") else "bo", set_id="other"))
    outcome = await rig.apply(engine if cached else rig.engine(), events)
    assert reasons(outcome) == [(position, "damaged_state") for position in refused]
    for user in USERS:
        assert await rig.terms(user) == ["a"]
        is_refused = user == "u3" and 3 in refused
        assert (await rig.status(user))["event_ids"][-1] == ("a@0" if is_refused else "a@1")


async def test_an_erasure_removes_a_deck_of_the_wrong_type(rig):
    await rig.apply(rig.engine(), [answer("a", 0)])
    await rig.redis.delete(key := rig.keys.deck("ana", "s"))
    await rig.redis.rpush(key, "something else")
    assert not (await rig.apply(rig.engine(), [erasure(5)])).refused
    assert not await rig.redis.exists(key, rig.keys.queue("ana", "s"))


async def test_a_deck_that_was_deleted_is_not_patched(rig):
    await rig.apply(engine := rig.engine(), [answer("a", 0)])
    await rig.redis.delete(rig.keys.deck("ana", "s"))
    await rig.apply(engine, [answer("a", 1)])
    assert [card["answers"] for card in await rig.cards(model="ebisu")] == [1]


async def test_damaged_keys_of_one_set_leave_other_sets_working(rig):
    engine = rig.engine()
    await rig.redis.rpush(rig.keys.definition("list"), "something else")
    await rig.redis.set(rig.keys.definition("garbled"), "something else")
    await rig.redis.rpush(rig.keys.learners_of("garbled", 0), "something else")
    await rig.apply(engine, [answer("a", 0)])
    updates = [SetUpdate(name, TermSet(name, ("b",)), 0, 0, 0) for name in ("list", "garbled", "s")]
    refused = await engine.apply_sets(updates)
    assert [(position, error.reason) for position, error in refused] == [(0, "damaged_state")]
    await rig.settle(engine)
    assert await rig.terms() == ["b"]


async def test_a_write_that_keeps_losing_waits_longer_each_time(rig, monkeypatch):
    engine, run, pauses = rig.engine(), rig.connection.run, []

    async def lose_six_times(script, jobs):
        return [0] if script is save._SAVE and len(pauses) < 5 else await run(script, jobs)

    async def note(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(rig.connection, "run", lose_six_times)
    monkeypatch.setattr(asyncio, "sleep", note)
    assert (await rig.apply(engine, [answer("a", 0)])).conflicts == 6
    assert 0 < pauses[0] < pauses[2] < pauses[4]
