"""Replicas' pipelines on a real Redis, with a clock that the test moves, and no Kafka."""

import json
from dataclasses import dataclass

import pytest

from recallq.client.inspection import inspect
from recallq.events.arrival import Arrival
from recallq.jobs import jobs_of
from recallq.models.registry import load_model
from recallq.pipeline import Pipeline
from recallq.settings import Settings
from recallq.store.connection import connect
from recallq.store.keys import Keys
from recallq.store.sets import SetUpdate
from recallq.tally import Tally
from tests.support.events import START


class Replica(Pipeline):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.jobs = jobs_of(self)

    async def step(self):
        """One step of each job. Returns whether any has more to do at once."""
        return 0 in [await job.step() for job in self.jobs]


@dataclass
class Outcome:
    tally: Tally
    refused: list  # positions among the events, and why

    def __getattr__(self, name):
        return getattr(self.tally, name)


class Rig:
    def __init__(self, connection, redis_url, namespace):
        self.connection, self.redis, self.keys = connection, connection.client, Keys(namespace)
        self.base = {"redis": redis_url, "namespace": namespace}
        self.seconds = 6000.0  # after START
        self._offset = 0

    def now(self):
        return START + self.seconds

    def engine(self, model="ebisu", shards=(0,), **settings):
        settings = Settings(**self.base, **settings)
        engine = Replica(self.connection, settings, load_model(model), self.now)
        engine.assign(shards, 2)
        return engine

    async def apply(self, engine, events, shard=0):
        engine.take_tally()
        arrivals = [Arrival(event, shard, offset) for offset, event in enumerate(events)]
        refused = [(arrival.offset, error) for arrival, error in await engine.apply(arrivals)]
        return Outcome(engine.take_tally(), sorted(refused, key=lambda each: each[0]))

    async def define(self, engine, set_id, definition):
        self._offset += 1
        await engine.apply_sets([SetUpdate(set_id, definition, 0, self._offset, 0)])

    async def settle(self, engine, seconds=1):
        """Let time pass, then step until nothing is waiting. Returns the number of refreshes."""
        self.seconds += seconds
        engine.take_tally()
        while await engine.step():
            pass
        return len(engine.take_tally().lateness)

    async def queue(self, user="ana", set_id="s"):
        found = await self.redis.zrange(self.keys.queue(user, set_id), 0, -1, withscores=True)
        return [(member.decode(), score) for member, score in found]

    async def terms(self, user="ana", set_id="s"):
        return [member.split(":", 1)[1] for member, _ in await self.queue(user, set_id)]

    async def status(self, user="ana", set_id="s"):
        return json.loads(await self.redis.get(self.keys.status(user, set_id)))

    async def cards(self, user="ana", set_id="s", **settings):
        async with inspect(Settings(**self.base, **settings)) as inspector:
            return (await inspector.explain(user, set_id, self.now()))["cards"]

    async def export(self, user="ana", **settings):
        async with inspect(Settings(**self.base, **settings)) as inspector:
            return await inspector.export(user, self.now())

    async def dump(self):
        """Every key of the namespace, with all the bytes that it holds."""
        found = {}
        async for key in self.redis.scan_iter(f"{self.keys.namespace}:*", count=10000):
            command = {
                b"string": ("GET", key),
                b"hash": ("HGETALL", key),
                b"set": ("SMEMBERS", key),
                b"zset": ("ZRANGE", key, 0, -1),
            }[await self.redis.type(key)]
            found[key.decode()] = await self.redis.execute_command(*command)
        return found


@pytest.fixture
async def rig(redis_url, namespace):
    async with connect(redis_url) as connection:
        yield Rig(connection, redis_url, namespace)
