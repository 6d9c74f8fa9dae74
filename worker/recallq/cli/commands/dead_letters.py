from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from recallq.cli import options
from recallq.cli.terminal import print_json, printable
from recallq.events.reasons import ALL as ALL_REASONS

if TYPE_CHECKING:
    from recallq.kafka.dead_letters import Letter
    from recallq.kafka.replay import Progress
    from recallq.settings import Settings

reason_option = click.option(
    "--reason",
    "reasons",
    type=click.Choice(ALL_REASONS),
    multiple=True,
    help="Only records with this reason. Repeatable.",
)


@click.group()
def command() -> None:
    """List or replay the records that workers have refused."""


@command.command("list")
@options.kafka
@options.namespace
@reason_option
@options.as_json
@click.option("--each", is_flag=True, help="Print every record, as JSON Lines.")
def list_letters(reasons: tuple[str, ...], as_json: bool, each: bool, **flags: str | None) -> None:
    """Count the refused records by reason, with the latest of each."""
    import asyncio

    from recallq.settings import load_settings

    settings = load_settings(**flags)
    if each:
        asyncio.run(_print_each(settings, reasons))
        return
    with _progress("Reading") as progress:
        counts, latest = asyncio.run(_summarise(settings, reasons, progress))
    if as_json:
        examples = {reason: _describe(letter) for reason, letter in latest.items()}
        print_json({"total": sum(counts.values()), "reasons": counts, "latest": examples})
        return
    for reason, count in counts.items():
        topic, partition, offset, _ = latest[reason].origin
        example = f"latest at {topic}:{partition}:{offset}: {latest[reason].error}"
        click.echo(printable(f"{count:>9,}  {reason:<15} {example}"))
    click.echo(f"{sum(counts.values()):>9,}  in all")


@command.command("replay")
@options.kafka
@options.namespace
@reason_option
def replay_letters(reasons: tuple[str, ...], **flags: str | None) -> None:
    """Send refused records to the workers again. Safe to repeat."""
    import asyncio

    from recallq.kafka.replay import replay
    from recallq.settings import load_settings

    with _progress("Replaying") as progress:
        counts = asyncio.run(replay(load_settings(**flags), reasons, progress))
    click.echo(f"Replayed {counts.replayed:,}")
    for count, cause in (
        (counts.truncated, "too large to have been kept whole"),
        (counts.superseded, "the set has been sent again since"),
        (counts.foreign, "not from this namespace's topics"),
    ):
        if count:
            click.echo(f"Left out {count:,}: {cause}")


async def _summarise(
    settings: Settings, reasons: tuple[str, ...], progress: Progress
) -> tuple[dict[str, int], dict[str, Letter]]:
    from collections import Counter

    from recallq.kafka.replay import read_letters

    counts: Counter[str] = Counter()
    latest = {}
    async for letters in read_letters(settings, reasons, progress):
        counts.update(letter.reason for letter in letters)
        latest.update({letter.reason: letter for letter in letters})
    return dict(counts.most_common()), latest


async def _print_each(settings: Settings, reasons: tuple[str, ...]) -> None:
    from recallq.kafka.replay import read_letters

    async for letters in read_letters(settings, reasons, lambda *_: None):
        for letter in letters:
            content = {"key": _text(letter.key), "value": _text(letter.value)}
            print_json(_describe(letter) | content)


def _describe(letter: Letter) -> dict[str, Any]:
    why = {"reason": letter.reason, "error": letter.error, "truncated_from": letter.truncated_from}
    return letter.origin._asdict() | why


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")


@contextmanager
def _progress(description: str) -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
