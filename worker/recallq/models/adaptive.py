"""The default model, which goes on learning from the stream.

It is Quizlet's regression with question types, term difficulty, learner ability, and time from
seconds to years.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Final, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PrivateAttr

from recallq.compiled import compiled
from recallq.events.event import FLASHCARD, MULTIPLE_CHOICE, TRUE_FALSE
from recallq.models.protocol import (
    EVIDENCE,
    EXAMPLE,
    PREDICTED,
    SCORE,
    Answer,
    Answers,
    Asking,
    Floats,
    Formulas,
    History,
    Ints,
    LearningModel,
    State,
    TermState,
    check_position,
    guess_rate,
    question_of,
)
from recallq.models.regression import online, running, solver, term_state
from recallq.models.regression.base import (
    DIRECTION_WEIGHTS,
    Example,
    Regression,
    Weight,
    columns_of,
    logistic,
    prior_of,
    weighted,
    write_features,
    write_outcome,
)
from recallq.models.regression.solver import EXAMPLE_COUNT, OUTCOME_COLUMNS
from recallq.models.regression.term_state import (
    OCTAVES_PER_UNIT,
    TALLY_UNIT,
    TRAIT_UNIT,
    direction_features,
)
from recallq.models.replay import answer_positions, states_before

# The forgetting curve is straight pieces in log time. This is where each ends, in octaves.
PIECES: Final = {"4m": 3, "1h": 7, "17h": 11, "6d": 14, "45d": 17, "1y": 20, "64y": 26}

# Stored weights are in this order. Each feature of time only rises or only falls, so the bounds
# keep recall from rising while a learner waits.
WEIGHTS: Final = {
    "bias": Weight(precision=0.25),
    "answered": Weight(1.5, precision=1),
    "only_viewed": Weight(low=0),
    # Answer history
    "last_answer": Weight(0.2, low=0.02),
    "second_last_answer": Weight(0.05, low=0),
    "third_last_answer": Weight(0.05, low=0),
    "first_answer": Weight(0.1, low=0),
    "answer_trend": Weight(0.1, low=0),
    "ease_trend": Weight(0.1, low=0),
    "never_missed": Weight(0.1, low=0),
    "hits": Weight(0.1, low=0),
    "misses": Weight(-0.2, high=0),
    "unaided_hits": Weight(0.2, low=0.02),
    "recent_hits": Weight(0.1, low=0),
    "recent_misses": Weight(-0.1, high=0),
    # Spacing
    "sittings": Weight(0.1),
    "answers_this_sitting": Weight(0.1),
    "previous_gap": Weight(),
    "proven_gap": Weight(0.1, low=0),
    "beyond_proven_gap": Weight(-0.2, high=0),
    # Time. The upper bounds keep recall falling where a log has no long gaps to show it.
    "forgetting_by_4m": Weight(-0.3, high=-0.02),
    "forgetting_by_1h": Weight(-0.3, high=-0.02),
    "forgetting_by_17h": Weight(-0.3, high=-0.02),
    "forgetting_by_6d": Weight(-0.3, high=-0.05),
    "forgetting_by_45d": Weight(-0.4, high=-0.1),
    "forgetting_by_1y": Weight(-0.5, high=-0.25),
    "forgetting_by_64y": Weight(-2.0, high=-1.0),
    **{f"last_hit_fading_by_{end}": Weight(0.05, low=0) for end in PIECES},
    # The question
    **DIRECTION_WEIGHTS,
    "guess_chance": Weight(2.0, low=0, portable=False),
    "multiple_choice": Weight(0.2, precision=4, portable=False),
    "true_false": Weight(0.2, precision=4, portable=False),
    "flashcard": Weight(precision=4, portable=False),
    # The term and the learner
    "difficulty": Weight(-0.9, high=-0.1),
    "difficulty_if_unanswered": Weight(-0.1, high=0),
    "learner_rating": Weight(1.0, low=0),
    "learner_recent_form": Weight(0.3, low=0, precision=2),
    "learner_longer_form": Weight(0.5, low=0, precision=2),
}


class QuestionFeatures(NamedTuple):
    guess_chance: float
    multiple_choice: float
    true_false: float
    flashcard: float


class DifficultyFeatures(NamedTuple):
    difficulty: float
    difficulty_if_unanswered: float


class Curve(NamedTuple):
    level: float  # The log odds of a right answer, without the features of time.
    seen_at: float
    after_hit: float  # 1 if the last answer was right, and otherwise 0.
    proven_octaves: float


# Where each feature is in an example, and its weight in the parameters.
_BIAS: Final = list(WEIGHTS).index("bias")
_BEYOND_PROVEN_GAP: Final = list(WEIGHTS).index("beyond_proven_gap")
_TRAITS: Final = columns_of(WEIGHTS, term_state.TRAITS)
_DIRECTION: Final = columns_of(WEIGHTS, term_state.DirectionFeatures._fields)
_QUESTION: Final = columns_of(WEIGHTS, QuestionFeatures._fields)
_DIFFICULTY: Final = columns_of(WEIGHTS, DifficultyFeatures._fields)
_FORM: Final = columns_of(WEIGHTS, running.FormFeatures._fields)
_FORGETTING: Final = columns_of(WEIGHTS, (f"forgetting_by_{end}" for end in PIECES))
_FADING: Final = columns_of(WEIGHTS, (f"last_hit_fading_by_{end}" for end in PIECES))
# After the weights, the parameters hold the number of answers that those have learned from.
_ALL_TAUGHT: Final = len(WEIGHTS)

_KNOTS: Final = np.array([0, *PIECES.values()], np.float64)
_PRIOR: Final = prior_of(WEIGHTS)
_LESSON_WIDTH: Final = EXAMPLE.start + len(WEIGHTS) + OUTCOME_COLUMNS
_FIT_CHUNK: Final = 1024  # So many lessons fit in the processor's cache.
_SAY_ENDS_AFTER: Final = 50  # Answers by one learner to one term.


@compiled
def question_features(question: Asking) -> QuestionFeatures:
    return QuestionFeatures(
        guess_chance=guess_rate(question.question_type, question.choices),
        multiple_choice=1.0 if question.question_type == MULTIPLE_CHOICE else 0.0,
        true_false=1.0 if question.question_type == TRUE_FALSE else 0.0,
        flashcard=1.0 if question.question_type == FLASHCARD else 0.0,
    )


@compiled
def difficulty_features(state: TermState, difficulty: float) -> DifficultyFeatures:
    is_answered = state["traits"][term_state.ANSWERED] > 0
    return DifficultyFeatures(difficulty, 0.0 if is_answered else difficulty)


@compiled
def share_passed(piece: int, octaves: float) -> float:
    """Return how much of one piece of the forgetting curve has passed, from 0 to 1."""
    start: float = _KNOTS[piece]
    end: float = _KNOTS[piece + 1]
    return min(max((octaves - start) / (end - start), 0.0), 1.0)


@compiled
def beyond_proven_gap(curve: Curve, octaves: float) -> float:
    return max(octaves - curve.proven_octaves, 0.0) / OCTAVES_PER_UNIT


@compiled
def curve(weights: Floats, state: TermState, question: Asking) -> Curve:
    traits = state["traits"]
    level = weights[_BIAS] + question.ability
    level += weighted(weights, _TRAITS, traits) / TRAIT_UNIT
    level += weighted(weights, _DIRECTION, direction_features(state, question.direction))
    level += weighted(weights, _QUESTION, question_features(question))
    level += weighted(weights, _DIFFICULTY, difficulty_features(state, question.difficulty))
    return Curve(
        level=level,
        seen_at=state["seen_at"],
        after_hit=1.0 if traits[term_state.LAST_ANSWER] > 0 else 0.0,
        proven_octaves=traits[term_state.PROVEN_GAP] / TRAIT_UNIT * OCTAVES_PER_UNIT,
    )


@compiled
def log_odds(weights: Floats, curve: Curve, at: float) -> float:
    octaves = term_state.octaves(at - curve.seen_at)
    total: float = curve.level + weights[_BEYOND_PROVEN_GAP] * beyond_proven_gap(curve, octaves)
    for piece in range(len(_FORGETTING)):
        passed = share_passed(piece, octaves)
        forgetting = weights[_FORGETTING[piece]] * passed
        last_hit = weights[_FADING[piece]] * curve.after_hit * (1 - passed)
        total += forgetting + last_hit
    return total


@compiled
def recall(weights: Floats, curve: Curve, at: float) -> float:
    return logistic(log_odds(weights, curve, at))


@compiled
def ability(weights: Floats, profile: Floats) -> float:
    return weighted(weights, _FORM, running.form_features(profile))


@compiled
def write_example(example: Example, before: TermState, answer: Answer, curve: Curve) -> None:
    """Write an answer's outcome, and every feature but those of form and difficulty."""
    question = question_of(answer, 0.0, 0.0)
    example[_BIAS] = 1.0
    for trait in range(len(_TRAITS)):
        example[_TRAITS[trait]] = before["traits"][trait] / TRAIT_UNIT
    write_features(example, _DIRECTION, direction_features(before, question.direction))
    write_features(example, _QUESTION, question_features(question))

    octaves = term_state.octaves(answer["at"] - curve.seen_at)
    example[_BEYOND_PROVEN_GAP] = beyond_proven_gap(curve, octaves)
    for piece in range(len(_FORGETTING)):
        passed = share_passed(piece, octaves)
        example[_FORGETTING[piece]] = passed
        example[_FADING[piece]] = curve.after_hit * (1 - passed)

    write_outcome(example, before, answer["score"])


