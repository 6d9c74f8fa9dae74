"""Answers at a steady rate: the worker's CPU, and the time from an answer to its queue.

That time is from handing an answer to the producer to reading its id in the deck's status, which
is written in one step with the queue. Answers are sent on a timetable that does not wait for the
worker. Only some learners are watched, as the observer shares the machine.
"""

import asyncio
import json
import random
import time
from functools import partial
from typing import NamedTuple

import numpy as np
from redis.asyncio import Redis

from tests.benchmarks.costs import Cost, Costs, take_turns
from tests.benchmarks.loads import Load
from tests.benchmarks.report import Figure, Row
from tests.benchmarks.rig import serving
from tests.benchmarks.sections.backlog import DEFAULT_MODEL, usual_costs

_ROUND_SECONDS = 4
_SECONDS_BETWEEN_ANSWERS = 5  # of one learner
_IDLE_RATE = 30  # answers a second
_WATCHED_RATE = 150  # at most, in answers a second
_LINGER_SECONDS = 0.005  # the least time between sends, as in Kafka's own producer


class Round(NamedTuple):
    cost: Cost
    delays: list[float]  # milliseconds


async def steady(bench):
    """The worker's CPU, and answer to queue, at 300 and at 3,000 answers a second."""
    for rate in (300, 3000):
        for row in await _measure(bench, rate):
            yield row


async def latency(bench):
    """The same when nearly idle, and at a third of this checkout's peak rate."""
    usual = (await usual_costs(bench, DEFAULT_MODEL))[0]
    # A timed round includes the wait for its last commit, so the CPU may show a higher peak.
    peak = max(usual.rate.median, 1e6 / usual.total.median)
    for rate in (_IDLE_RATE, round(peak / 3)):
        for row in await _measure(bench, rate):
            yield row


async def _measure(bench, rate):
    title = f"{rate:,} a second"
    load = Load(bench.scaled(rate * _SECONDS_BETWEEN_ANSWERS))
    async with serving(bench, load) as rigs:
        for rig in rigs:  # This brings every deck into the cache.
            await rig.cost(rig.load.stream(load.learners))
        one_round = partial(_round, rate=rate)
        await take_turns(bench, rigs, f"{title}: warming up", one_round, rounds=1)
        results = await take_turns(bench, rigs, title, one_round, bench.rounds)
    costs = [Costs(each.cost for each in rounds) for rounds in results]
    return [
        Row(f"{title}: the rate reached", [each.rate for each in costs]),
        Row(f"{title}: the worker's CPU per answer", [each.worker for each in costs]),
        Row(f"{title}: Redis's CPU per answer", [each.redis for each in costs]),
        Row(f"{title}: answer to queue, p50", [_percentile(each, 50) for each in results]),
        Row(f"{title}: answer to queue, p99", [_percentile(each, 99) for each in results]),
    ]


def _percentile(rounds, percent):
    return Figure([np.percentile(each.delays, percent) for each in rounds], "ms")


class Observer:
    def __init__(self, redis, channel_of):
        """`channel_of` gives the status key of each learner who is to be watched."""
        self.delays = []
        self._redis = redis
        self._channel_of = channel_of
        self._waiting = {channel: {} for channel in channel_of.values()}

    async def subscribe(self, subscriber):
        await subscriber.ssubscribe(*self._waiting)
        for _ in self._waiting:
            await subscriber.get_message(timeout=None)

    def expect(self, answers):
        now = time.perf_counter()
        for answer in answers:
            if channel := self._channel_of.get(answer["user_id"]):
                self._waiting[channel][answer["event_id"]] = now

    async def listen(self, subscriber):
        while True:
            channel = (await subscriber.get_message(timeout=None))["channel"]
            applied = json.loads(await self._redis.get(channel))["event_ids"]
            waiting, now = self._waiting[channel], time.perf_counter()
            # A status lists only the last few ids, but a learner's answers are applied in order.
            while not waiting.keys().isdisjoint(applied):
                self.delays.append((now - waiting.pop(next(iter(waiting)))) * 1000)

    async def saw_everything(self):
        return not any(self._waiting.values())


async def _round(rig, rate):
    count = round(rate * _ROUND_SECONDS)
    every = max(int(rate / _WATCHED_RATE), 1)
    decks = [rig.load.deck(learner) for learner in rig.load.upcoming(count)[::every]]
    channel_of = {deck["user_id"]: rig.status_key(deck).encode() for deck in decks}
    async with Redis.from_url(rig.settings.redis_url()) as redis, redis.pubsub() as subscriber:
        observer = Observer(redis, channel_of)
        await observer.subscribe(subscriber)
        async with asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(observer.listen(subscriber))
            cost_of = rig.stopwatch()
            await _send_at_random(rig, count, observer)
            # Waiting for the commit as well would add idle time to the cost.
            await rig.until(observer.saw_everything, interval=0.005)
            cost = cost_of(count)
            await rig.drain()
            listening.cancel()
    return Round(cost, observer.delays)


async def _send_at_random(rig, count, observer):
    """Spreads `count` answers over a round."""
    moments = np.sort([random.uniform(0, _ROUND_SECONDS) for _ in range(count)])
    began, sent = time.perf_counter(), 0
    while sent < count:
        await asyncio.sleep(max(began + moments[sent] - time.perf_counter(), _LINGER_SECONDS))
        due = int(moments.searchsorted(time.perf_counter() - began))
        answers = rig.load.answers(due - sent)
        observer.expect(answers)
        await rig.send(answers)
        sent += len(answers)
