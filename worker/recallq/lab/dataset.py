"""A log's events as arrays, counted as the worker counts them."""

from collections.abc import Iterable
from typing import Final, NamedTuple

import numpy as np

from recallq.deck.identity import Identities, fold_order, standing
from recallq.errors import RecallqError
from recallq.events.event import ANSWER, ERASE, UNDO, VIEW, Event
from recallq.lab.event_table import EventTable
from recallq.models.protocol import Bools, History, Ints

_SCATTER: Final = 0x5851F42D4C957F2D  # Any large odd number would do.


class Dataset(NamedTuple):
    history: History
    position: Ints  # For each row of the log, its answer's place in `history`, or else -1.


def build_dataset(rows: Iterable[Event | None], name: str = "The log") -> Dataset:
    """Return the answers and views that count, oldest first. Raises RecallqError if no answer does.

    Duplicates count once, and undone and erased events not at all. Events of the same moment keep
    the order of their rows, except within a term, where they fold as in the worker.
    """
    table = EventTable(rows)
    order = _replay_order(table)
    answers = table.answers.take(order)
    if not (answers["kind"] == ANSWER).any():
        raise RecallqError(f"{name} holds no answers.")

    learner, _ = _renumbered(table, order, table.learner[order])
    term, first_events = _renumbered(table, order, table.term[order])
    terms = [(event.set_id, event.term_id) for event in first_events]
    _, state_row = np.unique(learner * len(terms) + term, return_inverse=True)
    position = np.full(len(table.is_event), -1)
    position[table.is_event] = _places(table, order)
    return Dataset(History(answers, learner, term, state_row, terms), position)


def _replay_order(table: EventTable) -> Ints:
    """Return the positions of the events that count: by time, then by position.

    A *pair* is a learner and a term. Only events that share their pair and an id or a time need
    `standing` to judge them. A pair's simultaneous events then swap turns, to come in its order.
    """
    at = table.answers["at"].copy()
    pair = table.learner * len(table.term) + table.term
    kept = _not_erased(table)
    contested = _may_repeat(pair, table.id_hash) | _may_repeat(pair, at.view(np.int64))
    plain = np.flatnonzero(kept & ~contested & (table.answers["kind"] != UNDO))
    judged = _standing_among(table, np.flatnonzero(kept & contested))

    as_they_fold = np.argsort(pair[judged], kind="stable")
    as_they_came = np.lexsort((judged, at[judged], pair[judged]))
    judged_turns = np.empty_like(judged)
    judged_turns[as_they_fold] = judged[as_they_came]

    counted = np.concatenate((plain, judged))
    turns = np.concatenate((plain, judged_turns))
    return counted[np.lexsort((turns, at[counted]))]


def _not_erased(table: EventTable) -> Bools:
    """Mark the answers, views and undos that no erasure covers."""
    at = table.answers["at"]
    kind = table.answers["kind"]
    is_erasure = kind == ERASE
    erased_until = np.full(len(at), -np.inf)  # By learner.
    np.maximum.at(erased_until, table.learner[is_erasure], at[is_erasure])
    is_later: Bools = at > erased_until[table.learner]
    return is_later & np.isin(kind, (ANSWER, VIEW, UNDO))


def _may_repeat(pair: Ints, value: Ints) -> Bools:
    """Mark each item whose value comes twice in its pair. A few others may be marked too."""
    keys = pair * _SCATTER + value
    ordered = np.sort(keys)
    is_repeat = ordered[1:] == ordered[:-1]
    return np.isin(keys, ordered[1:][is_repeat])


def _standing_among(table: EventTable, positions: Ints) -> Ints:
    """Return the positions of the events that stand, in fold order. Of equal ones, the first's."""
    events = table.events(positions)
    position_of: dict[Event, int] = {}
    for event, position in zip(events, positions.tolist(), strict=True):
        position_of.setdefault(event, position)
    return np.array([position_of[event] for event in standing(events)], int)


def _renumbered(table: EventTable, order: Ints, group: Ints) -> tuple[Ints, list[Event]]:
    """Number groups in the order in which their first events fold, and return those events too.

    `group` has an item for each position in `order`. With these numbers, a fit draws the same
    sample however the rows were sorted.
    """
    at = table.answers["at"][order]
    began = np.full(group.max() + 1, np.inf)
    np.minimum.at(began, group, at)
    is_earliest = at == began[group]
    candidates = zip(table.events(order[is_earliest]), group[is_earliest].tolist(), strict=True)

    first_events: dict[int, Event] = {}
    for event, old_number in sorted(candidates, key=lambda each: fold_order(each[0])):
        first_events.setdefault(old_number, event)
    new_number = np.empty(len(began), int)
    new_number[list(first_events)] = np.arange(len(first_events))
    return new_number[group], list(first_events.values())


def _places(table: EventTable, order: Ints) -> Ints:
    """Return each event's place in `order`. A duplicate has its original's, and any other -1."""
    place = np.full(len(table.answers), -1)
    place[order] = np.arange(len(order))
    left_out = np.flatnonzero(place < 0)
    alike = order[np.isin(table.id_hash[order], table.id_hash[left_out])]

    originals = table.events(alike)
    others = table.events(left_out)
    identity = Identities([*originals, *others]).of
    keys = [(event.kind, identity(event)) for event in originals]
    place_of = dict(zip(keys, place[alike].tolist(), strict=True))
    place[left_out] = [place_of.get((event.kind, identity(event)), -1) for event in others]
    return place
