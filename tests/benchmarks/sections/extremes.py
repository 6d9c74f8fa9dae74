"""A very large deck and a very long history, beside usual decks that are driven the same way.

Answers go in waves of one to each deck, and a wave waits for the one before it. So no two answers
share the ranking of a deck.
"""

from functools import partial

from tests.benchmarks.costs import cost_rounds
from tests.benchmarks.loads import Load
from tests.benchmarks.report import Row
from tests.benchmarks.rig import serving

_DECKS = 100  # So few that the large ones, at one answer a term, fit in the cache.
_WAVES = 10  # in a round


async def extremes(bench):
    """An answer to a 10,000-term deck, and the 10,000th answer to one term."""
    decks = partial(Load, _DECKS, templates=1)
    for name, load in (
        ("An answer to a 50-term deck", decks()),
        ("An answer to a 10,000-term deck", decks(terms=10_000, depth=1)),
        ("The 10,000th answer to one term", decks(drilled=10_000)),
    ):
        async with serving(bench, load) as rigs:
            one_round = partial(_waves, count=bench.scaled(_WAVES))
            costs = await cost_rounds(bench, rigs, "waves", one_round)
        yield Row(f"{name}, in waves of {_DECKS}: CPU per answer", costs)


async def _waves(rig, count):
    cost_of = rig.stopwatch()
    for _ in range(count):
        await _wave(rig, rig.load.answers(_DECKS))
    return cost_of(count * _DECKS)


async def _wave(rig, answers):
    async def applied():
        pairs = zip(answers, rig.statuses(answers), strict=True)
        return all(answer["event_id"] in status["event_ids"] for answer, status in pairs)

    await rig.send(answers)
    await rig.until(applied, interval=0.02)
