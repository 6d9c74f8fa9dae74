"""xAPI statements to native fields."""

import re
from hashlib import sha1
from typing import Final

from recallq.events import reasons
from recallq.events.documents import Document, find
from recallq.events.event import BadEventError
from recallq.events.reasons import FieldError

_PARENT: Final = "context.contextActivities.parent"
_FIRST_PARENT_ID: Final = f"{_PARENT}.0.id"
_ONLY_PARENT_ID: Final = f"{_PARENT}.id"
_SHA1: Final = re.compile(r"[0-9a-f]{40}")
# Where each field comes from, for messages and for choosing a table's columns.
SOURCES: Final = {
    "event_id": ["id"],
    "user_id": ["actor"],
    "set_id": [_PARENT],
    "term_id": ["object.id"],
    "answered_at": ["timestamp", "stored"],
    "correct": ["result.success", "result.score.scaled"],
    "score": ["result.score.scaled"],
}
# A verb is known by the last part of its IRI, as several vocabularies publish the same ones.
_ANSWER_VERBS: Final = frozenset({"answered", "responded", "evaluated"})
# Any other interaction gives nothing to pick from, and so counts as written.
_QUESTION_TYPES: Final = {
    "true-false": "true_false",
    "choice": "multiple_choice",
    "matching": "multiple_choice",
    "sequencing": "multiple_choice",
}


def learner_id(actor: Document) -> str:
    """The `user_id` of an xAPI actor: 40 hex digits. Raises BadEventError if it has no identifier.

    Every form is hashed, since an account name or an OpenID can hold an e-mail address too.
    An `mbox` and its `mbox_sha1sum` give the same id.
    """
    digest = _text(actor, "mbox_sha1sum").lower()
    if not digest:
        return sha1(_identifier(actor).encode(), usedforsecurity=False).hexdigest()
    if not _SHA1.fullmatch(digest):
        raise FieldError(reasons.INVALID_FIELD, "actor.mbox_sha1sum", "should be 40 hex digits")
    return digest


def _identifier(actor: Document) -> str:
    if mbox := _text(actor, "mbox"):
        return "mailto:" + mbox.removeprefix("mailto:")
    if name := _text(actor, "account.name"):
        # An IRI has no space, so no two accounts give the same text.
        return f"{_text(actor, 'account.homePage')} {name}"
    if openid := _text(actor, "openid"):
        return openid
    raise FieldError(reasons.MISSING_FIELD, "actor", "needs mbox, mbox_sha1sum, openid or account")


def fields(statement: Document) -> Document | None:
    """The answer in `statement`, or None if its verb is not one of answering."""
    verb = _text(statement, "verb.id").rpartition("/")[2]
    if not verb:
        raise reasons.missing("verb.id")
    if verb == "voided":
        problem = "A voided statement names no learner or term, so nothing can be undone"
        raise BadEventError(reasons.VOIDED, problem)
    if verb not in _ANSWER_VERBS:
        return None
    actor = statement.get("actor")
    interaction = _text(statement, "object.definition.interactionType")
    choices = find(statement, "object.definition.choices") if interaction == "choice" else None
    answer = {
        "event_id": statement.get("id"),
        "user_id": learner_id(actor if isinstance(actor, dict) else {}),
        "set_id": find(statement, _FIRST_PARENT_ID) or find(statement, _ONLY_PARENT_ID),
        "term_id": find(statement, "object.id"),
        "answered_at": statement.get("timestamp") or statement.get("stored"),
        "question_type": _QUESTION_TYPES.get(interaction),
        "choices": len(choices) if isinstance(choices, list) and len(choices) > 1 else None,
        **_outcome(statement),
    }
    return {name: value for name, value in answer.items() if value is not None}


def _outcome(statement: Document) -> Document:
    if (success := find(statement, "result.success")) is not None:
        return {"correct": success}
    scaled = find(statement, "result.score.scaled")
    # xAPI's scale starts at -1, for quizzes that take points off for a wrong answer.
    penalised = isinstance(scaled, int | float) and -1 <= scaled < 0
    return {"score": 0.0 if penalised else scaled}


def _text(document: Document, path: str) -> str:
    value = find(document, path)
    return value if isinstance(value, str) else ""
