"""recallq inside a real Faust app that has an agent of its own."""

import json
import sys

import pytest
from redis import Redis

from recallq.dev.process import HOST, Process, free_port
from recallq.store.keys import Keys
from tests.support.docs import code_blocks
from tests.support.records import produce, read_topic
from tests.support.servers import wait_until
from tests.support.topics import create_topic
from tests.support.worker import environment, wait_drained

BEFORE_THE_EXAMPLE = """
import gc, logging, signal
import faust, structlog

def process_state():
    loggers = [logging.getLogger(name) for name in ("", "recallq", "aiokafka")]
    return (
        [logger.level for logger in loggers],
        list(logging.getLogger().handlers),
        structlog.is_configured(),
        (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        [signal.getsignal(number) for number in signal.valid_signals()],
    )

state = process_state()
"""
AFTER_THE_EXAMPLE = """
assert process_state() == state
receipts = app.topic(f"{app.conf.id}.receipts")

@app.task
async def remember_what_faust_has_set():
    global state
    state = process_state()

@app.agent(app.topic(f"{app.conf.id}.orders"))
async def take_orders(orders):
    async for order in orders:
        await receipts.send(value={**order, "process_is_untouched": process_state() == state})

app.main()
"""


class Shop(Process):
    """The documented example, as `faust worker` runs it."""

    def __init__(self, settings, folder, app_id, **overrides):
        (example,) = code_blocks("embedding.md", "python")
        script = folder / "shop.py"
        script.write_text(BEFORE_THE_EXAMPLE + example.replace("shop", app_id) + AFTER_THE_EXAMPLE)
        for name in ("orders", "receipts"):
            create_topic(settings, f"{app_id}.{name}")
        command = [sys.executable, str(script), "--datadir", str(folder / "data"), "worker"]
        variables = environment(settings, **{"http": f"{HOST}:{free_port()}"} | overrides)
        super().__init__("The shop", [*command, "--without-web"], folder / "shop.log", variables)


def test_the_agent_and_recallq_work_side_by_side(settings, tmp_path):
    app_id = f"{settings.namespace}-shop"
    create_topic(settings, settings.topics.events)
    answer = {"user_id": "ana", "term_id": "perro", "correct": True}
    produce(settings, settings.topics.events, [{"value": answer}])
    with Shop(settings, tmp_path, app_id) as shop:
        wait_drained(settings, shop)
        produce(settings, f"{app_id}.orders", [{"value": {"order": 1}}])
        (receipt,) = wait_until(lambda: read_topic(settings, f"{app_id}.receipts"))
    assert json.loads(receipt.value()) == {"order": 1, "process_is_untouched": True}
    assert shop.wait() == 0, shop.output()
    with Redis.from_url(settings.redis_url()) as redis:
        queue = redis.zrange(Keys(settings.namespace).queue("ana", "default"), 0, -1)
    assert queue == [b"forward:perro"]


@pytest.mark.parametrize("fault", ["no Redis", "one group for both"])
def test_a_replica_that_cannot_work_stops_the_app_and_says_why(settings, tmp_path, fault):
    if fault == "no Redis":
        words = f"{HOST}:{free_port()}"
        shop = Shop(settings, tmp_path, f"{settings.namespace}-shop", redis=f"redis://{words}")
    else:
        words = "each names a consumer group"
        shop = Shop(settings, tmp_path, settings.namespace)
    with shop:
        assert shop.wait(120) != 0
    assert words in shop.output()
