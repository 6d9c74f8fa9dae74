"""Keeping one learner's failure from stopping the others, and everyone's from being hidden."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Final, TypeVar

from recallq.errors import DamagedStateError, OutageError
from recallq.events import reasons
from recallq.events.event import BadEventError

T = TypeVar("T")

MOST_FAILURES_IN_A_ROW: Final = 50  # of different learners or records, with no success between


async def isolate(
    items: Sequence[T], attempt: Callable[[Sequence[T]], Awaitable[None]]
) -> list[tuple[T, Exception]]:
    """Call `attempt` on the items, halving them where it fails. Returns those that fail alone.

    `attempt` must be safe to repeat. An OutageError is nobody's fault, and is raised.
    """
    try:
        await attempt(items)
    except OutageError:
        raise
    except Exception as error:
        if len(items) <= 1:
            return [(item, error) for item in items]
    else:
        return []
    middle = len(items) // 2
    return await isolate(items[:middle], attempt) + await isolate(items[middle:], attempt)


class Fuse:
    """Blows when a bug hits everyone, so that the topic does not drain into dead letters."""

    def __init__(self) -> None:
        self._failing: set[Hashable] = set()

    def note_success(self) -> None:
        self._failing.clear()

    def note_failure(self, subject: Hashable, error: Exception) -> None:
        """Raises `error` once too many different subjects have failed in a row."""
        if isinstance(error, DamagedStateError):  # the fault is known to lie in one key
            return
        self._failing.add(subject)
        if len(self._failing) >= MOST_FAILURES_IN_A_ROW:
            raise error


def refusal_for(error: Exception) -> BadEventError:
    """What the dead letter says of a sound record that could not be applied."""
    if isinstance(error, DamagedStateError):
        return BadEventError(reasons.DAMAGED_STATE, str(error))
    return BadEventError(reasons.INTERNAL_ERROR, _describe(error))


def _describe(error: Exception) -> str:
    """Its type, and the line that raised it. Its message could quote a learner's data."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None:
        return type(error).__name__
    module = trace.tb_frame.f_globals.get("__name__")
    return f"{type(error).__name__} in {module}, line {trace.tb_lineno}"