@compiled
def says(before: TermState, at: float) -> tuple[float, float]:
    """Return how much an answer counts towards the weights and towards its term, from 0 to 1.

    A learner's say runs out as they repeat a term, in all and within a sitting. On the term it runs
    out sooner, and after a run of like answers. The answer's own score would bias it, so is unused.
    """
    tallies = before["tallies"]
    answers = tallies[term_state.HITS] / TALLY_UNIT + tallies[term_state.MISSES] / TALLY_UNIT
    left_in_all = max(1 - answers / _SAY_ENDS_AFTER, 0.0)

    left_in_sitting = 1.0
    if at - before["seen_at"] < term_state.SITTING_BREAK:
        repeats = tallies[term_state.ANSWERS_THIS_SITTING] / TALLY_UNIT
        left_in_sitting -= repeats / term_state.MAX_IN_SITTING

    trend = before["traits"][term_state.ANSWER_TREND] / TRAIT_UNIT
    on_weights = left_in_all if left_in_sitting > 0 else 0.0
    on_term = left_in_all * left_in_sitting**2 * (1 - trend**2)
    return on_weights, on_term


@compiled
def observe_answer(
    parameters: Floats,
    before: TermState,
    answer: Answer,
    profile: Floats,
    evidence: Floats,
    lesson: Floats,
) -> None:
    """Fill in one answer's lesson, and update its learner's profile and its term's evidence."""
    at = answer["at"]
    score = answer["score"]
    average_curve = curve(parameters, before, question_of(answer, 0.0, 0.0))
    average_log_odds = log_odds(parameters, average_curve, at)
    difficulty = difficulty_features(before, running.difficulty(evidence))
    shift = ability(parameters, profile) + weighted(parameters, _DIFFICULTY, difficulty)
    lesson[PREDICTED] = logistic(average_log_odds + shift)
    lesson[SCORE] = score

    example = lesson[EXAMPLE]
    write_example(example, before, answer, average_curve)
    write_features(example, _FORM, running.form_features(profile))
    write_features(example, _DIFFICULTY, difficulty)
    on_weights, on_term = says(before, at)
    teaching_share = running.spend_budget(profile, at, parameters[_ALL_TAUGHT])
    example[EXAMPLE_COUNT] *= on_weights * teaching_share

    # Ratings and difficulties are in log odds, so they are measured without their weights.
    advantage = profile[running.RATING] - running.mean_estimate(evidence)
    expected = logistic(average_log_odds + advantage)
    running.update_form(profile, score, expected)
    added = running.evidence_from(evidence, score, expected, on_term)
    for i in range(len(added)):
        evidence[i] += added[i]
        lesson[EVIDENCE][i] = added[i]


