"""The client for code without an event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from contextlib import closing
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from recallq.client.asynchronous import AsyncClient
from recallq.settings import Settings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Background:
    """An AsyncClient on an event loop in its own thread, until `owner` is collected or closes it.

    The thread refers to this object, so nothing of it is finalised when Python exits, nor in a
    forked child. There, closing the connections would take them from the parent's event loop too.
    Every send has been acknowledged by the time it returns, so an exit has nothing to wait for.
    """

    def __init__(self, owner: "Client") -> None:
        self.client = AsyncClient(owner.settings)
        self._process = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="recallq", daemon=True)
        self._thread.start()
        self._stop_once = weakref.finalize(owner, self._stop)
        self._stop_once.atexit = False

    def run(self, call: Coroutine[Any, Any, Result]) -> Result:
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, it would otherwise go on

    def close(self) -> None:
        self._stop_once()
        self._thread.join()

    def _stop(self) -> None:
        """This must not block, since the collector can call it on the loop's own thread."""
        if os.getpid() == self._process:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        with closing(self._loop):
            self._loop.run_forever()
            self._loop.run_until_complete(self._finish())

    async def _finish(self) -> None:
        """Cancel the calls of other threads, which would otherwise block for ever."""
        await self.client.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


def _blocking(
    method: Callable[Concatenate[AsyncClient, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(method)
    def call(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        background = self._background()
        return background.run(method(background.client, *args, **kwargs))

    return call


class Client:
    """AsyncClient's methods, blocking. Threads may share it, and a forked process reconnects."""

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        redis: str | None = None,
        kafka: str | None = None,
        namespace: str | None = None,
    ) -> None:
        """Keywords override `settings`, which default to the RECALLQ_* environment variables."""
        self.settings = AsyncClient(
            settings, redis=redis, kafka=kafka, namespace=namespace
        ).settings
        self._starting = threading.Lock()
        self._by_process: dict[int, _Background] = {}  # a thread does not survive a fork

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if background := self._by_process.pop(os.getpid(), None):
            background.close()

    next_questions = _blocking(AsyncClient.next_questions)
    wait_for = _blocking(AsyncClient.wait_for)
    weakest = _blocking(AsyncClient.weakest)
    sets = _blocking(AsyncClient.sets)
    progress = _blocking(AsyncClient.progress)
    answer = _blocking(AsyncClient.answer)
    open = _blocking(AsyncClient.open)
    view = _blocking(AsyncClient.view)
    undo = _blocking(AsyncClient.undo)
    define_set = _blocking(AsyncClient.define_set)

    def _background(self) -> _Background:
        with self._starting:
            if os.getpid() not in self._by_process:
                self._by_process[os.getpid()] = _Background(self)
            return self._by_process[os.getpid()]
