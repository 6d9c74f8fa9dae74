"""A regression as a JavaScript module, for studying with no connection.

The formulas are in javascript/. Every name in capitals there is filled in from the Python code.
"""

import json
import re
from importlib.resources import files
from types import ModuleType
from typing import Any

from recallq.errors import RecallqError
from recallq.events import event, times
from recallq.models import adaptive, protocol, quizlet
from recallq.models.adaptive import Adaptive
from recallq.models.regression import term_state
from recallq.models.regression.base import Regression

_SOURCES = files("recallq.client") / "javascript"


def javascript_module(model: protocol.Model, with_terms: bool = True) -> str:
    """An ES module with no imports. Raises RecallqError for a model that is not a regression."""
    if not isinstance(model, Regression):
        advice = "; the ebisu-js package reads its exported state" if model.model == "ebisu" else ""
        raise RecallqError(f"Only adaptive and quizlet can be exported, not {model.model}{advice}")
    code = "\n".join(_source(f"{part}.mjs") for part in ("deck", "term_state", model.model))
    values = _constants(event, times, protocol, term_state, adaptive, quizlet)
    values["MODEL"] = model.model
    values["WEIGHTS"] = model.weights
    values["FORGETTING_SCALES"] = quizlet.FORGETTING_SCALES._asdict()
    values["SPACING_SCALES"] = quizlet.SPACING_SCALES._asdict()
    values["DIFFICULTIES"] = []
    if with_terms and isinstance(model, Adaptive):
        values["DIFFICULTIES"] = _difficulties(model)
    used = sorted(values.keys() & set(re.findall(r"\w+", code)))
    declarations = [f"const {name} = {_literal(values[name])};" for name in used]
    return "\n".join(["// Written by `recallq export-model`.", "", *declarations, "", code])


def type_declarations() -> str:
    return _source("module.d.ts")


def _source(name: str) -> str:
    return (_SOURCES / name).read_text(encoding="utf-8")


def _constants(*modules: ModuleType) -> dict[str, Any]:
    constants: dict[str, Any] = {}
    for module in modules:
        constants |= {name: value for name, value in vars(module).items() if name.isupper()}
    return constants


def _difficulties(model: Adaptive) -> list[Any]:
    """Return pairs, because an id such as `__proto__` cannot be a key in an object literal."""
    by_set = []
    for set_id, terms in model.terms.items():
        difficulties = model.difficulty(model.known_evidence(set_id, list(terms)))
        by_set.append((set_id, list(zip(terms, difficulties.tolist(), strict=True))))
    return by_set


def _literal(value: Any) -> str:
    """Return JavaScript that is safe inside a <script> element too."""
    return json.dumps(value).replace("<", r"\u003c")
