"""The contract that every model keeps. Models do no I/O and read no clock.

Times are epoch seconds. A state describes one term for one learner, in both directions.
Pass arrays that are contiguous and writable: Numba compiles again for any other sort.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from hashlib import blake2b
from typing import Any, ClassVar, Final, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from recallq.compiled import compiled, generic, specialise
from recallq.events.event import MULTIPLE_CHOICE, TRUE_FALSE, WRITTEN
from recallq.models.formulas import curve, recall, step

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
State = NDArray[np.void]  # an array of a model's `state_dtype`
TermState = np.void  # one item of it
Answers = NDArray[np.void]  # an array with at least the fields of ANSWER_DTYPE
Answer = np.void  # one item of it

F = TypeVar("F", bound=Callable[..., Any])

# The fields mean what they do in `Event`, but `at` is in seconds. A view has the `kind` VIEW.
ANSWER_DTYPE: Final = np.dtype(
    [
        ("at", "f8"),
        ("kind", "u1"),
        ("direction", "u1"),
        ("question_type", "u1"),
        ("choices", "u2"),
        ("score", "f8"),
        ("grade", "u1"),
        ("trials", "u2"),
    ]
)
PASS_MARK: Final = 0.5  # A score from here up counts as a right answer.
_USUAL_CHOICES: Final = 4  # For a multiple-choice question that does not say.

# A lesson is what one answer teaches: one row of the table that `LearningModel.observe` returns.
PREDICTED: Final = 0  # The recall that was predicted before the answer was known.
SCORE: Final = 1
EVIDENCE: Final = slice(2, 4)  # The two sums that were added to the term's evidence.
EXAMPLE: Final = slice(4, None)  # What `LearningModel.learn` needs; the model decides what.


class Asking(NamedTuple):
    """How a card is asked, and of whom."""

    direction: int
    question_type: int = WRITTEN
    choices: int = 0
    ability: float = 0.0  # From `LearningModel.ability`.
    difficulty: float = 0.0  # From `LearningModel.difficulty`.


class Formulas(NamedTuple):
    """A model's compiled functions. formulas.py gives the contract of each."""

    step: Callable[[Floats, TermState, Answer], None]
    curve: Callable[[Floats, TermState, Asking], Any]
    recall: Callable[[Floats, Any, float], float]


class History(NamedTuple):
    """Answers and views to fit on, oldest first. The indexes are dense, from zero."""

    answers: Answers
    learner: Ints  # Per answer.
    term: Ints  # Per answer: a position in `terms`.
    row: Ints  # Per answer: the position of its state. Each learner has one for each term.
    terms: Sequence[tuple[str, str]]  # Each is a set id and a term id.

    def subset(self, keep: Bools) -> "History":
        """Return the answers marked in `keep`, with their rows numbered afresh."""
        rows = self.row[keep]
        is_used = np.bincount(rows) > 0
        renumbered = np.cumsum(is_used) - 1
        answers = self.answers.compress(keep)
        return History(answers, self.learner[keep], self.term[keep], renumbered[rows], self.terms)


