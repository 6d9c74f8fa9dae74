"""A deck's answers, views and undos, and which of them count.

The log is a set: adding to it commutes and repeats harmlessly, so whatever is worked out from it
depends only on which events exist.
"""

from collections.abc import Iterable
from operator import itemgetter

from stringzilla import contains

from recallq.events.event import ANSWER, UNDO, VIEW, Event
from recallq.study.records import Record, split_records

# Searching the bytes of a log is cheaper than keeping a table of its ids, up to about here.
_SEARCHABLE_BYTES = 50_000

# Time, then id, then content.
fold_order = itemgetter(5, 4, 3, 0, 6, 7, 8, 9, 10, 11)


def standing(events: Iterable[Event]) -> list[Event]:
    """The answers and views that count, in the order in which they fold.

    Of those that share an id, the earliest stands, unless an undo names it.
    """
    ordered = sorted(events, key=fold_order)
    taken = {event[1:5] for event in ordered if event.kind == UNDO}  # user, set, term and id
    result = []
    for event in ordered:
        if event.kind in (ANSWER, VIEW) and (identity := event[1:5]) not in taken:
            taken.add(identity)
            result.append(event)
    return result


class AnswerLog:
    """Records end to end, in order of arrival."""

    __slots__ = ("_names", "data")

    def __init__(self, data: bytes | memoryview = b"") -> None:
        self.data = bytearray(data)
        self._names: set[int] | None = None  # a hash of each record's name, once the log is long

    def add(self, record: bytes, name: bytes) -> None:
        self.data += record
        if self._names is not None:
            self._names.add(hash(name))

    def add_new(self, record: bytes, name: bytes) -> bool:
        """Add the record unless one with its name may be there. Returns whether it did."""
        if len(self.data) < _SEARCHABLE_BYTES:
            if contains(self.data, name):
                return False
        else:
            self._names = self._names or {hash(record.name) for record in self.records()}
            if hash(name) in self._names:
                return False
        self.add(record, name)
        return True

    def records(self) -> list[Record]:
        return list(split_records(bytes(self.data)))

    def size(self, growth: int) -> int:
        """Bytes of memory, roughly, once it has grown by so many."""
        size = len(self.data) + growth
        return size * 9 // 8 + (0 if size < _SEARCHABLE_BYTES else 4 * size)
