"""Taking a made-up learner through the pure part of the pipeline."""

from recallq.deck.catalog import Catalog
from recallq.deck.erase import erase
from recallq.deck.fold import fold_log
from recallq.deck.log import read_log
from recallq.deck.rank import Rules
from recallq.deck.update import Change, DeckInput, update
from recallq.deck.values import Learner
from recallq.events.arrival import Arrival
from recallq.events.event import ANSWER, ERASE, MICROSECONDS, Event, TermSet
from recallq.models.protocol import Model

_NOW = 1_800_000_000.0  # any time would do


def rehearse(model: Model, learn: bool = True) -> Change:
    """Compile or load all the machine code that `update` and `erase` need. It may raise."""
    rules = Rules(model, queue_size=10, tolerance=0.02, learn=learn)
    catalog = Catalog("set", TermSet("set", ("seen", "unseen")), model)
    deck = fold_log(catalog, *read_log("user", "set"), model)
    answer = Event(ANSWER, "user", "set", "seen", "id", int(_NOW * MICROSECONDS))
    change = update(Learner("user"), [DeckInput(deck, [Arrival(answer, 0)])], rules, _NOW)
    erasure = Arrival(answer._replace(kind=ERASE), 0)
    erase(change.learner, {"set": change.decks[0].log.data}, erasure, _NOW)
    return change
