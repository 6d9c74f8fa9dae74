"""Judges Redis against what was produced. Nothing in this folder imports the product."""

import json
import time
from collections import Counter, defaultdict
from datetime import datetime

from tests.faults.checker import layout
from tests.faults.checker.expected import ExpectedDeck

_FAR_FUTURE_SECONDS = 1e8


class Checker:
    """Each check raises AssertionError, with the deck and what is wrong with it.

    `answers` are those that must count, by user, and `definitions` the terms of each defined set.
    `reference` is the module that computes the workers' model.
    """

    def __init__(self, redis, settings, reference, answers, definitions):
        self._redis = redis
        self._settings = settings
        self._namespace = settings.namespace
        self._reference = reference
        self._definitions = definitions
        self._users = list(answers)
        self._answers = defaultdict(list)  # by user and set, oldest first
        for user, given in answers.items():
            for answer in sorted(given):
                self._answers[user, answer.set_id].append(answer)
        self._expected_decks = {}

    def check_answers(self):
        """Redis holds every answer once, and no other event, deck or definition."""
        for deck, answers in self._answers.items():
            expected = Counter(map(_as_stored, answers))
            stored = Counter(layout.stored_events(self._redis, self._namespace, *deck))
            missing, extra = list(expected - stored), list(stored - expected)
            assert not missing, f"{deck} lacks {len(missing)} of {len(answers)}, as {missing[0]}"
            assert not extra, f"{deck} holds {len(extra)} events too many, as {extra[0]}"
        for set_id in {set_id for _, set_id in self._answers}:
            terms = layout.stored_terms(self._redis, self._namespace, set_id)
            assert terms == self._definitions.get(set_id), f"The set {set_id} has the terms {terms}"
        self._check_public_keys()

    def check_export(self, export):
        """Each card in the output of `recallq export` has the recall that its answers give."""
        at = datetime.fromisoformat(export["exported_at"]).timestamp()
        user = export["user_id"]
        cards = {deck["set_id"]: deck["cards"] for deck in export["decks"]}
        assert cards.keys() == self._sets_of(user), f"The export of {user} has {list(cards)}"
        for set_id in cards:
            try:
                self._expected(user, set_id).check_cards(cards[set_id], at)
            except AssertionError as error:
                raise AssertionError(f"{(user, set_id)}: {error}") from None

    def check_queues(self, users, patience):
        """Each of these users' queues is true now, and stays true until its scheduled refresh.

        A deck's refresh may be running late, or a set's edit may not have reached it yet, so a
        deck that fails is read again for up to `patience` seconds.
        """
        decks = {deck: self._expected(*deck) for deck in self._answers if deck[0] in users}
        deadline = time.monotonic() + patience
        while True:
            refresh_times = layout.refresh_times(self._redis, self._namespace)
            problems = {}
            for deck, expected in decks.items():
                try:
                    self._check_queue(deck, expected, refresh_times.get(deck))
                except AssertionError as error:
                    problems[deck] = f"{deck}: {error}"
            if not problems:
                return
            example = min(problems.values())
            assert time.monotonic() < deadline, f"{len(problems)} queues are untrue, as {example}"
            decks = {deck: decks[deck] for deck in problems}
            time.sleep(0.1)

    def _check_queue(self, deck, expected, refresh_at):
        assert refresh_at is not None, "No refresh is scheduled"
        expected.check_status(json.loads(self._redis.get(self._key("status", *deck))))
        found = self._redis.zrange(self._key("queue", *deck), 0, -1, withscores=True)
        queue = [(member.decode(), score) for member, score in found]
        now = time.time()
        true_until = min(max(now, refresh_at), now + _FAR_FUTURE_SECONDS)
        for at in (now, true_until):
            expected.check_queue(queue, at, self._settings.queue_size, self._settings.tolerance)

    def _check_public_keys(self):
        for kind in ("queue", "status"):
            pattern = self._key(kind, "*", "*")
            found = {key.decode() for key in self._redis.scan_iter(pattern, 5000)}
            expected = {self._key(kind, *deck) for deck in self._answers}
            assert found == expected, f"These keys are missing or stray: {found ^ expected}"
        for user in self._users:
            members = self._redis.smembers(f"{self._namespace}:{{{user}}}:sets")
            listed = {member.decode() for member in members}
            assert listed == self._sets_of(user), f"The sets of {user} are listed as {listed}"

    def _expected(self, user, set_id):
        """Kept, because the reference takes a fifth of a millisecond for each answer."""
        deck = user, set_id
        if deck not in self._expected_decks:
            terms = self._definitions.get(set_id)
            self._expected_decks[deck] = ExpectedDeck(self._answers[deck], terms, self._reference)
        return self._expected_decks[deck]

    def _sets_of(self, user):
        return {set_id for owner, set_id in self._answers if owner == user}

    def _key(self, kind, user, set_id):
        return f"{self._namespace}:{{{user}}}:{kind}:{set_id}"


def _as_stored(answer):
    return layout.StoredEvent(
        microseconds=answer.at * 1000,
        event_id=answer.event_id,
        term_id=answer.term_id,
        direction=answer.direction,
        score=float(answer.correct),
        is_plain_answer=True,
    )
