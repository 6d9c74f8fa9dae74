"""One person studying the Esperanto set, through the same client as any app."""

import time
from collections import defaultdict
from typing import Any, Final, Literal

from pydantic import BaseModel
from pydantic_core import to_json

from recallq.client import AsyncClient, Receipt
from recallq.client.erasure import erase
from recallq.client.inspection import inspect
from recallq.dev.page.charts import chart
from recallq.dev.page.words import MEANINGS, SET_ID, matches, sides
from recallq.events.decode import event_from_json
from recallq.events.event import DIRECTIONS, Event
from recallq.models.protocol import Asking, Model
from recallq.settings import Settings
from recallq.store.keys import Keys

USER_ID: Final = "you"


class Response(BaseModel):
    term_id: str
    direction: Literal["forward", "reverse"]
    response: str
    choices: int | None = None  # how many were offered; None for a typed answer


class Undo(BaseModel):
    term_id: str
    event_id: str


class Sitting:
    def __init__(self, settings: Settings, client: AsyncClient) -> None:
        self._settings = settings
        self._client = client

    async def open(self) -> Receipt:
        await self._client.define_set(SET_ID, list(MEANINGS), DIRECTIONS)
        return await self._client.open(USER_ID, SET_ID)

    async def restart(self) -> None:
        await erase(self._settings, USER_ID)
        await self._client.wait_for(await self.open())

    async def answer(self, given: Response) -> dict[str, Any]:
        """Mark and send an answer. `took_ms` is None if the queue did not change in time."""
        _, solution = sides(given.term_id, given.direction)
        right = matches(given.response, solution)
        started = time.perf_counter()
        receipt = await self._client.answer(
            USER_ID,
            SET_ID,
            given.term_id,
            correct=right,
            direction=given.direction,
            question_type="multiple_choice" if given.choices else "written",
            choices=given.choices,
        )
        applied = await self._client.wait_for(receipt)
        took_ms = round((time.perf_counter() - started) * 1000) if applied else None
        return {"right": right, "event_id": receipt.event_id, "took_ms": took_ms}

    async def undo(self, answer: Undo) -> None:
        receipt = Receipt(USER_ID, SET_ID, answer.term_id, answer.event_id)
        await self._client.wait_for(await self._client.undo(receipt))

    async def deck(self) -> dict[str, Any]:
        """The queue and the progress as any client reads them, and every card with its chart."""
        queue = await self._client.next_questions(USER_ID, SET_ID)
        progress = await self._client.progress(USER_ID, SET_ID)
        now = time.time()
        async with inspect(self._settings) as inspector:
            decks = (await inspector.export(USER_ID, now))["decks"]
        cards = [_cards(deck, inspector.model, now) for deck in decks if deck["set_id"] == SET_ID]
        return {
            "queue_key": Keys(self._settings.namespace).queue(USER_ID, SET_ID),
            "queue": [question._asdict() for question in queue],
            "progress": progress and progress._asdict(),
            "cards": cards[0] if cards else [],
        }


def _cards(deck: dict[str, Any], model: Model, now: float) -> list[dict[str, Any]]:
    """From an exported deck, those with a chart first."""
    events: dict[str, list[Event]] = defaultdict(list)
    for fields in deck["answers"]:
        events[fields["term_id"]].append(event_from_json(to_json(fields), None))
    cards = []
    for card in deck["cards"]:
        term_id, direction = card["term_id"], card["direction"]
        prompt, solution = sides(term_id, direction)
        asked = Asking(
            DIRECTIONS.index(direction),
            ability=deck["ability"],
            difficulty=card["difficulty"],
        )
        drawn = chart(model, events[term_id], asked, now) if term_id in events else None
        cards.append(card | {"prompt": prompt, "solution": solution, "chart": drawn})
    # Alphabetical, or a card would stand next to its own solution.
    return sorted(cards, key=lambda card: (not card["chart"], card["direction"], card["prompt"]))
