"""Loads of other shapes than the usual one."""

import re
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

from recallq.errors import RecallqError
from tests.benchmarks.costs import Costs, cost_rounds
from tests.benchmarks.loads import Load, write_log
from tests.benchmarks.report import Row
from tests.benchmarks.rig import open_rig, serving
from tests.benchmarks.sections.backlog import LEARNERS, saturate
from tests.benchmarks.sections.commands import run

_ANSWERS = 15_000  # in a round
_BACKFILL_ROWS = 100_000
_TINY_TERMS = ["one", "two", "three"]


async def untuned(bench):
    """One hot learner, many tiny decks with sets of their own, and fast-changing queues."""
    for name, one_round in (
        ("One hot learner, in order", _in_order),
        ("The same, with 1,000 answers to a timestamp, so that batches overlap", _with_ties),
        ("New three-term decks, the definitions of their own sets included", _tiny_decks),
    ):
        async with serving(bench, Load(1)) as rigs:
            sized = partial(one_round, answers=bench.scaled(_ANSWERS))
            costs = await cost_rounds(bench, rigs, "untuned", sized)
        yield Row(f"{name}: CPU per answer", costs)

    load = Load(bench.scaled(LEARNERS), depth=2, days=1 / 48)
    costs = await saturate(bench, load, "cramming")
    yield Row("The usual learners, with all history in the last half hour: CPU per answer", costs)


async def backfill(bench):
    """`send` of the --log file, to a new worker and an empty Redis."""
    log = Path(bench.log or write_log(bench.folder, bench.scaled(_BACKFILL_ROWS)))
    costs = {checkout: Costs() for checkout in bench.checkouts}
    for _ in bench.steps("backfill", bench.rounds):
        for checkout in bench.checkouts:
            costs[checkout].append(await _backfill(bench, checkout, log))
    yield Row(f"A backfill of {log.name}: CPU per row", list(costs.values()))


async def _backfill(bench, checkout, log):
    async with open_rig(bench, checkout) as rig:
        rig.start_workers()
        cost_of = rig.stopwatch()
        summary = await run(rig, "send", log)
        rows = int(re.search(r"Sent ([\d,]+) event", summary)[1].replace(",", ""))
        if not rows:
            raise RecallqError(f"{log.name} has no events")

        async def all_taken():
            return rig.metric("events_applied_total") + rig.metric("duplicates_total") >= rows

        await rig.until(all_taken, interval=0.5)  # Each scrape costs the worker some CPU.
        return cost_of(rows)


async def _in_order(rig, answers):
    stream = rig.load.stream(answers)
    return await rig.cost(each | {"answered_at": datetime.now(UTC).isoformat()} for each in stream)


async def _with_ties(rig, answers):
    return await rig.cost(rig.load.stream(answers))


async def _tiny_decks(rig, answers):
    names = [f"own-{uuid4().hex[:12]}" for _ in range(0, answers, len(_TINY_TERMS))]
    cost_of = rig.stopwatch()
    await rig.define({"set_id": name, "terms": _TINY_TERMS} for name in names)
    for term in _TINY_TERMS:
        pairs = zip(names, rig.load.answers(len(names)), strict=True)
        await rig.send(
            answer | {"user_id": name, "set_id": name, "term_id": term} for name, answer in pairs
        )
    await rig.drain()
    return cost_of(len(names) * len(_TINY_TERMS))
