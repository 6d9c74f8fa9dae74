"""Servers that all tests share, each test in a namespace of its own."""

import os
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from xdist.scheduler import LoadFileScheduling

from recallq.dev.cache import MissingExtraError, UnavailableError
from recallq.dev.kafka_server import KafkaServer
from recallq.dev.redis_server import RedisServer
from recallq.settings import Settings
from tests.support.servers import kafka_server, redis_server

IN_MEMORY = ["--appendonly", "no"]


def pytest_configure():
    # A developer's own settings may name production servers.
    for name in list(os.environ):
        if name.upper().startswith("RECALLQ_") and not name.startswith("RECALLQ_TEST_"):
            del os.environ[name]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_xdist_setupnodes(config):
    """Starts one Kafka and one Redis for all processes of a parallel run, which inherit the names.

    If a server cannot be had, its fixture tries again and gives each test the reason.
    """
    servers = ExitStack()
    config.add_cleanup(servers.close)
    folder = Path(servers.enter_context(TemporaryDirectory(prefix="recallq-test-")))
    with suppress(UnavailableError, MissingExtraError):
        if not os.environ.get("RECALLQ_TEST_REDIS"):
            redis = servers.enter_context(RedisServer(folder / "redis", IN_MEMORY))
            os.environ["RECALLQ_TEST_REDIS"] = redis.url
        if not os.environ.get("RECALLQ_TEST_KAFKA"):
            broker = KafkaServer(folder / "kafka").start()
            servers.callback(broker.kill)
            os.environ["RECALLQ_TEST_KAFKA"] = broker.bootstrap


class ByFixtures(LoadFileScheduling):
    """Gives one process all the tests that share costly fixtures, so that those are made once.

    That is each file, and the whole folder of tests on three brokers.
    """

    def _split_scope(self, nodeid):
        folder = "tests/faults/three_brokers/"
        return folder if nodeid.startswith(folder) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    # In the order of collection, the slow folders start first and the unit tests fill the gaps.
    config.option.loadscopereorder = False
    return ByFixtures(config, log)


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """Bootstrap servers. A test that disturbs Kafka starts its own."""
    if running := os.environ.get("RECALLQ_TEST_KAFKA"):
        yield running
        return
    with kafka_server(tmp_path_factory.mktemp("kafka")) as server:
        yield server.bootstrap
        server.kill()


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """A test that flushes, reconfigures or disturbs Redis starts its own."""
    if running := os.environ.get("RECALLQ_TEST_REDIS"):
        yield running
        return
    with redis_server(tmp_path_factory.mktemp("redis"), IN_MEMORY) as server:
        yield server.url


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def settings(kafka, redis_url, namespace):
    return Settings(kafka=kafka, redis=redis_url, namespace=namespace)
