"""One measurement's own Redis, topics and consumers, and the CPU that they use."""

import asyncio
import sys
import time
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from itertools import islice
from typing import NamedTuple

import psutil
from aiokafka import errors
from redis import Redis

from recallq.dev.process import HOST, free_port
from recallq.dev.redis_server import RedisServer
from recallq.errors import RecallqError
from recallq.kafka.connection import open_admin
from recallq.kafka.producer import Producer
from recallq.kafka.topics import ensure_topics
from recallq.settings import Settings
from tests.benchmarks.loads import encode
from tests.benchmarks.report import Figure
from tests.benchmarks.seeding import seed
from tests.support.servers import wait_until
from tests.support.worker import Worker

_COORDINATOR_STARTING = (
    errors.GroupCoordinatorNotAvailableError,
    errors.GroupLoadInProgressError,
    errors.NotCoordinatorForGroupError,
)
_BACKLOG = 40_000  # answers; sending them takes well under a consumer's session
_SLOTS = 16_384
_LONGEST_WAIT = 600  # seconds


class Cost(NamedTuple):
    """Microseconds per answer."""

    worker: float
    redis: float
    wall: float


class Costs(list):
    """A Cost for each round."""

    refreshes = 0  # that fell in those rounds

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

    def __str__(self):
        return f"{self.total}: worker {self.worker.median:.1f}, Redis {self.redis.median:.1f}"


class Rig:
    def __init__(self, bench, stack, shards, overrides):
        self.group = f"b{uuid.uuid4().hex[:6]}"  # as long as the default namespace
        self.folder = bench.folder / self.group
        self.consumers = []
        self._bench = bench
        self._stack = stack
        self._sent = 0
        self.servers = [self._start_redis(shard, shards > 1) for shard in range(shards)]
        self.clients = [stack.enter_context(Redis(HOST, server.port)) for server in self.servers]
        self.redis = self.clients[0]
        if shards > 1:
            self._form_cluster()
        self.settings = Settings(
            kafka=bench.kafka, redis=self.servers[0].url, namespace=self.group, **overrides
        )

    async def connect(self):
        await ensure_topics(self.settings, *self.settings.topics)
        self.producer = await self._stack.enter_async_context(Producer(self.settings))
        self._admin = await self._stack.enter_async_context(open_admin(self.settings))

    async def seed(self, load):
        await seed(self.settings, self.clients, load, self._bench.steps)

    def start(self, process):
        self.consumers.append(self._stack.enter_context(process))

    def start_workers(self, count=1):
        """Returns once they have shared out the partitions."""
        for _ in range(count):
            self.start(Worker(self.settings, self.folder, kafka_session_seconds=None))
        share = self.settings.partitions / count
        wait_until(
            lambda: all(w.metric("recallq_assigned_partitions") == share for w in self.consumers)
        )

    def metric(self, name):
        return sum(worker.metric(f"recallq_{name}") for worker in self.consumers)

    def refreshes(self):
        return self.metric("refresh_lateness_seconds_count")

    async def send(self, answers):
        records = [(answer["user_id"], encode(answer)) for answer in answers]
        self._sent += len(records)
        await self.producer.send_events(records)

    async def define(self, sets):
        records = [(each["set_id"].encode(), encode(each), []) for each in sets]
        self._sent += len(records)
        await self.producer.send_records(self.settings.topics.sets, records)

    async def drain(self):
        """Returns once the consumers have committed all that was sent. Only Kafka is asked."""

        async def committed():
            try:
                offsets = await self._admin.list_consumer_group_offsets(self.group)
            except _COORDINATOR_STARTING:
                return False
            return sum(max(each.offset, 0) for each in offsets.values()) >= self._sent

        await self.producer.flush()
        await self.until(committed)

    async def until(self, condition, interval=0.05):
        deadline = time.monotonic() + _LONGEST_WAIT
        while not await condition():
            for consumer in self.consumers:
                consumer.check()
            if time.monotonic() > deadline:
                raise RecallqError(f"The work is not done after {_LONGEST_WAIT} s")
            await asyncio.sleep(interval)

    def check_applied(self):
        """A record that a worker refused or took for a duplicate would flatter its cost."""
        applied = self.metric("events_applied_total") + self.metric("sets_applied_total")
        if applied != self._sent:
            raise RecallqError(f"The workers applied {applied:.0f} of {self._sent} records")

    def stopwatch(self):
        """A function that gives the Cost of each of so many things done since this call."""

        def read():
            return cpu_seconds(self.consumers), cpu_seconds(self.servers), time.monotonic()

        began = read()
        return lambda count: Cost(
            *((b - a) * 1e6 / count for a, b in zip(began, read(), strict=True))
        )

    async def cost(self, answers):
        """Of these answers, taken from a backlog."""
        cost_of, before, answers = self.stopwatch(), self._sent, iter(answers)
        while backlog := list(islice(answers, _BACKLOG)):
            # Making and sending answers would slow a consumer that shares the processor, and the
            # faster a consumer is, the more of its run they would overlap.
            with self._consumers_paused():
                await self.send(backlog)
                await self.producer.flush()
            await self.drain()
        return cost_of(self._sent - before)

    async def rounds(self, title, one_round):
        """The workers' Costs in the rounds of `await one_round()`, after one to warm up."""
        costs = Costs()
        for step in self._bench.steps(title, 1 + self._bench.rounds):
            cost = await one_round()
            if step:
                costs.append(cost)
            else:
                earlier_refreshes = self.refreshes()
        costs.refreshes = int(self.refreshes() - earlier_refreshes)
        await self.drain()
        self.check_applied()
        return costs

    @contextmanager
    def _consumers_paused(self):
        processes = [psutil.Process(consumer.pid) for consumer in self.consumers]
        for process in processes:
            process.suspend()
        try:
            yield
        finally:
            for process in processes:
                process.resume()

    def _start_redis(self, shard, clustered):
        args = ["--appendonly", "no"]
        if clustered:
            args += ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
        return self._stack.enter_context(RedisServer(self.folder / f"redis-{shard}", args))

    def _form_cluster(self):
        first = HOST, self.servers[0].port, self.redis.config_get("cluster-port")["cluster-port"]
        count = len(self.clients)
        for shard, client in enumerate(self.clients):
            slots = shard * _SLOTS // count, (shard + 1) * _SLOTS // count - 1
            client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
            client.execute_command("CLUSTER MEET", *first)
        wait_until(lambda: all(c.cluster("INFO")["cluster_state"] == "ok" for c in self.clients))


@asynccontextmanager
async def open_rig(bench, shards=1, **settings):
    async with AsyncExitStack() as stack:
        rig = Rig(bench, stack, shards, settings)
        await rig.connect()
        yield rig


@asynccontextmanager
async def serving(bench, load, replicas=1, shards=1, **settings):
    """A rig whose workers are running, and whose Redis holds the history of `load`."""
    async with open_rig(bench, shards, **settings) as rig:
        await rig.seed(load)
        rig.start_workers(replicas)
        yield rig


def cpu_seconds(processes):
    """User and system time, of all their threads."""
    if sys.platform == "linux":  # clock_getcpuclockid(3), as /proc counts only in hundredths
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)
