"""Erasing a learner."""

import asyncio
import time

import msgspec

from recallq.client.inspection import inspect
from recallq.deck.erasure import EVERY_PARTITION
from recallq.errors import RecallqError
from recallq.events.arrival import Arrival
from recallq.events.decode import event_from_json
from recallq.kafka.producer import Producer
from recallq.kafka.topics import STAMPED_BY_BROKER
from recallq.pipeline import Pipeline
from recallq.settings import Settings


async def erase(settings: Settings, user_id: str) -> None:
    """Erase all that the learner has done until now. Returns once Redis no longer holds it.

    The erasure goes to Kafka first, so that a rebuild from the log repeats it. It is then applied
    here as a worker would apply it, so that it waits neither for a worker nor behind a backlog.
    """
    message = msgspec.json.encode({"type": "erase", "user_id": user_id})
    event = event_from_json(message, received=time.time_ns() // 1000)  # refuses a wrong id
    async with inspect(settings) as inspector:
        stamp, by_broker = await _publish(settings, user_id, message)
        model, learn = inspector.served
        as_served = settings.model_copy(update={"learn": learn})
        pipeline = Pipeline(inspector.connection, as_served, model)
        erasure = Arrival(
            event._replace(at=stamp), EVERY_PARTITION, stamp=stamp, by_broker=by_broker
        )
        refused = await pipeline.apply([erasure])
    for _, error in refused:
        raise RecallqError(f"The erasure is in Kafka, but could not be applied: {error}")


async def _publish(settings: Settings, user_id: str, message: bytes) -> tuple[int, bool]:
    """Returns the record's time, in epoch microseconds, and whether the broker gave it."""
    now_ms = time.time_ns() // 1_000_000
    async with Producer(settings) as producer:
        sent = await producer.send_event(user_id, message, now_ms)
        if sent.timestamp_type == STAMPED_BY_BROKER:
            return int(sent.timestamp) * 1000, True
        # Here only its place in a partition tells what came before the erasure, and the platform's
        # producers may put this learner in any.
        others = set(await producer.event_partitions()) - {sent.partition}
        await asyncio.gather(
            *(producer.send_event(user_id, message, now_ms, partition=each) for each in others)
        )
    return now_ms * 1000, False
