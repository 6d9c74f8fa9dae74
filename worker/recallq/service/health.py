"""Whether the replica is alive and ready, and the HTTP server that says so."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from recallq.errors import RecallqError
from recallq.service.metrics import Metrics
from recallq.settings import split_address

log = structlog.get_logger()

STUCK_SECONDS = 90  # every wait in the loop has a shorter limit
SLOW_SECONDS = 5  # a loop that waits this long for a server is not ready
_REPEAT_LOG_SECONDS = 30


class Health:
    def __init__(self, metrics: Metrics) -> None:
        self.has_assignment = False
        self.stopping = False
        self._beat_at = time.monotonic()
        self._outages: dict[str, tuple[str, str]] = {}  # by reporter: dependency and cause
        self._logged_at: dict[str, float] = {}
        metrics.ready.set_function(lambda: not self.problems())
        metrics.loop_age.set_function(self.loop_age)
        for name in ("kafka", "redis"):
            metrics.dependency_up.labels(name).set_function(partial(self._is_up, name))

    def beat(self) -> None:
        """The loop has made progress, or has finished an attempt during an outage."""
        self._beat_at = time.monotonic()

    def loop_age(self) -> float:
        return time.monotonic() - self._beat_at

    def report_outage(self, reporter: str, dependency: str, cause: str) -> None:
        now = time.monotonic()
        if reporter not in self._outages or now - self._logged_at[reporter] > _REPEAT_LOG_SECONDS:
            self._logged_at[reporter] = now
            log.warning("waiting for a dependency", dependency=dependency, cause=cause)
        self._outages[reporter] = (dependency, cause)

    def report_recovery(self, reporter: str) -> None:
        if outage := self._outages.pop(reporter, None):
            log.info("dependency is back", dependency=outage[0])

    def problems(self) -> list[str]:
        """Why the replica is not ready; empty when it is."""
        problems = [cause for _, cause in self._outages.values()]
        if self.stopping:
            problems.append("stopping")
        if not self.has_assignment:
            problems.append("joining the consumer group")
        if self.loop_age() > SLOW_SECONDS:
            problems.append("the loop is waiting")
        return problems

    def _is_up(self, name: str) -> bool:
        return all(dependency != name for dependency, _ in self._outages.values())


@asynccontextmanager
async def serve_health(address: str, health: Health, metrics: Metrics) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return _verdict(["the loop is stuck"] if health.loop_age() > STUCK_SECONDS else [])

    async def readyz(_: web.Request) -> web.Response:
        return _verdict(health.problems())

    async def scrape(_: web.Request) -> web.Response:
        body = generate_latest(metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", scrape)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *split_address(address)).start()
        except OSError as error:
            raise RecallqError(
                f"RECALLQ_HTTP: cannot listen on {address}: {error.strerror}"
            ) from None
        yield
    finally:
        await runner.cleanup()


def _verdict(problems: list[str]) -> web.Response:
    return web.json_response(
        {"ok": not problems, "problems": problems}, status=503 if problems else 200
    )
