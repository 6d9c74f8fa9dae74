"""Numbered answers and erasures, produced by librdkafka so that recallq's producer has no part."""

import json
import random
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import Producer

SETS = ("defined", "free")
TERMS = [f"t{number}" for number in range(30)]
LONGEST_RUN_SECONDS = 3600
TICK_SECONDS = 0.05
TICKS_BETWEEN_ERASURES = 20
FAST_CLOCK_MS = 50 * 60_000
# An erasure or an answer that is dated this far back is plainly an old one: the line is a second.
PLAINLY_PAST_MS = 1500


class Answer(NamedTuple):
    at: int  # epoch milliseconds
    event_id: str
    set_id: str
    term_id: str
    direction: str
    correct: bool


def now_ms():
    return time.time_ns() // 1_000_000


class Load:
    """Produces `rate` answers a second from a thread, and remembers what must end up in Redis.

    Some answers are late, some are sent twice, and some go to a partition other than their user's.
    A quarter of the users are erased again and again. The others never are, because an erasure
    would hide the loss of an earlier answer.
    """

    def __init__(self, settings, seed, users, rate):
        self.answers = defaultdict(list)  # by user
        self.definitions = {}
        self.count = self.resent = 0
        self.users = [f"u{number}" for number in range(users)]
        self._lasting_users = self.users[: users - users // 4]
        self._erasable_users = self.users[users - users // 4 :]
        self._rate = rate
        self._topics = settings.topics
        self._random = random.Random(seed)
        self._lock = threading.RLock()
        self._failures = []
        self._erased_until = defaultdict(int)  # by user, in epoch milliseconds
        self._erased_at_latest = defaultdict(int)  # an erasure with no time may reach this far
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.connect(settings.kafka)

    def connect(self, kafka):
        """Goes on with a new producer, which knows nothing of the earlier log."""
        self._kafka = kafka
        self._producer = self.producer()

    def producer(self, **config):
        defaults = {
            "bootstrap.servers": self._kafka,
            "enable.idempotence": True,
            "allow.auto.create.topics": False,
            "topic.metadata.refresh.interval.ms": 1000,
            "reconnect.backoff.max.ms": 500,
            "queue.buffering.max.messages": 0,
            "log_level": 0,
        }
        return Producer(defaults | {name.replace("_", "."): config[name] for name in config})

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    @contextmanager
    def paused(self):
        """Within the block, Kafka gets only what the caller produces."""
        with self._lock:
            self.flush()
            yield

    def flush(self, producer=None):
        """Returns once Kafka has acknowledged everything."""
        with self._lock:
            assert (self._producer if producer is None else producer).flush(120) == 0
        assert not self._failures, self._failures[0]

    def produce(self, count, producer=None, *, counts=True, user=None, partition=None):
        """Returns each answer's user and the answer. `counts` is false if none may be applied."""
        # An erasure waits for the load's own producer alone, so no other sends to its users.
        users = self.users if producer is None else self._lasting_users
        sent = []
        with self._lock:
            for _ in range(count):
                who = user or self._random.choice(users)
                answer = self._next_answer(self._answer_time(who))
                if counts and answer.at > self._erased_until[who]:
                    self.answers[who].append(answer)
                key = who if self._random.random() < 0.9 else answer.event_id
                self._send_answer(producer, key, who, answer, partition=partition)
                if self._random.random() < 0.02:
                    self.resent += 1
                    self._send_answer(producer, key, who, answer, partition=partition)
                sent.append((who, answer))
        return sent

    def send_again(self, sent):
        """`sent` is a result of `produce`, since when nobody has been erased."""
        for user, answer in sent:
            self._send_answer(None, user, user, answer)

    def define(self, terms):
        self.definitions[SETS[0]] = terms
        definition = {"set_id": SETS[0], "terms": terms, "directions": ["forward", "reverse"]}
        self._send(None, self._topics.sets, SETS[0], definition)

    def erase_both_ways(self):
        """Erases one user up to a past time, and one with no time. It may be the same user."""
        with self._lock:
            self._erase_up_to_past_time(self._random.choice(self._erasable_users))
            self._erase_with_no_time(self._random.choice(self._erasable_users))

    def forget(self):
        """Expects nothing of the events so far, as when both Kafka and Redis have lost them."""
        self.answers.clear()
        self._erased_until.clear()

    def _erase_up_to_past_time(self, user):
        at = now_ms() - PLAINLY_PAST_MS
        self.answers[user] = [answer for answer in self.answers[user] if answer.at > at]
        self._erased_until[user] = max(at, self._erased_until[user])
        self._send(None, self._topics.events, user, {"type": "erase", "user_id": user, "at": at})

    def _erase_with_no_time(self, user):
        for _ in range(2):
            answer = self._next_answer(now_ms() + FAST_CLOCK_MS)
            self._send_answer(None, user, user, answer, timestamp=answer.at)
        self._separate()
        self.answers[user] = []
        self._erased_until[user] = now_ms() - 1
        self._send(None, self._topics.events, user, {"type": "erase", "user_id": user})
        self._separate()
        self._erased_at_latest[user] = now_ms() - 1

    def _separate(self):
        """Puts what follows after all that was sent, on every partition and by the clock too."""
        self.flush()
        time.sleep(0.002)

    def _answer_time(self, user):
        now = now_ms()
        if self._random.random() >= 0.03:
            return now
        late = now - self._random.randrange(PLAINLY_PAST_MS, self._random.choice((5000, 600_000)))
        # The load cannot know on which side of an erasure with no time such an answer would fall.
        is_in_doubt = self._erased_until[user] < late <= self._erased_at_latest[user]
        return now if is_in_doubt else late

    def _next_answer(self, at):
        self.count += 1
        return Answer(
            at,
            event_id=f"{self.count:09}",
            set_id=self._random.choice(SETS),
            term_id=self._random.choice(TERMS),
            direction="forward" if self._random.random() < 0.8 else "reverse",
            correct=self._random.random() < 0.7,
        )

    def _send_answer(self, producer, key, user, answer, **options):
        fields = answer._asdict() | {"user_id": user}
        fields["answered_at"] = fields.pop("at")
        self._send(producer, self._topics.events, key, fields, **options)

    def _send(self, producer, topic, key, fields, **options):
        producer = self._producer if producer is None else producer
        given = {name: value for name, value in options.items() if value is not None}
        producer.produce(topic, json.dumps(fields), key, on_delivery=self._delivered, **given)

    def _delivered(self, error, _):
        if error:
            self._failures.append(error)

    def _run(self):
        try:
            for tick in range(1, round(LONGEST_RUN_SECONDS / TICK_SECONDS)):
                if not self._rate or self._stopping.wait(TICK_SECONDS):
                    return
                self._tick(tick)
        except Exception as error:  # the next flush reports it
            self._failures.append(error)

    def _tick(self, tick):
        with self._lock:
            self._producer.poll(0)
            self.produce(round(self._rate * TICK_SECONDS))
            if tick % TICKS_BETWEEN_ERASURES == 0:
                self.erase_both_ways()
