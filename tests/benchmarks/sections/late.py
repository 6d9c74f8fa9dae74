"""One late answer, and its undo, to a term with a long history.

The answer is older than all the others, so the term's whole history is folded again. The time is
from handing the event to the producer to reading its id in the deck's status.
"""

import time

from tests.benchmarks.costs import take_turns
from tests.benchmarks.loads import Load
from tests.benchmarks.report import Figure, Row
from tests.benchmarks.rig import serving

_HISTORIES = 20_000, 200_000  # answers
_MOST_ROUNDS = 3
# A checkout that is slower than this is spared the longer history, which would block its worker
# for longer than a Kafka session.
_TOO_SLOW_MS = 1000


async def late(bench):
    """One late answer, and an undo, to a term with 20,000 and with 200,000 answers."""
    for model in ("adaptive", "ebisu"):
        checkouts = bench.checkouts
        for history in map(bench.scaled, _HISTORIES):
            answers, undos = await _measure(bench, checkouts, model, history)
            for event, figures in (("A late answer", answers), ("An undo", undos)):
                cells = [figures.get(each, "not run: too slow above") for each in bench.checkouts]
                yield Row(f"{event} to a term with {history:,} answers, `{model}`", cells)
            checkouts = [each for each in checkouts if answers[each].median < _TOO_SLOW_MS]


async def _measure(bench, checkouts, model, history):
    """The late answers' and the undos' Figure for each checkout."""
    load = Load(1, drilled=history)
    async with serving(bench, load, checkouts=checkouts, model=model) as rigs:
        rounds = min(bench.rounds, _MOST_ROUNDS)
        results = await take_turns(bench, rigs, "late answers", _answer_and_undo, rounds)
    answers, undos = {}, {}
    for checkout, pairs in zip(checkouts, results, strict=True):
        answers[checkout] = Figure([answer for answer, _ in pairs], "ms")
        undos[checkout] = Figure([undo for _, undo in pairs], "ms")
    return answers, undos


async def _answer_and_undo(rig):
    answer = rig.load.late_answer()
    target = answer["event_id"]
    undo = {"type": "undo", **rig.load.deck(0), "term_id": answer["term_id"], "target": target}
    return await _milliseconds(rig, answer, target), await _milliseconds(
        rig, undo, f"undo:{target}"
    )


async def _milliseconds(rig, event, listed_as):
    async def is_listed():
        return listed_as in rig.statuses([event])[0]["event_ids"]

    began = time.perf_counter()
    await rig.send([event])
    await rig.until(is_listed, interval=0.002)
    taken = time.perf_counter() - began
    await rig.drain()
    return 1000 * taken
