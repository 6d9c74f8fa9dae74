"""Decks that the worker does not hold: answers to them, their refreshes, and their idling."""

import asyncio

from tests.benchmarks.costs import cost_rounds
from tests.benchmarks.loads import Load
from tests.benchmarks.report import Figure, Row
from tests.benchmarks.rig import serving
from tests.benchmarks.sections.backlog import MAIN_MODELS

_COLD_DECKS = 10_000
_IDLE_DECKS = 1_000_000
_END_OF_1970 = 365 * 86_400_000  # epoch milliseconds
_IDLE_SECONDS = 1.5  # in a round


async def cold(bench):
    """An answer to a deck that is not in the cache, and a refresh of one."""
    load = Load(bench.scaled(_COLD_DECKS))
    for model in MAIN_MODELS:
        async with serving(bench, load, model=model, cache_mb=0) as rigs:
            answers = await cost_rounds(bench, rigs, "cold answers", _answer_all)
            refreshes = await cost_rounds(bench, rigs, "refreshes", _refresh_all)
        yield Row(f"A cold answer, `{model}`: CPU", answers)
        yield Row(f"A refresh, `{model}`: CPU", refreshes)


async def idle(bench):
    """A million three-term decks that are not due. Redis needs about 1 GB for each checkout."""
    for decks in (1, bench.scaled(_IDLE_DECKS)):
        async with serving(bench, Load(decks, terms=3, depth=1, idle_days=365)) as rigs:
            for rig in rigs:
                _finish_rehashing(rig.redis)
            costs = await cost_rounds(bench, rigs, "idling", _wait)
        figures = [Figure(each.total.values, "ms a second") for each in costs]
        yield Row(f"CPU while idle, with decks that are not due: {decks:,}", figures)


async def _answer_all(rig):
    return await rig.cost(rig.load.stream(rig.load.learners))


async def _refresh_all(rig):
    """Makes every deck due at once, by shrinking its time in the schedule to one in 1970."""
    keys = [f"{rig.group}:schedule:{shard}" for shard in range(rig.settings.partitions)]

    async def none_left():
        return not any(rig.redis.zcount(key, 0, _END_OF_1970) for key in keys)

    before = rig.refreshes()
    cost_of = rig.stopwatch()
    for key in keys:
        rig.redis.zunionstore(key, {key: 0.001})
    await rig.until(none_left)
    return cost_of(rig.refreshes() - before)


async def _wait(rig):
    """Microseconds for each millisecond are milliseconds for each second."""
    cost_of = rig.stopwatch()
    await asyncio.sleep(_IDLE_SECONDS)
    return cost_of(_IDLE_SECONDS * 1000)


def _finish_rehashing(redis):
    """Seeding makes Redis grow its table of keys, which then takes 1% of a core for minutes.

    Each lookup moves a bucket, so enough of them end it.
    """
    lookups = "for _ = 1, 200000 do redis.call('EXISTS', KEYS[1]) end"
    for _ in range(100):
        if not redis.info("memory").get("mem_overhead_db_hashtable_rehashing"):
            return
        redis.eval(lookups, 1, "no-such-key")
