"""What all the decks of one set share: its definition, and what is known of its terms."""

from collections.abc import Iterable, Sequence
from typing import Any, Final, TypeVar
from zlib import crc32

import numpy as np

from recallq.events.event import DIRECTIONS, TermSet
from recallq.models.protocol import Floats, Ints, LearningModel, Model
from recallq.policy.verdict import AS_MET, NOT_IN_SET, TERM_DTYPE

Array = TypeVar("Array", bound=np.ndarray[Any, Any])

_BYTES_PER_TERM: Final = 330  # of memory, beside its id's characters


class Catalog:
    """Numbers every term that a set or its decks name. A number stands while the catalog lives.

    The arrays are indexed by those numbers, and are longer than need be so that they can grow.
    """

    def __init__(self, set_id: str, definition: TermSet | None, model: Model) -> None:
        self.set_id = set_id
        self.definition: TermSet | None = None
        self.set_size = 0
        self.term_ids: list[str] = []
        self.numbers: dict[str, int] = {}
        self.terms = np.zeros(0, TERM_DTYPE)
        self.initial_states = np.zeros(0, model.state_dtype)
        self.evidence = np.zeros((0, 2))  # from which each difficulty follows
        self.members = _Members(self.term_ids)
        # How many of its terms have had their shared evidence read, and when all of them last had.
        self.evidence_read = 0
        self.evidence_read_at = 0.0
        self._model = model
        self._characters = 0
        self.define(definition)

    @property
    def size(self) -> int:
        """Bytes of memory, roughly."""
        return 2000 + _BYTES_PER_TERM * len(self.term_ids) + 2 * self._characters

    def define(self, definition: TermSet | None) -> None:
        """Replace the set's definition. None deletes it."""
        if definition == self.definition:
            return
        self.definition = definition
        self.set_size = len(definition.terms) if definition else 0
        self._leave_out(first=0)
        if definition:
            self._add(definition.terms)
            numbers = self.numbers_of(definition.terms)
            self.terms["directions"][numbers] = sum(1 << each for each in definition.directions)
            self.terms["order"][numbers] = np.arange(len(numbers))

    def include(self, term_ids: Iterable[str]) -> None:
        """Number those of these terms that have no number yet."""
        first = len(self.term_ids)
        self._add(term_ids)
        if len(self.term_ids) > first:
            self._leave_out(first)

    def numbers_of(self, term_ids: Iterable[str]) -> Ints:
        """Raises KeyError for a term that has not been included."""
        return np.fromiter(map(self.numbers.__getitem__, term_ids), np.int64)

    def set_evidence(self, numbers: Ints | slice, evidence: Floats) -> None:
        """For a model that learns difficulties."""
        assert isinstance(self._model, LearningModel)
        self.evidence[numbers] = evidence
        self.terms["difficulty"][numbers] = self._model.difficulty(evidence)

    def _add(self, term_ids: Iterable[str]) -> None:
        new = list(dict.fromkeys([each for each in term_ids if each not in self.numbers]))
        if not new:
            return
        first, end = len(self.term_ids), len(self.term_ids) + len(new)
        self.term_ids += new
        self.numbers.update(zip(new, range(first, end), strict=True))
        self._characters += sum(map(len, new))
        if end > len(self.terms):
            length = max(end, len(self.terms) * 3 // 2)
            self.terms = _lengthened(self.terms, length)
            self.initial_states = _lengthened(self.initial_states, length)
            self.evidence = _lengthened(self.evidence, length)
        self.initial_states[first:end] = self._model.initial(new)
        if isinstance(self._model, LearningModel):
            self.set_evidence(slice(first, end), self._model.known_evidence(self.set_id, new))

    def _leave_out(self, first: int) -> None:
        """Mark the terms from this number on as ones that no definition names."""
        terms = self.terms[first : len(self.term_ids)]
        terms["directions"] = NOT_IN_SET if self.definition else AS_MET
        terms["order"] = [crc32(term_id.encode()) for term_id in self.term_ids[first:]]


class _Members(dict[int, str]):
    """Each card's name in a queue, by twice its term's number plus its direction."""

    def __init__(self, term_ids: Sequence[str]) -> None:
        self._term_ids = term_ids

    def __missing__(self, card: int) -> str:
        number, direction = divmod(card, 2)
        member = self[card] = f"{DIRECTIONS[direction]}:{self._term_ids[number]}"
        return member


def _lengthened(array: Array, length: int) -> Array:
    longer: Any = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    result: Array = longer
    return result
