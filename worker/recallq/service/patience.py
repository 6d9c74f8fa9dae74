"""Waiting out an outage."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

from recallq.errors import OutageError
from recallq.service.health import Health

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 1.0


class StoppedWaitingError(Exception):
    """The replica was told to stop during an outage. Its uncommitted work will be done again."""


class Patience:
    """While it retries, nothing more is polled, so memory stays bounded."""

    def __init__(self, health: Health) -> None:
        self.interrupted = False  # whether anything has failed since `recovered`
        self._health = health

    async def retry(
        self, dependency: str, work: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """Call `work` until it raises no OutageError."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                return await work(*arguments)
            except OutageError as error:
                self.interrupted = True
                self._health.report_outage("loop", dependency, str(error))
            if self._health.stopping:
                raise StoppedWaitingError
            self._health.beat()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def recovered(self) -> None:
        """Call after a checkpoint: other work can succeed without reaching every primary."""
        self.interrupted = False
        self._health.report_recovery("loop")
