"""Showing new answers to a learning model, which keeps what it knows in learners and terms."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from recallq.models.groups import distinct
from recallq.models.protocol import Floats, Ints, LearningModel, Lesson, Model, questions_of
from recallq.study.catalog import Catalog
from recallq.study.merge import Merged
from recallq.study.scoring import profiles


class Observed(NamedTuple):
    """Per answer."""

    lesson: Lesson
    catalogs: list[Catalog]
    slot: Ints

    def only(self, kept: Ints) -> "Observed":
        lesson = Lesson(*(column[kept] for column in self.lesson))
        return Observed(lesson, [self.catalogs[place] for place in kept.tolist()], self.slot[kept])


def teach(model: LearningModel, merged: Merged) -> Observed:
    """Predict each of one or more new answers, and update its learner's profile.

    Catalogs must be graded.
    """
    learners, learner = distinct([deck.learner for deck in merged.decks])
    catalogs, slot = [deck.catalog for deck in merged.decks], _slots(merged)
    slots, term = np.unique(slot, return_inverse=True)
    evidence = catalogs[0].table.evidence[slots]
    known = profiles([each.profile for each in learners], model)
    lesson = model.observe(merged.before, merged.answers, known, learner, evidence, term)
    updated = known.view(f"V{8 * model.profile_width}").ravel().tolist()
    for each, profile in zip(learners, updated, strict=True):
        each.profile = profile
    return Observed(lesson, catalogs, slot)


def add_evidence(model: LearningModel, observed: Observed) -> None:
    """Regrade the terms by one or more answers."""
    table, slot = observed.catalogs[0].table, observed.slot
    for sums in table.evidence, table.unshared:
        for column, gains in zip(sums.T, observed.lesson.evidence.T, strict=True):
            np.add.at(column, slot, gains)
    table.difficulty[slot] = model.difficulty(table.evidence[slot])
    for catalog, count in Counter(observed.catalogs).items():
        catalog.regraded += count


def predict(model: Model, merged: Merged) -> Floats:
    """The predicted recall of each of one or more new answers, for a model that is not learning."""
    difficulty: Floats | float = 0.0
    if isinstance(model, LearningModel):
        difficulty = merged.decks[0].catalog.table.difficulty[_slots(merged)]
    curves = model.curves(merged.before, questions_of(merged.answers, difficulty))
    return model.recall(curves, merged.answers["at"])


def _slots(merged: Merged) -> Ints:
    rows = merged.rows.tolist()
    return np.array([deck.slots[row] for deck, row in zip(merged.decks, rows, strict=True)])
