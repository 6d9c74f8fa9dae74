"""Memory: Redis's per term, and the worker's as learners grow."""

import psutil

from tests.benchmarks.loads import Load, past_answers
from tests.benchmarks.report import Figure, Row
from tests.benchmarks.rig import open_rig, serving
from tests.benchmarks.sections.backlog import LEARNERS

_STORED_LEARNERS = 1500


async def storage(bench):
    """Redis's memory per term, at four answers to each."""
    load = Load(bench.scaled(_STORED_LEARNERS))
    for name, ids in (("default ids", False), ("UUIDs", True)):
        sizes = [await _bytes_per_term(bench, each, load, ids) for each in bench.checkouts]
        yield Row(f"Redis's memory per term at four answers, with {name}", sizes)


async def memory(bench):
    """The worker's memory at up to ten times the learners. Redis needs 2 GB for each checkout."""
    usual = bench.scaled(LEARNERS)
    async with serving(bench, Load(10 * usual)) as rigs:
        for times in range(1, 11):
            for rig in rigs:
                await rig.cost(rig.load.stream(usual))
                rig.check_applied()
            if times in (1, 2, 5, 10):
                sizes = [_resident(rig.consumers[0]) for rig in rigs]
                yield Row(f"The worker's memory after {times * usual:,} learners", sizes)


async def _bytes_per_term(bench, checkout, load, ids):
    terms = load.learners * len(load.term_ids)
    async with open_rig(bench, checkout) as rig:
        rig.start_workers()
        await rig.define({"set_id": each, "terms": load.term_ids} for each in load.set_ids())
        await rig.cost(past_answers(4 * terms, ids))
        rig.stop_workers()
        return Figure([_freed_by_emptying(rig.redis) / terms], "bytes")


def _resident(worker):
    return Figure([psutil.Process(worker.pid).memory_info().rss / 1e6], "MB")


def _freed_by_emptying(redis):
    """Every key and its overhead, but not the buffers that a Redis has at any size."""
    full = redis.info("memory")["used_memory"]
    redis.execute_command("FLUSHALL SYNC")
    return full - redis.info("memory")["used_memory"]
