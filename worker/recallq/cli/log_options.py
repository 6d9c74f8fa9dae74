"""The flags of every command that reads a log file."""

import functools
from collections.abc import Callable
from typing import Any

import click

_HELP = {
    "mapping": ("NAME|FILE", "A mapping file, or a preset: anki, fsrs, duolingo, xapi."),
    "timezone": ("ZONE", "Zone of times that name none, such as UTC [RECALLQ_TIMEZONE]."),
    "time_format": ("FORMAT", "Layout of times that are not ISO 8601: '%d/%m/%Y %H:%M'."),
    "encoding": ("NAME", "Text encoding, if not UTF-8: cp1252, utf-16."),
    "user": ("ID", "The learner of rows that name none."),
    "set": ("ID", "The set of rows that name none."),
}


def log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes them to `command` together as `log_options: LogOptions`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        from recallq.logfiles.logs import LogOptions
        from recallq.settings import load_settings

        flags = {name: arguments.pop(name) for name in _HELP}
        flags["timezone"] = load_settings(timezone=flags["timezone"]).timezone
        command(log_options=LogOptions(**flags), **arguments)

    decorated: Callable[..., None] = with_options
    for name, (metavar, text) in reversed(_HELP.items()):
        flag = "--" + name.replace("_", "-")
        add_option = click.option(flag, metavar=metavar, help=text)
        decorated = add_option(decorated)
    return decorated
