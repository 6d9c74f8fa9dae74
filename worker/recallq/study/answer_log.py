"""A deck's answers, views and undos, and which of them count.

The log is a set: adding to it commutes and repeats harmlessly, so whatever is worked out from it
depends only on which events exist.
"""

from collections.abc import Iterable
from operator import itemgetter

from stringzilla import contains

from recallq.events.event import ANSWER, UNDO, VIEW, Event
from recallq.study.identity import Identities, Identity, plain_id
from recallq.study.records import Record, split_records

# Searching the bytes of a log is cheaper than keeping a table of its ids, up to about here.
_SEARCHABLE_BYTES = 50_000

_CONTENT = "term_id", "kind", "direction", "question_type", "choices", "score", "grade", "trials"
fold_order = itemgetter(*map(Event._fields.index, ("at", "event_id", *_CONTENT, "source")))


def standing(events: Iterable[Event]) -> list[Event]:
    """The answers and views that count, in the order in which they fold.

    Of those that share an identity, the earliest stands, unless an undo names it. An undo names
    its own source's event of its id if there is one, and otherwise every event of that id.
    """
    ordered = sorted(events, key=fold_order)
    identities = Identities(ordered)
    if identities.copies:
        ordered = [event for event in ordered if event not in identities.copies]

    earliest: dict[Identity, Event] = {}
    undone: set[Identity] = set()
    for event in ordered:
        if event.kind in (ANSWER, VIEW):
            earliest.setdefault(identities.of(event), event)
        elif event.kind == UNDO:
            undone.add(identities.of(event))
    if not undone:
        return list(earliest.values())

    undone_in_all_sources = {id_ for id_, _ in undone - earliest.keys()}
    return [
        event
        for identity, event in earliest.items()
        if identity not in undone and plain_id(event) not in undone_in_all_sources
    ]


class AnswerLog:
    """Records end to end, in order of arrival."""

    __slots__ = ("_names", "data")

    def __init__(self, data: bytes | memoryview = b"") -> None:
        self.data = bytearray(data)
        self._names: set[int] | None = None  # a hash of each row and name, once the log is long

    def add(self, record: Record) -> None:
        self.data += record.data
        if self._names is not None:
            self._names.add(hash((record.row, record.name)))

    def add_new(self, row: int, data: bytes, name: bytes) -> bool:
        """Add a record unless one with its row and name may be there. Returns whether it did."""
        if len(self.data) < _SEARCHABLE_BYTES:
            if contains(self.data, name):
                return False
        else:
            self._names = self._names or {hash((each.row, each.name)) for each in self.records()}
            if (key := hash((row, name))) in self._names:
                return False
            self._names.add(key)
        self.data += data
        return True

    def records(self) -> list[Record]:
        return list(split_records(bytes(self.data)))

    def size(self, growth: int) -> int:
        """Bytes of memory, roughly, once it has grown by so many."""
        size = len(self.data) + growth
        return size * 9 // 8 + (0 if size < _SEARCHABLE_BYTES else 4 * size)
