"""Shortlisting a large deck, so that an answer to it costs little more than one to a small deck."""

import math
from itertools import islice

import numpy as np

from recallq.study.crossing import FOREVER
from recallq.study.deck import Deck
from recallq.study.scoring import Scorer, Scoring
from recallq.study.shortlist import LEARNING, LISTED, MASTERED, OUT_OF_PLAY, Shortlist
from recallq.study.terms import Survey, unseen_terms

LARGE_DECK = 600  # terms beyond the queue's; a smaller deck is as cheap to rank whole

# How long a shortlist is used. Parked rows meet newly learned values no later than this.
_SECONDS = 120.0
_TURNS = 100
_SPARE = 128  # rows beyond the queue's: more than those turns can use up
_DUE_SPARE = 32


def current(deck: Deck, now: float) -> Shortlist | None:
    """The deck's shortlist, if it has one that still holds."""
    shortlist = deck.shortlist
    holds = (
        shortlist is not None
        and now + 1 < shortlist.until
        and deck.turns <= shortlist.last_turn
        and deck.catalog.definition is shortlist.definition
        and deck.exam == shortlist.exam
    )
    return shortlist if holds else None


def make_shortlist(
    deck: Deck, surveyed: Survey, scorer: Scorer, queue_size: int, due_in: float
) -> Shortlist | None:
    """From the survey of one whole deck. None if too few of its rows can be parked."""
    terms, until = surveyed.terms, scorer.now + _SECONDS
    (has_unseen,) = surveyed.counts.unseen > 0
    progress = terms.rows["progress"]
    in_play, mastered = terms.asked != 0, surveyed.mastered

    # The rules need to see the terms that rest. To admit unseen terms they also need those that
    # are being learned, and as many that are going well as are not.
    parkable = np.flatnonzero(surveyed.eligible & (mastered | ~has_unseen))
    kept = queue_size + _SPARE + has_unseen * np.count_nonzero(in_play & (progress["streak"] < 0))
    if len(parkable) < 2 * kept:
        return None
    scoring = Scoring(scorer, terms)
    weakest_first = np.argpartition(scoring.keys_at(np.array([until]))[parkable], kept)
    sentinel, parked = parkable[weakest_first[kept]], parkable[weakest_first[kept + 1 :]]
    none_due_before = scorer.now
    if due_in:
        when_due = scoring.weaker_recall(np.array([scorer.now + due_in]))[parked]
        parked = parked[np.argpartition(when_due, _DUE_SPARE)[_DUE_SPARE:]]
        among = np.zeros(len(terms.deck), bool)
        among[parked] = True
        parked_due_in = scoring.due_in(among).item()
        none_due_before += parked_due_in if parked_due_in < FOREVER else math.inf

    standing = np.where(in_play | (progress["met"] == 0), LISTED, OUT_OF_PLAY).astype(np.uint8)
    standing[parked] = np.where(mastered[parked], MASTERED, LEARNING)
    listed = np.flatnonzero(standing == LISTED)
    return Shortlist(
        rows=[int(sentinel), *listed[listed != sentinel].tolist()],
        standing=bytearray(standing),
        parked=np.bincount(standing, minlength=LISTED)[:LISTED].tolist(),
        upcoming=list(islice(unseen_terms(deck, progress["met"]), _SPARE if has_unseen else 0)),
        none_due_before=none_due_before,
        until=until,
        last_turn=deck.turns + _TURNS,
        definition=deck.catalog.definition,
        exam=deck.exam,
    )
