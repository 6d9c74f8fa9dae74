"""Fitting a model to whole logs, and showing the result to a person."""

from collections.abc import Sequence
from typing import Any

from recallq.errors import RecallqError
from recallq.models.protocol import History, Model
from recallq.models.regression.base import Regression


def check_portable(model: Model) -> Regression:
    if not isinstance(model, Regression):
        raise RecallqError(f"--portable is for adaptive and quizlet, not {model.model}.")
    return model


def fit_portable(model: Regression, histories: Sequence[History]) -> Model:
    """Each is of another platform, and has an equal say in weights for yet others."""
    return model.mean_of([model.fit(history, portable=True) for history in histories])


def parameters(model: Model) -> list[tuple[str, str]]:
    """Each parameter's name and value. What is held per term is only counted."""
    fields = model.model_dump(exclude={"model"})
    terms = fields.pop("terms", None)
    if isinstance(model, Regression):
        fields = model.weights
    rows = [(name, _shown(value)) for name, value in fields.items()]
    if terms:
        count = sum(map(len, terms.values())) if isinstance(model, Regression) else len(terms)
        rows.append(("terms", f"{count:,} in the file"))
    return rows


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(_shown(each).strip() for each in value)
    return f"{value: .4f}" if isinstance(value, float) else f" {value}"
