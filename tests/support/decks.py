"""Decks in memory, with no store."""

from recallq.study.catalog import Catalog
from recallq.study.deck import Deck, Learner
from recallq.study.merge import merge
from recallq.study.term_table import TermTable

TABLE = TermTable()


def new_catalog(definition=None):
    return Catalog(TABLE, "s", definition)


def new_deck(definition=None):
    return Deck(Learner("ana"), new_catalog(definition))


def merge_each(work, row_format):
    """`merge`, from pairs of a deck and its events."""
    events = [event for _, some in work for event in some]
    places = [place for place, (_, some) in enumerate(work) for _ in some]
    return merge([deck for deck, _ in work], events, places, row_format)
