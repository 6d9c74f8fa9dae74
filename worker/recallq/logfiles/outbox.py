"""A log file as chunks of encoded messages, with an account of every row."""

from collections.abc import Iterator
from typing import Final, NamedTuple

from recallq.events.event import Event, TermSet
from recallq.events.writing import encode, encode_set
from recallq.logfiles.logs import LogFile

_CHUNK_EVENTS: Final = 30_000
_CHUNK_SETS: Final = 50  # A set may take a megabyte.
_PROBLEMS_KEPT: Final = 20


class Chunk(NamedTuple):
    """Events, each with its user id, and the last definition of each set, by its id."""

    events: list[tuple[str, bytes]]
    sets: dict[str, bytes]


class Outbox:
    """The counts cover the rows read so far, and `problems` describes the first refused ones."""

    def __init__(self, file: LogFile) -> None:
        self.file = file
        self.events = 0
        self.sets = 0
        self.skipped = 0
        self.refused = 0
        self.problems: list[str] = []

    def chunks(self) -> Iterator[Chunk]:
        """Read the file once, counting as it goes. The last chunk may be empty."""
        chunk = Chunk(events=[], sets={})
        for line, meaning in self.file:
            if isinstance(meaning, Event):
                self.events += 1
                chunk.events.append((meaning.user_id, encode(meaning)))
            elif isinstance(meaning, TermSet):
                self.sets += 1
                chunk.sets[meaning.set_id] = encode_set(meaning)
            elif meaning is None:
                self.skipped += 1
            else:
                self.refused += 1
                if self.refused <= _PROBLEMS_KEPT:
                    self.problems.append(f"{self.file.name}: line {line}: {meaning}")
            if len(chunk.events) == _CHUNK_EVENTS or len(chunk.sets) == _CHUNK_SETS:
                yield chunk
                chunk = Chunk(events=[], sets={})
        yield chunk

    def summary(self) -> str:
        """Return words such as "90 events and 1 set; refused 2 rows"."""
        text = _count(self.events, "event")
        if self.sets:
            text += f" and {_count(self.sets, 'set')}"
        if self.file.undated:
            text += f"; dated {_count(self.file.undated, 'row')} now, for want of answered_at or at"
        if self.skipped:
            text += f"; the mapping skipped {_count(self.skipped, 'row')}"
        if self.refused:
            text += f"; refused {_count(self.refused, 'row')}"
        if self.refused > _PROBLEMS_KEPT:
            text += f", of which the first {_PROBLEMS_KEPT} are listed"
        return text


def _count(number: int, noun: str) -> str:
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"
