"""Loads of other shapes than the headline's."""

from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from recallq.errors import RecallqError
from tests.benchmarks.loads import Load, write_log
from tests.benchmarks.report import cost_row
from tests.benchmarks.rig import Costs, open_rig, serving
from tests.benchmarks.sections.commands import run
from tests.benchmarks.sections.headline import LEARNERS, saturate
from tests.support.worker import drained

_ANSWERS = 15_000  # in a round
_BACKFILL_ROWS = 100_000
_TINY_TERMS = ["one", "two", "three"]


async def untuned(bench):
    """One hot learner, many tiny decks with sets of their own, and fast-changing queues."""
    answers, load = bench.scaled(_ANSWERS), Load(1)
    async with serving(bench, load) as rig:
        costs = await rig.rounds("one learner", lambda: rig.cost(_one_by_one(load, answers)))
    yield cost_row("One hot learner, in order", costs)

    async with serving(bench, load) as rig:
        costs = await rig.rounds("ties", lambda: rig.cost(load.stream(answers)))
    yield cost_row("The same, with 1,000 answers to a timestamp, so that batches overlap", costs)

    async with open_rig(bench) as rig:
        rig.start_workers()
        decks, numbers = -(-answers // len(_TINY_TERMS)), count()
        costs = await rig.rounds("tiny decks", lambda: _tiny_decks(rig, load, decks, numbers))
    yield cost_row("New three-term decks, the definitions of their own sets included", costs)

    load = Load(bench.scaled(LEARNERS), depth=2, days=1 / 48)
    async with serving(bench, load) as rig:
        costs = await saturate(rig, load, "cramming")
    yield cost_row("The headline's learners, with all their history in the last half hour", costs)


async def backfill(bench):
    """`send` of the --log file, to a new worker and an empty Redis."""
    log = Path(bench.log or write_log(bench.folder, bench.scaled(_BACKFILL_ROWS)))
    costs = Costs()
    for _ in bench.steps("backfill", bench.rounds):
        async with open_rig(bench) as rig:
            rig.start_workers()
            cost_of = rig.stopwatch()
            await run(rig, "send", log)
            await drained(rig.settings, *rig.consumers, timeout=3600)
            rows = rig.metric("events_applied_total") + rig.metric("duplicates_total")
            if not rows:
                raise RecallqError(f"{log.name} has no events")
            costs.append(cost_of(rows))
            costs.refreshes += int(rig.refreshes())
    yield cost_row(f"A backfill of {log.name}, {rows:,.0f} rows", costs)


def _one_by_one(load, count):
    for answer in load.stream(count):
        yield answer | {"answered_at": datetime.now(UTC).isoformat()}


async def _tiny_decks(rig, load, decks, numbers):
    names = [f"own-{next(numbers)}" for _ in range(decks)]
    cost_of = rig.stopwatch()
    await rig.define({"set_id": name, "terms": _TINY_TERMS} for name in names)
    for term in _TINY_TERMS:
        answers = zip(names, load.answers(decks), strict=True)
        await rig.send(
            a | {"user_id": name, "set_id": name, "term_id": term} for name, a in answers
        )
    await rig.drain()
    return cost_of(decks * len(_TINY_TERMS))
