"""Folding a deck's events into the state of each of its terms.

An answer that follows all the others is one more step of the fold. Anything else (a late answer, a
repeated id, an undo, an open) folds the whole log again, with the same step.
"""

from collections.abc import Sequence
from typing import Final

import msgspec
import numpy as np
from msgspec.structs import replace

from recallq import policy
from recallq.deck.catalog import Catalog
from recallq.deck.entries import Entries, decode_ids, read_entries
from recallq.deck.identity import fold_order
from recallq.deck.log import Extension, Log, counted_in_order, extend
from recallq.deck.values import Deck
from recallq.events.event import ANSWER, OPEN, UNDO, UNDO_PREFIX, Event
from recallq.models.protocol import Ints, Model, State

RECENT_EVENTS: Final = 5


class Folded(msgspec.Struct, frozen=True, gc=False):
    """A deck with more events, and the steps that a model may learn from."""

    deck: Deck
    extension: Extension
    steps: Entries  # the answers and views that were folded, in order
    before: State  # the model's state ahead of each step
    new_answers: Ints  # the positions among those of answers that the deck had not had


def fold_log(catalog: Catalog, log: Log, entries: Entries, model: Model) -> Deck:
    """The deck of a log, from all of its entries. The catalog must include the log's terms."""
    # With the catalog's strings as its keys, each term id is in memory once for all decks.
    term_ids = [catalog.term_ids[catalog.numbers[term_id]] for term_id in log.rows]
    log = replace(log, rows=dict(zip(term_ids, log.rows.values(), strict=True)))
    last = entries.at(np.arange(max(len(entries.rows) - RECENT_EVENTS, 0), len(entries.rows)))
    recent = tuple(map(_listed_id, last.table["kind"].tolist(), decode_ids(last)))
    steps = entries.at(counted_in_order(log, entries))
    deck, _ = _take_steps(_blank(catalog, log, entries, recent), steps, model)
    return deck


def fold_events(deck: Deck, events: Sequence[Event], model: Model) -> Folded:
    """Add one or more events, of any kind but `erase`. The catalog must include their terms."""
    if len(events) > 1:
        events = sorted(events, key=fold_order)
    extension = extend(deck.log, events)
    recent = (deck.recent + _listed(events))[-RECENT_EVENTS:]
    if extension.refused:
        refused = {event for event, _ in extension.refused}
        accepted = [event for event in events if event not in refused]
        recent = (deck.recent + _listed(accepted))[-RECENT_EVENTS:]

    if steps := extension.added:
        start = _with_log(deck, extension.log, recent)
        new_answers = (steps.table["kind"] == ANSWER).nonzero()[0]
    else:
        entries = read_entries(extension.log.data)
        order = counted_in_order(extension.log, entries)
        steps = entries.at(order)
        start = _blank(deck.catalog, extension.log, entries, recent)
        is_new = (order >= deck.log.event_count) & ~np.isin(order, extension.resent)
        new_answers = np.flatnonzero(is_new & (steps.table["kind"] == ANSWER))
    folded, before = _take_steps(start, steps, model)
    return Folded(folded, extension, steps, before, new_answers)


def _take_steps(deck: Deck, steps: Entries, model: Model) -> tuple[Deck, State]:
    """The deck after these answers and views, and the model's state ahead of each."""
    states = bytearray(deck.states)
    before = model.fold(np.frombuffer(states, model.state_dtype), steps.table, steps.rows)
    progress = bytearray(deck.progress)
    turns = policy.note_answers(progress, deck.turns, steps.table, steps.rows)
    return replace(deck, states=bytes(states), progress=bytes(progress), turns=turns), before


def _blank(catalog: Catalog, log: Log, entries: Entries, recent: tuple[str, ...]) -> Deck:
    """The log's deck before any answer or view."""
    numbers = catalog.numbers_of(log.rows)
    opens = entries.table[entries.table["kind"] == OPEN]
    return Deck(
        catalog=catalog,
        log=log,
        numbers=numbers,
        states=catalog.initial_states.take(numbers).tobytes(),
        progress=bytes(len(numbers) * policy.PROGRESS_DTYPE.itemsize),
        turns=0,
        is_opened=len(opens) > 0,
        exam_at=_last_exam(opens),
        recent=recent,
    )


def _last_exam(opens: np.ndarray) -> int:
    """The exam that was named last, or 0."""
    named = zip(opens["microseconds"].tolist(), opens["exam_at"].tolist(), strict=True)
    _, exam_at = max((each for each in named if each[1]), default=(0, 0))
    return int(exam_at)


def _with_log(deck: Deck, log: Log, recent: tuple[str, ...]) -> Deck:
    """The deck with a longer log, and a blank row for each term that is new in it."""
    if log.rows is deck.log.rows:
        return replace(deck, log=log, recent=recent)
    known = len(deck.numbers)
    new_numbers = deck.catalog.numbers_of(list(log.rows)[known:])
    numbers = np.concatenate((deck.numbers, new_numbers))
    states = deck.states + deck.catalog.initial_states.take(new_numbers).tobytes()
    progress = deck.progress + bytes(len(new_numbers) * policy.PROGRESS_DTYPE.itemsize)
    return replace(deck, log=log, recent=recent, numbers=numbers, states=states, progress=progress)


def _listed(events: Sequence[Event]) -> tuple[str, ...]:
    """The ids by which a status lists the last of these events."""
    return tuple([_listed_id(event.kind, event.event_id) for event in events[-RECENT_EVENTS:]])


def _listed_id(kind: int, event_id: str) -> str:
    return UNDO_PREFIX + event_id if kind == UNDO else event_id
