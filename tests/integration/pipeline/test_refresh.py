import random

import pytest

from recallq.errors import OutageError
from recallq.events.event import TermSet
from recallq.store.checkpoints import Lineage
from recallq.store.sets import SetUpdate
from tests.support.events import answer, opening, random_log
from tests.support.promises import worst_error


class Unavailable:
    """A script that meets an outage as it is called."""

    @property
    def sha(self):
        raise OutageError("down")


UNAVAILABLE = Unavailable()


def sitting(user="ana"):
    return [answer(f"t{turn % 15}", 5000 + turn * 20, turn % 4, user) for turn in range(45)]


@pytest.mark.parametrize("model", ["adaptive", "ebisu", "fsrs"])
async def test_queues_stay_true_for_a_year_across_restarts(rig, model):
    await rig.apply(engine := rig.engine(model, learn=False), sitting())
    refreshes = 0
    for step in range(60):
        if step % 7 == 0:
            engine = rig.engine(model, learn=False)
        refreshes += await rig.settle(engine, 1.3**step)
        assert worst_error(await rig.queue(), await rig.cards(), 10) <= 0.02
    assert 5 < refreshes < 60
    assert await rig.redis.zcard(rig.keys.schedule(0)) == 1


async def test_a_replica_refreshes_only_its_own_shards(rig):
    await rig.apply(rig.engine(shards=[1]), sitting(), shard=1)
    assert await rig.settle(rig.engine(shards=[0]), 86400) == 0
    assert await rig.settle(rig.engine(shards=[0, 1])) == 1


async def test_shards_of_a_topic_that_had_more_partitions_are_adopted(rig):
    await rig.apply(engine := rig.engine(shards=[5]), sitting(), shard=5)
    await rig.settle(engine)
    assert await rig.settle(rig.engine(shards=[1]), 86400) == 1


async def test_lost_races_leave_no_entries_behind(rig):
    first, second = rig.engine(shards=[0]), rig.engine(shards=[1])
    for turn, event in enumerate(random_log(random.Random(1), 20)):
        await rig.apply([first, second][turn % 2], [event], turn % 2)
    assert sum([await rig.redis.zcard(rig.keys.schedule(shard)) for shard in (0, 1)]) == 1


async def test_an_entry_left_by_a_crash_removes_itself(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("recallq.store.save._SAVE", UNAVAILABLE)
        with pytest.raises(OutageError):
            await rig.apply(rig.engine("bkt"), sitting())
    await rig.apply(engine := rig.engine("bkt"), sitting())
    assert await rig.settle(engine, 61) == 1
    assert await rig.redis.zcard(rig.keys.schedule(0)) == 1


async def test_a_new_model_reaches_idle_decks(rig):
    await rig.apply(engine := rig.engine("bkt"), sitting())
    await rig.settle(engine)
    await rig.settle(rig.engine("hlr"))
    assert (await rig.status())["model"] == "hlr"
    assert worst_error(await rig.queue(), await rig.cards(model="hlr"), 10) < 1e-6


async def test_a_reset_rescores_every_deck(rig):
    await rig.apply(engine := rig.engine("bkt"), sitting())
    await rig.settle(engine)
    await rig.redis.delete(rig.keys.queue("ana", "s"))
    await engine.reset()
    await rig.settle(engine)
    assert len(await rig.queue()) == 10


async def test_a_set_may_arrive_late_be_edited_and_be_deleted(rig):
    engine, other = rig.engine("bkt"), rig.engine("bkt", shards=[1])
    await rig.apply(engine, [answer(term, turn, False) for turn, term in enumerate("abxy")])

    async def terms_after(*terms):
        await rig.define(other, "s", TermSet("s", terms) if terms else None)
        await rig.settle(engine)
        return sorted(await rig.terms())

    assert await terms_after("a", "b", "c") == ["a", "b", "c"]
    assert await terms_after("b", "c") == ["b", "c"]
    assert await terms_after("a", "c") == ["a", "c"]
    assert {card["term_id"]: card["answers"] for card in await rig.cards()}["a"] == 1
    assert await terms_after() == ["a", "b"]


async def test_an_edit_reaches_every_learner_though_interrupted(rig, monkeypatch):
    engine, users = rig.engine(), [f"u{number}" for number in range(1500)]
    await rig.define(engine, "s", TermSet("s", ("old",)))
    await rig.apply(engine, [opening(0, user) for user in users])
    await rig.settle(engine)
    await rig.define(engine, "s", TermSet("s", ("new",)))
    await engine.step()

    with monkeypatch.context() as patch:
        patch.setattr("recallq.store.save._SAVE", UNAVAILABLE)
        with pytest.raises(OutageError):
            await engine.step()
    await rig.settle(engine)
    assert {term for user in users for term in await rig.terms(user)} == {"new"}


def update(term, offset, timestamp, partition=0, epoch=0, beat=0):
    definition = TermSet("s", (term,))
    return SetUpdate("s", definition, partition, offset, timestamp, Lineage(1, epoch), beat)


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "from a zombie"])
@pytest.mark.parametrize(
    "updates",
    [
        [update("old", 3, 100), update("new", 7, 200)],
        [update("old", 3, 200), update("new", 7, 100)],
        [update("old", 7, 100), update("new", 3, 200, partition=1)],
        [update("old", 7, 200, beat=5), update("new", 3, 100, epoch=1, beat=6)],
    ],
    ids=["one clock", "two clocks", "two partitions", "a truncated log"],
)
async def test_an_older_definition_does_not_replace_a_newer(rig, updates, order):
    engine = rig.engine()
    for each in updates[::order]:
        await engine.apply_sets([each])
    await rig.apply(engine, [opening(0)])
    assert await rig.terms() == ["new"]


async def test_going_back_to_a_model_undoes_a_change_that_was_under_way(rig):
    await rig.apply(engine := rig.engine("bkt"), sitting())
    await rig.settle(engine)
    await rig.apply(rig.engine("hlr"), [answer("t0", 5999)])
    await rig.settle(rig.engine("bkt"))
    assert (await rig.status())["model"] == "bkt"
