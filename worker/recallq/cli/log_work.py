"""What the lab's commands share: reading whole logs, showing progress and writing results."""

import gc
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.console import Console
from rich.markup import escape

from recallq.cli.terminal import printable
from recallq.errors import RecallqError
from recallq.events.event import Event
from recallq.logfiles.logs import LogOptions, read_events

Show = Callable[[str], None]

_ROWS_PER_UPDATE = 20_000


@contextmanager
def working() -> Iterator[Show]:
    """Yields a function that shows what is being done, on stderr if that is a terminal."""
    gc.disable()  # the work makes millions of objects, and no cycles
    try:
        with Console(stderr=True).status("") as status:
            yield lambda text: status.update(escape(printable(text)))
    finally:
        gc.enable()


def read_log(path: str, options: LogOptions, show: Show) -> Iterator[Event | None]:
    for count, (_, event) in enumerate(read_events(path, options)):
        if not count % _ROWS_PER_UPDATE:
            show(f"Reading {path}: {count:,} rows")
        yield event


def check_output(path: str | None, inputs: Sequence[str]) -> None:
    """Refuse, before the long work, a file that cannot be written or that is an input."""
    if path is None or path == "-":
        return
    file = Path(path)
    if file.exists() and any(Path(each).exists() and file.samefile(each) for each in inputs):
        raise RecallqError(f"{path} is the log: write to another file.")
    if not file.exists() and not os.access(file.parent, os.W_OK):
        raise RecallqError(f"{path}: its folder is missing or cannot be written to.")


def check_plot(path: str | None, option: str, formats: Sequence[str]) -> None:
    """Refuse, before the long work, a plot that cannot be drawn."""
    if path is None:
        return
    if Path(path).suffix.lower() not in formats:
        raise RecallqError(f"{option} must end in one of {', '.join(formats)}.")
    if find_spec("matplotlib") is None:
        raise RecallqError(f"{option} needs the plots extra: install recallq[plots]")


def write_output(path: str, contents: bytes) -> None:
    """A regular file is replaced in one step, so a failure leaves the old one. `-` is stdout."""
    file = Path(path)
    try:
        if path == "-":
            click.echo(contents, nl=False)
        elif file.exists() and not file.is_file():
            file.write_bytes(contents)
        else:
            _replace(file.resolve(), contents)
    except OSError as error:
        raise RecallqError(f"{path}: {error.strerror}") from None


def _replace(file: Path, contents: bytes) -> None:
    """Click's atomic files are no use here: they replace the old one even after a failed write."""
    with TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.write_bytes(contents)
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
