"""Compiling plain loops with Numba, and keeping the machine code between runs.

`@compiled` is for a function that stands alone. `@generic` is for one that calls a model's
formulas: `specialise` compiles it once for each model.
"""

import os
import sys
from collections.abc import Callable, Mapping
from hashlib import blake2b
from pathlib import Path
from types import FunctionType
from typing import Any, Final, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE: Final = Path(__file__).parent
_SOURCES: Final = ("compiled.py", "events/event.py", "models/**/*.py", "policy/*.py", "deck/*.py")


def _hash_sources() -> str:
    digest = blake2b(digest_size=6)
    for pattern in _SOURCES:
        for path in sorted(_PACKAGE.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


# It differs between any two versions that could fold or score differently.
CODE_VERSION: Final = _hash_sources()


def _cache_folder() -> Path:
    """One for each version: Numba does not notice a change to a function in another file."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = os.environ.get("NUMBA_CACHE_DIR") or user_cache / "recallq" / "numba"
    return Path(root) / CODE_VERSION


def compiled(function: F) -> F:
    """Compile at the first call. Dividing by zero gives infinity or NaN, as in NumPy.

    There is no `fastmath`, so that the same events give the same scores on every machine.
    """
    # The folder is read as the function is wrapped. Other users of Numba keep their own.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
    try:
        return cast(F, numba.njit(function, cache=True, error_model="numpy"))
    finally:
        numba.config.CACHE_DIR = theirs


def generic(function: F) -> F:
    """Mark a function that calls a model's formulas, or calls another such function."""
    vars(function)["is_generic"] = True
    return function


def specialise(function: F, name: str, formulas: Mapping[str, Any]) -> F:
    """Compile a generic function, and the others of its module, with these formulas as globals.

    Passing formulas as arguments would cost microseconds a call, and Numba would not cache the
    result. `name` keeps each model's machine code apart.
    """
    module = vars(sys.modules[function.__module__])
    namespace = module | dict(formulas)
    for key, value in module.items():
        if isinstance(value, FunctionType) and vars(value).get("is_generic"):
            copy = FunctionType(value.__code__, namespace)
            copy.__qualname__ = f"{key}_{name}"
            namespace[key] = compiled(copy)
    return cast(F, namespace[function.__name__])
