"""Log files to events, a row at a time and in constant memory."""

import io
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Self

from recallq.errors import RecallqError
from recallq.events import reasons
from recallq.events.decode import event_from_fields
from recallq.events.documents import Document
from recallq.events.event import ERASE, UNDO, BadEventError, Event, TermSet
from recallq.events.mapping import load_mapping
from recallq.events.messages import MAX_SET_BYTES
from recallq.events.reasons import FieldError
from recallq.events.sets import set_from_fields
from recallq.events.spelling import is_erase
from recallq.events.times import TimeParser
from recallq.events.writing import encode_set
from recallq.logfiles.columns import Columns
from recallq.logfiles.rows import read_rows

# What a row turned out to be. None is a row that the mapping skips.
Meaning = Event | TermSet | BadEventError | None

_TIME_FIELDS: Final = ("answered_at", "at")


@dataclass(frozen=True)
class LogOptions:
    """How to read a log file, where it does not say. `user` and `set` serve rows that name none."""

    mapping: str | None = None
    timezone: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    user: str | None = None
    set: str | None = None


class LogFile:
    """An open log file, or standard input for `-`. Times are as given, even future ones.

    With `for_sending`, a row with an id may leave out its time, and an erasure must be in the past.
    """

    def __init__(self, path: str | Path, options: LogOptions, for_sending: bool = False) -> None:
        self.name = "standard input" if path == "-" else str(path)
        self.undated = 0  # This counts the rows that were given the present as their time.
        self._options = options
        self._for_sending = for_sending
        self._mapping = load_mapping(options.mapping)
        timezone = self._mapping.file.timezone or options.timezone
        time_format = options.time_format or self._mapping.file.time_format
        self._times = TimeParser(timezone, time_format)
        defaults = {"user_id": options.user, "set_id": options.set}
        self._defaults = {name: value for name, value in defaults.items() if value is not None}
        self._file = _open(path)
        self._size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def share_read(self) -> float | None:
        """Return how much of the file has been read, from 0 to 1, or None for a pipe."""
        if not self._size:
            return None
        return 1.0 if self._file.closed else self._file.tell() / self._size

    def __iter__(self) -> Iterator[tuple[int, Meaning]]:
        """Yield each row's line number and meaning. Raises RecallqError if reading cannot go on."""
        columns = Columns(self._mapping, supplied=self._defaults)
        try:
            for line, row in read_rows(self._file, columns, self._options.encoding):
                yield line, self._meaning(row)
        except RecallqError as error:
            raise RecallqError(f"{self.name}: {error}") from None

    def _meaning(self, row: Document | BadEventError) -> Meaning:
        if isinstance(row, BadEventError):
            return row
        try:
            fields = self._mapping.fields(row)
            if fields is None:
                return None
            if self._defaults:
                self._add_defaults(fields)
            if "terms" in fields and row.get("user_id") is None and "term_id" not in row:
                return _term_set(fields)
            if self._for_sending:
                return self._event_to_send(fields)
            return event_from_fields(fields, None, self._times)
        except FieldError as error:
            return self._mapping.with_source(error)
        except BadEventError as error:
            return error

    def _add_defaults(self, fields: Document) -> None:
        for name, value in self._defaults.items():
            if name == "set_id" and is_erase(fields):
                continue
            if fields.get(name) is None:
                fields[name] = value

    def _event_to_send(self, fields: Document) -> Event:
        """Refuses a row that would not mean the same if it were sent again later."""
        try:
            event = event_from_fields(fields, None, self._times)
        except FieldError as error:
            is_undated = error.reason == reasons.MISSING_FIELD and error.field in _TIME_FIELDS
            if not is_undated or is_erase(fields):
                raise
            return self._dated_now(fields, time_field=error.field)
        if event.kind == ERASE and event.at > _now():
            raise FieldError(reasons.INVALID_TIME, "at", "an erasure cannot be in the future")
        return event

    def _dated_now(self, fields: Document, time_field: str) -> Event:
        event = event_from_fields(fields, _now(), self._times)
        if event.kind != UNDO and fields.get("event_id") is None:
            problem = "missing, as is event_id: a row needs one, or a second run would count twice"
            raise FieldError(reasons.MISSING_FIELD, time_field, problem)
        self.undated += 1
        return event


def read_events(path: str | Path, options: LogOptions) -> Iterator[tuple[int, Event | None]]:
    """Yield each row's line number and event, in file order. `path` is `-` for standard input.

    The event is None for a row that the mapping skips or that defines a set. The first bad row
    raises RecallqError, which names its line.
    """
    with LogFile(path, options) as file:
        for line, meaning in file:
            if isinstance(meaning, Event):
                yield line, meaning
            elif isinstance(meaning, BadEventError):
                raise RecallqError(f"{file.name}: line {line}: {meaning}")
            else:
                yield line, None


def _now() -> int:
    """Epoch microseconds."""
    return time.time_ns() // 1000


def _open(path: str | Path) -> io.BufferedReader:
    try:
        if path == "-":
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return Path(path).open("rb")
    except OSError as error:
        raise RecallqError(f"{path}: {error.strerror}") from None


def _term_set(fields: Document) -> TermSet:
    term_set = set_from_fields(fields)
    size = len(encode_set(term_set))
    if size > MAX_SET_BYTES:
        raise reasons.too_large("set", size, MAX_SET_BYTES)
    return term_set
