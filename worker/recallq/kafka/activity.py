"""How a replica's work is going, and waiting out the servers that hold it up."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Final, NamedTuple, TypeVar, TypeVarTuple

import structlog

from recallq.errors import OutageError

log = structlog.get_logger()

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_CONSUMER: Final = "consumer"
_FIRST_PAUSE_SECONDS: Final = 0.05
_LONGEST_PAUSE_SECONDS: Final = 1.0
_REPEAT_LOG_SECONDS: Final = 30


class StoppedWaitingError(Exception):
    """The replica was told to stop during an outage. Its uncommitted work will be done again."""


class Outage(NamedTuple):
    dependency: str  # "kafka", "redis" or "registry"
    cause: str


class Activity:
    """What the tasks of one replica tell each other, and its health checks, about their work."""

    def __init__(self) -> None:
        self.has_assignment = False
        self.stopping = False
        self.interrupted = False  # whether any work has met an outage since the last checkpoint
        self.idle_polls = 0
        self.outages: dict[str, Outage] = {}  # by the task that is waiting
        self._progress_at: float | None = None
        self._logged_at: dict[str, float] = {}  # by dependency, while it is away

    def note_progress(self) -> None:
        """The consumer has moved on, or has finished an attempt during an outage."""
        self._progress_at = time.monotonic()

    def seconds_since_progress(self) -> float:
        """Zero until the consumer runs, since compiling the model can take a minute before that."""
        if self._progress_at is None:
            return 0.0
        return time.monotonic() - self._progress_at

    async def retry(
        self, dependency: str, work: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """Call the consumer's `work` until it raises no OutageError.

        The outage stays reported until `note_checkpoint`. Raises StoppedWaitingError.
        """
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                return await work(*arguments)
            except OutageError as error:
                self.interrupted = True
                self.report_outage(_CONSUMER, dependency, error)
            if self.stopping:
                raise StoppedWaitingError
            self.note_progress()
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def note_checkpoint(self) -> None:
        """End the consumer's outage. Other work can succeed without reaching every primary."""
        self.interrupted = False
        self.report_recovery(_CONSUMER)

    def report_outage(self, task: str, dependency: str, error: OutageError) -> None:
        """Logs it when `task` brings a new cause, and every half a minute while it lasts."""
        outage = Outage(dependency, str(error))
        is_news = task not in self.outages and outage not in self.outages.values()
        now = time.monotonic()
        logged_at = self._logged_at.get(dependency)
        if is_news or logged_at is None or now - logged_at > _REPEAT_LOG_SECONDS:
            self._logged_at[dependency] = now
            log.warning("waiting for a dependency", dependency=dependency, cause=outage.cause)
        self.outages[task] = outage

    def report_recovery(self, task: str) -> None:
        outage = self.outages.pop(task, None)
        if outage and self.is_up(outage.dependency):
            del self._logged_at[outage.dependency]
            log.info("dependency is back", dependency=outage.dependency)

    def is_up(self, dependency: str) -> bool:
        return all(outage.dependency != dependency for outage in self.outages.values())
