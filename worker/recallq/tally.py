"""What the pipeline has done, for the metrics."""

from dataclasses import dataclass, field

import numpy as np

from recallq.deck.update import Change
from recallq.models.protocol import PREDICTED, SCORE, Floats
from recallq.tasks import Task


@dataclass
class Tally:
    applied: int = 0  # events that were new
    duplicates: int = 0  # events that were there already, or are erased
    late: int = 0  # answers that came out of order
    conflicts: int = 0  # writes that lost a race
    lateness: list[float] = field(default_factory=list)  # seconds, for each refresh
    _lessons: list[Floats] = field(default_factory=list)

    @property
    def predicted(self) -> Floats:
        """For each new answer, its recall before it was known."""
        return self._column(PREDICTED)

    @property
    def observed(self) -> Floats:
        """For each new answer, its score."""
        return self._column(SCORE)

    def count(self, task: Task, change: Change, now: float) -> None:
        """Call it once the task's change is saved."""
        offered = sum(map(len, task.decks.values()))
        self.applied += offered - change.duplicates - len(change.refused)
        self.duplicates += change.duplicates
        self.late += change.late
        for due_at in task.spent.values():
            if due_at:
                self.lateness.append(now - due_at)
        for lessons in change.lessons:
            self._lessons.append(lessons.table)

    def _column(self, column: int) -> Floats:
        if not self._lessons:
            return np.empty(0)
        self._lessons = [np.concatenate(self._lessons)]
        return self._lessons[0][:, column]
