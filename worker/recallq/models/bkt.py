"""Bayesian knowledge tracing, after Corbett and Anderson: a card is either known or not.

Mastery is the chance that it is known.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, Final, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from recallq.compiled import compiled
from recallq.events.event import MULTIPLE_CHOICE, VIEW
from recallq.models import cards
from recallq.models.cards import HOUR, Card
from recallq.models.protocol import (
    Answer,
    Asking,
    Floats,
    Formulas,
    History,
    Model,
    State,
    TermState,
    guess_rate,
)

MASTERED: Final = 0.95
MOST_MASTERY: Final = 0.999  # At 1, no run of misses could lower it.
_ALMOST_NEVER: Final = 1e-12  # It stands in for a chance of 0, so that any answer has a likelihood.

_FITTED_HALFLIVES: Final = (1e-3, 1e7)  # In hours.
_LEAST_ANSWERS_PER_TERM: Final = 30  # For a term to be fitted chances of its own.
_TERM_SAMPLE_SIZE: Final = 300_000  # In answers.
_TERM_SPREAD: Final = 0.15  # How far terms are expected to differ, as a share of each range.

# The parameters are those that all terms share. A card holds its own term's chances.
_FORGET, _HALFLIVES_PER_SECOND = range(2)


class Chances(NamedTuple):
    """The four classic parameters, which may differ from term to term."""

    known: float
    learn: float
    guess: float
    slip: float


class Curve(NamedTuple):
    reviewed_at: float
    guess: float
    span: float  # What mastery adds to the chance of a guess, before any of it fades.


@compiled
def guess_for(card: Card, question_type: int, choices: int) -> float:
    """Return the question's guess rate if it states one, and otherwise the term's."""
    own_guess: float = card["guess"]
    slip: float = card["slip"]
    blind_guess = guess_rate(question_type, choices)
    if blind_guess == 0 or (question_type == MULTIPLE_CHOICE and choices < 2):
        return own_guess
    return min(blind_guess, 1 - slip)  # Not knowing never does better than knowing.


@compiled
def retained(parameters: Floats, reviewed_at: float, at: float) -> float:
    """Return the share of mastery that has not faded since a review."""
    return cards.halved(cards.elapsed(reviewed_at, at) * parameters[_HALFLIVES_PER_SECOND])


@compiled
def log_evidence(score: float, guess: float, slip: float) -> float:
    """Return the log odds that one trial adds to mastery. A soft score is part hit, part miss."""
    guess = max(guess, _ALMOST_NEVER)
    slip = max(slip, _ALMOST_NEVER)
    of_hit = math.log((1 - slip) / guess)
    of_miss = math.log(slip / max(1 - guess, _ALMOST_NEVER))
    return score * of_hit + (1 - score) * of_miss


@compiled
def posterior(mastery: float, log_evidence: float) -> float:
    """Apply Bayes' rule. It works in log odds, so that many trials cannot overflow."""
    if mastery == 0:
        return 0.0
    log_odds = math.log(mastery / (1 - mastery)) + log_evidence
    return 1 / (1 + math.exp(-log_odds))


@compiled
def after_practice(mastery: float, learn: float, forget: float) -> float:
    return min(mastery * (1 - forget) + (1 - mastery) * learn, MOST_MASTERY)


@compiled
def step(parameters: Floats, state: TermState, answer: Answer) -> None:
    card = state["cards"][answer["direction"]]
    if answer["kind"] != VIEW:
        guess = guess_for(card, answer["question_type"], answer["choices"])
        evidence = answer["trials"] * log_evidence(answer["score"], guess, card["slip"])
        mastery = card["mastery"] * retained(parameters, card["reviewed_at"], answer["at"])
        mastery = posterior(mastery, evidence)
        card["mastery"] = after_practice(mastery, card["learn"], parameters[_FORGET])
    cards.restart_clock(card, answer["at"])


@compiled
def curve(parameters: Floats, state: TermState, question: Asking) -> Curve:
    card = state["cards"][question.direction]
    guess = guess_for(card, question.question_type, question.choices)
    span = card["mastery"] * (1 - card["slip"] - guess)
    return Curve(card["reviewed_at"], guess, span)


@compiled
def recall(parameters: Floats, curve: Curve, at: float) -> float:
    return curve.guess + curve.span * retained(parameters, curve.reviewed_at, at)


Chance = Annotated[float, Field(ge=0, le=1)]


class TermParameters(BaseModel):
    """One term's own chances. Those left out are the model's."""

    model_config = Model.model_config

    known: Chance | None = None
    learn: Chance | None = None
    guess: Chance | None = None
    slip: Chance | None = None


