"""The middle of the pipeline: a learner and events in, a change out.

It is pure. It reads no clock, does no I/O, and alters nothing that it is given, so a change that
loses a race or meets an outage is simply thrown away.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from recallq.deck.erasure import Erasures
from recallq.deck.fold import Folded, fold_events
from recallq.deck.log import RefusedEvent
from recallq.deck.rank import FOREVER, Queue, Rules, rank
from recallq.deck.values import Deck, Learner
from recallq.events.arrival import Arrival
from recallq.events.event import Event
from recallq.models.protocol import PREDICTED, SCORE, Floats, LearningModel, Model


class DeckInput(msgspec.Struct, frozen=True, gc=False):
    deck: Deck
    arrivals: Sequence[Arrival] = ()  # of any kind but `erase`; none for a refresh
    horizon: float = FOREVER  # seconds until the deck will be refreshed in any case


class Lessons(msgspec.Struct, frozen=True, gc=False):
    """What a deck's new answers teach, one row for each. `LearningModel.observe` has the columns.

    If the model is not learning, the table has only the columns PREDICTED and SCORE.
    """

    set_id: str
    term_ids: tuple[str, ...]
    table: bytes  # of float64s, row after row


class Report(msgspec.Struct, gc=False):
    """What became of the events."""

    applied: int = 0
    duplicates: int = 0  # events that were there already, or are erased
    late: int = 0  # answers that came out of order
    refused: tuple[RefusedEvent, ...] = ()
    lessons: tuple[Lessons, ...] = ()


class Change(msgspec.Struct, gc=False):
    learner: Learner
    decks: list[Deck]  # in the order in which they were given
    queues: list[Queue]  # one for each deck
    report: Report


def table_of(lessons: Sequence[Lessons]) -> Floats:
    """The rows of one or more lessons of the same model."""
    count = sum([len(each.term_ids) for each in lessons])
    return np.frombuffer(b"".join([each.table for each in lessons])).reshape(count, -1)


def update(learner: Learner, inputs: Sequence[DeckInput], rules: Rules, now: float) -> Change:
    """Add events to some of a learner's decks, and rank each of those decks at the time `now`.

    Each deck's catalog must include the terms of its arrivals. Raises PartialLogError if a deck
    must be folded again, and has let go of its entries.
    """
    change = Change(learner, [], [], Report())
    for each in inputs:
        change.decks.append(_add_events(change, each.deck, each.arrivals, rules))

    # Every deck is ranked by what all of the new answers show of the learner.
    ability = ability_of(change.learner, rules.model, rules.learn)
    for deck, each in zip(change.decks, inputs, strict=True):
        change.queues.append(rank(deck, rules, ability, now, each.horizon))
    return change


def ability_of(learner: Learner, model: Model, learn: bool) -> float:
    """Without learning, every learner has average ability, so that scores reproduce."""
    if learn and isinstance(model, LearningModel):
        return model.ability(learner.profile_for(model))
    return 0.0


def _add_events(change: Change, deck: Deck, arrivals: Sequence[Arrival], rules: Rules) -> Deck:
    """Returns the deck with those of the events that belong in it, and notes all else."""
    change.learner, events = _admit(change.learner, arrivals)
    report = change.report
    report.duplicates += len(arrivals) - len(events)
    if not events:
        return deck

    folded = fold_events(deck, events, rules.model)
    extension = folded.extension
    report.applied += len(events) - extension.duplicates - len(extension.refused)
    report.duplicates += extension.duplicates
    report.late += extension.late
    report.refused += tuple(extension.refused)
    if len(folded.new_answers):
        change.learner, lessons = _observe(change.learner, folded, rules)
        report.lessons += (lessons,)
    return folded.deck


def _admit(learner: Learner, arrivals: Sequence[Arrival]) -> tuple[Learner, list[Event]]:
    """The events that no erasure covers, and the learner with a note of where those came from."""
    erasures = learner.erasures
    events = []
    for arrival in arrivals:
        if erasures and erasures.covers(arrival):
            continue
        events.append(arrival.event)
        if erasures or not arrival.by_broker:
            erasures = (erasures or Erasures()).noting(arrival)
    if erasures is not learner.erasures:
        learner = replace(learner, erasures=erasures)
    return learner, events


def _observe(learner: Learner, folded: Folded, rules: Rules) -> tuple[Learner, Lessons]:
    """Predict each new answer from the state before it. A learning model also rates the learner."""
    model, steps, chosen = rules.model, folded.steps, folded.new_answers
    catalog = folded.deck.catalog
    numbers = folded.deck.numbers[steps.rows[chosen]]
    term_ids = tuple([catalog.term_ids[number] for number in numbers.tolist()])

    if rules.learn and isinstance(model, LearningModel):
        # `observe` changes these two as it goes, so they are copies.
        profiles = learner.profile_for(model).reshape(1, -1)
        evidence = catalog.evidence.take(folded.deck.numbers, axis=0)
        only_learner = np.zeros(len(steps.rows), np.int64)
        table = model.observe(
            folded.before, steps.table, chosen, profiles, only_learner, evidence, steps.rows
        )
        learner = replace(learner, profile=profiles.tobytes())
    else:
        answers = steps.table.take(chosen)
        difficulty = catalog.terms["difficulty"][numbers]
        ability = np.zeros(len(chosen))
        predicted = model.predict(folded.before.take(chosen), answers, ability, difficulty)
        table = np.empty((len(chosen), 2))
        table[:, PREDICTED] = predicted
        table[:, SCORE] = answers["score"]
    return learner, Lessons(catalog.set_id, term_ids, table.tobytes())
