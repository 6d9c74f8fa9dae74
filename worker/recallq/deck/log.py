"""A deck's log: each distinct event once, in the order of arrival.

The log is a set. Adding to it commutes and repeats harmlessly, so whatever is worked out from it
depends only on which events exist.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Final

import msgspec
import numpy as np

from recallq.compiled import compiled
from recallq.deck.entries import (
    Entries,
    Hashes,
    decode_events,
    encode_event,
    encode_term,
    read_entries,
    read_terms,
)
from recallq.deck.identity import Identity, fold_order, plain_id, standing
from recallq.events import reasons
from recallq.events.event import MAX_TERMS_PER_DECK, OPEN, UNDO, VIEW, BadEventError, Event
from recallq.models.protocol import Answers, Bools, Ints

MAX_EVENTS_PER_DECK: Final = 1_000_000
MAX_LOG_MB: Final = 128  # Only very long ids reach it. Redis refuses a string of 512 MB.
_HASH_BYTES: Final = 4

RefusedEvent = tuple[Event, BadEventError]


class PartialLogError(Exception):
    """The work needs entries that the log has let go of. Read it again, whole."""


class Log(msgspec.Struct, frozen=True, gc=False):
    """The entries as bytes, and what is needed to add one without reading them."""

    user_id: str
    set_id: str
    held: bytes  # the last of its entries: all of them, unless it has let some go
    rows: dict[str, int]  # by term id, in the order of the rows, which carries no meaning
    id_hashes: bytes  # a uint32 for each event
    latest_at: int  # of an answer or a view, in epoch microseconds
    size: int  # the bytes of all of its entries

    @property
    def data(self) -> bytes:
        """All of its entries."""
        if len(self.held) < self.size:
            raise PartialLogError
        return self.held

    @property
    def event_count(self) -> int:
        return len(self.id_hashes) // _HASH_BYTES

    def data_after(self, start: int) -> bytes:
        let_go = self.size - len(self.held)
        return self.held[start - let_go :] if start >= let_go else self.data[start:]

    def events(self, entries: Entries | None = None) -> list[Event]:
        """Those of some of its entries, or else all."""
        chosen = entries or read_entries(self.data)
        return decode_events(chosen, self.user_id, self.set_id, list(self.rows))


class Extension(msgspec.Struct, frozen=True, gc=False):
    """A log with more events, and what became of those that were offered."""

    log: Log
    added: Entries | None  # if they are answers and views that fold after all the others
    duplicates: int = 0
    late: int = 0
    refused: Sequence[RefusedEvent] = ()
    resent: Sequence[int] = ()  # the positions of new entries with ids that the log already had


def read_log(user_id: str, set_id: str, data: bytes = b"") -> tuple[Log, Entries]:
    entries = read_entries(data)
    rows = {term_id: row for row, term_id in enumerate(read_terms(data))}
    times = entries.table["microseconds"][entries.table["kind"] <= VIEW]
    latest_at = int(times.max(initial=0))
    id_hashes = entries.id_hashes.tobytes()
    return Log(user_id, set_id, data, rows, id_hashes, latest_at, len(data)), entries


def write_log(user_id: str, set_id: str, events: Sequence[Event]) -> bytes:
    """The bytes of a log that holds these distinct events, however many they are."""
    empty, _ = read_log(user_id, set_id)
    ordered = sorted(events, key=fold_order)
    _, data = _encode(empty, ordered, _order_test(empty, ordered, held=set()))
    return data


def extend(log: Log, events: Sequence[Event]) -> Extension:
    """Add those of one or more events that the log lacks. They must be sorted by `fold_order`."""
    rows, data = _encode(log, events)
    added = read_entries(data)
    if (
        events[0].at > log.latest_at
        and _are_new_steps(added.table, added.id_hashes, log.id_hashes)
        and _has_room(log, len(events), len(rows))
    ):
        return Extension(_longer(log, rows, added, events[-1].at), added)
    return _extend_with_care(log, events, added.id_hashes)


def counted_in_order(log: Log, entries: Entries) -> Ints:
    """The positions, among all of the log's entries, of what `standing` would give.

    Only entries that share an id or a time need to be decoded and compared.
    """
    counts = entries.table["kind"] <= VIEW
    out_of_order = entries.table["out_of_order"]
    if not out_of_order.any():
        return np.flatnonzero(counts)

    contested = np.flatnonzero(_is_repeated(entries.id_hashes))
    rivals = log.events(entries.at(contested))
    winners = set(standing(rivals))
    counts[contested] = [event in winners for event in rivals]

    times = entries.table["microseconds"]
    order = np.flatnonzero(counts)
    order = order[np.argsort(times[order], kind="stable")]
    tied = _is_repeated(times[order]) & np.isin(times[order], times[out_of_order])
    tied_events = log.events(entries.at(order[tied]))
    ranked = sorted(zip(map(fold_order, tied_events), order[tied].tolist(), strict=True))
    order[tied] = [position for _, position in ranked]
    return order


def _extend_with_care(log: Log, events: Sequence[Event], id_hashes: Hashes) -> Extension:
    """For events among which some are late, repeated, undos or opens, or pass a limit."""
    alike = np.flatnonzero(np.isin(np.frombuffer(log.id_hashes, np.uint32), id_hashes))
    held = set(log.events(read_entries(log.data).at(alike))) if len(alike) else set()
    unheld = [event for event in dict.fromkeys(events) if event not in held]
    fresh, refused = _within_limits(log, unheld)

    rows, data = _encode(log, fresh, _order_test(log, fresh, held))
    added = read_entries(data)
    steps = [event for event in fresh if event.kind <= VIEW]
    latest_at = max([log.latest_at, *(event.at for event in steps)])

    held_ids = {(plain_id(event), event.source) for event in held}
    resent = {event for event in steps if _is_resent(event, held_ids)}
    return Extension(
        _longer(log, rows, added, latest_at),
        added=None if fresh else added,
        duplicates=len(events) - len(unheld) + len(resent),
        late=sum(event.at < log.latest_at for event in steps if event not in resent),
        refused=refused,
        resent=[at for at, event in enumerate(fresh, log.event_count) if event in resent],
    )


def _is_resent(event: Event, held_ids: set[Identity]) -> bool:
    """Whether the log has had its id. It is logged too, since the other may yet be erased."""
    return (plain_id(event), event.source) in held_ids or (plain_id(event), "") in held_ids


def _order_test(log: Log, fresh: Sequence[Event], held: set[Event]) -> Callable[[Event], bool]:
    """A test of whether one of `fresh` is out of order. `held` are the log's with their ids."""
    uses = Counter(map(plain_id, (*held, *fresh)))

    def is_out_of_order(event: Event) -> bool:
        if event.kind == OPEN:
            return False
        return event.kind == UNDO or event.at <= log.latest_at or uses[plain_id(event)] > 1

    return is_out_of_order


