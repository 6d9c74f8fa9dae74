"""Running estimates of each learner's form and each term's difficulty.

Both come from surprises. A surprise is an answer's score less the chance that was expected.
"""

from typing import Final, NamedTuple

from recallq.compiled import compiled
from recallq.models.protocol import Floats

# The positions in a learner's profile. Redis holds profiles, so these must not change.
PROFILE_WIDTH: Final = 6
RATING, RECENT_FORM, LONGER_FORM, INFORMATION, BUDGET_FULL_AT, TAUGHT = range(PROFILE_WIDTH)
# The positions in a term's evidence: a weighted sum of estimates, and the sum of their weights.
TOTAL, WEIGHT = range(2)

_MAX_LOGIT_SHIFT: Final = 4.0  # By a rating or a difficulty.
_PRIOR_INFORMATION: Final = 2.0  # Of a rating or a difficulty. An answer adds at most 0.25.
_MAX_RATING_INFORMATION: Final = 50.0  # So that a rating keeps following its learner.
_RECENT_RATE: Final = 0.2
_LONGER_RATE: Final = 0.04

# Terms drift, as when a class is taught one, but evidence may only be added to. So later answers
# are given more weight, and an estimate rests on about the last 25 answers plus a twentieth of all.
_GROWTH_SCALE: Final = 0.2
_GROWTH_POWER: Final = 0.95

# One learner may teach the shared weights a burst of answers, and then 100 a day.
_BURST: Final = 300
_SECONDS_PER_ANSWER: Final = 86400 / 100
# Those count for less and less: for half after this many answers, plus a share of the others'.
_HALVED_AFTER: Final = 100
_SHARE_OF_OTHERS: Final = 0.01
_MOST_OTHERS: Final = 300_000.0
# A learner who is alone drags nobody, and is allowed this many more until others have taught.
_MORE_IF_ALONE: Final = 5000
_FEW_OTHERS: Final = 200


class FormFeatures(NamedTuple):
    learner_rating: float
    learner_recent_form: float
    learner_longer_form: float


@compiled
def form_features(profile: Floats) -> FormFeatures:
    return FormFeatures(profile[RATING], profile[RECENT_FORM], profile[LONGER_FORM])


@compiled
def mean_estimate(evidence: Floats) -> float:
    """Return the weighted mean of a term's estimates, drawn towards zero while they are few."""
    mean: float = evidence[TOTAL] / (evidence[WEIGHT] + _PRIOR_INFORMATION)
    return mean


@compiled
def difficulty(evidence: Floats) -> float:
    return _limited(mean_estimate(evidence))


@compiled
def evidence_from(
    evidence: Floats, score: float, expected: float, say: float
) -> tuple[float, float]:
    """Return what an answer adds to its term's two sums. `say`, from 0 to 1, scales both."""
    share = say * (1 + _GROWTH_SCALE * evidence[WEIGHT]) ** _GROWTH_POWER
    weight = share * expected * (1 - expected)
    total = weight * mean_estimate(evidence) - share * (score - expected)
    return total, weight


@compiled
def update_form(profile: Floats, score: float, expected: float) -> None:
    surprise = score - expected
    if profile[INFORMATION] < _MAX_RATING_INFORMATION:
        profile[INFORMATION] += expected * (1 - expected)
    information = _PRIOR_INFORMATION + profile[INFORMATION]
    profile[RATING] = _limited(profile[RATING] + surprise / information)
    profile[RECENT_FORM] += _RECENT_RATE * (surprise - profile[RECENT_FORM])
    profile[LONGER_FORM] += _LONGER_RATE * (surprise - profile[LONGER_FORM])


@compiled
def spend_budget(profile: Floats, at: float, all_taught: float) -> float:
    """Charge an answer to its learner, and return how much it may teach the weights, from 0 to 1.

    The budget is a token bucket, kept as the time at which it will be full again. `all_taught` is
    the number of answers, from anyone, that the weights have learned from.
    """
    is_spent = profile[BUDGET_FULL_AT] >= at + _BURST * _SECONDS_PER_ANSWER
    if is_spent and profile[TAUGHT]:
        return 0.0
    profile[BUDGET_FULL_AT] = max(profile[BUDGET_FULL_AT], at) + _SECONDS_PER_ANSWER
    profile[TAUGHT] += 1
    return _teaching_share(profile[TAUGHT], all_taught)


@compiled
def _teaching_share(taught: float, all_taught: float) -> float:
    others = min(max(all_taught - taught, 0.0), _MOST_OTHERS)
    alone = 1 / (1 + (others / _FEW_OTHERS) ** 2)
    halved_after = _HALVED_AFTER + _SHARE_OF_OTHERS * others + _MORE_IF_ALONE * alone
    return halved_after / (halved_after + taught)


@compiled
def _limited(logit_shift: float) -> float:
    return min(max(logit_shift, -_MAX_LOGIT_SHIFT), _MAX_LOGIT_SHIFT)
