"""One measurement's own Redis, topics and consumers, and the CPU that they use."""

import asyncio
import copy
import json
import time
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from itertools import islice

import psutil
from aiokafka import errors
from redis import Redis
from redis.crc import key_slot

from recallq.dev.process import HOST, free_port
from recallq.dev.redis_server import RedisServer
from recallq.errors import RecallqError
from recallq.kafka.connection import open_admin
from recallq.kafka.producer import Producer
from recallq.kafka.topics import ensure_topics
from recallq.settings import Settings
from tests.benchmarks.checkouts import THIS, CheckoutWorker
from tests.benchmarks.costs import Cost, cpu_seconds
from tests.benchmarks.loads import encode
from tests.benchmarks.seeding import seed
from tests.support.servers import wait_until

_COORDINATOR_STARTING = (
    errors.GroupCoordinatorNotAvailableError,
    errors.GroupLoadInProgressError,
    errors.NotCoordinatorForGroupError,
)
_BACKLOG = 40_000  # answers; sending them takes well under a consumer's session
_SLOTS = 16_384
_LONGEST_WAIT = 600  # seconds


class Rig:
    """It knows a worker only by its topics, its metrics and the keys in redis-layout.md."""

    def __init__(self, bench, stack, checkout, primaries, overrides):
        self.checkout = checkout
        self.group = f"b{uuid.uuid4().hex[:6]}"  # It is as long as the default namespace.
        self.folder = bench.folder / self.group
        self.consumers = []
        self.load = None
        self._stack = stack
        self._sent = 0  # Records of both topics.
        self._expected_events = 0  # Those that the running workers should count as applied.
        self.servers = [self._start_redis(number, primaries > 1) for number in range(primaries)]
        self.clients = [stack.enter_context(Redis(HOST, server.port)) for server in self.servers]
        self.redis = self.clients[0]
        if primaries > 1:
            self._form_cluster()
        self.settings = Settings(
            kafka=bench.kafka, redis=self.servers[0].url, namespace=self.group, **overrides
        )

    async def connect(self):
        await ensure_topics(self.settings, *self.settings.topics)
        self.producer = await self._stack.enter_async_context(Producer(self.settings))
        self._admin = await self._stack.enter_async_context(open_admin(self.settings))

    def new_worker(self, **settings):
        return CheckoutWorker(self.checkout, self.settings, self.folder, **settings)

    def start(self, process):
        self.consumers.append(self._stack.enter_context(process))

    def start_workers(self, count=1):
        """Returns once they have shared out the partitions."""
        for _ in range(count):
            self.start(self.new_worker())
        share = self.settings.partitions / count
        wait_until(
            lambda: all(w.metric("recallq_assigned_partitions") == share for w in self.consumers)
        )

    def stop_workers(self):
        """They must have applied all that was sent."""
        self.check_applied()
        while self.consumers:
            self.consumers.pop().stop()
        self._expected_events = 0

    def metric(self, name):
        return sum(worker.metric(f"recallq_{name}") for worker in self.consumers)

    def refreshes(self):
        return int(self.metric("refresh_lateness_seconds_count"))

    def status_key(self, deck):
        """`deck` is anything with a `user_id` and a `set_id`, such as an answer."""
        return f"{self.group}:{{{deck['user_id']}}}:status:{deck['set_id']}"

    def statuses(self, decks):
        """The decks must exist, in a Redis that is no cluster."""
        return [json.loads(status) for status in self.redis.mget(map(self.status_key, decks))]

    def primary_of(self, key):
        """The position in `clients` of the Redis that holds a key."""
        if len(self.clients) == 1:
            return 0
        return key_slot(key) * len(self.clients) // _SLOTS

    async def send(self, events):
        records = [(event["user_id"], encode(event)) for event in events]
        self._sent += len(records)
        self._expected_events += len(records)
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
        applied = self.metric("events_applied_total")
        refused = self.metric("dead_letters_total")
        if refused or applied != self._expected_events:
            counts = f"applied {applied:.0f} of {self._expected_events} events"
            raise RecallqError(f"The workers {counts}, and refused {refused:.0f} records")

    def stopwatch(self):
        """A function that gives the Cost of each of so many things done since this call."""

        def read():
            return cpu_seconds(self.consumers), cpu_seconds(self.servers), time.monotonic()

        def cost_of(count):
            seconds = [now - then for now, then in zip(read(), began, strict=True)]
            return Cost(*(each * 1e6 / count for each in seconds))

        began = read()
        return cost_of

    async def cost(self, answers):
        """Of these answers, taken from a backlog."""
        cost_of, before, answers = self.stopwatch(), self._sent, iter(answers)
        while backlog := list(islice(answers, _BACKLOG)):
            # Making and sending answers would slow a consumer that shares the processor, and the
            # faster a consumer is, the more of its run they would overlap.
            with self.paused():
                await self.send(backlog)
                await self.producer.flush()
            await self.drain()
        return cost_of(self._sent - before)

    @contextmanager
    def paused(self):
        processes = [psutil.Process(consumer.pid) for consumer in self.consumers]
        for process in processes:
            process.suspend()
        try:
            yield
        finally:
            for process in processes:
                process.resume()

    def _start_redis(self, number, clustered):
        args = ["--appendonly", "no"]
        if clustered:
            args += ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
        return self._stack.enter_context(RedisServer(self.folder / f"redis-{number}", args))

    def _form_cluster(self):
        first = HOST, self.servers[0].port, self.redis.config_get("cluster-port")["cluster-port"]
        count = len(self.clients)
        for number, client in enumerate(self.clients):
            slots = [slot for slot in range(_SLOTS) if slot * count // _SLOTS == number]
            client.execute_command("CLUSTER ADDSLOTSRANGE", slots[0], slots[-1])
            client.execute_command("CLUSTER MEET", *first)
        wait_until(lambda: all(c.cluster("INFO")["cluster_state"] == "ok" for c in self.clients))


@asynccontextmanager
async def open_rig(bench, checkout=THIS, primaries=1, **settings):
    async with AsyncExitStack() as stack:
        rig = Rig(bench, stack, checkout, primaries, settings)
        await rig.connect()
        yield rig


@asynccontextmanager
async def serving(bench, load, checkouts=None, replicas=1, **options):
    """A rig for each checkout, with running workers and with the history of `load` in Redis.

    Each rig has its own copy of the load, so that its learners take their turns in order.
    """
    async with AsyncExitStack() as stack:
        rigs = []
        for checkout in bench.checkouts if checkouts is None else checkouts:
            rig = await stack.enter_async_context(open_rig(bench, checkout, **options))
            rig.load = copy.copy(load)
            rig.start_workers(replicas)
            await seed(rig, load, bench.steps)
            rigs.append(rig)
        yield rigs
