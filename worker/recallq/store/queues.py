"""Reading queues as any client does: plain commands, which a replica and a read-only user allow."""

import asyncio
from contextlib import suppress
from typing import Any, Final, NamedTuple

from redis.crc import key_slot
from redis.exceptions import ResponseError

from recallq.store.announcements import Announcements
from recallq.store.connection import Connection, outage
from recallq.store.keys import Keys
from recallq.store.routing import Call
from recallq.store.status import Status, decode_status

RECHECK_SECONDS: Final = 0.25  # an announcement can be lost, or forbidden by an ACL
_CONCURRENT_READS: Final = 32  # redis-py's pool raises when it is full, and does not wait


class Question(NamedTuple):
    """A card in a queue. `recall` is the probability of a right written answer."""

    set_id: str
    term_id: str
    direction: str
    recall: float


class Queues:
    """Every method raises OutageError if Redis does not answer, or refuses."""

    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._nodes = connection.nodes
        self._keys = keys
        self._announcements = Announcements()
        self._reading = asyncio.Semaphore(_CONCURRENT_READS)

    async def close(self) -> None:
        await self._announcements.close()

    async def read(self, user_id: str, set_ids: list[str], count: int | None) -> list[Question]:
        """The first `count` cards of each set's queue, or all of them, set after set."""
        last = -1 if count is None else count - 1
        keys = [self._keys.queue(user_id, set_id) for set_id in set_ids]
        replies = await self._ask(*(("ZRANGE", key, 0, last, "WITHSCORES") for key in keys))
        return [
            question_of(set_id, member.decode(), float(score))
            for set_id, reply in zip(set_ids, replies, strict=True)
            for member, score in zip(reply[::2], reply[1::2], strict=True)
        ]

    async def set_ids(self, user_id: str) -> list[str]:
        (members,) = await self._ask(("SMEMBERS", self._keys.sets_of(user_id)))
        return sorted(member.decode() for member in members)

    async def status(self, user_id: str, set_id: str) -> Status | None:
        (reply,) = await self._ask(("GET", self._keys.status(user_id, set_id)))
        return None if reply is None else decode_status(reply)

    async def wait_for(self, user_id: str, set_id: str, event_id: str, timeout: float) -> bool:
        """Whether the status lists `event_id` within `timeout` seconds. It looks at least once."""

        async def is_applied() -> bool:
            status = await self.status(user_id, set_id)
            return status is not None and event_id in status.event_ids

        clock = asyncio.get_running_loop().time
        deadline = clock() + timeout
        if await is_applied():
            return True
        channel = self._keys.status(user_id, set_id).encode()
        with self._announcements.watch(self._nodes.owner(key_slot(channel)), channel) as news:
            while (left := deadline - clock()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, RECHECK_SECONDS)):
                        await news.wait()
                news.clear()
                if await is_applied():
                    return True
        return False

    async def _ask(self, *calls: Call) -> list[Any]:
        if not calls:
            return []
        slots = [key_slot(call[1].encode()) for call in calls]
        async with self._reading:
            with outage():
                replies = await self._nodes.send(slots, calls)
                for reply in replies:
                    if isinstance(reply, ResponseError):
                        raise reply
        return replies


def question_of(set_id: str, member: str, score: float) -> Question:
    direction, _, term_id = member.partition(":")
    return Question(set_id, term_id, direction, score)
