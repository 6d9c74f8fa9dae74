"""Made-up learners, with their histories and their next answers, as native messages."""

import csv
import random
import time
from datetime import UTC, datetime
from operator import itemgetter
from uuid import UUID

import msgspec

DAY = 86_400
_RIGHT = 0.8  # share of answers
_SETS = 50


class Load:
    """Learners with one deck each, of `terms` terms that were each answered `depth` times.

    A learner's history is that of one of `templates` learners. It spans `days`, and ended
    `idle_days` ago. `drilled` is how many more answers the first term has had; if any, new ones
    go to it too.
    """

    def __init__(
        self, learners, *, terms=50, depth=4, templates=200, days=14, idle_days=0, drilled=0
    ):
        self.learners = learners
        self.templates = min(templates, learners)
        self.term_ids = [f"term-{number}" for number in range(terms)]
        self._depth = depth
        self._days = days
        self._drilled = drilled
        self._history_ends = time.time() - idle_days * DAY - 60
        self._random = random.Random()  # ids must differ from one load to the next
        self._turn = 0

    def user_id(self, learner):
        """User ids have one width, so that one can replace another in packed bytes."""
        return f"learner-{learner:07}"

    def deck(self, learner):
        return {"user_id": self.user_id(learner), "set_id": self._set_id(learner)}

    def set_ids(self):
        return sorted({self._set_id(learner) for learner in range(self.templates)})

    def history(self, learner):
        """In time order. The terms take turns, in a new order on each pass."""
        draw = random.Random(learner % self.templates)
        terms = self.term_ids[:1] * self._drilled
        for _ in range(self._depth):
            terms += draw.sample(self.term_ids, len(self.term_ids))
        ages = sorted((draw.uniform(0, self._days * DAY) for _ in terms), reverse=True)
        return [
            self._answer(learner, term, iso(self._history_ends - age), draw)
            for term, age in zip(terms, ages, strict=True)
        ]

    def answers(self, count):
        """The next answers, given now. The learners take turns."""
        now, draw = iso(time.time()), self._random
        terms = self.term_ids[:1] if self._drilled else self.term_ids
        first, self._turn = self._turn, self._turn + count
        return [
            self._answer(turn % self.learners, draw.choice(terms), now, draw)
            for turn in range(first, self._turn)
        ]

    def late_answer(self):
        """An answer to the first learner's first term, from before their history."""
        at = iso(self._history_ends - (self._days + 1) * DAY)
        return self._answer(0, self.term_ids[0], at, self._random)

    def upcoming(self, count):
        """The learners who will give the next `count` answers, each once."""
        turns = range(self._turn, self._turn + min(count, self.learners))
        return [turn % self.learners for turn in turns]

    def stream(self, count):
        """The next answers, made only as they are taken, so that their times stay current."""
        for start in range(0, count, 1000):
            yield from self.answers(min(1000, count - start))

    def _set_id(self, learner):
        return f"set-{learner % self.templates % _SETS}"

    def _answer(self, learner, term, at, draw):
        return {
            "event_id": str(UUID(int=self._random.getrandbits(128), version=4)),
            **self.deck(learner),
            "term_id": term,
            "answered_at": at,
            "correct": draw.random() < _RIGHT,
        }


def past_answers(count, ids=False):
    """A log of whole histories, all different, in time order within each group of learners."""
    per_learner = 200
    learners = -(-count // per_learner)
    load = Load(learners, templates=learners)
    for start in range(0, learners, 500):
        group = range(start, min(start + 500, learners))
        answers = [answer for learner in group for answer in load.history(learner)]
        answers.sort(key=itemgetter("answered_at"))
        for answer in answers[: count - start * per_learner]:
            if not ids:
                del answer["event_id"]
            yield answer


def write_log(folder, count):
    """The path of a new CSV file of `past_answers`."""
    path, answers = folder / f"made-up-{count}.csv", past_answers(count)
    with path.open("w", newline="") as file:
        writer, first = csv.writer(file), next(answers)
        writer.writerows([first.keys(), first.values()])
        writer.writerows(answer.values() for answer in answers)
    return path


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


encode = msgspec.json.Encoder().encode
