"""A learner, and their deck for one set."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from recallq.events.event import OPEN, Event
from recallq.study.answer_log import AnswerLog
from recallq.study.catalog import Catalog
from recallq.study.erasure import Erasures
from recallq.study.records import to_event
from recallq.study.shortlist import Shortlist

RECENT_EVENTS = 5
NO_EXAM = 0, 0


@dataclass(slots=True, eq=False)
class Learner:
    user_id: str
    # Epoch microseconds: the time of the last erasure, or just after it. It rises whenever one
    # removes events.
    erased_until: int = 0
    profile: bytes = b""  # what a learning model knows of them: float64s, or nothing yet
    erasures: Erasures | None = None  # most learners need none


@dataclass(slots=True, eq=False)
class Deck:
    """Rows are numbered in the order in which their terms arrived, which carries no meaning."""

    learner: Learner
    catalog: Catalog
    log: AnswerLog = field(default_factory=AnswerLog)
    slots: "array[int]" = field(default_factory=lambda: array("i"))  # per row, in the table
    rows: bytearray = field(default_factory=bytearray)
    folded_by: str = ""  # the fingerprint of the rows' format
    turns: int = 0  # answers that count
    latest_at: int = 0  # of an answer or view
    opened_at: int = 0
    exam: tuple[int, int] = NO_EXAM  # when an exam was last named, and when it is
    recent: list[str] = field(default_factory=list)  # ids of the last events to arrive
    outline_changed: bool = True  # anything but its log and what follows from that, since stored
    shortlist: Shortlist | None = None
    _row_of: dict[str, int] | None = None

    @property
    def row_of(self) -> dict[str, int]:
        """By term id, in the order of the rows. A refresh seldom needs it."""
        if self._row_of is None:
            self._row_of = dict(zip(self.terms(), count(), strict=False))
        return self._row_of

    def terms(self, first_row: int = 0) -> Iterator[str]:
        return map(self.catalog.table.names.__getitem__, self.slots[first_row:])

    def add_term(self, term: str) -> None:
        """Number a new row. The caller supplies its bytes."""
        row_of, (slot,) = self.row_of, self.catalog.slots([term])
        row_of[self.catalog.table.names[slot]] = len(self.slots)  # one copy of the id for all decks
        self.slots.append(slot)
        self.outline_changed = True

    def open(self, event: Event) -> None:
        self.outline_changed = True
        self.opened_at = max(self.opened_at, event.at)
        if event.exam_at:
            self.exam = max(self.exam, (event.at, event.exam_at))

    def events(self) -> list[Event]:
        """Everything that the deck holds, as events that would build it again."""
        ids = self.learner.user_id, self.catalog.set_id
        opens = {self.opened_at: 0, self.exam[0]: self.exam[1]}
        terms = list(self.terms())
        return [to_event(*ids, terms, record) for record in self.log.records()] + [
            Event(OPEN, *ids, "", f"open-{at}", at, exam_at=exam_at)
            for at, exam_at in opens.items()
            if at
        ]

    def is_empty(self) -> bool:
        return not self.log.data and not self.opened_at
