"""A log's events as arrays, counted as the worker counts them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import count
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from recallq.errors import RecallqError
from recallq.events.event import ANSWER, ERASE, UNDO, VIEW, Event
from recallq.models.protocol import Answers, Bools, Floats, History, Ints
from recallq.study.answer_log import fold_order, standing
from recallq.study.steps import as_answers

_CHUNK = 2048  # events that fit in the processor's cache
_SCATTER = 0x5851F42D4C957F2D  # any large odd number
_user, _set_and_term, _event_id = itemgetter(1), itemgetter(2, 3), itemgetter(4)
_identity = itemgetter(0, 1, 2, 3, 4)


class Dataset(NamedTuple):
    history: History
    position: Ints  # per input row, its answer's place in `history`; -1 if it has none


def build_dataset(rows: Sequence[Event | None]) -> Dataset:
    """The answers and views that count, oldest first. Raises RecallqError without any answer.

    Duplicates count once, and undone and erased events not at all. Events of the same moment keep
    the order of their rows, except within a term, where they fold as in the worker.
    """
    # Events are visited in the order of their rows, as they lie in memory. Only arrays are sorted.
    events = list(filter(None, rows))
    chunks = (events[start : start + _CHUNK] for start in range(0, len(events) + 1, _CHUNK))
    answers = np.concatenate([as_answers(chunk) for chunk in chunks])
    learner, term = _numbered(events, _user), _numbered(events, _set_and_term)
    order = _replay_order(events, answers, learner * len(events) + term, _kept(answers, learner))
    answers = answers.take(order)
    if not (answers["kind"] == ANSWER).any():
        raise RecallqError("The log holds no answers.")

    learner, _ = _renumbered(learner[order], answers["at"], order, events)
    term, firsts = _renumbered(term[order], answers["at"], order, events)
    slot = np.unique(learner * len(firsts) + term, return_inverse=True)[1]
    history = History(answers, learner, term, slot, list(map(_set_and_term, firsts)))
    position = np.full(len(rows), -1)
    position[np.fromiter(map(bool, rows), bool).nonzero()[0][order]] = np.arange(len(order))
    _point_duplicates_at_originals(rows, position)
    return Dataset(history, position)


def _numbered(events: Sequence[Event], key: Callable[[Event], Hashable]) -> Ints:
    number: dict[Hashable, int] = defaultdict(count().__next__)
    return np.fromiter(map(number.__getitem__, map(key, events)), int, len(events))


def _kept(answers: Answers, learner: Ints) -> Bools:
    """The answers, views and undos that no erasure covers."""
    at, kind = answers["at"], answers["kind"]
    until = np.full(len(answers), -np.inf)
    np.maximum.at(until, learner[kind == ERASE], at[kind == ERASE])
    kept: Bools = (at > until[learner]) & np.isin(kind, (ANSWER, VIEW, UNDO))
    return kept


def _replay_order(events: Sequence[Event], answers: Answers, slot: Ints, kept: Bools) -> Ints:
    """Positions of the events that count: by time, then by position.

    Only those that share their slot and an id or a time need `standing` to judge them. A slot's
    simultaneous events then swap turns, to come in the order that it gives.
    """
    at = answers["at"].copy()
    ids = np.fromiter(map(hash, map(_event_id, events)), np.int64, len(events))
    contested = _may_repeat(slot, ids) | _may_repeat(slot, at.view(np.int64))
    plain = np.flatnonzero(kept & ~contested & (answers["kind"] != UNDO))
    judged = _standing_among(events, np.flatnonzero(kept & contested))
    turn, slot = np.empty_like(judged), slot[judged]
    turn[np.argsort(slot, kind="stable")] = judged[np.lexsort((judged, at[judged], slot))]
    counted = np.concatenate((plain, judged))
    return counted[np.lexsort((np.concatenate((plain, turn)), at[counted]))]


def _may_repeat(slot: Ints, value: Ints) -> Bools:
    """False only for an item whose value is the only one such in its slot."""
    keys = slot * _SCATTER + value
    ordered = np.sort(keys)
    return np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])


def _standing_among(events: Sequence[Event], positions: Ints) -> Ints:
    # By identity, as duplicates are equal. Backwards, so that the first position of one wins.
    position_of = {id(events[position]): position for position in positions[::-1].tolist()}
    judged = standing(map(events.__getitem__, positions.tolist()))
    return np.array([position_of[id(event)] for event in judged], int)


def _renumbered(
    group: Ints, at: Floats, position: Ints, events: Sequence[Event]
) -> tuple[Ints, list[Event]]:
    """Groups numbered in the order in which their first events fold, and those events.

    So a fit draws the same sample however the rows were sorted.
    """
    began = np.full(int(group.max()) + 1, np.inf)
    np.minimum.at(began, group, at)
    earliest = at == began[group]
    candidates = zip(position[earliest].tolist(), group[earliest].tolist(), strict=True)
    firsts: dict[int, Event] = {}
    for place, old in sorted(candidates, key=lambda each: fold_order(events[each[0]])):
        firsts.setdefault(old, events[place])
    number = np.empty(len(began), int)
    number[list(firsts)] = np.arange(len(firsts))
    return number[group], list(firsts.values())


def _point_duplicates_at_originals(rows: Sequence[Event | None], position: Ints) -> None:
    left_out = {
        row: _identity(event)
        for row in np.flatnonzero(position < 0).tolist()
        if (event := rows[row])
    }
    if not left_out:
        return
    wanted = set(left_out.values())
    originals = {
        identity: place
        for event, place in zip(rows, position.tolist(), strict=True)
        if place >= 0 and (identity := _identity(event)) in wanted  # type: ignore[arg-type]
    }
    for row, identity in left_out.items():
        position[row] = originals.get(identity, -1)
