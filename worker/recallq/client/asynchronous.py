"""The client. The blocking one runs these same methods."""

import secrets
import time
import weakref
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Final, NamedTuple, Self

from recallq.client.connections import Connections
from recallq.client.results import (
    Progress,
    check_count,
    choose_questions,
    definition_of,
    progress_of,
)
from recallq.events.decode import event_from_fields
from recallq.events.event import UNDO, UNDO_PREFIX
from recallq.events.messages import QuestionType
from recallq.events.writing import encode, encode_set
from recallq.settings import Settings, load_settings
from recallq.store.queues import Question

WAIT_SECONDS: Final = 2.0


class Receipt(NamedTuple):
    """An event that Kafka has. `event_id` is as the deck's status will list it."""

    user_id: str
    set_id: str
    term_id: str
    event_id: str


class AsyncClient:
    """Reads queues from Redis and sends events to Kafka, connecting to each when first needed.

    Tasks on one event loop may share it. Methods raise OutageError when a server does not answer,
    and RecallqError for a wrong setting or an invalid event.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        redis: str | None = None,
        kafka: str | None = None,
        namespace: str | None = None,
    ) -> None:
        """Keywords override `settings`, which default to the RECALLQ_* environment variables."""
        flags = {"redis": redis, "kafka": kafka, "namespace": namespace}
        given = {name: value for name, value in flags.items() if value is not None}
        self.settings = load_settings(**dict(settings or ()) | given)
        self._connections = Connections(self.settings)
        weakref.finalize(self, self._connections.close_soon).atexit = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connections.close()

    async def next_questions(
        self,
        user_id: str,
        set_id: str,
        count: int | None = None,
        *,
        exclude: Collection[str] = (),
        after: Receipt | None = None,
        timeout: float = WAIT_SECONDS,
    ) -> list[Question]:
        """The first `count` cards of the queue, or all of it, without the terms in `exclude`.

        With `after`, it first waits for that event. If `timeout` seconds pass, it reads the queue
        as it is and puts that event's term last, so that the same question is not asked again.
        """
        check_count(count)
        stale_term = after.term_id if after and not await self.wait_for(after, timeout) else None
        queues = await self._connections.queues()
        queue = await queues.read(user_id, [set_id], None)
        queue.sort(key=lambda question: question.term_id == stale_term)
        return choose_questions(queue, count, exclude)

    async def wait_for(self, receipt: Receipt, timeout: float = WAIT_SECONDS) -> bool:
        """Whether a worker applies the event within `timeout` seconds.

        A status lists only a deck's last few events, so wait for the last one that you sent.
        """
        queues = await self._connections.queues()
        return await queues.wait_for(receipt.user_id, receipt.set_id, receipt.event_id, timeout)

    async def weakest(self, user_id: str, count: int = 10) -> list[Question]:
        """The weakest queued cards across all of a learner's sets."""
        check_count(count)
        queues = await self._connections.queues()
        questions = await queues.read(user_id, await queues.set_ids(user_id), count)
        return sorted(questions, key=lambda question: question.recall)[:count]

    async def sets(self, user_id: str) -> list[str]:
        """The ids of the sets in which the learner has a deck."""
        queues = await self._connections.queues()
        return await queues.set_ids(user_id)

    async def progress(self, user_id: str, set_id: str) -> Progress | None:
        """None if the learner has no deck for the set."""
        queues = await self._connections.queues()
        status = await queues.status(user_id, set_id)
        return None if status is None else progress_of(status)

    async def answer(
        self,
        user_id: str,
        set_id: str,
        term_id: str,
        *,
        correct: bool | None = None,
        grade: int | None = None,
        score: float | None = None,
        direction: str = "forward",
        question_type: QuestionType = "written",
        choices: int | None = None,
        answered_at: datetime | None = None,
        event_id: str | None = None,
    ) -> Receipt:
        """Send an answer with one of `correct`, `grade` (1 to 4) or `score` (0 to 1).

        After an OutageError, Kafka may have it. To retry safely, give your own `event_id`.
        """
        return await self._send(
            user_id=user_id,
            set_id=set_id,
            term_id=term_id,
            correct=correct,
            grade=grade,
            score=score,
            direction=direction,
            question_type=question_type,
            choices=choices,
            answered_at=answered_at and answered_at.isoformat(),
            event_id=event_id,
        )

    async def open(self, user_id: str, set_id: str, *, exam_at: datetime | None = None) -> Receipt:
        """Give the learner a queue for the set. Until `exam_at`, it ranks by recall then."""
        exam = exam_at and exam_at.isoformat()
        return await self._send(type="open", user_id=user_id, set_id=set_id, exam_at=exam)

    async def view(
        self, user_id: str, set_id: str, term_id: str, *, direction: str = "forward"
    ) -> Receipt:
        """Note that a term was shown without a question."""
        return await self._send(
            type="view", user_id=user_id, set_id=set_id, term_id=term_id, direction=direction
        )

    async def undo(self, answer: Receipt) -> Receipt:
        """Make it as if the answer had never been sent."""
        user_id, set_id, term_id, target = answer
        return await self._send(
            type="undo", user_id=user_id, set_id=set_id, term_id=term_id, target=target
        )

    async def define_set(
        self, set_id: str, terms: Sequence[str], directions: Sequence[str] = ("forward",)
    ) -> None:
        """Create a set, or replace its terms."""
        definition = definition_of(set_id, terms, directions)
        producer = await self._connections.producer()
        await producer.send_set(definition.set_id, encode_set(definition))

    async def _send(self, **fields: Any) -> Receipt:
        given = {name: value for name, value in fields.items() if value is not None}
        # Whole milliseconds, as a record's timestamp has: a later time would be capped.
        now = time.time_ns() // 1_000_000 * 1000
        event = event_from_fields({"event_id": secrets.token_hex(8)} | given, received=now)
        producer = await self._connections.producer()
        await producer.send_event(event.user_id, encode(event))
        listed_as = UNDO_PREFIX * (event.kind == UNDO) + event.event_id
        return Receipt(event.user_id, event.set_id, event.term_id, listed_as)
