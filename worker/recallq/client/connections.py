"""A client's connections, which close by themselves if nobody closes them."""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING

from recallq.settings import Settings
from recallq.store.connection import connect
from recallq.store.keys import Keys
from recallq.store.queues import Queues

if TYPE_CHECKING:
    from recallq.kafka.producer import Producer

# A client is often dropped just before its loop ends, which would cut short a close under way.
_GRACE_SECONDS = 1


class Connections:
    """Each is opened when it is first needed, and again if it is needed after `close`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._resources = AsyncExitStack()
        self._queues: Queues | None = None
        self._producer: Producer | None = None
        self._connecting_redis = asyncio.Lock()
        self._connecting_kafka = asyncio.Lock()
        self._closer: asyncio.Task[None] | None = None

    async def queues(self) -> Queues:
        async with self._connecting_redis:
            if self._queues is None:
                url = self._settings.redis_url()
                connection = await self._resources.enter_async_context(connect(url))
                self._queues = Queues(connection, Keys(self._settings.namespace))
                self._resources.push_async_callback(self._queues.close)
                self._start_closer()
            return self._queues

    async def producer(self) -> "Producer":
        from recallq.kafka.producer import Producer  # an app that only reads never loads Kafka

        async with self._connecting_kafka:
            if self._producer is None:
                self._producer = await self._resources.enter_async_context(Producer(self._settings))
                self._start_closer()
            return self._producer

    async def close(self) -> None:
        closer, self._closer = self._closer, None
        if closer and closer is not asyncio.current_task():
            closer.cancel()
        self._queues = self._producer = None
        await self._resources.pop_all().aclose()

    def close_soon(self) -> None:
        """Close in a moment. Any thread may call this, and it does not block."""
        if closer := self._closer:
            loop = closer.get_loop()
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(lambda: loop.call_later(_GRACE_SECONDS, closer.cancel))

    def _start_closer(self) -> None:
        if self._closer is None:
            self._closer = asyncio.create_task(self._close_when_cancelled())

    async def _close_when_cancelled(self) -> None:
        """asyncio.run cancels every task as it ends, so this closes a client that was left open."""
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if self._closer is asyncio.current_task():
                await self.close()
            raise
