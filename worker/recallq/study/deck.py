"""A learner, and their deck for one set."""

from array import array
from dataclasses import dataclass, field

from recallq.events.event import OPEN, Event
from recallq.study.answer_log import AnswerLog
from recallq.study.catalog import Catalog
from recallq.study.records import to_event
from recallq.study.shortlist import Shortlist

RECENT_EVENTS = 5


@dataclass(slots=True, eq=False)
class Learner:
    user_id: str
    erased_until: int = 0  # epoch microseconds; events up to and at this time are gone for good
    profile: bytes = b""  # what a learning model knows of them: float64s, or nothing yet


@dataclass(slots=True, eq=False)
class Deck:
    """Rows are numbered in the order in which their terms arrived, which carries no meaning."""

    learner: Learner
    catalog: Catalog
    log: AnswerLog = field(default_factory=AnswerLog)
    row_of: dict[str, int] = field(default_factory=dict)
    slots: "array[int]" = field(default_factory=lambda: array("i"))  # per row, in the table
    rows: bytearray = field(default_factory=bytearray)
    folded_by: str = ""  # the fingerprint of the rows' format
    turns: int = 0  # answers that count
    # The time, id and term of the latest answer or view, or something that sorts after them.
    latest: tuple[int, str, str] = (0, "", "")
    opened_at: int = 0
    exam: tuple[int, int] = (0, 0)  # when an exam was last named, and when it is
    recent: list[str] = field(default_factory=list)  # ids of the last events to arrive
    outline_changed: bool = True  # anything but its log and what follows from that, since stored
    shortlist: Shortlist | None = None

    def add_terms(self, terms: list[str]) -> None:
        """Number new rows. The caller supplies their bytes."""
        slots = self.catalog.slots(terms)
        shared = map(self.catalog.table.names.__getitem__, slots)  # one copy for all decks
        self.row_of.update(zip(shared, range(len(self.slots), 2**31), strict=False))
        self.slots.fromlist(slots)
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
        terms = list(self.row_of)
        return [to_event(*ids, terms, record) for record in self.log.records()] + [
            Event(OPEN, *ids, "", f"open-{at}", at, exam_at=exam_at)
            for at, exam_at in opens.items()
            if at
        ]

    def is_empty(self) -> bool:
        return not self.log.data and not self.opened_at
