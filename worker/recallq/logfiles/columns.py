"""Which of a table's columns hold what a mapping reads."""

import re
from collections.abc import Collection, Sequence

from recallq.errors import RecallqError
from recallq.events.documents import steps
from recallq.events.mapping import Mapping
from recallq.events.messages import OUTCOMES
from recallq.events.reasons import brief


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


class Columns:
    """Matches headings whatever their case, spaces and punctuation: "User ID" is `user_id`."""

    def __init__(self, mapping: Mapping, supplied: Collection[str]) -> None:
        """`supplied` are the fields that need no column."""
        self._mapping = mapping
        self._supplied = supplied
        self._exact = mapping.top_names()
        self._names = {_plain(name): name for name in sorted(self._exact)}

    def recognise(self, headings: Sequence[str]) -> dict[int, str]:
        """The mapping's name for each heading that it knows, by position."""
        names = (h if h in self._exact else self._names.get(_plain(h)) for h in headings)
        return {position: name for position, name in enumerate(names) if name}

    def select(self, headings: Sequence[str]) -> dict[int, str]:
        """Like `recognise`, but raises RecallqError if a column is doubled or missing."""
        found = self.recognise(headings)
        names = list(found.values())
        if doubled := next((name for name in names if names.count(name) > 1), None):
            raise RecallqError(f"more than one column is called {doubled}")
        if "terms" not in names:
            for paths, advice in self._needs(names):
                if not any(path in names or steps(path)[0] in names for path in paths):
                    has = ", ".join(map(brief, headings[:15]))
                    raise RecallqError(f"no column {' or '.join(paths)} among {has}: {advice}")
        return found

    def _needs(self, names: list[str]) -> list[tuple[list[str], str]]:
        """Groups of paths of which the table must have one, each with what to do otherwise."""
        file, sources = self._mapping.file, self._mapping.sources
        needs = [([path], "the mapping filters on it") for path in (*file.keep, *file.skip)]
        needs += [
            (rule.paths, f"mend {name} in the mapping, or give it a default")
            for name, rule in file.fields.items()
            if rule.paths and rule.default is None and name not in self._supplied
        ]
        groups: list[tuple[str, ...]] = [("user_id",)]
        if "type" not in names and "type" not in file.fields:
            groups += [("term_id",), OUTCOMES]
        for group in groups:
            if not any(name in file.fields or name in self._supplied for name in group):
                paths = [path for name in group for path in sources.get(name, [])]
                advice = "give --user or --mapping" if "user_id" in group else "give --mapping"
                needs.append((paths or list(group), advice))
        return needs
