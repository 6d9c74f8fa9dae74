"""The terms of many decks as flat arrays: which are in play, and which are eligible."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress, filterfalse, islice
from typing import Any, NamedTuple

import numpy as np

from recallq.models.groups import Runs
from recallq.models.protocol import Bools, Ints, State
from recallq.study import rules
from recallq.study.deck import Deck
from recallq.study.rows import RowFormat, take
from recallq.study.shortlist import LEARNING, MASTERED, Shortlist
from recallq.study.term_table import AS_MET

NEVER_ASKED = 2**31  # questions waited


class Terms(NamedTuple):
    deck: Ints  # a position in the decks given
    slot: Ints  # in their table
    rows: State
    asked: Ints  # a bit per direction; 0 if the term is out of play

    def only(self, kept: Ints) -> "Terms":
        deck, slot, rows, asked = self
        return Terms(deck.take(kept), slot.take(kept), take(rows, kept), asked.take(kept))

    def then(self, more: "Terms") -> "Terms":
        def joined(a: np.ndarray, b: np.ndarray) -> np.ndarray:  # as bytes, for the rows' sake
            return np.concatenate([a.view(np.uint8), b.view(np.uint8)]).view(a.dtype)

        return Terms(*map(joined, self, more)) if len(more.deck) else self


class Counts(NamedTuple):
    """Terms per deck."""

    unseen: Ints
    learning: Ints
    mastered: Ints


class Survey(NamedTuple):
    terms: Terms  # one for each row of each deck
    eligible: Bools
    mastered: Bools
    admitted: Terms  # the unseen terms that may enter
    counts: Counts

    def candidates(self) -> Terms:
        """The terms that may be queued."""
        return self.terms.only(np.flatnonzero(self.eligible)).then(self.admitted)


def survey(
    decks: Sequence[Deck], row_format: RowFormat, shortlists: Sequence[Shortlist] | None = None
) -> Survey:
    """Apply the study rules to the decks; with a shortlist for each, to the rows on those."""
    runs, slot, rows = _gather(decks, row_format, shortlists)
    parked = np.array([each.parked for each in shortlists or ()] or [[0, 0, 0]]).T
    turn, progress = row_format.for_rules(rows)
    met, asked = progress["met"].copy(), decks[0].catalog.table.asked.take(slot)
    asked = (asked == AS_MET) * met | (asked & ~np.uint8(AS_MET)) * (met != 0)
    seen = runs.count(asked != 0) + parked[LEARNING] + parked[MASTERED]
    set_size = np.array([each.catalog.set_size for each in decks])
    unseen = np.maximum(set_size - seen, 0)
    turns = np.array([each.turns for each in decks], np.uint32)
    if not turns.all():  # a deck whose events were all undone has not begun
        unseen *= (runs.count(met != 0) > 0) | np.array([each.opened_at > 0 for each in decks])
    waited = runs.spread(turns) - turn
    waited[turn == 0] = NEVER_ASKED
    verdict = rules.judge(progress, asked, waited, runs, unseen, set_size)
    mastered = runs.count(verdict.mastered) + parked[MASTERED]

    admitted = _admit(decks, verdict.room, runs.count(met == 0) > 0, row_format, shortlists)
    terms, counts = Terms(runs.group, slot, rows, asked), Counts(unseen, seen - mastered, mastered)
    return Survey(terms, verdict.eligible, verdict.mastered, admitted, counts)


def never_met(decks: Sequence[Deck], names: Mapping[int, list[str]], rows: RowFormat) -> Terms:
    """Terms that have no answers, from their ids by deck."""
    slots = [slot for place, some in names.items() for slot in decks[place].catalog.slots(some)]
    deck = np.array(list(names), int).repeat(np.array(list(map(len, names.values())), int))
    table, slot = decks[0].catalog.table, np.array(slots, np.intc)
    return Terms(deck, slot, rows.initial(list(chain(*names.values()))), table.asked.take(slot))


def unseen_terms(deck: Deck, met: Ints | None, likely: Sequence[str] = ()) -> Iterator[str]:
    """The terms of its set that the deck has not met, in the order in which they enter.

    `met` is per row, and is needed only if some row's events were all undone. `likely` is a first
    part of an earlier result, which saves looking through the terms that were seen by then.
    """
    seen = deck.row_of.keys() if met is None else set(compress(deck.row_of, met.tolist()))
    yield from filterfalse(seen.__contains__, likely)
    rest = filterfalse(seen.__contains__, deck.catalog.hardest_first())
    yield from filterfalse(set(likely).__contains__, rest) if likely else rest


def _gather(
    decks: Sequence[Deck], row_format: RowFormat, shortlists: Sequence[Shortlist] | None
) -> tuple[Runs, Ints, State]:
    slots: list[Any] = [deck.slots for deck in decks]
    rows: list[Any] = [deck.rows for deck in decks]
    for place, shortlist in enumerate(shortlists or ()):
        listed = np.array(shortlist.rows)
        slots[place] = np.frombuffer(slots[place], np.intc)[listed]
        rows[place] = take(row_format.read(rows[place]), listed).tobytes()
    runs = Runs(np.fromiter(map(len, slots), int, len(slots)))
    return runs, np.frombuffer(b"".join(slots), np.intc), row_format.read(b"".join(rows))


def _admit(
    decks: Sequence[Deck],
    room: Ints,
    has_blank_rows: Bools,
    row_format: RowFormat,
    shortlists: Sequence[Shortlist] | None,
) -> Terms:
    names = {}
    for place in np.flatnonzero(room).tolist():
        deck = decks[place]
        met = row_format.read(deck.rows)["progress"]["met"] if has_blank_rows[place] else None
        likely = shortlists[place].upcoming if shortlists else ()
        names[place] = list(islice(unseen_terms(deck, met, likely), room[place]))
    return never_met(decks, names, row_format)
