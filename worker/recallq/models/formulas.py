"""Stand-ins for a model's three formulas, for a `@generic` function to import and call.

`Model.specialised` compiles that function with one model's formulas in their place. The
docstrings here are the contract that every model's formulas keep.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from recallq.models.protocol import Answer, Asking, Floats, TermState

_NOT_SPECIALISED: Final = "Call a generic function through `Model.specialised`."


def step(parameters: Floats, state: TermState, answer: Answer) -> None:
    """Take one answer or view into one term's state, in place. A view is not evidence."""
    raise NotImplementedError(_NOT_SPECIALISED)


def curve(parameters: Floats, state: TermState, question: Asking) -> Any:
    """Do all the work of a prediction that needs no time.

    The result is the card's forgetting curve: a NamedTuple of floats, of the model's own design.
    """
    raise NotImplementedError(_NOT_SPECIALISED)


def recall(parameters: Floats, curve: Any, at: float) -> float:
    """Return the chance of a right answer at `at`. It is in [0, 1], and never rises with `at`."""
    raise NotImplementedError(_NOT_SPECIALISED)
