"""Work comes in bounded slices, and gives what `Local` gives."""

import random

import pytest

from recallq.events.arrival import Arrival
from recallq.events.event import TermSet
from recallq.events.writing import event_fields
from recallq.local import Local
from recallq.slices import MOST_LEARNERS
from tests.support.events import answer, erasure, opening, random_log


async def catalog_bytes_by_slice(engine, events):
    """The memory in catalogs as each slice is written."""
    sizes, save = [], engine._saver.save

    async def note(writes):
        sizes.append(engine.sets.catalog_bytes)
        return await save(writes)

    engine._saver.save = note
    assert not await engine.apply([Arrival(event, 0) for event in events])
    return sizes


async def test_a_slice_has_a_bounded_number_of_learners(rig):
    events = [answer("a", 0, user=f"u{number}") for number in range(2 * MOST_LEARNERS + 1)]
    assert len(await catalog_bytes_by_slice(rig.engine("bkt"), events)) == 3


@pytest.mark.parametrize("learners", [1, 24])
async def test_large_sets_are_loaded_a_few_at_a_time(rig, learners):
    engine, terms = rig.engine("bkt", cache_mb=0), tuple(f"term{n}" for n in range(10_000))
    for number in range(24):
        await rig.define(engine, f"s{number}", TermSet(f"s{number}", terms))
    events = [opening(0, f"u{number % learners}", f"s{number}") for number in range(24)]
    assert max(await catalog_bytes_by_slice(engine, events)) < 15 * 2**20  # of 82 MB in all
    assert await rig.terms("u0", "s0") == list(terms[:7])

    # An erasure needs none of them.
    assert await catalog_bytes_by_slice(engine, [erasure(5, "u0")]) == [0]


@pytest.mark.parametrize("model", ["adaptive", "ebisu"])
async def test_local_agrees_with_a_worker(rig, model):
    users, sets = ("ana", "bo"), ("s", "t")
    events = [*random_log(random.Random(5), 400, users, sets), erasure(1500, "bo")]
    terms = [f"t{number}" for number in range(3, 20)]
    engine, local = rig.engine(model, learn=False), Local(model, learn=False)
    await rig.define(engine, "s", TermSet("s", tuple(terms), (0, 1)))
    local.define_set("s", terms, ["forward", "reverse"])
    await rig.apply(engine, events)
    local.apply(map(event_fields, reversed(events)), now=rig.now())

    for user in users:
        for set_id in sets:
            questions = local.next_questions(user, set_id, now=rig.now())
            queue = [(f"{each.direction}:{each.term_id}", each.recall) for each in questions]
            assert queue == await rig.queue(user, set_id) != []
            assert local.explain(user, set_id, now=rig.now()) == await rig.cards(user, set_id)
