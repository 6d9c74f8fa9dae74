"""The longest turn of the loop, and peak memory, under the largest legal sets and batches.

Each case is run once for each checkout, on a new worker.
"""

import time
from uuid import uuid4

from tests.benchmarks.loads import iso
from tests.benchmarks.report import Figure, Row
from tests.benchmarks.rig import open_rig
from tests.benchmarks.watch import Watch

_BATCH_LEARNERS = 3000
_BATCH_TERMS = 1000
_LARGE_SETS = 30
_LARGE_TERMS = 100_000
_OTHER_MODEL = "ebisu"


async def batch(bench):
    """One batch of 3,000 learners, each in a 1,000-term set of their own."""
    learners = bench.scaled(_BATCH_LEARNERS)
    decks = [{"user_id": f"learner-{n}", "set_id": f"set-{n}"} for n in range(learners)]
    watches = []
    for checkout in bench.checkouts:
        async with open_rig(bench, checkout) as rig:
            watches.append(await _first_answers(rig, decks, _BATCH_TERMS))
    case = f"One batch of {learners:,} learners, each in their own {_BATCH_TERMS:,}-term set"
    for row in _rows(case, watches):
        yield row


async def large(bench):
    """Thirty 100,000-term sets: first answers, a restart and a model change."""
    terms = min(bench.scaled(_LARGE_TERMS), _LARGE_TERMS)
    for who, learners in ((f"{_LARGE_SETS} learners", _LARGE_SETS), ("one learner", 1)):
        decks = [
            {"user_id": f"learner-{n % learners}", "set_id": f"set-{n}"} for n in range(_LARGE_SETS)
        ]
        first, restart, change = [], [], []
        for checkout in bench.checkouts:
            async with open_rig(bench, checkout) as rig:
                first.append(await _first_answers(rig, decks, terms))
                restart.append(await _restart(rig, decks))
                change.append(await _change_model(rig, decks))
        sets = f"{_LARGE_SETS} sets of {terms:,} terms, {who}"
        cases = {"first answers": first, "a restart": restart, "a model change": change}
        for case, watches in cases.items():
            for row in _rows(f"{sets}, {case}", watches):
                yield row


async def _first_answers(rig, decks, terms):
    """The sets are defined, and then an answer to each deck comes in one batch."""
    rig.start_workers()
    watch = Watch(rig.consumers[0])
    term_ids = [str(number) for number in range(terms)]  # Longer ids would pass a set's 1 MB.
    with watch.watching():
        await rig.define({"set_id": deck["set_id"], "terms": term_ids} for deck in decks)
        await rig.drain()
    with rig.paused():
        await rig.send(_answers(decks, term_id="0"))
        await rig.producer.flush()
    with watch.watching():
        await rig.drain()
    rig.check_applied()
    return watch


async def _restart(rig, decks):
    """A new worker finds an answer to each deck waiting."""
    rig.stop_workers()
    await rig.send(_answers(decks, term_id="1"))
    await rig.producer.flush()
    worker = rig.new_worker()
    watch = Watch(worker)
    with watch.watching():
        rig.start(worker)
        await rig.drain()
    rig.check_applied()
    return watch


async def _change_model(rig, decks):
    """A new worker with another model scores every deck again."""
    rig.stop_workers()
    old_model = rig.statuses(decks)[0]["model"]

    async def all_rescored():
        return all(status["model"] != old_model for status in rig.statuses(decks))

    worker = rig.new_worker(model=_OTHER_MODEL)
    watch = Watch(worker)
    with watch.watching():
        rig.start(worker)
        await rig.until(all_rescored)
    return watch


def _answers(decks, term_id):
    answer = {"term_id": term_id, "answered_at": iso(time.time()), "correct": True}
    return [deck | answer | {"event_id": str(uuid4())} for deck in decks]


def _rows(case, watches):
    def row(measure, values, unit):
        return Row(f"{case}: {measure}", [Figure([value], unit) for value in values])

    return [
        row("longest `/healthz`", [1000 * each.healthz_seconds for each in watches], "ms"),
        row("largest loop age", [1000 * each.loop_age_seconds for each in watches], "ms"),
        row("peak memory", [each.peak_bytes / 1e6 for each in watches], "MB"),
        row("time in all", [each.seconds for each in watches], "s"),
    ]
