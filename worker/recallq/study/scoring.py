"""The recall of many decks' terms, at any moment, each by its weaker direction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recallq.events.event import MICROSECONDS
from recallq.models.protocol import Bools, Floats, LearningModel, Model, Questions
from recallq.study.crossing import FOREVER, first_crossing
from recallq.study.deck import Deck
from recallq.study.rows import take
from recallq.study.term_table import TermTable
from recallq.study.terms import Terms

DUE_BELOW = 0.8  # the recall at which a deck falls due
# In one scoring. More fall out of the processor's cache, and a sort key has 12 bits for the deck.
MOST_DECKS = 700

Scores = NDArray[np.float32]
SortKeys = NDArray[np.uint64]


@dataclass(frozen=True)
class Scorer:
    """What scoring needs to know of some decks."""

    model: Model
    table: TermTable
    now: float
    scored_at: Floats  # per deck
    ability: Floats  # per deck

    @classmethod
    def of(cls, decks: Sequence[Deck], model: Model, now: float, use_profiles: bool) -> "Scorer":
        ability = abilities(decks, model, use_profiles)
        return cls(model, decks[0].catalog.table, now, scoring_times(decks, now), ability)


class Scoring:
    """Card `i` belongs to term `i`. The reverse cards of two-direction terms follow."""

    def __init__(self, scorer: Scorer, terms: Terms) -> None:
        self.scorer, self.terms = scorer, terms
        self._model = model = scorer.model
        self._both = np.flatnonzero(terms.asked == 3)
        self._deck = self._per_card(terms.deck)
        rows, direction = terms.rows, self._per_card(terms.asked == 2).view(np.uint8)
        if len(self._both):
            rows = take(rows, self._per_card(np.arange(len(rows))))
            direction[len(terms.deck) :] = 1
        difficulty = self._per_card(scorer.table.difficulty.take(terms.slot))
        ability = scorer.ability.take(self._deck)
        questions = Questions(direction, ability=ability, difficulty=difficulty)
        self._curves = model.curves(rows["state"], questions)

        self._present = recall = model.recall(self._curves, np.full(len(rows), scorer.now))
        if (scorer.scored_at > scorer.now).any():
            recall = model.recall(self._curves, scorer.scored_at[self._deck])
        self.scores = _as_scores(self._weaker(recall))
        self.direction = direction[: len(terms.deck)].copy()
        self.direction[self._both] = recall[len(terms.deck) :] < recall[self._both]

    def weaker_recall(self, at: Floats) -> Floats:
        """Per term, at a time given per deck."""
        return self._weaker(self._model.recall(self._curves, at[self._deck]))

    def keys(self, scores: Scores) -> SortKeys:
        """Per term, a number that sorts by deck and then weakest first.

        Among equals, terms never asked come first, and then those asked longest ago.
        """
        turn = self.terms.rows["turn"].copy()
        never_asked = np.flatnonzero(turn == 0)
        tiebreak = turn & 2**21 - 1 | 2**21
        tiebreak[never_asked] = self.scorer.table.order[self.terms.slot[never_asked]] & 2**21 - 1
        # A float from 0 to 1 sorts as its bits do, and they fit in 30.
        keys = self.terms.deck.astype(np.uint64)
        keys <<= 30
        keys |= scores.view(np.uint32)
        keys <<= 22
        keys |= tiebreak
        return keys

    def keys_at(self, at: Floats) -> SortKeys:
        """The keys at a later time given per deck: none will be lower before then."""
        return self.keys(_as_scores(self.weaker_recall(np.maximum(at, self.scorer.scored_at))))

    def is_due(self, among: Bools) -> Bools:
        """Per deck, whether one of these terms is below DUE_BELOW now."""
        is_due = np.zeros(len(self.scorer.ability), bool)
        is_due[self._deck.compress(self._per_card(among) & (self._present < DUE_BELOW))] = True
        return is_due

    def due_in(self, among: Bools) -> Floats:
        """Per deck, seconds until one of these terms is below DUE_BELOW; FOREVER if none is."""
        is_due = self.is_due(among)
        floor = np.where(among & ~is_due[self.terms.deck], DUE_BELOW, 0.0)
        return self.holds_for(floor, np.where(is_due, 0.0, FOREVER), steps=13)

    def holds_for(self, floor: Floats, limit: Floats, steps: int) -> Floats:
        """Per deck, seconds up to `limit` for which every term stays at or above its floor."""
        floor = self._per_card(floor)
        curves, deck, watched = self._curves, self._deck, np.flatnonzero(floor > 0)
        if not len(watched):
            return limit
        if len(watched) < 0.75 * len(floor):  # otherwise the copy costs more than it saves
            curves, floor, deck = curves.take(watched, axis=1), floor[watched], deck[watched]
        return first_crossing(self._model, curves, floor, deck, self.scorer.now, limit, steps)

    def _per_card(self, per_term: np.ndarray) -> np.ndarray:
        return np.concatenate([per_term, per_term[self._both]]) if len(self._both) else per_term

    def _weaker(self, recall: Floats) -> Floats:
        if not len(self._both):
            return recall
        weaker = recall[: len(self.terms.deck)].copy()
        weaker[self._both] = np.minimum(weaker[self._both], recall[len(weaker) :])
        return weaker


def _as_scores(recall: Floats) -> Scores:
    # fmin also stops a NaN, which would fail in Redis half way through a deck's write.
    scores: Scores = np.fmin(recall, 1.0).astype(np.float32)
    return scores


def scoring_times(decks: Sequence[Deck], now: float) -> Floats:
    """The moment for which each deck is scored: its exam while that lies ahead, or else now."""
    exams: Floats = np.array([deck.exam[1] for deck in decks]) / MICROSECONDS
    return np.maximum(exams, now, out=exams)


def abilities(decks: Sequence[Deck], model: Model, use_profiles: bool) -> Floats:
    if not isinstance(model, LearningModel):
        return np.zeros(len(decks))
    stored = [deck.learner.profile if use_profiles else b"" for deck in decks]
    return model.ability(profiles(stored, model))


def profiles(stored: Sequence[bytes], model: LearningModel) -> Floats:
    """Learners' profiles as rows. One that is missing, or another model's, starts at zero."""
    blank = bytes(size := 8 * model.profile_width)
    data = bytearray().join([each if len(each) == size else blank for each in stored])
    return np.frombuffer(data, "<f8").reshape(len(stored), model.profile_width)