def _within_limits(log: Log, events: Sequence[Event]) -> tuple[list[Event], list[RefusedEvent]]:
    accepted: list[Event] = []
    refused: list[RefusedEvent] = []
    new_terms: set[str] = set()
    for event in events:
        is_new_term = event.kind != OPEN and event.term_id not in log.rows
        if log.event_count + len(accepted) >= MAX_EVENTS_PER_DECK:
            refused.append((event, _too_many("event_id", MAX_EVENTS_PER_DECK, "events")))
        elif log.size >= MAX_LOG_MB * 2**20:
            refused.append((event, _too_many("event_id", MAX_LOG_MB, "MB of events")))
        elif not is_new_term or event.term_id in new_terms:
            accepted.append(event)
        elif len(log.rows) + len(new_terms) >= MAX_TERMS_PER_DECK:
            refused.append((event, _too_many("term_id", MAX_TERMS_PER_DECK, "terms")))
        else:
            new_terms.add(event.term_id)
            accepted.append(event)
    return accepted, refused


def _too_many(field: str, limit: int, what: str) -> BadEventError:
    problem = f"the deck already has the limit of {limit:,} {what}"
    return reasons.FieldError(reasons.TOO_LARGE, field, problem)


def _has_room(log: Log, more_events: int, terms: int) -> bool:
    return (
        log.event_count + more_events <= MAX_EVENTS_PER_DECK
        and terms <= MAX_TERMS_PER_DECK
        and log.size < MAX_LOG_MB * 2**20
    )


def _encode(
    log: Log, events: Sequence[Event], is_out_of_order: Callable[[Event], bool] | None = None
) -> tuple[dict[str, int], bytes]:
    """The rows once the events' terms have one each, and the entries to append."""
    rows = log.rows
    parts = []
    for event in events:
        if event.kind != OPEN and event.term_id not in rows:
            if rows is log.rows:
                rows = dict(rows)
            rows[event.term_id] = len(rows)
            parts.append(encode_term(event.term_id))
        out_of_order = is_out_of_order is not None and is_out_of_order(event)
        parts.append(encode_event(event, rows.get(event.term_id, 0), out_of_order))
    return rows, b"".join(parts)


def _longer(log: Log, rows: dict[str, int], added: Entries, latest_at: int) -> Log:
    held = log.held + added.data
    id_hashes = log.id_hashes + added.id_hashes.tobytes()
    size = log.size + len(added.data)
    return Log(log.user_id, log.set_id, held, rows, id_hashes, latest_at, size)


def _is_repeated(values: Ints) -> Bools:
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    repeated: Bools = sizes[group] > 1
    return repeated


@compiled
def _are_new_steps(table: Answers, added: Hashes, held: bytes) -> bool:
    """Whether entries are all answers or views, and surely have ids that no other event has."""
    for entry in table:
        if entry["kind"] > VIEW:
            return False
    ordered = np.sort(added) if len(added) > 1 else added
    for place in range(1, len(ordered)):
        if ordered[place] == ordered[place - 1]:
            return False
    lowest, highest = ordered[0], ordered[-1]
    for id_hash in np.frombuffer(held, np.uint32):
        if lowest <= id_hash <= highest and ordered[np.searchsorted(ordered, id_hash)] == id_hash:
            return False
    return True
