"""recallq send"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from recallq.cli import options
from recallq.cli.log_options import log_options
from recallq.errors import RecallqError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from recallq.logfiles.logs import LogOptions
    from recallq.logfiles.outbox import Chunk, Outbox
    from recallq.settings import Settings

ROWS_SHOWN = 10


@click.command()
@click.argument("file")
@click.option("--check", is_flag=True, help="Show the first rows, check the rest, send nothing.")
@log_options
@options.kafka
@options.namespace
def command(
    file: str, check: bool, log_options: LogOptions, kafka: str | None, namespace: str | None
) -> None:
    """Publish a log of answers: CSV, TSV, JSON Lines or Parquet, gzipped or not; - for stdin.

    Good rows are sent; bad rows are listed, and make the exit status 1. Sending a log again
    counts nothing twice, so mend those rows and repeat.
    """
    import asyncio

    from recallq.logfiles.logs import LogFile
    from recallq.logfiles.outbox import Outbox
    from recallq.settings import load_settings

    with LogFile(file, log_options, for_sending=True) as log_file:
        outbox = Outbox(log_file)
        try:
            if check:
                _check(outbox)
            else:
                asyncio.run(_publish(outbox, load_settings(kafka=kafka, namespace=namespace)))
        finally:
            for problem in outbox.problems:
                click.echo(problem, err=True)
    summary = f"{'Would send' if check else 'Sent'} {outbox.summary()}."
    if outbox.refused:
        raise RecallqError(f"{log_file.name} has bad rows. {summary}")
    click.echo(summary, err=check)


def _check(outbox: Outbox) -> None:
    shown: list[bytes] = []
    for chunk in _with_progress(outbox, "Checking"):
        shown += chunk.sets.values()
        shown += [message for _, message in chunk.events[:ROWS_SHOWN]]
        del shown[ROWS_SHOWN:]
    for message in shown:
        click.echo(message)


async def _publish(outbox: Outbox, settings: Settings) -> None:
    import asyncio

    from recallq.kafka.producer import Producer

    async with Producer(settings) as producer:
        for chunk in _with_progress(outbox, "Sending"):
            sends = [producer.send_set(set_id, message) for set_id, message in chunk.sets.items()]
            await asyncio.gather(*sends)
            await producer.send_events(chunk.events)
            # Reading a pipe can block the event loop for any time, and would hold this chunk back.
            if outbox.file.share_read() is None:
                await producer.flush()


def _with_progress(outbox: Outbox, verb: str) -> Iterator[Chunk]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(verb, total=None if outbox.file.share_read() is None else 1)
        for chunk in outbox.chunks():
            yield chunk
            description = f"{verb}: {outbox.events:,} events"
            progress.update(task, completed=outbox.file.share_read(), description=description)
