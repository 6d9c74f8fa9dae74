"""`recallq dev` in full: the servers, a worker, a simulated class, the page and the display."""

import asyncio
import os
import shlex
import sys
import sysconfig
import time
from collections import deque
from collections.abc import Awaitable
from pathlib import Path

from recallq.client import AsyncClient, OutageError
from recallq.dev.classroom import LEARNERS, SET_ID, Classroom
from recallq.dev.display import Snapshot, open_display
from recallq.dev.lifetime import run_until_interrupted
from recallq.dev.page.server import serve_page
from recallq.dev.servers import Servers, local_servers
from recallq.dev.worker import Worker
from recallq.kafka.lag import open_lag_reader
from recallq.settings import Settings, load_settings
from recallq.store.keys import Keys

_WATCHED = LEARNERS[0]
_CLEAN_UP_SECONDS = 5
# Any other setting could name, or hold the secrets of, a server that this run did not start.
_KEPT_SETTINGS = {
    f"RECALLQ_{name}"
    for name in (
        *("MODEL", "LEARN", "QUEUE_SIZE", "TOLERANCE", "CACHE_MB"),
        *("MAPPING", "TIMEZONE", "LOG_LEVEL"),
    )
}


def run_demo(data: Path) -> None:
    has_own_namespace = "RECALLQ_NAMESPACE" in os.environ
    for name in list(os.environ):
        if name.upper().startswith("RECALLQ_") and name not in _KEPT_SETTINGS:
            del os.environ[name]
    load_settings()  # a wrong one fails before anything starts
    print("Starting Kafka, Redis and a worker. Ctrl-C stops them.", file=sys.stderr)
    with local_servers(data) as servers:
        os.environ.update(servers.variables)
        settings = load_settings()
        with Worker(data / "worker.log") as worker:
            servers.processes.append(worker)
            banner = [
                f"Data and logs: {data}",
                f"Metrics: http://{worker.address}/metrics",
                "In another terminal:",
                *_lines_to_paste(servers, settings, has_own_namespace),
            ]
            run_until_interrupted(_race(_supervise(servers), _teach(settings, banner)))


def _lines_to_paste(servers: Servers, settings: Settings, name_namespace: bool) -> list[str]:
    script = Path(sysconfig.get_path("scripts"), "recallq")
    recallq = [script] if script.exists() else [sys.executable, "-m", "recallq"]
    redis = ["--redis", servers.redis.url]
    if name_namespace:
        redis += ["--namespace", settings.namespace]
    key = Keys(settings.namespace).queue(_WATCHED, SET_ID)
    commands: list[list[object]] = [
        [servers.redis.cli, "-p", servers.redis.port, "--raw", "ZRANGE", key, 0, -1, "WITHSCORES"],
        [*recallq, "next", _WATCHED, SET_ID, *redis],
        [*recallq, "explain", _WATCHED, SET_ID, *redis],
        [*recallq, "status", "--kafka", servers.bootstrap, *redis],
    ]
    return [f"  {shlex.join(map(str, command))}" for command in commands]


async def _race(*work: Awaitable[None]) -> None:
    """Runs all of `work` until one part ends, and raises what that part raised."""
    tasks = [asyncio.ensure_future(part) for part in work]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        # A library's timeout can swallow a cancellation that meets a reply, so it is repeated.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=_CLEAN_UP_SECONDS)
        await asyncio.gather(*tasks, return_exceptions=True)


async def _supervise(servers: Servers) -> None:
    while True:
        servers.check()
        await asyncio.sleep(0.5)


async def _teach(settings: Settings, banner: list[str]) -> None:
    async with AsyncClient(settings) as client, serve_page(settings) as url:
        classroom = Classroom(client)
        await classroom.enrol()
        print(f"Study in your browser: {url}", *banner, "", sep="\n", flush=True)
        await _race(classroom.study(), _watch(client, classroom))


async def _watch(client: AsyncClient, classroom: Classroom) -> None:
    counts = deque([(time.monotonic(), classroom.answers)], maxlen=6)
    async with open_lag_reader(client.settings) as lag:
        with open_display() as (show, interval):
            while True:
                await asyncio.sleep(interval)
                (then, before), now = counts[0], time.monotonic()
                counts.append((now, classroom.answers))
                rate = (classroom.answers - before) / (now - then)
                try:
                    queue = await client.next_questions(_WATCHED, SET_ID)
                    last_answer = classroom.last_answer.get(_WATCHED)
                    show(Snapshot(rate, await lag.total(), _WATCHED, queue, last_answer))
                except OutageError as error:
                    show(str(error))
