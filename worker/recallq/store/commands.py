"""Many Redis commands in one call. Through redis-py, each would cost over 10 µs by itself."""

from collections.abc import Iterator, Sequence
from typing import Any

from recallq.store.connection import Connection, Part, Script, lua_string

READ = Script("read")
WRITE = Script("write")

Command = tuple[Any, ...]  # name, key, arguments

MAX_ARGUMENTS = 4000  # Lua unpacks at most 8,000; even, so that pairs stay together


def reading(*commands: Command) -> Part:
    """A part for READ, from commands on keys of one slot."""
    keys = [command[1] for command in commands]
    return keys, [(name, *rest) for name, _, *rest in commands]


def writing(keys: Sequence[str], expected: bytes | None, commands: Sequence[Command]) -> Part:
    """A part for WRITE. Commands name their key by its place in `keys`, from 1.

    They run only if `keys[0]` holds `expected`, which is empty for a missing key.
    """
    guard = False if expected is None else lua_string(expected)
    return keys, (len(keys), guard, list(map(_with_lua_strings, commands)))


def split(head: Command, arguments: Sequence[Any]) -> Iterator[Command]:
    """`head` with the arguments, as few commands as Lua can take; none if there are none."""
    for start in range(0, len(arguments), MAX_ARGUMENTS):
        yield (*head, *arguments[start : start + MAX_ARGUMENTS])


def _with_lua_strings(command: Command) -> list[Any]:
    return [lua_string(word) if isinstance(word, bytes) else word for word in command]


async def read(connection: Connection, commands: Sequence[Command]) -> list[Any]:
    """Each command's raw reply. The keys may be in any slots."""
    replies = await connection.run(READ, [reading(command) for command in commands])
    return [reply for (reply,) in replies]


async def write(connection: Connection, commands: Sequence[Command]) -> None:
    """Run commands on keys in any slots, with no guard."""
    parts = [writing([key], None, [(name, 1, *rest)]) for name, key, *rest in commands]
    await connection.run(WRITE, parts)
