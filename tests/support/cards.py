"""Answers and histories for driving a model directly."""

import numpy as np

from recallq.events.event import VIEW
from recallq.models.answers import recall_at
from recallq.models.protocol import ANSWER_DTYPE, Asking, History

START = 1_800_000_000.0  # epoch seconds
MINUTE, HOUR, DAY, YEAR = 60.0, 3600.0, 86400.0, 365.25 * 86400.0


def answers(after=0.0, score=1.0, **fields):
    """Answers given `after` seconds from START. The arguments broadcast."""
    fields = {"at": START + np.asarray(after), "score": score, "trials": 1, **fields}
    rows = np.zeros(np.broadcast(np.zeros(1), *fields.values()).shape, ANSWER_DTYPE)
    for name, value in fields.items():
        rows[name] = value
    return rows


def view(after=0.0, **fields):
    return answers(after, 0.0, kind=VIEW, **fields)


def state_after(model, *runs, term="perro"):
    """One term's state after these runs of answers."""
    state = model.initial([term])
    for run in runs:
        model.fold(state, run, np.zeros(len(run), int))
    return state


def stepped(model, states, one_each):
    """A copy of the states, after one answer each."""
    states = states.copy()
    model.fold(states, one_each, np.arange(len(states)))
    return states


def recall_of(model, state, after, direction=0, **question):
    """Each row's recall `after` seconds from START."""
    return recall_at(model, state, Asking(direction, **question), START + after)


def simulated_history(model, learners, terms, rounds, gaps=(MINUTE, 30 * DAY)):
    """Each learner answers each term `rounds` times, right as often as `model` expects."""
    rng = np.random.default_rng(0)
    row = np.arange(learners * len(terms))
    state, after, log = model.initial(list(terms) * learners), np.zeros(len(row)), []
    for _ in range(rounds):
        after = after + np.exp(rng.uniform(*np.log(gaps), len(row)))
        log.append(answers(after, rng.random(len(row)) < recall_of(model, state, after)))
        state = stepped(model, state, log[-1])
    rows = np.concatenate(log)
    order = np.argsort(rows["at"], kind="stable")
    row = np.tile(row, rounds)[order]
    learner, term = np.divmod(row, len(terms))
    return History(rows[order], learner, term, row, [("set", term_id) for term_id in terms])


def random_answers(rng, after):
    """One answer or view of any sort for each time in `after`."""
    count = len(after)
    score = np.where(rng.random(count) < 0.2, rng.random(count), rng.random(count) < 0.6)
    grade = np.where(score < 0.5, 1, rng.integers(2, 5, count)) * (rng.random(count) < 0.5)
    return answers(
        after,
        score,
        grade=grade,
        kind=np.where(rng.random(count) < 0.1, VIEW, 0),
        direction=rng.integers(0, 2, count),
        question_type=rng.integers(0, 4, count),
        choices=rng.choice([0, 1, 2, 4, 65535], count),
        trials=rng.choice([1, 2, 5, 65535], count, p=[0.9, 0.04, 0.04, 0.02]),
    )


def varied_states(model, count=400, rounds=12):
    """States after 0 to `rounds` random answers, and each row's latest time from START."""
    rng = np.random.default_rng(1)
    state, after = model.initial([f"t{i}" for i in range(count)]), np.zeros(count)
    for first in np.linspace(count // 20, count, rounds, endpoint=False).astype(int):
        gaps = np.exp(rng.uniform(np.log(1e-4), np.log(50 * YEAR), count - first))
        after[first:] += gaps * (rng.random(len(gaps)) < 0.9)
        state[first:] = stepped(model, state[first:], random_answers(rng, after[first:]))
    return state, after
