"""Looking inside a learner's decks, with the model and the learned values that the workers use."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from recallq.errors import RecallqError
from recallq.events.event import DIRECTIONS, MICROSECONDS
from recallq.events.times import to_datetime, to_iso
from recallq.events.writing import event_fields
from recallq.models.protocol import LearningModel, Model
from recallq.models.registry import load_model
from recallq.settings import Settings
from recallq.store.connection import Connection, connect
from recallq.store.decks import DeckId, DeckStore, Learners
from recallq.store.encoding import StoredDeck, StoredLearner
from recallq.store.keys import Keys
from recallq.store.learning import LearningStore, Served, published_model
from recallq.store.preflight import check_format
from recallq.store.sets import SetStore
from recallq.study.answer_log import fold_order, standing
from recallq.study.explanation import explain
from recallq.study.merge import merge
from recallq.study.rows import RowFormat
from recallq.study.scoring import abilities, profiles, scoring_times


class Inspector:
    """Only reads Redis."""

    def __init__(self, connection: Connection, keys: Keys, served: Served, announced: bool) -> None:
        self.connection = connection
        self.served = served
        self.announced = announced  # whether any worker has run in this namespace
        self.model, self._learn = served
        self._decks = DeckStore(connection, keys, SetStore(connection, keys))
        self._learning = None
        if isinstance(self.model, LearningModel):
            self._learning = LearningStore(connection, keys, self.model, self._learn)

    async def follow_weights(self) -> None:
        if self._learning and self._learn:
            _, self.model = await self._learning.read_weights()

    async def live_model(self) -> Model:
        """The model with all that the stream has taught it, fit to be saved as a file."""
        if self._learning and self._learn and isinstance(self.model, LearningModel):
            return self.model.with_evidence(await self._learning.all_evidence())
        return self.model

    async def explain(
        self, user_id: str, set_id: str, now: float, at: float | None = None
    ) -> dict[str, Any]:
        """Every card at `at`, or else at the moment for which the queue is scored."""
        deck = (await self._load(user_id, [(user_id, set_id)], {})).decks[set_id]
        at = float(scoring_times([deck], now)[0]) if at is None else at
        cards = [] if deck.is_empty() else explain(deck, self.model, at, self._learn)
        ids = {"user_id": user_id, "set_id": set_id}
        return {**ids, "model": self.model.model, "at": _iso(at * MICROSECONDS), "cards": cards}

    async def export(self, user_id: str, now: float) -> dict[str, Any]:
        """All that Redis holds of a learner."""
        learners: Learners = {}
        deck_ids = await self._decks.list_decks([user_id], learners)
        learner = await self._load(user_id, deck_ids, learners)
        profile = []
        if isinstance(self.model, LearningModel):
            profile = profiles([learner.profile], self.model)[0].tolist()
        return {
            "user_id": user_id,
            "exported_at": _iso(now * MICROSECONDS),
            "erased_until": _iso(learner.erasures.until if learner.erasures else 0),
            "model": self.model.model,
            "learning": self._learn and self._learning is not None,
            "profile": profile,
            "decks": [self._export_deck(deck, now) for deck in learner.decks.values()],
        }

    def _export_deck(self, deck: StoredDeck, now: float) -> dict[str, Any]:
        events = sorted(deck.events(), key=fold_order)
        counted = standing(events)
        is_counted = set(counted)
        definition = deck.catalog.definition
        return {
            "set_id": deck.catalog.set_id,
            "set": definition
            and {
                "terms": definition.terms,
                "directions": [DIRECTIONS[direction] for direction in definition.directions],
            },
            "exam_at": _iso(deck.exam[1]),
            "ability": float(abilities([deck], self.model, self._learn)[0]),
            "answers": [event_fields(event) for event in counted],
            "other_events": [event_fields(event) for event in events if event not in is_counted],
            "cards": explain(deck, self.model, now, self._learn),
        }

    async def _load(
        self, user_id: str, deck_ids: list[DeckId], learners: Learners
    ) -> StoredLearner:
        for (_, set_id), error in (await self._decks.load(deck_ids, learners)).items():
            raise RecallqError(f"set {set_id!r}: {error}")
        decks = learners[user_id].decks.values()
        merge(list(decks), [], [], RowFormat(self.model))  # refolds another model's
        if self._learning:
            await self._learning.grade({deck.catalog: 0 for deck in decks})
        return learners[user_id]


@asynccontextmanager
async def inspect(settings: Settings) -> AsyncIterator[Inspector]:
    """The model is the one that the workers last announced, unless the settings name one."""
    keys = Keys(settings.namespace)
    async with connect(settings.redis_url()) as connection:
        await check_format(connection, settings.namespace, record=False)
        published = await published_model(connection, keys)
        given = settings.model_fields_set
        model = (
            published.model if published and "model" not in given else load_model(settings.model)
        )
        learn = published.learn if published and "learn" not in given else settings.learn
        inspector = Inspector(connection, keys, Served(model, learn), published is not None)
        await inspector.follow_weights()
        yield inspector


def _iso(microseconds: float) -> str | None:
    return to_iso(to_datetime(round(microseconds))) if microseconds else None
