"""A replica in this process, on real servers, with faults put into its parts."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from recallq.dev.process import HOST, free_port
from recallq.errors import RecallqError, RedisOutageError
from recallq.jobs.refresh import Refresh
from recallq.kafka import group
from recallq.kafka.topics import ensure_topics
from recallq.pipeline import Pipeline
from recallq.service import add_to
from recallq.service.app import App
from recallq.service.embedding import _fit_to
from recallq.settings import Settings
from recallq.store.checkpoints import Checkpoints
from tests.support.records import produce
from tests.support.worker import drained

ANSWER = {"user_id": "ana", "term_id": "perro", "correct": True}


@pytest.fixture
async def settings(settings):
    """With one answer waiting."""
    own = {"http": f"{HOST}:{free_port()}", "partitions": 1, "kafka_session_seconds": 3}
    settings = settings.model_copy(update=own)
    await ensure_topics(settings, *settings.topics)
    produce(settings, settings.topics.events, [{"value": ANSWER}])
    return settings


@asynccontextmanager
async def running(settings):
    app = App("test", loop=asyncio.get_running_loop(), web_enabled=False)
    add_to(app, settings)
    await app.start()
    try:
        yield app
    finally:
        await app.stop()


async def metric(settings, name):
    async with aiohttp.request("GET", f"http://{settings.http}/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    (value,) = [each.value for family in families for each in family.samples if each.name == name]
    return value


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("recallq.pipeline.Pipeline.apply", ZeroDivisionError),
        ("recallq.jobs.refresh.Refresh.step", ZeroDivisionError),
        ("recallq.jobs.share.Share.step", asyncio.CancelledError),
        ("recallq.kafka.group.Group.ends", ZeroDivisionError),
        ("recallq.service.watch.mend_topics", ZeroDivisionError),
    ],
)
async def test_a_crash_of_any_part_stops_the_app(settings, monkeypatch, target, error):
    async def fail(*_):
        raise error

    monkeypatch.setattr(target, fail)
    async with running(settings) as app:
        await app.wait_until_stopped()
    assert isinstance(app.crash_reason, RecallqError)
    assert "crashed with" in str(app.crash_reason)


async def test_a_batch_that_outlasts_the_poll_interval_is_applied_once(settings, monkeypatch):
    apply, batches, ages = Pipeline.apply, [], []

    async def slow_apply(pipeline, arrivals, on_progress):
        batches.append(arrivals)
        for _ in range(10):
            await asyncio.sleep(settings.kafka_session_seconds / 6)
            on_progress()
        ages.append(await metric(settings, "recallq_loop_age_seconds"))
        return await apply(pipeline, arrivals, on_progress)

    monkeypatch.setattr(group, "POLL_INTERVAL_SESSIONS", 1)
    monkeypatch.setattr(Pipeline, "apply", slow_apply)
    async with running(settings):
        await drained(settings)
        assert await metric(settings, "recallq_rebalances_total") == 1
    assert len(batches) == 1
    assert ages[0] < settings.kafka_session_seconds


async def test_no_job_can_write_during_a_checkpoint(settings, monkeypatch):
    advance, step = Checkpoints.advance, Refresh.step
    steps, steps_during_checkpoints = [], []

    async def eager_step(job):
        steps.append(job)
        await step(job)
        return 0

    async def watched_advance(*arguments):
        before = len(steps)
        await asyncio.sleep(0.05)
        steps_during_checkpoints.append(len(steps) - before)
        return await advance(*arguments)

    monkeypatch.setattr(Refresh, "step", eager_step)
    monkeypatch.setattr(Checkpoints, "advance", watched_advance)
    async with running(settings):
        await drained(settings)
    assert steps
    assert len(steps_during_checkpoints) >= 2  # the claim, and the answer's
    assert not any(steps_during_checkpoints)


async def test_a_job_waits_out_an_outage_with_the_replica_unready(settings, monkeypatch):
    async def refused(_):
        raise RedisOutageError("Redis: away")

    async def is_ready():
        return await metric(settings, "recallq_ready")

    with monkeypatch.context() as patch:
        patch.setattr(Refresh, "step", refused)
        async with running(settings):
            await drained(settings)
            assert not await is_ready()
            patch.undo()
            await until(is_ready)


def test_the_default_address_gives_way_to_fausts_web_server():
    assert _fit_to(App("shop"), Settings()).http == "127.0.0.1:6067"
    assert _fit_to(App("shop", web_port=8000), Settings()).http == "127.0.0.1:6066"
    assert _fit_to(App("shop"), Settings(http="0.0.0.0:6066")).http == "0.0.0.0:6066"
