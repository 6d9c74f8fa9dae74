"""Which of a table's columns hold what a mapping reads."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Final, NamedTuple

from recallq.errors import RecallqError
from recallq.events.documents import steps
from recallq.events.mapping import Mapping
from recallq.events.messages import OUTCOMES
from recallq.events.reasons import brief

_HEADINGS_SHOWN: Final = 15


class _Need(NamedTuple):
    """A table must have a column for one of these paths."""

    paths: list[str]
    advice: str


class Columns:
    """Matches headings whatever their case, spaces and punctuation: "User ID" is `user_id`."""

    def __init__(self, mapping: Mapping, supplied: Collection[str]) -> None:
        """`supplied` are the fields that need no column."""
        self._mapping = mapping
        self._supplied = supplied
        self._names = mapping.column_names()
        self._names_by_plain = {_plain(name): name for name in sorted(self._names)}

    def recognise(self, headings: Sequence[str]) -> dict[int, str]:
        """Return the mapping's name for each heading that it knows, by position."""
        found = {}
        for position, heading in enumerate(headings):
            if heading in self._names:
                found[position] = heading
            elif name := self._names_by_plain.get(_plain(heading)):
                found[position] = name
        return found

    def select(self, headings: Sequence[str]) -> dict[int, str]:
        """Like `recognise`, but raises RecallqError if a column is doubled or missing."""
        found = self.recognise(headings)
        names = list(found.values())
        for name in names:
            if names.count(name) > 1:
                raise RecallqError(f"more than one column is called {name}")
        if "terms" in names:  # The table defines sets, so it needs none of an event's columns.
            return found
        for need in self._needs(has_type_column="type" in names):
            if not any(path in names or steps(path)[0] in names for path in need.paths):
                wanted = " or ".join(need.paths)
                present = ", ".join(map(brief, headings[:_HEADINGS_SHOWN]))
                raise RecallqError(f"no column {wanted} among {present}: {need.advice}")
        return found

    def _needs(self, has_type_column: bool) -> Iterator[_Need]:
        file = self._mapping.file
        for path in (*file.keep, *file.skip):
            yield _Need([path], "the mapping filters on it")
        for field, rule in file.fields.items():
            if rule.paths and rule.default is None and field not in self._supplied:
                yield _Need(rule.paths, f"mend {field} in the mapping, or give it a default")
        yield from self._native_need(["user_id"], "give --user or --mapping")
        only_answers = not has_type_column and "type" not in file.fields
        if only_answers:
            yield from self._native_need(["term_id"], "give --mapping")
            yield from self._native_need(OUTCOMES, "give --mapping")

    def _native_need(self, fields: Sequence[str], advice: str) -> Iterator[_Need]:
        """Yield the need for one of these fields, unless a rule or a flag supplies one."""
        paths = []
        for field in fields:
            if field in self._mapping.file.fields or field in self._supplied:
                return
            paths += self._mapping.sources.get(field, [])
        yield _Need(paths or list(fields), advice)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
