"""A made-up class whose abilities and difficulties are known, as a history or a log file."""

from typing import NamedTuple

import numpy as np

from recallq.events.event import DIRECTIONS, MULTIPLE_CHOICE, QUESTION_TYPES
from recallq.models.protocol import PREDICTED, History
from recallq.models.replay import earlier_count
from tests.support.cards import answers


class Classroom(NamedTuple):
    history: History
    ability: np.ndarray
    difficulty: np.ndarray


def classroom(learners=40, terms=20, count=4000, gap=60.0, question_type=0, base=0.0, seed=0):
    """Answers `gap` seconds apart. Practice helps, and so does being offered choices."""
    rng = np.random.default_rng(seed)
    ability, difficulty = rng.normal(size=learners), rng.permutation(np.linspace(-2, 2, terms))
    learner, term = rng.integers(learners, size=count), rng.integers(terms, size=count)
    row = np.unique(learner * terms + term, return_inverse=True)[1]
    practice = np.log1p(earlier_count(row, np.ones(count, bool)))
    logit = base + ability[learner] - difficulty[term] + 0.8 * practice
    logit += 1.5 * (question_type == MULTIPLE_CHOICE)
    right = rng.random(count) < 1 / (1 + np.exp(-logit))
    rows = answers(np.arange(count) * gap, right, question_type=question_type)
    names = [("set", f"t{number}") for number in range(terms)]
    return Classroom(History(rows, learner, term, row, names), ability, difficulty)


def log_lines(history):
    """The history as lines of CSV, the header first."""
    lines = ["user_id,set_id,term_id,answered_at,correct,direction,question_type"]
    for row, learner, term in zip(history.answers, history.learner, history.term, strict=True):
        asked = DIRECTIONS[row["direction"]], QUESTION_TYPES[row["question_type"]]
        cells = f"learner-{learner}", *history.terms[term], row["at"], row["score"] == 1, *asked
        lines.append(",".join(map(str, cells)))
    return lines


class Taught(NamedTuple):
    model: object
    predicted: np.ndarray
    profiles: np.ndarray
    evidence: np.ndarray


def teach(model, history, evidence=None, batch=300, learn=True):
    """Feed `history` as a worker does: per batch, fold, observe and learn."""
    state = model.initial([""] * (history.row.max() + 1))
    profiles = np.zeros((history.learner.max() + 1, model.profile_width))
    evidence = np.zeros((len(history.terms), 2)) if evidence is None else evidence.copy()
    predicted = []
    for start in range(0, len(history.row), batch):
        some, learners, terms, rows = (column[start : start + batch] for column in history[:4])
        before = model.fold(state, some, rows)
        chosen = np.arange(len(some))
        lessons = model.observe(before, some, chosen, profiles, learners, evidence, terms)
        predicted.append(lessons[:, PREDICTED])
        if learn:
            model = model.learn(lessons)
    return Taught(model, np.concatenate(predicted), profiles, evidence)


def log_loss(history, predicted):
    return -np.log(np.where(history.answers["score"], predicted, 1 - predicted)).mean()
