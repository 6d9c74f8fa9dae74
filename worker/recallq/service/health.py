"""Whether the replica is alive and ready, and the HTTP server that says so."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Final

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from recallq.errors import RecallqError
from recallq.kafka.activity import Activity
from recallq.service.metrics import Metrics
from recallq.settings import split_address

STUCK_SECONDS: Final = 90  # Every wait in the consumer's loop has a shorter limit.
SLOW_SECONDS: Final = 5  # A consumer that waits this long for a server is not ready.


def why_not_alive(activity: Activity) -> list[str]:
    return ["the loop is stuck"] if activity.seconds_since_progress() > STUCK_SECONDS else []


def why_not_ready(activity: Activity) -> list[str]:
    problems = sorted({outage.cause for outage in activity.outages.values()})
    if activity.stopping:
        problems.append("stopping")
    if not activity.has_assignment:
        problems.append("joining the consumer group")
    if activity.seconds_since_progress() > SLOW_SECONDS:
        problems.append("the loop is waiting")
    return problems


@asynccontextmanager
async def serve_health(address: str, activity: Activity, metrics: Metrics) -> AsyncIterator[None]:
    """Serve /healthz, /readyz and /metrics. Raises RecallqError if it cannot listen."""

    async def healthz(_: web.Request) -> web.Response:
        return _verdict(why_not_alive(activity))

    async def readyz(_: web.Request) -> web.Response:
        return _verdict(why_not_ready(activity))

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    _connect_gauges(activity, metrics)
    app = web.Application()
    app.router.add_get("/healthz", healthz)
    app.router.add_get("/readyz", readyz)
    app.router.add_get("/metrics", scrape)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await _listen(runner, address)
        yield
    finally:
        await runner.cleanup()


def _connect_gauges(activity: Activity, metrics: Metrics) -> None:
    metrics.ready.set_function(lambda: not why_not_ready(activity))
    metrics.loop_age.set_function(activity.seconds_since_progress)
    for dependency in ("kafka", "redis"):
        metrics.dependency_up.labels(dependency).set_function(partial(activity.is_up, dependency))


async def _listen(runner: web.AppRunner, address: str) -> None:
    try:
        await web.TCPSite(runner, *split_address(address)).start()
    except OSError as error:
        raise RecallqError(f"RECALLQ_HTTP: cannot listen on {address}: {error.strerror}") from None


def _verdict(problems: list[str]) -> web.Response:
    body = {"ok": not problems, "problems": problems}
    return web.json_response(body, status=503 if problems else 200)
