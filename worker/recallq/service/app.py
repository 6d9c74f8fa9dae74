"""The worker: a Faust app whose one service consumes with aiokafka.

Faust's own consumer never commits past a transaction marker and does not come back from a long
outage (docs/operations.md). Every reach into Faust is in this file.
"""

import asyncio
import gc
import signal
from contextlib import suppress

import faust
import structlog
from faust.app import BootStrategy
from mode import Service
from prometheus_client import disable_created_metrics

from recallq.errors import RecallqError
from recallq.events.decode import Decoder
from recallq.kafka.dead_letters import DeadLetters
from recallq.kafka.group import join_group
from recallq.kafka.topics import ensure_topics
from recallq.models.registry import load_model
from recallq.service.batches import Batches
from recallq.service.health import Health, serve_health
from recallq.service.logs import configure_logging
from recallq.service.loop import Loop
from recallq.service.metrics import Metrics
from recallq.service.patience import Patience
from recallq.service.watch import watch, watch_topics
from recallq.settings import Settings
from recallq.store.connection import connect
from recallq.store.preflight import check_eviction, check_format, check_scripts
from recallq.stream.engine import Engine

log = structlog.get_logger()

DRAIN_SECONDS = 4  # to finish the batch in hand
STOP_SECONDS = 8  # for that, the last commit and leaving the group


class Replica(Service):
    """Crashes the app when its work fails, so that no process lives on idle."""

    mundane_level = "debug"

    def __init__(self, app: faust.App, settings: Settings) -> None:
        super().__init__()
        self._app = app
        self._settings = settings
        self._model = load_model(settings.model)
        self._decoder = Decoder(settings)
        self._metrics = Metrics()
        self._health = Health(self._metrics)
        self._working: asyncio.Future[None] | None = None

    async def on_start(self) -> None:
        """Raises RecallqError if a server or a setting is wrong."""
        settings, metrics, health = self._settings, self._metrics, self._health
        stack = self.async_exit_stack
        settings.kafka_servers()
        connection = await stack.enter_async_context(connect(settings.redis_url()))
        policy_known = await check_eviction(connection)
        await check_scripts(connection, settings.namespace)
        await check_format(connection, settings.namespace)
        await ensure_topics(settings, *settings.topics)
        await stack.enter_async_context(serve_health(settings.http, health, metrics))
        dead_letters = DeadLetters(settings)
        stack.push_async_callback(dead_letters.close)
        group = await stack.enter_async_context(join_group(settings))

        engine, patience = Engine(connection, settings, self._model), Patience(health)
        batches = Batches(settings, self._decoder, engine, dead_letters, metrics, patience)
        loop = Loop(settings, connection, group, engine, batches, metrics, health, patience)
        metrics.model.labels(self._model.model, self._model.fingerprint()).set(1)
        log.info(
            "started", namespace=settings.namespace, model=self._model.model, http=settings.http
        )
        if not policy_known:
            log.warning("cannot check Redis's eviction policy: allow this user the INFO command")
        _tune_garbage_collector()
        self._working = self.add_future(loop.run())
        self.add_future(watch(settings, group, loop, metrics, health))
        self.add_future(watch_topics(settings, group, metrics))

    async def on_stop(self) -> None:
        self._health.stopping = True
        if self._working:
            await asyncio.wait([self._working], timeout=DRAIN_SECONDS)

    async def crash(self, reason: BaseException) -> None:
        """A problem that the user can mend needs no traceback."""
        if not isinstance(reason, RecallqError):
            log.critical("crashed", exc_info=reason)
            reason = RecallqError(f"The worker crashed with {type(reason).__name__}")
        self._app._crash(reason)


class OnlyOurServices(BootStrategy):
    enable_kafka = False
    enable_web = False
    enable_sensors = False


class App(faust.App):
    BootStrategy = OnlyOurServices
    mundane_level = "debug"

    async def on_first_start(self) -> None:
        """Faust would create folders here for tables, of which there are none."""

    async def on_stop(self) -> None:
        """Faust would flush its own producer here, which never started."""


def run_worker(settings: Settings) -> None:
    """Blocks until SIGTERM or SIGINT. Raises whatever ends the work before that."""
    configure_logging(settings.log_level)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # Not uvloop: it raises RuntimeError on a write to a closed socket, which kills aiokafka.
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    app = App(settings.namespace, loop=loop)
    app.add_dependency(Replica(app, settings))
    running = asyncio.create_task(_run(app))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, running.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await running
    finally:
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=STOP_SECONDS)
    if app.crash_reason:
        raise app.crash_reason
    log.info("stopped")


async def _run(app: App) -> None:
    await app.start()
    await app.wait_until_stopped()


def _tune_garbage_collector() -> None:
    """Batches make no cycles, and scanning the deck cache for some would stall the loop."""
    gc.collect()
    gc.freeze()