@compiled
def _observe(
    parameters: Floats,
    before: State,
    answers: Answers,
    chosen: Ints,
    profiles: Floats,
    learners: Ints,
    evidence: Floats,
    terms: Ints,
) -> Floats:
    for i in chosen:
        check_position(i, min(len(before), len(answers), len(learners), len(terms)))
        check_position(learners[i], len(profiles))
        check_position(terms[i], len(evidence))

    lessons = np.empty((len(chosen), _LESSON_WIDTH))
    for place, i in enumerate(chosen):
        profile = profiles[learners[i]]
        sums = evidence[terms[i]]
        observe_answer(parameters, before[i], answers[i], profile, sums, lessons[place])
    return lessons


@compiled
def _write_examples(
    parameters: Floats, before: State, answers: Answers, chosen: Ints, examples: solver.Examples
) -> None:
    for place, i in enumerate(chosen):
        average_curve = curve(parameters, before[i], question_of(answers[i], 0.0, 0.0))
        write_example(examples[place], before[i], answers[i], average_curve)


@compiled
def _difficulties(evidence: Floats) -> Floats:
    difficulties = np.empty(len(evidence))
    for term in range(len(evidence)):
        difficulties[term] = running.difficulty(evidence[term])
    return difficulties


# The sums are bounded, so that adding to them cannot overflow.
Evidence = tuple[
    Annotated[float, Field(ge=-1e200, le=1e200)], Annotated[float, Field(ge=0, le=1e200)]
]


