import random

from recallq.client.inspection import inspect
from recallq.events.event import TermSet
from recallq.models.registry import load_model
from recallq.settings import Settings
from tests.support.events import answer, opening
from tests.support.promises import worst_error

TERMS = tuple(f"t{number}" for number in range(20))
HARD = "t15"


def class_answers(users):
    rng = random.Random(0)
    return [
        answer(term, turn * 100 + place, rng.random() < (0.1 if term == HARD else 0.8), f"u{user}")
        for turn in range(2)
        for place, term in enumerate(TERMS)
        for user in users
    ]


async def live_model(rig):
    async with inspect(Settings(**rig.base)) as inspector:
        return await inspector.live_model()


async def test_what_one_replica_learns_orders_a_new_learners_terms_on_another(rig):
    first, second = rig.engine("adaptive"), rig.engine("adaptive", shards=[1])
    await rig.define(first, "s", TermSet("s", TERMS))
    await rig.apply(first, class_answers(range(30)))
    await rig.settle(first)
    await rig.apply(second, [opening(6000)], shard=1)
    assert (await rig.terms())[0] == HARD
    assert worst_error(await rig.queue(), await rig.cards(), 10) < 1e-6


async def test_only_the_lease_holder_moves_the_weights_but_all_add_evidence(rig):
    leader, follower = rig.engine("adaptive"), rig.engine("adaptive", shards=[1])
    await rig.apply(leader, class_answers(range(10)))
    await rig.settle(leader)
    led = await live_model(rig)
    assert led.learned() != load_model("adaptive").learned()

    await rig.redis.persist(rig.keys.lease(load_model("adaptive").fingerprint()))
    await rig.apply(follower, class_answers(range(10, 20)), shard=1)
    await rig.settle(follower)
    followed = await live_model(rig)
    assert followed.learned() == led.learned()
    assert (followed.known_evidence("s", [HARD]) != led.known_evidence("s", [HARD])).all()

    await rig.redis.delete(rig.keys.lease(load_model("adaptive").fingerprint()))
    await rig.settle(follower)
    await rig.apply(follower, class_answers(range(20, 30)), shard=1)
    await rig.settle(follower)
    assert (await live_model(rig)).learned() != led.learned()


async def test_a_replay_teaches_nothing(rig):
    engine = rig.engine("adaptive")
    await rig.apply(engine, class_answers(range(10)))
    await rig.settle(engine)
    before = await live_model(rig), (await rig.export("u1"))["profile"]
    await rig.apply(engine := rig.engine("adaptive"), class_answers(range(10)))
    await rig.settle(engine)
    after = await live_model(rig), (await rig.export("u1"))["profile"]
    assert (after[0].model_dump(), after[1]) == (before[0].model_dump(), before[1])


async def test_saved_weights_can_be_pinned_and_then_scores_reproduce(rig, tmp_path):
    await rig.apply(engine := rig.engine("adaptive"), class_answers(range(20)))
    await rig.settle(engine)
    (path := tmp_path / "pinned.json").write_text((await live_model(rig)).model_dump_json())

    pinned = rig.engine(str(path), learn=False)
    own = [answer(term, place) for place, term in enumerate(TERMS)]
    await rig.apply(pinned, own)
    await rig.apply(pinned, class_answers(range(20, 40)))
    for event in reversed(own):
        await rig.apply(pinned, [event._replace(user_id="bo")])
    assert await rig.queue() == await rig.queue("bo")
    assert (await rig.terms())[0] == HARD


async def test_saving_again_keeps_the_difficulties_that_the_file_had(rig, tmp_path):
    first = load_model("adaptive").with_evidence({"s": {HARD: (1, 2)}, "other": {"a": (3, 4)}})
    (path := tmp_path / "first.json").write_text(first.model_dump_json())
    await rig.apply(engine := rig.engine(str(path)), [answer(HARD, 0, False)])
    await rig.settle(engine)
    saved = await live_model(rig)
    assert saved.terms["other"] == {"a": (3, 4)}
    assert saved.terms["s"][HARD][1] > 2
