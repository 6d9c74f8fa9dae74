"""What changes in a deck when events do not simply follow its last one.

Only the terms that they name are folded again, and only the answers from then on are renumbered,
so an answer that is a little late costs little even in a large deck.
"""

from collections.abc import Sequence
from typing import NamedTuple

from recallq.events.event import ANSWER, UNDO, Event
from recallq.study.answer_log import standing
from recallq.study.deck import Deck
from recallq.study.identity import Identities
from recallq.study.records import Record, to_event


class Refold(NamedTuple):
    restarts: set[str]  # terms to fold again from nothing
    steps: list[tuple[Event, bool]]  # the events to fold in order, and whether each is a new answer
    turn_of: dict[str, int]  # for their terms, and for all whose turn may have moved
    turns: int
    duplicates: list[Event]
    new: list[Event]  # those of `others` with an identity that their term has not had


def refold(
    deck: Deck, logged: Sequence[Event], others: Sequence[tuple[Event, Record]], whole: bool
) -> Refold:
    """Log those of `others` that the deck lacks, and say how to bring it up to date.

    `logged` are in the log, but neither folded nor counted in `deck.turns`. With `whole`, every
    term is folded again.
    """
    records = deck.log.records()
    earlier = records[: len(records) - len(logged)]
    added, duplicates = _log_missing(deck, others, records)
    fresh = {*logged, *added}
    terms = set(deck.row_of) if whole else {event.term_id for event in fresh}
    if not terms:
        return Refold(terms, [], {}, deck.turns, duplicates, [])

    rows = {deck.row_of[term] for term in terms}
    old = _events(deck, earlier, rows)
    unknown = _unknown(old, fresh)
    counted = standing([*old, *fresh])
    counted_before = standing(old)
    restarts = terms if whole else _disturbed(counted_before, counted)
    # An old event can start to count too, when an undo that covered it finds its own target.
    moved = set(counted).symmetric_difference(counted_before)
    steps = [
        (event, event.kind == ANSWER and event in unknown)
        for event in counted
        if event.term_id in restarts or event in moved
    ]
    new = [event for event in added if event.kind != UNDO and event in unknown]
    duplicates += [event for event in added if event.kind != UNDO and event not in unknown]

    # The order is unchanged before the first answer to come or go. Each term that was named needs
    # the turn of its last answer, too.
    last_times = {event.term_id: event.at for event in counted if event.kind == ANSWER}
    since = min([*last_times.values(), *(event.at for event in moved)], default=deck.latest_at + 1)
    other_rows = {row for row, at, _ in earlier if at >= since} - rows
    unmoved = standing(_events(deck, earlier, other_rows))
    turns = deck.turns - len(_answers_since([*unmoved, *counted_before], since))
    turn_of = dict.fromkeys(terms, 0)
    for *_, term in sorted(_answers_since([*unmoved, *counted], since)):
        turns = turn_of[term] = turns + 1
    return Refold(restarts, steps, turn_of, turns, duplicates, new)


def _unknown(old: list[Event], fresh: set[Event]) -> set[Event]:
    """Those of the fresh events whose identity no old event has, and of which none is a copy."""
    fresh_ids = {event.event_id for event in fresh}
    rivals = {event for event in old if event.event_id in fresh_ids}
    if not rivals:
        return fresh
    identities = Identities([*rivals, *fresh])
    known = set(map(identities.of, rivals))
    return {
        event
        for event in fresh
        if identities.of(event) not in known and event._replace(source="") not in rivals
    }


def _disturbed(before: list[Event], after: list[Event]) -> set[str]:
    """The terms whose events have changed other than by growing at the end."""
    now: dict[str, list[Event]] = {}
    for event in reversed(after):
        now.setdefault(event.term_id, []).append(event)
    return {
        event.term_id
        for event in before
        if not now.get(event.term_id) or now[event.term_id].pop() is not event
    }


def _log_missing(
    deck: Deck, events: Sequence[tuple[Event, Record]], records: list[Record]
) -> tuple[list[Event], list[Event]]:
    """Returns those added and those already there.

    An event that loses its id to another is logged too, as the winner may yet be erased.
    """
    rows = {record.row for _, record in events}
    held = {record for record in records if record.row in rows}
    added, repeats = [], []
    for event, record in events:
        if record in held:
            repeats.append(event)
        else:
            held.add(record)
            deck.log.add(record)
            added.append(event)
            if event.kind != UNDO:
                deck.latest_at = max(deck.latest_at, event.at)
    return added, repeats


def _events(deck: Deck, records: list[Record], rows: set[int]) -> list[Event]:
    where = deck.learner.user_id, deck.catalog.set_id, list(deck.terms())
    return [to_event(*where, record) for record in records if record.row in rows]


def _answers_since(events: list[Event], since: int) -> list[tuple[int, str, str]]:
    return [
        (event.at, event.event_id, event.term_id)
        for event in events
        if event.at >= since and event.kind == ANSWER
    ]
