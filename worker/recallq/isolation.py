"""Keeping one learner's failure from stopping the others, and everyone's from being hidden."""

from collections.abc import Hashable
from typing import Final

from recallq.errors import DamagedStateError
from recallq.events import reasons
from recallq.events.event import BadEventError

MOST_FAILURES_IN_A_ROW: Final = 50  # of different learners or records, with no success between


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