class Adaptive(Regression, LearningModel):
    """`terms` holds evidence of difficulty, by set id and then term id."""

    model: Literal["adaptive"] = "adaptive"
    terms: dict[str, dict[str, Evidence]] = Field(default={}, repr=False)

    assumptions = WEIGHTS
    formulas = Formulas(term_state.step, curve, recall)
    profile_width = running.PROFILE_WIDTH
    _experience: online.Experience = PrivateAttr(online.Experience.none(_PRIOR))

    def parameter_values(self) -> list[float]:
        return [*self.weights.values(), self._experience.answers]

    def ability(self, profile: Floats) -> float:
        return ability(self.parameters, profile)

    def difficulty(self, evidence: Floats) -> Floats:
        pairs = np.array(evidence, np.float64, order="C").reshape(-1, 2)
        return _difficulties(pairs).reshape(evidence.shape[:-1])

    def known_evidence(self, set_id: str, term_ids: Sequence[str]) -> Floats:
        known = self.terms.get(set_id)
        if not known:
            return np.zeros((len(term_ids), 2))
        sums = [known.get(term_id, (0.0, 0.0)) for term_id in term_ids]
        return np.array(sums).reshape(-1, 2)

    def with_evidence(self, terms: Mapping[str, Mapping[str, Sequence[float]]]) -> Self:
        merged = {set_id: dict(known) for set_id, known in self.terms.items()}
        for set_id, evidence in terms.items():
            known = merged.setdefault(set_id, {})
            for term_id, (total, weight) in evidence.items():
                known_total, known_weight = known.get(term_id, (0.0, 0.0))
                known[term_id] = known_total + float(total), known_weight + float(weight)
        return self.model_copy(update={"terms": merged})

    def observe(
        self,
        before: State,
        answers: Answers,
        chosen: Ints,
        profiles: Floats,
        learners: Ints,
        evidence: Floats,
        terms: Ints,
    ) -> Floats:
        return _observe(
            self.parameters, before, answers, chosen, profiles, learners, evidence, terms
        )

    def learn(self, lessons: Floats) -> Self:
        examples = lessons[:, EXAMPLE].astype(np.float32)
        weights, experience = online.learn(self._vector(), self._experience, examples, _PRIOR)
        return self._with_learning(weights, experience)

    def learned(self) -> bytes:
        return online.pack(self._vector(), self._experience)

    def with_learned(self, learned: bytes) -> Self:
        weights, experience = online.unpack(learned, len(self.weights))
        return self._with_learning(weights, experience)

    def fit(self, history: History, *, portable: bool = False) -> Self:
        """Form and difficulty are measured against a first fit that does without them.

        A portable fit stops there, so that its weights rank well before anything is learned.
        """
        before = states_before(self, history)
        chosen = answer_positions(history)
        examples = self._blank_examples(len(chosen))
        _write_examples(self.parameters, before, history.answers, chosen, examples)
        first = type(self)()._fitted(examples, portable)
        if portable:
            return first

        answers, learners, terms = history.answers, history.learner, history.term
        profiles = np.zeros((learners.max(initial=-1) + 1, self.profile_width))
        evidence = np.zeros((len(history.terms), 2))
        for start in range(0, len(chosen), _FIT_CHUNK):
            chunk = slice(start, start + _FIT_CHUNK)
            some = chosen[chunk]
            lessons = first.observe(before, answers, some, profiles, learners, evidence, terms)
            # The counts stay as they were, because a whole log needs no daily budget.
            examples[chunk, :EXAMPLE_COUNT] = lessons[:, EXAMPLE][:, :EXAMPLE_COUNT]
        fitted = first._fitted(examples, start=first._vector())
        return fitted.with_evidence(_by_set(history.terms, evidence))

    def _with_learning(self, weights: Floats, experience: online.Experience) -> Self:
        model = self._with_vector(weights)
        model._experience = experience
        return model


def _by_set(
    terms: Sequence[tuple[str, str]], evidence: Floats
) -> dict[str, dict[str, Sequence[float]]]:
    """Return the evidence of the terms that have any, by set id and then term id."""
    by_set: dict[str, dict[str, Sequence[float]]] = {}
    for (set_id, term_id), sums in zip(terms, evidence.tolist(), strict=True):
        if sums[running.WEIGHT]:
            by_set.setdefault(set_id, {})[term_id] = sums
    return by_set
