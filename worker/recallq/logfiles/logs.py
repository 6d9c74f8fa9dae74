"""Log files to events, a few rows at a time and in constant memory."""

import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Final, Self

from recallq.errors import RecallqError
from recallq.events import reasons
from recallq.events.event import ERASE, KINDS, BadEventError, Event, TermSet
from recallq.events.mapping import Document, load_mapping
from recallq.events.messages import MAX_SET_BYTES, SET_AND_TERM
from recallq.events.native import (
    Validated,
    event_from_message,
    set_from_fields,
    validate,
)
from recallq.events.reasons import FieldError
from recallq.events.spelling import is_erase
from recallq.events.times import TimeParser
from recallq.events.writing import encode_set
from recallq.logfiles.columns import Columns
from recallq.logfiles.rows import Rows, read_rows

# What a row turned out to be. None is a row that the mapping skips.
Entry = Event | TermSet | BadEventError | None

# A step is quicker over several rows in turn. Not many, since a row may be 1 MB.
_ROWS_AT_ONCE: Final = 64
_TIME_FIELDS: Final = "answered_at", "at"


@dataclass(frozen=True)
class LogOptions:
    """How to read a log, where the file does not say."""

    mapping: str | None = None
    timezone: str | None = None
    time_format: str | None = None
    encoding: str | None = None
    user: str | None = None  # for rows that name none
    set: str | None = None  # likewise


class Log:
    """An open log file, or standard input for `-`. Times are as given, even future ones.

    With `for_sending`, a row with an id may leave out its time, and an erasure must be in the past.
    """

    def __init__(self, path: str | Path, options: LogOptions, for_sending: bool = False) -> None:
        self.name = "standard input" if path == "-" else str(path)
        self.undated = 0  # rows so far that were given the present as their time
        self._options = options
        self._for_sending = for_sending
        self._mapping = load_mapping(options.mapping)
        file = self._mapping.file
        self._times = TimeParser(
            file.timezone or options.timezone, options.time_format or file.time_format
        )
        defaults = {"user_id": options.user, "set_id": options.set}
        self._defaults = {name: value for name, value in defaults.items() if value is not None}
        self._file = _open(path)
        self._size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def share_read(self) -> float | None:
        """How far through the file reading is, from 0 to 1; None for a pipe."""
        if not self._size:
            return None
        return 1.0 if self._file.closed else self._file.tell() / self._size

    def __iter__(self) -> Iterator[tuple[int, Entry]]:
        """Each row's line number and meaning. Raises RecallqError if the file cannot be read on."""
        rows = read_rows(self._file, Columns(self._mapping, self._defaults), self._options.encoding)
        try:
            for some in _in_groups(rows):
                lines, entries = zip(*some, strict=True)
                for step in self._fields, validate, self._event:
                    entries = self._advance(step, entries)
                yield from zip(lines, entries, strict=True)
        except RecallqError as error:
            raise RecallqError(f"{self.name}: {error}") from None

    def _advance(self, step: Callable[[Document], Any], entries: Iterable[Any]) -> Any:
        """Take the step for each row that is still a dict: the others have their meaning."""
        results = []
        for entry in entries:
            try:
                results.append(step(entry) if type(entry) is dict else entry)
            except FieldError as error:
                results.append(self._mapping.with_source(error))
            except BadEventError as error:
                results.append(error)
        return results

    def _fields(self, row: Document) -> Document | TermSet | None:
        fields = self._mapping.fields(row)
        if fields is None:
            return None
        for name in self._defaults:
            is_for_kind = name not in SET_AND_TERM or not is_erase(fields)
            if is_for_kind and fields.get(name) is None:
                fields[name] = self._defaults[name]
        if "terms" in fields and row.get("user_id") is None and "term_id" not in row:
            return _term_set(fields)
        return fields

    def _event(self, message: Validated) -> Event:
        """For sending, refuses what would not mean the same if it were sent again later."""
        try:
            event = event_from_message(message, None, self._times)
        except FieldError as error:
            is_undated = error.reason == reasons.MISSING_FIELD and error.field in _TIME_FIELDS
            if not (self._for_sending and is_undated) or message.get("type") == KINDS[ERASE]:
                raise
            return self._dated_now(message, error)
        if event.kind == ERASE and self._for_sending and event.at > time.time_ns() // 1000:
            raise FieldError(reasons.INVALID_TIME, "at", "an erasure cannot be in the future")
        return event

    def _dated_now(self, message: Validated, missing: FieldError) -> Event:
        event = event_from_message(message, time.time_ns() // 1000, self._times)
        if message.get("event_id") is None and message.get("target") is None:
            problem = "missing, as is event_id: a row needs one, or a second run would count twice"
            raise FieldError(missing.reason, missing.field, problem)
        self.undated += 1
        return event


def read_events(path: str | Path, options: LogOptions) -> Iterator[tuple[int, Event | None]]:
    """Each data row's line number and event, in file order. `path` is `-` for standard input.

    The event is None for a row that the mapping skips or that defines a set. The first bad row
    raises RecallqError, which names its line.
    """
    with Log(path, options) as log:
        for line, entry in log:
            if isinstance(entry, Event):
                yield line, entry
            elif isinstance(entry, BadEventError):
                raise RecallqError(f"{log.name}: line {line}: {entry}")
            else:
                yield line, None


def _in_groups(rows: Rows) -> Iterator[list[Any]]:
    """If the file cannot be read on, the rows before that still come first."""
    for first in rows:
        some = [first]
        try:
            some.extend(islice(rows, _ROWS_AT_ONCE - 1))
        except RecallqError:
            yield some
            raise
        yield some


def _open(path: str | Path) -> io.BufferedReader:
    try:
        if path == "-":
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return Path(path).open("rb")
    except OSError as error:
        raise RecallqError(f"{path}: {error.strerror}") from None


def _term_set(fields: Document) -> TermSet:
    term_set = set_from_fields(fields)
    if (size := len(encode_set(term_set))) > MAX_SET_BYTES:
        raise reasons.too_large("set", size, MAX_SET_BYTES)
    return term_set
