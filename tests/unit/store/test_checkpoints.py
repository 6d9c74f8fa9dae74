import pytest
from redis import Redis
from redis.crc import key_slot

from recallq.dev.process import free_port
from recallq.store.checkpoints import NO_MARK, Checkpoints, Mark, Promise
from recallq.store.connection import connect
from recallq.store.keys import Keys
from tests.support.servers import redis_server, wait_until

TAGS = ("0",)


@pytest.fixture
async def connection(redis_url):
    async with connect(redis_url) as connection:
        yield connection


@pytest.fixture
def checkpoints(connection, namespace):
    return Checkpoints(connection, namespace)


async def advance(checkpoints, promised, mark):
    return (await checkpoints.advance({"p": Promise(promised, TAGS)}, {"p": mark}, TAGS)).intact


async def kept(checkpoints, promised):
    return (await checkpoints.survey({"p": Promise(promised, TAGS)}))["p"]


async def test_an_advance_can_be_repeated(checkpoints):
    assert await advance(checkpoints, NO_MARK, Mark(1, 10))
    for _ in range(2):
        assert await advance(checkpoints, Mark(1, 10), Mark(2, 20))
    assert await kept(checkpoints, Mark(2, 20)) == Mark(2, 20)


@pytest.mark.parametrize("promised", [Mark(2, 20), Mark(2, 10)], ids=["answers", "refreshes"])
async def test_a_mark_that_has_gone_back_is_not_overwritten(checkpoints, promised):
    await advance(checkpoints, NO_MARK, Mark(1, 10))
    assert not await advance(checkpoints, promised, Mark(3, 30))
    assert await kept(checkpoints, promised) == Mark(1, 10)


async def test_a_former_owner_cannot_lower_the_mark(checkpoints):
    await advance(checkpoints, NO_MARK, Mark(1001, 500))
    assert await advance(checkpoints, Mark(1, 10), Mark(2, 20))
    assert await kept(checkpoints, Mark(1001, 500)) == Mark(1001, 500)


async def test_a_loss_that_spans_a_resharding_goes_back_to_the_start(
    checkpoints, connection, namespace
):
    await connection.client.hset(Keys(namespace).checkpoints("0"), "p", "5 50 12345")
    assert await kept(checkpoints, Mark(5, 50)) == Mark(5, 50)
    assert await kept(checkpoints, Mark(6, 60)) == Mark(5, 0)


async def test_a_cluster_that_shows_one_node_cannot_hide_a_lost_shard(tmp_path):
    options = ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
    with redis_server(tmp_path, options) as server, Redis.from_url(server.url) as redis:
        redis.execute_command("CLUSTER ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: redis.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        async with connect(server.url) as connection:
            checkpoints = Checkpoints(connection, "hidden")
            tags = await checkpoints.locate()
            promise = Promise(Mark(1, 10), tags)
            for first_slot in range(0, 16384, 1024):
                await checkpoints.advance({"p": Promise(NO_MARK, ())}, {"p": promise.mark}, tags)
                assert await checkpoints.survey({"p": promise}) == {"p": promise.mark}
                for key in list(redis.scan_iter()):
                    if first_slot <= key_slot(key) < first_slot + 1024:
                        redis.delete(key)
                assert await checkpoints.survey({"p": promise}) == {"p": NO_MARK}
