"""Each deck's queue, and how long that queue stays true."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recallq.models.groups import Runs
from recallq.models.protocol import Bools, Floats, Ints, Model
from recallq.study import parking
from recallq.study.crossing import FOREVER
from recallq.study.deck import Deck
from recallq.study.rankings import Rankings, in_order
from recallq.study.rows import RowFormat
from recallq.study.scoring import MOST_DECKS, Scorer, Scores, Scoring
from recallq.study.shortlist import Shortlist
from recallq.study.terms import Survey, Terms, survey


class _Ranked(NamedTuple):
    rankings: Rankings
    survey: Survey
    scoring: Scoring  # of the survey's candidates
    last: Ints  # per deck, the last of them in its queue; meaningless if it has none


@dataclass(frozen=True)
class Ranker:
    row_format: RowFormat
    queue_size: int
    tolerance: float
    use_profiles: bool = True  # off, a learner's ability is left out, so that scores reproduce

    def rank(
        self,
        decks: Sequence[Deck],
        model: Model,
        now: float,
        limits: Floats | None = None,
        in_use: bool = False,
    ) -> Rankings:
        """`limits` caps each deck's `true_for`, which saves a search. `in_use` says that more
        answers are likely soon, which makes it worth shortlisting a large deck."""
        if not decks:
            return Rankings(*[np.zeros(0, int)] * len(Rankings._fields))
        caps = np.full(len(decks), FOREVER) if limits is None else limits

        def ranked(places: Ints, shortlists: list[Shortlist] | None = None) -> _Ranked:
            some = list(map(decks.__getitem__, places.tolist()))
            return self._rank(some, shortlists, model, now, caps[places])

        sizes = np.array([len(deck.slots) for deck in decks])
        is_left = sizes > parking.LARGE_DECK + self.queue_size
        parts = [(some, ranked(some).rankings) for some in _in_pieces(np.flatnonzero(~is_left))]

        large = np.flatnonzero(is_left).tolist()
        listed = {place: each for place in large if (each := parking.current(decks[place], now))}
        for some in _in_pieces(np.array(list(listed), int)):
            shortlists = [listed[place] for place in some.tolist()]
            result = ranked(some, shortlists)
            sound = np.flatnonzero(_is_sound(result, shortlists))
            parts.append((some[sound], result.rankings.only(sound)))
            is_left[some[sound]] = False

        for some in np.flatnonzero(is_left)[:, None]:
            rankings, surveyed, scoring, _ = ranked(some)
            parts.append((some, rankings))
            deck = decks[some.item()]
            deck.shortlist = None
            if in_use:
                deck.shortlist = parking.make_shortlist(
                    deck, surveyed, scoring.scorer, self.queue_size, rankings.due_in.item()
                )
        return in_order(parts)

    def _rank(
        self,
        decks: Sequence[Deck],
        shortlists: list[Shortlist] | None,
        model: Model,
        now: float,
        limits: Floats,
    ) -> _Ranked:
        if shortlists:
            limits = np.minimum(limits, [each.until - now for each in shortlists])
        surveyed = survey(decks, self.row_format, shortlists)
        scoring = Scoring(Scorer.of(decks, model, now, self.use_profiles), surveyed.candidates())
        terms = scoring.terms

        weakest_first = np.argsort(scoring.keys(scoring.scores))
        counts = np.bincount(terms.deck, minlength=len(decks))
        queues = Runs(np.minimum(counts, self.queue_size))
        lasts = counts.cumsum() - counts + queues.sizes - 1
        queued = weakest_first[-queues.items_from(-lasts)]  # counting down from each deck's last
        last = np.append(queued, -1)[queues.starts]
        rankings = Rankings(
            scoring.scorer.table.members(terms.slot[queued], scoring.direction[queued]),
            _without_ties(_rounded(scoring.scores[queued]), queues.group),
            queues.sizes,
            self._true_for(scoring, last, limits),
            _due_in(surveyed, scoring),
            *surveyed.counts,
        )
        return _Ranked(rankings, surveyed, scoring, last)

    def _true_for(self, scoring: Scoring, last: Ints, limits: Floats) -> Floats:
        """A queued term may not fall far below its score, nor any other far below the last."""
        until_exam = scoring.scorer.scored_at - scoring.scorer.now
        last_score = np.append(scoring.scores, np.float32(0))[last].astype(float)
        last_score[until_exam > 0] = 0  # scores for an exam stand until it begins
        floor = np.minimum(scoring.scores, last_score[scoring.terms.deck]) - 0.99 * self.tolerance
        limits = np.where(until_exam > 0, np.minimum(limits, until_exam), limits)
        return scoring.holds_for(floor, limits, steps=7)


def _in_pieces(places: Ints) -> list[Ints]:
    return [places[start : start + MOST_DECKS] for start in range(0, len(places), MOST_DECKS)]


def _due_in(surveyed: Survey, candidates: Scoring) -> Floats:
    """A candidate is usually due already, and then the terms that rest need no scoring."""
    is_due = candidates.is_due(_is_seen(candidates.terms))
    if is_due.all():
        return np.zeros(len(is_due))
    terms = surveyed.terms
    watched = terms.only(np.flatnonzero(_is_seen(terms) & ~is_due[terms.deck]))
    due_in = Scoring(candidates.scorer, watched).due_in(np.ones(len(watched.deck), bool))
    return np.where(is_due, 0.0, due_in)


def _is_seen(terms: Terms) -> Bools:
    seen: Bools = (terms.asked != 0) & (terms.rows["progress"]["met"] != 0)
    return seen


def _is_sound(ranked: _Ranked, shortlists: list[Shortlist]) -> Bools:
    """Per deck ranked by its shortlist, whether no parked row turns out to matter."""
    rankings, surveyed, scoring, last = ranked
    firsts = Runs(np.array([len(each.rows) for each in shortlists])).starts
    sentinels = Scoring(scoring.scorer, surveyed.terms.only(firsts))
    bounds = sentinels.keys_at(np.array([each.until for each in shortlists]))
    is_clear = np.append(scoring.keys(scoring.scores), np.uint64(0))[last] <= bounds
    none_due_before = np.array([each.none_due_before for each in shortlists])
    is_timely = (rankings.due_in == 0) | (scoring.scorer.now + rankings.due_in < none_due_before)
    sound: Bools = (rankings.sizes > 0) & is_clear & is_timely
    return sound


def _rounded(scores: Scores) -> Floats:
    """Redis prints each score twice and keeps it as text, so digits cost it time and memory."""
    exact = scores.astype(float)
    return np.where(exact > 0.001, exact.round(7), exact)


def _without_ties(score: Floats, deck: Ints) -> Floats:
    """Part equal scores by a few parts in 10**13, or Redis would order them alphabetically."""
    position = np.arange(len(score))
    starts_run = np.ones(len(score), bool)
    starts_run[1:] = (score[1:] != score[:-1]) | (deck[1:] != deck[:-1])
    tied_before = position - np.maximum.accumulate(position * starts_run)
    result: Floats = score * (1 - tied_before * 2.0**-44)
    return result
