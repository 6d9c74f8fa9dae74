"""A worker that cannot work says why in one line, and exits."""

import socket

import pytest
from redis import Redis

from recallq.dev.process import HOST, free_port
from recallq.store.keys import FORMAT_VERSION, Keys
from tests.support.records import refusal
from tests.support.servers import redis_server, wait_until
from tests.support.sharding_proxy import sharding_proxy
from tests.support.worker import Worker


@pytest.fixture
def refused(settings):
    def run(command="worker", **overrides):
        return refusal(settings, command, **{"http": f"{HOST}:{free_port()}"} | overrides)

    return run


def test_wrong_addresses(refused):
    nowhere = f"{HOST}:{free_port()}"
    assert f"Cannot reach Kafka at {nowhere}" in refused(kafka=nowhere)
    assert f"Cannot reach Kafka at {nowhere}" in refused("status", kafka=nowhere)
    line = refused(redis=f"redis://ana:hunter2@{nowhere}")
    assert nowhere in line
    assert "hunter2" not in line


def test_a_taken_http_port(refused):
    with socket.create_server((HOST, 0)) as taken:
        assert "RECALLQ_HTTP" in refused(http=f"{HOST}:{taken.getsockname()[1]}")


def test_a_redis_that_could_evict(refused, tmp_path):
    with redis_server(tmp_path, ["--maxmemory-policy", "allkeys-lfu"]) as server:
        assert "allkeys-lfu" in refused(redis=server.url)


@pytest.mark.parametrize(
    "refusal_text",
    [
        "CROSSSLOT Keys in request don't hash to the same slot",
        "ERR CROSSSLOT Keys in request don't hash to the same slot (command='EVALSHA')",
    ],
)
def test_a_proxy_that_hides_shards(refused, settings, refusal_text):
    with sharding_proxy(settings.redis_url(), refusal_text) as url:
        assert "OSS Cluster API" in refused(redis=url)
    with Redis.from_url(settings.redis_url()) as redis:
        assert redis.keys(f"{settings.namespace}:*") == []


def test_a_newer_stored_format(refused, settings):
    with Redis.from_url(settings.redis_url()) as redis:
        redis.set(Keys(settings.namespace).format, FORMAT_VERSION + 1)
        assert "upgrade" in refused()
        assert redis.keys(f"{settings.namespace}:*") == [Keys(settings.namespace).format.encode()]


def test_sigterm_does_not_wait_for_the_model_to_compile(settings, tmp_path):
    no_cache = {"NUMBA_CACHE_DIR": str(tmp_path / "empty")}
    with Worker(settings, tmp_path, wait=False, variables=no_cache) as worker:
        wait_until(lambda: worker.get("/healthz")[0] == 200)
        assert not worker.ready()
        worker.stop(timeout=10)
    assert worker.wait() == 0
    assert [line["event"] for line in worker.logs()] == ["stopped"]
