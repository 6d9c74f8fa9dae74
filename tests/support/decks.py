"""Decks in memory, with no store."""

from recallq.deck.catalog import Catalog
from recallq.deck.explain import explain
from recallq.deck.fold import fold_events, fold_log
from recallq.deck.log import read_log
from recallq.deck.rank import Rules, rank
from recallq.events.event import OPEN
from tests.support.events import START


def new_deck(model, definition=None, data=b""):
    """An empty deck, or the one that a stored log folds to."""
    catalog = Catalog("s", definition, model)
    log, entries = read_log("ana", "s", data)
    catalog.include(log.rows)
    return fold_log(catalog, log, entries, model)


def add(deck, events, model):
    """What `fold_events` gives."""
    deck.catalog.include(event.term_id for event in events if event.kind != OPEN)
    return fold_events(deck, events, model)


def queue_of(deck, model, seconds, size=5, tolerance=0.02):
    """At so many seconds after START, like the next."""
    return rank(deck, Rules(model, size, tolerance, learn=False), 0.0, START + seconds)


def cards_of(deck, model, seconds):
    return explain(deck, model, 0.0, START + seconds)
