"""What the pipeline has done, for the metrics."""

from dataclasses import dataclass, field

import numpy as np

from recallq.deck.update import Lessons, Report, table_of
from recallq.models.protocol import PREDICTED, SCORE, Floats


@dataclass
class Tally:
    applied: int = 0  # events that were new
    duplicates: int = 0  # events that were there already, or are erased
    late: int = 0  # answers that came out of order
    conflicts: int = 0  # writes that lost a race
    lateness: list[float] = field(default_factory=list)  # seconds, for each refresh
    lessons: list[Lessons] = field(default_factory=list)

    def add(self, report: Report) -> None:
        self.applied += report.applied
        self.duplicates += report.duplicates
        self.late += report.late
        self.lessons += report.lessons

    def outcomes(self) -> tuple[Floats, Floats]:
        """For each new answer, its recall before it was known, and its score."""
        if not self.lessons:
            return np.empty(0), np.empty(0)
        table = table_of(self.lessons)
        return table[:, PREDICTED], table[:, SCORE]
