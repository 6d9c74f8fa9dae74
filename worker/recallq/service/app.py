"""`recallq worker`: a Faust app that holds one replica, and owns its process.

Faust's own consumer is not used. It never commits past a transaction marker, and does not come
back from a long outage (docs/operations.md).
"""

import asyncio
import gc
import os
import signal
from contextlib import suppress
from typing import Final

import faust
import structlog
from faust.app import BootStrategy
from prometheus_client import disable_created_metrics

from recallq.service.embedding import add_to
from recallq.service.logs import configure_logging
from recallq.settings import Settings

log = structlog.get_logger()

STOP_SECONDS: Final = 8  # for the batch in hand, the last commit and leaving the group
_THREAD_SECONDS: Final = 0.5  # after that, for a thread that is compiling or asking the registry


class OnlyOurServices(BootStrategy):
    enable_kafka = False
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
    gc.freeze()  # The libraries' objects live for ever, and scanning them would stall the loop.
    # Not uvloop: it raises RuntimeError on a write to a closed socket, which kills aiokafka.
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    app = App(f"{settings.namespace}-worker", loop=loop, web_enabled=False)
    add_to(app, settings)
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
    # A thread cannot be cancelled, and `asyncio.run` keeps the loop turning until all have ended.
    loop.call_later(_THREAD_SECONDS, os._exit, 0)


async def _run(app: App) -> None:
    await app.start()
    await app.wait_until_stopped()
