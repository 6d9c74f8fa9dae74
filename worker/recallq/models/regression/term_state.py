"""One learner's answers to one term, summed up in 48 bytes. Nothing learned enters them.

Tallies count answers. Traits are features, stored ready to be weighted. Where a trait depends on
an outcome, a better score moves it one way only, so a bound on its weight keeps a miss from ever
beating a hit. Both are stored as whole numbers of a small unit, and rounded after each answer.
"""

import math
from typing import Any, Final, NamedTuple

import numpy as np

from recallq.compiled import compiled
from recallq.events.event import MULTIPLE_CHOICE, TRUE_FALSE, VIEW
from recallq.models.protocol import PASS_MARK, Answer, Floats, State, TermState


class Tallies(NamedTuple):
    hits: float
    misses: float
    unaided_hits: float  # Hits that could not have been blind picks.
    recent_hits: float  # These two fade with each gap.
    recent_misses: float
    sittings: float
    answers_this_sitting: float


TALLIES: Final = Tallies._fields
HITS, MISSES, UNAIDED_HITS, RECENT_HITS, RECENT_MISSES, SITTINGS, ANSWERS_THIS_SITTING = range(7)

TRAITS: Final = (
    "answered",
    "last_answer",
    "second_last_answer",
    "third_last_answer",
    "first_answer",
    "answer_trend",
    "ease_trend",
    "never_missed",
    "previous_gap",
    "proven_gap",
    *TALLIES,  # Each as log(1 + tally).
    "only_viewed",
)
ANSWERED: Final = TRAITS.index("answered")
LAST_ANSWER: Final = TRAITS.index("last_answer")
SECOND_LAST_ANSWER: Final = TRAITS.index("second_last_answer")
THIRD_LAST_ANSWER: Final = TRAITS.index("third_last_answer")
FIRST_ANSWER: Final = TRAITS.index("first_answer")
ANSWER_TREND: Final = TRAITS.index("answer_trend")
EASE_TREND: Final = TRAITS.index("ease_trend")
NEVER_MISSED: Final = TRAITS.index("never_missed")
PREVIOUS_GAP: Final = TRAITS.index("previous_gap")
PROVEN_GAP: Final = TRAITS.index("proven_gap")
LOG_TALLIES: Final = TRAITS.index(TALLIES[0])
ONLY_VIEWED: Final = TRAITS.index("only_viewed")

STATE_DTYPE: Final = np.dtype(
    [
        ("seen_at", "f8"),
        ("tallies", "u2", len(TALLIES)),
        ("traits", "i1", len(TRAITS)),
        ("sides", "i1", 2),  # Each direction's trend, which is 0 only if it was never asked.
    ],
    align=True,
)

# What is stored for a value of 1.
TALLY_UNIT: Final = 256
TRAIT_UNIT: Final = 32
SIDE_UNIT: Final = 128

NEVER: Final = 1e15  # An unseen term's `seen_at` is in the future, so that no time has elapsed.
SHORTEST_GAP: Final = 30.0  # In seconds. Nothing is forgotten sooner.
MAX_OCTAVES: Final = 26  # That is 64 years.
OCTAVES_PER_UNIT: Final = 8  # Of the two gap traits.
SITTING_BREAK: Final = 6 * 3600.0  # In seconds.

# Practice alone stops counting long before outcomes do, because endless misses must end low.
MAX_OUTCOMES: Final = 50.0
MAX_SITTINGS: Final = 12.0
MAX_IN_SITTING: Final = 6.0
MAX_TRIALS: Final = 5  # The trials of one answer are not independent, so more add nothing.

DAY: Final = 86400.0
TREND_KEPT: Final = 0.7  # The share of a trend that outlives one trial.
HARD, EASY = 2, 4  # Grades.


class DirectionFeatures(NamedTuple):
    """What sets a card apart from the term's other direction."""

    trend_this_direction: float
    only_asked_other_direction: float
    reverse: float


def initial(count: int) -> State:
    states = np.zeros(count, STATE_DTYPE)
    states["seen_at"] = NEVER
    return states


def describe(state: TermState, direction: int) -> dict[str, Any]:
    tallies = state["tallies"] / TALLY_UNIT
    traits = state["traits"] / TRAIT_UNIT
    return {
        "seen_at": None if state["seen_at"] == NEVER else float(state["seen_at"]),
        "trend_this_direction": int(state["sides"][direction]) / SIDE_UNIT,
        "tallies": dict(zip(TALLIES, tallies.tolist(), strict=True)),
        "traits": dict(zip(TRAITS, traits.tolist(), strict=True)),
    }


@compiled
def octaves(seconds: float) -> float:
    """Return how many times the shortest gap doubles to reach `seconds`."""
    if seconds <= SHORTEST_GAP:
        return 0.0
    return min(math.log2(seconds / SHORTEST_GAP), MAX_OCTAVES)


@compiled
def direction_features(state: TermState, direction: int) -> DirectionFeatures:
    side = state["sides"][direction]
    only_asked_other = side == 0 and state["traits"][ANSWERED] > 0
    return DirectionFeatures(
        trend_this_direction=side / SIDE_UNIT,
        only_asked_other_direction=1.0 if only_asked_other else 0.0,
        reverse=float(direction),
    )


