"""One sequence of answers through every model."""

from functools import cache
from itertools import accumulate
from typing import Any, Final

from pydantic import BaseModel, Field

from recallq.dev.page.charts import chart
from recallq.events.event import ANSWER, FORWARD, MICROSECONDS, Event
from recallq.models.bkt import Bkt
from recallq.models.protocol import Asking
from recallq.models.registry import MODEL_NAMES, load_model

MAX_ANSWERS: Final = 40

_default_model = cache(load_model)


class Step(BaseModel):
    gap: float = Field(ge=0, le=1e8)  # seconds since the answer before
    right: bool


class Comparison(BaseModel):
    answers: list[Step] = Field(min_length=1, max_length=MAX_ANSWERS)
    known: float
    learn: float
    guess: float
    slip: float


def compare(request: Comparison) -> dict[str, Any]:
    """Each model's chart by name. Raises ValidationError for parameters that BKT refuses."""
    times = accumulate(round(step.gap * MICROSECONDS) for step in request.answers)
    events = [
        Event(ANSWER, "", "", "term", "", at, score=float(step.right))
        for at, step in zip(times, request.answers, strict=True)
    ]
    models = {name: _default_model(name) for name in MODEL_NAMES}
    models["bkt"] = Bkt(**request.model_dump(exclude={"answers"}))
    card = Asking(FORWARD)
    return {name: chart(model, events, card) for name, model in models.items()}