class Model(BaseModel, ABC):
    """A recall model. Its fields are its model file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str
    state_dtype: ClassVar[np.dtype[np.void]]
    formulas: ClassVar[Formulas]

    @abstractmethod
    def parameter_values(self) -> Sequence[float]:
        """Return the numbers that the formulas read, in the order in which they expect them."""

    @abstractmethod
    def initial(self, term_ids: Sequence[str]) -> State:
        """Return the states of terms that the learner has not met."""

    @abstractmethod
    def fit(self, history: History) -> Self:
        """Return this model with its parameters fitted to `history`."""

    @abstractmethod
    def describe(self, state: State, direction: int) -> dict[str, Any]:
        """Return one card's state as JSON values. `state` is an array of one."""

    @cached_property
    def parameters(self) -> Floats:
        """The first argument of each formula. Callers must not write to it."""
        return np.array(self.parameter_values(), np.float64)

    def specialised(self, generic_function: F) -> F:
        """Return a `@generic` function, compiled to call this model's formulas."""
        function: F = _specialised(type(self), generic_function)
        return function

    def fold(self, states: State, answers: Answers, rows: Ints) -> State:
        """Apply each `answers[i]` in turn to `states[rows[i]]`, in place.

        Returns the state before each. Raises IndexError, having changed nothing, for a bad row.
        """
        return self.specialised(_fold)(self.parameters, states, answers, rows)

    def predict(
        self, states: State, answers: Answers, ability: Floats, difficulty: Floats
    ) -> Floats:
        """Return the recall of each `states[i]`, asked as and when `answers[i]` was.

        Raises ValueError unless the four arrays are equally long.
        """
        return self.specialised(_predict)(self.parameters, states, answers, ability, difficulty)

    def fingerprint(self) -> str:
        """Return a name that differs between models that score differently."""
        return blake2b(self.model_dump_json().encode(), digest_size=6).hexdigest()

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy without the cached properties, which `update` would make stale."""
        copy = super().model_copy(update=update, deep=deep)
        for cached in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[cached]
        return copy

    def __eq__(self, other: object) -> bool:
        # Pydantic would compare the cached arrays too, which raises.
        if not isinstance(other, Model):
            return NotImplemented
        return BaseModel.__eq__(self.model_copy(), other.model_copy())


class LearningModel(Model):
    """A model that also learns from the stream. Nothing that it learns enters a term's state.

    A learner's profile is `profile_width` numbers, all zero at first. A term's evidence is two
    sums, zero at first, so replicas can merge theirs by adding.
    """

    profile_width: ClassVar[int]

    @abstractmethod
    def ability(self, profile: Floats) -> float:
        """Return one learner's ability. It shifts all of their cards alike and reorders none."""

    @abstractmethod
    def difficulty(self, evidence: Floats) -> Floats:
        """Return one number for each term's pair of sums. Higher is harder."""

    @abstractmethod
    def known_evidence(self, set_id: str, term_ids: Sequence[str]) -> Floats:
        """Return the evidence that the model file holds, as a pair of sums for each term."""

    @abstractmethod
    def with_evidence(self, terms: Mapping[str, Mapping[str, Sequence[float]]]) -> Self:
        """Return this model with more evidence, by set and term, added to what its file holds."""

    @abstractmethod
    def observe(
        self,
        before: State,
        answers: Answers,
        chosen: Ints,
        profiles: Floats,
        learners: Ints,
        evidence: Floats,
        terms: Ints,
    ) -> Floats:
        """Predict `answers[i]` from `before[i]`, for each `i` of `chosen` in turn.

        None of those may be a view. Each updates `profiles[learners[i]]` and `evidence[terms[i]]`
        in place. Returns a lesson for each. The weights stay as they are, so lessons can be
        thrown away. Raises IndexError, having changed nothing, for a position out of range.
        """

    @abstractmethod
    def learn(self, lessons: Floats) -> Self:
        """Return this model with its weights improved by lessons from `observe`, oldest first."""

    @abstractmethod
    def learned(self) -> bytes:
        """Return the weights and the optimiser's state, for other replicas."""

    @abstractmethod
    def with_learned(self, learned: bytes) -> Self:
        """Return this model with the weights from `learned`."""


@compiled
def question_of(answer: Answer, ability: float, difficulty: float) -> Asking:
    """Return the question that an answer replied to."""
    # With integers of one width, every caller shares one compiled `curve`.
    direction: Any = np.int64(answer["direction"])
    question_type: Any = np.int64(answer["question_type"])
    choices: Any = np.int64(answer["choices"])
    return Asking(direction, question_type, choices, ability, difficulty)


@compiled
def guess_rate(question_type: int, choices: int) -> float:
    """Return the chance that a blind pick is right, or 0 if there is nothing to pick from."""
    if question_type == TRUE_FALSE:
        return 0.5
    if question_type == MULTIPLE_CHOICE:
        return 1 / (choices if choices >= 2 else _USUAL_CHOICES)
    return 0.0


@compiled
def check_position(position: int, length: int) -> None:
    """Raise IndexError for a position outside an array. Compiled code does not check for itself."""
    if not 0 <= position < length:
        raise IndexError("A position is outside its array.")


@cache
def _specialised(model_class: type[Model], generic_function: Callable[..., Any]) -> Any:
    return specialise(generic_function, model_class.__name__, model_class.formulas._asdict())


@generic
def _fold(parameters: Floats, states: State, answers: Answers, rows: Ints) -> State:
    for i in range(len(answers)):
        check_position(i, len(rows))
        check_position(rows[i], len(states))

    before = np.empty(len(answers), states.dtype)
    for i in range(len(answers)):
        before[i] = states[rows[i]]
        step(parameters, states[rows[i]], answers[i])
    return before


@generic
def _predict(
    parameters: Floats, states: State, answers: Answers, ability: Floats, difficulty: Floats
) -> Floats:
    if not len(states) == len(answers) == len(ability) == len(difficulty):
        raise ValueError("Each state needs one answer, one ability and one difficulty.")

    predicted = np.empty(len(states))
    for i in range(len(states)):
        question = question_of(answers[i], ability[i], difficulty[i])
        card_curve = curve(parameters, states[i], question)
        predicted[i] = recall(parameters, card_curve, answers[i]["at"])
    return predicted
