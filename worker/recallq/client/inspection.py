"""Looking inside a learner's decks, with the model and the learned values that the workers use."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from recallq.deck.explain import explain
from recallq.deck.identity import fold_order, standing
from recallq.deck.rank import scoring_time
from recallq.deck.update import ability_of
from recallq.deck.values import Deck
from recallq.events.event import DIRECTIONS, MICROSECONDS
from recallq.events.times import to_datetime, to_iso
from recallq.events.writing import event_fields
from recallq.learning.sharing import read_evidence
from recallq.models.protocol import LearningModel, Model
from recallq.models.registry import load_model
from recallq.settings import Settings
from recallq.store.connection import Connection, connect
from recallq.store.format import StoredLearner
from recallq.store.keys import Keys
from recallq.store.learning import LearningStore, Served, published_model
from recallq.store.load import Loader
from recallq.store.preflight import check_format
from recallq.store.sets import SetStore


class Inspector:
    """Only reads Redis."""

    def __init__(self, connection: Connection, keys: Keys, served: Served, announced: bool) -> None:
        self.connection = connection
        self.served = served
        self.announced = announced  # whether any worker has run in this namespace
        self.model = served.model
        self._loader = Loader(connection, keys, SetStore(connection, keys, self.model), self.model)
        self._learned = None
        if served.learn and isinstance(self.model, LearningModel):
            self._learned = LearningStore(connection, keys, self.model)

    async def follow_weights(self) -> None:
        if self._learned:
            _, self.model = await self._learned.read_weights()

    async def live_model(self) -> Model:
        """The model with all that the stream has taught it, fit to be saved as a file."""
        if self._learned and isinstance(self.model, LearningModel):
            return self.model.with_evidence(await self._learned.all_evidence())
        return self.model

    async def explain(
        self, user_id: str, set_id: str, now: float, at: float | None = None
    ) -> dict[str, Any]:
        """Every card at `at`, or else at the moment for which the queue is scored."""
        stored = await self._load(user_id, [set_id])
        deck = stored.decks[set_id].deck
        ability = ability_of(stored.learner, self.model, self.served.learn)
        at = scoring_time(deck, now) if at is None else at
        return {
            "user_id": user_id,
            "set_id": set_id,
            "model": self.model.model,
            "at": _iso(at * MICROSECONDS),
            "cards": explain(deck, self.model, ability, at),
        }

    async def export(self, user_id: str, now: float) -> dict[str, Any]:
        """All that Redis holds of a learner."""
        stored = await self._load(user_id, await self._loader.set_ids(user_id))
        learner = stored.learner
        ability = ability_of(learner, self.model, self.served.learn)
        profile = []
        if isinstance(self.model, LearningModel):
            profile = learner.profile_for(self.model).tolist()
        return {
            "user_id": user_id,
            "exported_at": _iso(now * MICROSECONDS),
            "erased_until": _iso(learner.erasures.until if learner.erasures else 0),
            "model": self.model.model,
            "learning": self._learned is not None,
            "profile": profile,
            "decks": [self._export_deck(each.deck, ability, now) for each in stored.decks.values()],
        }

    def _export_deck(self, deck: Deck, ability: float, now: float) -> dict[str, Any]:
        events = sorted(deck.log.events(), key=fold_order)
        counted = standing(events)
        is_counted = set(counted)
        definition = None
        if term_set := deck.catalog.definition:
            directions = [DIRECTIONS[direction] for direction in term_set.directions]
            definition = {"terms": term_set.terms, "directions": directions}
        return {
            "set_id": deck.log.set_id,
            "set": definition,
            "exam_at": _iso(deck.exam_at),
            "ability": ability,
            "answers": [event_fields(event) for event in counted],
            "other_events": [event_fields(event) for event in events if event not in is_counted],
            "cards": explain(deck, self.model, ability, now),
        }

    async def _load(self, user_id: str, set_ids: Sequence[str]) -> StoredLearner:
        stored = (await self._loader.load({user_id: set_ids}, {}))[user_id]
        if self._learned and isinstance(self.model, LearningModel):
            catalogs = [each.deck.catalog for each in stored.decks.values()]
            await read_evidence(self._learned, self.model, dict.fromkeys(catalogs, 0))
        return stored


@asynccontextmanager
async def inspect(settings: Settings) -> AsyncIterator[Inspector]:
    """The model is the one that the workers last announced, unless the settings name one."""
    keys = Keys(settings.namespace)
    async with connect(settings.redis_url()) as connection:
        await check_format(connection, settings.namespace)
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