@compiled
def step(parameters: Floats, state: TermState, answer: Answer) -> None:
    gap = max(answer["at"] - state["seen_at"], 0.0)
    state["seen_at"] = answer["at"]
    if answer["kind"] == VIEW:
        if not state["traits"][ANSWERED]:
            state["traits"][ONLY_VIEWED] = TRAIT_UNIT
        return

    trials = min(answer["trials"], MAX_TRIALS)
    _update_tallies(state, _next_tallies(state, answer, gap, trials))
    _update_gaps(state, answer["score"], gap)
    _update_trends(state, answer, trials)
    _update_outcomes(state, answer["score"])


@compiled
def _next_tallies(state: TermState, answer: Answer, gap: float, trials: int) -> Tallies:
    old = state["tallies"]
    hit = answer["score"] * trials
    miss = trials - hit
    guessable = answer["question_type"] in (MULTIPLE_CHOICE, TRUE_FALSE)
    unaided_hit = 0.0 if guessable else hit
    kept = 1 / math.sqrt(1 + gap / DAY)

    sittings = old[SITTINGS] / TALLY_UNIT
    this_sitting = old[ANSWERS_THIS_SITTING] / TALLY_UNIT
    if gap >= SITTING_BREAK or not sittings:
        sittings += 1
        this_sitting = 0.0

    return Tallies(
        hits=min(old[HITS] / TALLY_UNIT + hit, MAX_OUTCOMES),
        misses=min(old[MISSES] / TALLY_UNIT + miss, MAX_OUTCOMES),
        unaided_hits=min(old[UNAIDED_HITS] / TALLY_UNIT + unaided_hit, MAX_OUTCOMES),
        recent_hits=min(old[RECENT_HITS] / TALLY_UNIT * kept + hit, MAX_OUTCOMES),
        recent_misses=min(old[RECENT_MISSES] / TALLY_UNIT * kept + miss, MAX_OUTCOMES),
        sittings=min(sittings, MAX_SITTINGS),
        answers_this_sitting=min(this_sitting + 1, MAX_IN_SITTING),
    )


@compiled
def _update_tallies(state: TermState, tallies: Tallies) -> None:
    """Store the tallies, and the traits that follow from them."""
    traits = state["traits"]
    for i in range(len(tallies)):
        state["tallies"][i] = _rounded(tallies[i] * TALLY_UNIT)
        traits[LOG_TALLIES + i] = _rounded(math.log(1 + tallies[i]) * TRAIT_UNIT)
    traits[NEVER_MISSED] = _rounded(max(1 - tallies.misses, 0.0) * TRAIT_UNIT)


@compiled
def _update_gaps(state: TermState, score: float, gap: float) -> None:
    """The proven gap is the longest that the learner has bridged with a right answer."""
    traits = state["traits"]
    spacing = octaves(gap) / OCTAVES_PER_UNIT if traits[ANSWERED] else 0.0
    traits[PREVIOUS_GAP] = _rounded(spacing * TRAIT_UNIT)
    traits[PROVEN_GAP] = max(traits[PROVEN_GAP], _rounded(spacing * score * TRAIT_UNIT))


@compiled
def _update_trends(state: TermState, answer: Answer, trials: int) -> None:
    """Each trend is a moving average, from -1 to 1."""
    traits = state["traits"]
    score = answer["score"]
    rate = 1 - TREND_KEPT**trials
    traits[ANSWER_TREND] = _moved(traits[ANSWER_TREND], _outcome(score), rate)
    traits[EASE_TREND] = _moved(traits[EASE_TREND], _ease(score, answer["grade"]), rate)

    sides = state["sides"]
    outcome = SIDE_UNIT if score >= PASS_MARK else -SIDE_UNIT
    sides[answer["direction"]] = int(sides[answer["direction"]] / 2) + outcome // 2


@compiled
def _update_outcomes(state: TermState, score: float) -> None:
    traits = state["traits"]
    traits[THIRD_LAST_ANSWER] = traits[SECOND_LAST_ANSWER]
    traits[SECOND_LAST_ANSWER] = traits[LAST_ANSWER]
    traits[LAST_ANSWER] = _rounded(_outcome(score) * TRAIT_UNIT)
    if not traits[ANSWERED]:
        traits[FIRST_ANSWER] = traits[LAST_ANSWER]
    traits[ANSWERED] = TRAIT_UNIT
    traits[ONLY_VIEWED] = 0


@compiled
def _outcome(score: float) -> float:
    """Return -1 for a miss and 1 for a hit."""
    return 2 * score - 1


@compiled
def _ease(score: float, grade: int) -> float:
    """Return -1 for a miss or a hard hit, 0 for a plain hit and 1 for an easy one."""
    if grade == HARD:
        return -1.0
    if grade == EASY:
        return 2 * score - 1
    return score - 1


@compiled
def _moved(stored_trend: int, target: float, rate: float) -> int:
    trend = stored_trend / TRAIT_UNIT
    return _rounded((trend + rate * (target - trend)) * TRAIT_UNIT)


@compiled
def _rounded(value: float) -> int:
    """Halves round up, as in JavaScript. The nudge keeps the last bit from deciding a tie."""
    return math.floor(value + 0.500001)
