"""Compiling plain loops with Numba, and keeping the machine code between runs.

`@compiled` is for a function that stands alone. `@generic` is for one that calls a model's
formulas: `specialise` compiles it once for each model.
"""

# Numba's cache classes have no annotations.
# mypy: allow-untyped-calls

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from types import FunctionType
from typing import Any, Final, TypeVar, cast

import numba
from numba.core import caching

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


def _cache_folder() -> Path | None:
    """One for each version: Numba does not notice a change to a function in another file."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, CODE_VERSION)
    try:
        user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    except RuntimeError:  # A container's user may have no home.
        return None
    return Path(user_cache, "recallq", "numba", CODE_VERSION)


_CACHE_FOLDER: Final = _cache_folder()


class _Locator(caching.UserProvidedCacheLocator):
    """Names a function's cache folder. Numba's own locators pass over one that is read-only."""

    @classmethod
    def from_function(cls, py_func: FunctionType, py_file: str) -> "_Locator":
        return cls(py_func, py_file)

    def get_cache_path(self) -> str:
        return f"{_CACHE_FOLDER}/{self.get_suitable_cache_subpath(self._py_file)}"


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    """Loads what it can read and saves what it can write. The rest is compiled in each run.

    So an image can hold machine code under a read-only root, and no folder stops a worker.
    """

    _impl_class = _Storage

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compiled(function: F) -> F:
    """Compile at the first call. Dividing by zero gives infinity or NaN, as in NumPy.

    There is no `fastmath`, so that the same events give the same scores on every machine. Calls
    are inlined, which spares each of them the counting of references to its arrays.
    """
    dispatcher: Any = numba.njit(function, error_model="numpy", forceinline=True)
    if _CACHE_FOLDER is not None:
        dispatcher._cache = _Cache(function)  # With `cache=True`, Numba puts its own here.
    return cast(F, dispatcher)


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