class Bkt(Model):
    model: Literal["bkt"] = "bkt"
    known: Chance = 0.1
    learn: Chance = 0.2
    guess: Chance = 0.25
    slip: Chance = 0.1
    forget: Chance = 0.0
    halflife_hours: float | None = Field(default=None, ge=1e-9)
    max_guess: float = Field(default=0.3, gt=0, lt=1)
    max_slip: float = Field(default=0.1, gt=0, lt=1)
    fit_forgetting: bool = True
    terms: dict[str, TermParameters] = Field(default_factory=dict)

    state_dtype = cards.card_state_dtype("mastery", "learn", "guess", "slip")
    formulas = Formulas(step, curve, recall)

    @cached_property
    def _shared(self) -> Chances:
        return Chances(self.known, self.learn, self.guess, self.slip)

    @cached_property
    def _listed(self) -> dict[str, Chances]:
        """The chances of each listed term, with the model's for those that it leaves out."""
        return {
            term_id: self._shared._replace(**own.model_dump(exclude_none=True))
            for term_id, own in self.terms.items()
        }

    @model_validator(mode="after")
    def _right_answers_must_count_for_more(self) -> Self:
        if self.max_guess + self.max_slip > 1:
            raise ValueError("max_guess + max_slip must be at most 1")
        self._check(self._shared, place="")
        for term_id, chances in self._listed.items():
            self._check(chances, place=f"terms.{term_id}: ")
        return self

    def _check(self, chances: Chances, place: str) -> None:
        if chances.guess + chances.slip >= 1:
            raise ValueError(f"{place}guess + slip must be below 1")
        if chances.learn + self.forget > 1:
            raise ValueError(f"{place}learn + forget must be at most 1")

    def parameter_values(self) -> list[float]:
        halflives_per_second = 1 / (self.halflife_hours * HOUR) if self.halflife_hours else 0.0
        return [self.forget, halflives_per_second]

    def initial(self, term_ids: Sequence[str]) -> State:
        chances = [self._listed.get(term_id, self._shared) for term_id in term_ids]
        known, learn, guess, slip = np.fromiter(chances, (float, len(self._shared))).T
        mastery = np.minimum(known, MOST_MASTERY)
        return cards.unmet_cards(
            self.state_dtype, term_ids, mastery=mastery, learn=learn, guess=guess, slip=slip
        )

    def describe(self, state: State, direction: int) -> dict[str, Any]:
        card = state[0]["cards"][direction]
        mastery = float(card["mastery"])
        return {
            "last_review": cards.last_review(card),
            "mastery": mastery,
            "mastered": mastery >= MASTERED,
        }

    def fit(self, history: History) -> Self:
        """Fit the shared chances, and then each well-answered term's, drawn towards them.

        A listed term with too few answers keeps the chances that it has.
        """
        from recallq.models.fitting import changed

        fitted = self._fit_shared(history)._fit_terms(history)
        kept = [
            chances._replace(learn=min(chances.learn, 1 - fitted.forget))
            for chances in self._listed.values()
        ]
        return changed(fitted, {"terms": _as_terms(self._listed, kept) | fitted.terms})

    def _fit_shared(self, history: History) -> Self:
        from recallq.models.fitting import Search, fit_parameters, sample

        def fields_at(values: list[float]) -> dict[str, Any]:
            chances = Chances(*values[:4])
            fields: dict[str, Any] = {**chances._asdict(), "terms": {}}
            if self.fit_forgetting:
                # The search is for a share of the room that `learn` leaves to `forget`.
                share, log_halflife = values[4:]
                fields["forget"] = share * (1 - chances.learn)
                fields["halflife_hours"] = math.exp(log_halflife)
            return fields

        lowest = Chances(0.0, 0.0, 0.0, 0.0)
        if self.fit_forgetting:
            shortest, longest = np.log(_FITTED_HALFLIVES)
            halflives = self.halflife_hours or 1e4, 1, 100
            search = Search(
                starts=[(*self._shared, self.forget, math.log(hours)) for hours in halflives],
                low=(*lowest, 0, shortest),
                high=(*self._highest(forget=0.0), 0.999, longest),
            )
        else:
            search = Search([self._shared], lowest, self._highest(self.forget))
        return fit_parameters(self, fields_at, sample(history), search)

    def _fit_terms(self, history: History) -> Self:
        from recallq.models.fitting import Search, fit_parameters, sample

        history = sample(history, _TERM_SAMPLE_SIZE)
        # State starts from a term's id alone, so sets that share an id share its chances.
        term_ids = np.array([term_id for _, term_id in history.terms], object)
        distinct_ids, id_of_term = np.unique(term_ids, return_inverse=True)
        id_of_answer = id_of_term[history.term]
        has_enough = np.bincount(id_of_answer) >= _LEAST_ANSWERS_PER_TERM
        keep = has_enough[id_of_answer]
        fitted_ids, group = np.unique(id_of_answer[keep], return_inverse=True)
        if not len(fitted_ids):
            return self

        def fields_at(values: list[float]) -> dict[str, Any]:
            by_term = np.reshape(values, (len(fitted_ids), -1)).tolist()
            return {"terms": _as_terms(distinct_ids[fitted_ids], by_term)}

        start = np.tile(self._shared, len(fitted_ids))
        high = np.tile(self._highest(self.forget), len(fitted_ids))
        search = Search([start], np.zeros(len(start)), high, _TERM_SPREAD)
        return fit_parameters(self, fields_at, history.subset(keep), search, group)

    def _highest(self, forget: float) -> Chances:
        """Return the most that a fit may give each chance, which is just below its limit."""
        limits = Chances(1.0, max(1 - forget, _ALMOST_NEVER), self.max_guess, self.max_slip)
        return Chances(*(0.999 * limit for limit in limits))


def _as_terms(
    term_ids: Iterable[str], chances: Iterable[Sequence[float]]
) -> dict[str, TermParameters]:
    return {
        term_id: TermParameters(**Chances(*values)._asdict())
        for term_id, values in zip(term_ids, chances, strict=True)
    }
