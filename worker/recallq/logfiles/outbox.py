"""A log as chunks of encoded messages, with an account of every row."""

from collections.abc import Iterator
from typing import Final, NamedTuple

from recallq.events.event import Event, TermSet
from recallq.events.writing import encode, encode_set
from recallq.logfiles.logs import Log

_CHUNK_EVENTS: Final = 30_000
_CHUNK_SETS: Final = 50  # of up to a megabyte each
_PROBLEMS_KEPT: Final = 20


class Chunk(NamedTuple):
    events: list[tuple[str, bytes]]  # by user id
    sets: dict[str, bytes]  # by set id; a set's last definition stands


class Outbox:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.events = self.sets = self.skipped = self.refused = 0
        self.problems: list[str] = []  # of the first refused rows

    def chunks(self) -> Iterator[Chunk]:
        """Reads the log once, counting as it goes."""
        events, sets = chunk = Chunk([], {})
        for line, entry in self.log:
            if isinstance(entry, Event):
                self.events += 1
                events.append((entry.user_id, encode(entry)))
            elif isinstance(entry, TermSet):
                self.sets += 1
                sets[entry.set_id] = encode_set(entry)
            elif entry is None:
                self.skipped += 1
            else:
                self.refused += 1
                if self.refused <= _PROBLEMS_KEPT:
                    self.problems.append(f"{self.log.name}: line {line}: {entry}")
            if len(events) == _CHUNK_EVENTS or len(sets) == _CHUNK_SETS:
                yield chunk
                events, sets = chunk = Chunk([], {})
        yield chunk

    def summary(self) -> str:
        """Such as "90 events and 1 set; refused 2 rows"."""
        text = _count(self.events, "event")
        if self.sets:
            text += f" and {_count(self.sets, 'set')}"
        if self.log.undated:
            text += f"; dated {_count(self.log.undated, 'row')} now, for want of answered_at or at"
        if self.skipped:
            text += f"; the mapping skipped {_count(self.skipped, 'row')}"
        if self.refused:
            text += f"; refused {_count(self.refused, 'row')}"
        if self.refused > _PROBLEMS_KEPT:
            text += f", of which the first {_PROBLEMS_KEPT} are listed"
        return text


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
