"""A log's events as arrays, counted as the worker counts them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from recallq.errors import RecallqError
from recallq.events.event import ANSWER, ERASE, UNDO, VIEW, Event
from recallq.lab.event_table import EventTable
from recallq.models.protocol import Answers, Bools, Floats, History, Ints
from recallq.study.answer_log import fold_order, standing
from recallq.study.identity import Identities

_SCATTER = 0x5851F42D4C957F2D  # any large odd number


class Dataset(NamedTuple):
    history: History
    position: Ints  # per input row, its answer's place in `history`; -1 if it has none


def build_dataset(rows: Iterable[Event | None], name: str = "The log") -> Dataset:
    """The answers and views that count, oldest first. Raises RecallqError without any answer.

    Duplicates count once, and undone and erased events not at all. Events of the same moment keep
    the order of their rows, except within a term, where they fold as in the worker.
    """
    table = EventTable(rows)
    order = _replay_order(table)
    answers = table.answers.take(order)
    if not (answers["kind"] == ANSWER).any():
        raise RecallqError(f"{name} holds no answers.")

    learner, _ = _renumbered(table.learner[order], answers["at"], order, table)
    term, firsts = _renumbered(table.term[order], answers["at"], order, table)
    slot = np.unique(learner * len(firsts) + term, return_inverse=True)[1]
    terms = [(event.set_id, event.term_id) for event in firsts]
    position = np.full(len(table.is_event), -1)
    position[table.is_event] = _places(table, order)
    return Dataset(History(answers, learner, term, slot, terms), position)


def _kept(answers: Answers, learner: Ints) -> Bools:
    """The answers, views and undos that no erasure covers."""
    at, kind = answers["at"], answers["kind"]
    until = np.full(len(answers), -np.inf)
    np.maximum.at(until, learner[kind == ERASE], at[kind == ERASE])
    kept: Bools = (at > until[learner]) & np.isin(kind, (ANSWER, VIEW, UNDO))
    return kept


def _replay_order(table: EventTable) -> Ints:
    """Positions of the events that count: by time, then by position.

    Only those that share their slot and an id or a time need `standing` to judge them. A slot's
    simultaneous events then swap turns, to come in the order that it gives.
    """
    answers, slot = table.answers, table.learner * len(table.term) + table.term
    at, kept = answers["at"].copy(), _kept(answers, table.learner)
    contested = _may_repeat(slot, table.id_hash) | _may_repeat(slot, at.view(np.int64))
    plain = np.flatnonzero(kept & ~contested & (answers["kind"] != UNDO))
    judged = _standing_among(table, np.flatnonzero(kept & contested))
    turn, slot = np.empty_like(judged), slot[judged]
    turn[np.argsort(slot, kind="stable")] = judged[np.lexsort((judged, at[judged], slot))]
    counted = np.concatenate((plain, judged))
    return counted[np.lexsort((np.concatenate((plain, turn)), at[counted]))]


def _may_repeat(slot: Ints, value: Ints) -> Bools:
    """False only for an item whose value is the only one such in its slot."""
    keys = slot * _SCATTER + value
    ordered = np.sort(keys)
    return np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])


def _standing_among(table: EventTable, positions: Ints) -> Ints:
    events = table.events(positions)
    # Backwards, so that the first position of equal events wins.
    position_of = dict(zip(events[::-1], positions[::-1].tolist(), strict=True))
    return np.array([position_of[event] for event in standing(events)], int)


def _renumbered(
    group: Ints, at: Floats, position: Ints, table: EventTable
) -> tuple[Ints, list[Event]]:
    """Groups numbered in the order in which their first events fold, and those events.

    So a fit draws the same sample however the rows were sorted.
    """
    began = np.full(int(group.max()) + 1, np.inf)
    np.minimum.at(began, group, at)
    earliest = at == began[group]
    candidates = zip(table.events(position[earliest]), group[earliest].tolist(), strict=True)
    firsts: dict[int, Event] = {}
    for event, old in sorted(candidates, key=lambda each: fold_order(each[0])):
        firsts.setdefault(old, event)
    number = np.empty(len(began), int)
    number[list(firsts)] = np.arange(len(firsts))
    return number[group], list(firsts.values())


def _places(table: EventTable, order: Ints) -> Ints:
    """Each event's place in `order`; for a duplicate, its original's; otherwise -1."""
    place = np.full(len(table.answers), -1)
    place[order] = np.arange(len(order))
    left_out = np.flatnonzero(place < 0)
    alike = order[np.isin(table.id_hash[order], table.id_hash[left_out])]
    counted, others = table.events(alike), table.events(left_out)
    identity = Identities([*counted, *others]).of
    keys = [(event.kind, identity(event)) for event in counted]
    originals = dict(zip(keys, place[alike].tolist(), strict=True))
    place[left_out] = [originals.get((event.kind, identity(event)), -1) for event in others]
    return place
