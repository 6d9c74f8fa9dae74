"""One replica as a tree of Faust services: how it starts, stops and crashes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Final

import structlog
from mode import Service, Worker

from recallq.errors import RecallqError
from recallq.events.decode import Decoder
from recallq.jobs import jobs_of
from recallq.kafka.activity import Activity
from recallq.kafka.bookkeeper import Bookkeeper
from recallq.kafka.consume import Consumer
from recallq.kafka.dead_letters import DeadLetters
from recallq.kafka.group import join_group
from recallq.kafka.topics import ensure_topics
from recallq.models.registry import load_model
from recallq.pipeline import Pipeline
from recallq.service.background import run_job
from recallq.service.health import serve_health
from recallq.service.metrics import Metrics
from recallq.service.watch import watch_partitions, watch_topics
from recallq.settings import Settings
from recallq.store.connection import connect
from recallq.store.migration import claim_format
from recallq.store.preflight import check_eviction, check_format, check_scripts

log = structlog.get_logger()

DRAIN_SECONDS: Final = 4  # to finish the batch in hand


class Replica(Service):
    """Checks the servers, and then runs the consumer, the watchers and the jobs as its children.

    It starts in the background, so that it holds up no other service of the app.
    """

    mundane_level = "debug"

    def __init__(self, settings: Settings, **options: Any) -> None:
        super().__init__(**options)
        self._settings = settings
        self._activity = Activity()
        self._starting: asyncio.Future[None] | None = None
        self._consumer: ChildService | None = None

    async def on_start(self) -> None:
        self._starting = self.add_future(self._start())

    async def _start(self) -> None:
        """Raises RecallqError if a server or a setting is wrong."""
        settings, activity = self._settings, self._activity
        enter = self.async_exit_stack.enter_async_context
        settings.kafka_servers()
        model = load_model(settings.model)
        decoder = Decoder(settings)
        connection = await enter(connect(settings.redis_url()))
        knows_eviction_policy = await check_eviction(connection)
        await check_scripts(connection, settings.namespace)
        await check_format(connection, settings.namespace)
        await ensure_topics(settings, *settings.topics)

        pipeline = Pipeline(connection, settings, model)
        metrics = Metrics(pipeline.take_tally)
        metrics.model.labels(model.model, model.fingerprint()).set(1)
        # The next two steps can be slow, so /healthz is served first and the group is joined after.
        await enter(serve_health(settings.http, activity, metrics))
        await asyncio.to_thread(pipeline.rehearse)
        await claim_format(connection, settings.namespace)

        dead_letters = DeadLetters(settings)
        self.async_exit_stack.push_async_callback(dead_letters.close)
        group = await enter(join_group(settings))
        bookkeeper = Bookkeeper(group, connection, pipeline, activity, metrics)
        consumer = Consumer(group, decoder, pipeline, dead_letters, bookkeeper, activity, metrics)

        log.info("started", namespace=settings.namespace, model=model.model, http=settings.http)
        if not knows_eviction_policy:
            log.warning("cannot check Redis's eviction policy: allow this user the INFO command")
        if type(self.loop).__module__.startswith("uvloop"):
            log.warning("uvloop can break aiokafka when a broker goes away: use asyncio's own loop")

        self._consumer = await self._add("consumer", consumer.run)
        await self._add("metrics", metrics.keep_up)
        await self._add("partitions", watch_partitions, group, bookkeeper, activity, metrics)
        await self._add("topics", watch_topics, group, metrics)
        for job in jobs_of(pipeline):
            await self._add(job.name, run_job, job, pipeline.lock, activity)

    async def _add(
        self, name: str, work: Callable[..., Awaitable[None]], *arguments: Any
    ) -> "ChildService":
        child = ChildService(self, name, partial(work, *arguments))
        await self.add_runtime_dependency(child)
        return child

    async def on_stop(self) -> None:
        """Let the consumer finish. Faust then cancels the children and closes the connections."""
        self._activity.stopping = True
        if self._starting:
            self._starting.cancel()
        if self._consumer:
            await asyncio.wait([self._consumer.running], timeout=DRAIN_SECONDS)

    async def crash(self, reason: BaseException) -> None:
        """Stop the whole app, so that no process lives on without doing its work."""
        self._activity.stopping = True
        # A problem that the user can mend needs no traceback, which the base class would log.
        if not isinstance(reason, RecallqError):
            log.critical("crashed", exc_info=reason)
            reason = RecallqError(f"The worker crashed with {type(reason).__name__}")
        if self.crashed:  # The first reason stands.
            return
        outermost: Service = self.beacon.root.data if self.beacon.root else self
        if isinstance(outermost, Worker):  # `faust worker` exits without printing the reason.
            log.critical("stopping the app", cause=str(reason))
        outermost._crash(reason)


class ChildService(Service):
    """A service that runs one task of a replica, and whose crash is the replica's."""

    mundane_level = "debug"

    def __init__(self, replica: Replica, name: str, work: Callable[[], Awaitable[None]]) -> None:
        super().__init__(loop=replica.loop)
        self._replica = replica
        self._name = name
        self._work = work

    @property
    def label(self) -> str:
        return f"recallq {self._name}"

    async def on_start(self) -> None:
        self.running = self.add_future(self._run())

    async def _run(self) -> None:
        try:
            await self._work()
        except asyncio.CancelledError as error:
            # A library can leak a cancellation of its own, which Faust would let pass in silence.
            if not self._replica.should_stop:
                raise RuntimeError(f"{self.label} was cancelled") from error
            raise

    async def crash(self, reason: BaseException) -> None:
        await self._replica.crash(reason)
