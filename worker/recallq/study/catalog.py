"""What all the decks of one set share: its definition, and its terms' places in the table."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from recallq.events.event import TermSet
from recallq.study.term_table import AS_MET, NOT_IN_SET, TermTable


class Catalog:
    """Holds a slot for every term that a set or its decks name, for as long as it lives."""

    def __init__(self, table: TermTable, set_id: str, definition: TermSet | None = None) -> None:
        self.table = table
        self.set_id = set_id
        self.terms: list[str] = []
        self.slot_of: dict[str, int] = {}
        self._characters = 0
        self.graded = 0  # the evidence of so many of `terms` has been read
        self.graded_at = 0.0  # when all of it last was
        self.regraded = 0  # changes of difficulty since the terms were sorted
        self.define(definition)

    def __del__(self) -> None:
        self.table.release(self.slot_of.values())

    def define(self, definition: TermSet | None) -> None:
        self.definition = definition
        self.set_size = 0 if definition is None else len(definition.terms)
        self._hardest_first: list[str] | None = None
        if self.terms:
            self._leave_undefined(self.terms, list(self.slot_of.values()))
        if definition is not None:
            self._add(definition.terms)
            self._defined = slots = np.array(self.slots(definition.terms), int)
            self.table.asked[slots] = sum(1 << each for each in set(definition.directions))
            self.table.order[slots] = np.arange(len(slots))

    def slots(self, terms: Sequence[str]) -> list[int]:
        """The slot of each term, adding those that have none."""
        try:
            return list(map(self.slot_of.__getitem__, terms))
        except KeyError:
            self._leave_undefined(*self._add(terms))
            return self.slots(terms)

    def hardest_first(self) -> list[str]:
        """The set's terms. Those equally hard stay in the order given."""
        if self.definition is None:
            return []
        # A large set is sorted again only when a share of it has changed, to spread the cost.
        if self._hardest_first is None or self.regraded * 100 > self.set_size:
            order = (-self.table.difficulty[self._defined]).argsort(kind="stable")
            self._hardest_first = list(map(self.definition.terms.__getitem__, order.tolist()))
            self.regraded = 0
        return self._hardest_first

    def size(self) -> int:
        """Bytes of memory, roughly."""
        return 1000 + 300 * len(self.terms) + 2 * self._characters  # in the id and a member

    def _add(self, terms: Sequence[str]) -> tuple[list[str], list[int]]:
        """Those of the terms that were new, and their slots."""
        new = [term for term in dict.fromkeys(terms) if term not in self.slot_of]
        slots = self.table.allocate(new) if new else []
        self.slot_of.update(zip(new, slots, strict=True))
        self.terms += new
        self._characters += sum(map(len, new))
        return new, slots

    def _leave_undefined(self, terms: list[str], slots: list[int]) -> None:
        self.table.asked[slots] = AS_MET if self.definition is None else NOT_IN_SET
        self.table.order[slots] = [crc32(term.encode()) for term in terms]
