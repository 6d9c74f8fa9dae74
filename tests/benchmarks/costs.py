"""The CPU that workers and Redis use, and rounds in which checkouts take turns."""

import sys
import time
from typing import NamedTuple

import psutil

from tests.benchmarks.report import Figure


class Cost(NamedTuple):
    """Microseconds per answer."""

    worker: float
    redis: float
    wall: float


class Costs(list):
    """A Cost for each round, and the number of refreshes that fell in those rounds."""

    refreshes = 0

    @property
    def total(self):
        return Figure([cost.worker + cost.redis for cost in self], "µs")

    @property
    def worker(self):
        return Figure([cost.worker for cost in self], "µs")

    @property
    def redis(self):
        return Figure([cost.redis for cost in self], "µs")

    @property
    def rate(self):
        return Figure([1e6 / cost.wall for cost in self], "a second")

    @property
    def median(self):
        return self.total.median

    def __str__(self):
        text = f"{self.total}: worker {self.worker.median:.1f}, Redis {self.redis.median:.1f}"
        return f"{text}; {self.refreshes:,} refreshes" if self.refreshes else text


async def take_turns(bench, rigs, title, one_round, rounds):
    """For each rig, the results of `await one_round(rig)` in so many rounds.

    The order is reversed in each round, so that a drift in the machine's speed favours no rig.
    """
    results = {rig: [] for rig in rigs}
    for step in bench.steps(title, rounds):
        for rig in reversed(rigs) if step % 2 else rigs:
            results[rig].append(await one_round(rig))
    for rig in rigs:
        await rig.drain()
        rig.check_applied()
    return list(results.values())


async def cost_rounds(bench, rigs, title, one_round):
    """Each rig's Costs, after a round to warm up. `await one_round(rig)` gives a Cost."""
    refreshes = dict.fromkeys(rigs, 0)

    async def counting_refreshes(rig):
        before = rig.refreshes()
        cost = await one_round(rig)
        refreshes[rig] += rig.refreshes() - before
        return cost

    await take_turns(bench, rigs, f"{title}: warming up", one_round, rounds=1)
    results = await take_turns(bench, rigs, title, counting_refreshes, bench.rounds)
    all_costs = [Costs(result) for result in results]
    for rig, costs in zip(rigs, all_costs, strict=True):
        costs.refreshes = refreshes[rig]
    return all_costs


def cpu_seconds(processes):
    """User and system time, of all their threads."""
    if sys.platform == "linux":  # This is clock_getcpuclockid(3): /proc counts only hundredths.
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)
