"""Erasing a learner."""

import time

from recallq.client.inspection import inspect
from recallq.events.native import event_from_fields
from recallq.events.writing import encode
from recallq.settings import Settings
from recallq.stream.engine import Engine
from recallq.stream.producer import Producer


async def erase(settings: Settings, user_id: str) -> None:
    """Erase all that the learner has done until now. Returns once Redis no longer holds it.

    The erasure goes to Kafka first, so that a rebuild from the log repeats it. It is then applied
    here as a worker would apply it, so that it waits neither for a worker nor behind a backlog.
    """
    async with inspect(settings) as inspector:
        # Another machine's clock may be ahead. The record's timestamp must not be the earlier,
        # or a replay would cap the erasure's time at it.
        latest = await inspector.latest_event_time(user_id)
        until_ms = max(time.time_ns() // 1_000_000, -(-latest // 1000))
        event = event_from_fields({"type": "erase", "user_id": user_id, "at": until_ms})
        async with Producer(settings) as producer:
            await producer.send_event(user_id, encode(event), until_ms)
        model, learn = inspector.served
        engine = Engine(inspector.connection, settings.model_copy(update={"learn": learn}), model)
        await engine.apply([event], [0])
