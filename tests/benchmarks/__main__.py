"""Measures recallq on a Kafka and Redis servers of its own, and prints a Markdown table."""

import asyncio
import os
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the peers as for the worker, before NumPy loads

import click
from rich.console import Console
from rich.progress import Progress

from recallq.dev.kafka_server import KafkaServer
from recallq.errors import RecallqError
from tests.benchmarks.bench import Bench
from tests.benchmarks.checkouts import THIS, Checkout
from tests.benchmarks.peers.measure import REQUIREMENTS
from tests.benchmarks.report import Row, Table, describe_machine
from tests.benchmarks.sections import (
    backlog,
    commands,
    extremes,
    formats,
    late,
    limits,
    memory,
    refresh,
    steady,
    untuned,
)

DEFAULT = [
    backlog.backlog,
    backlog.peers,
    steady.steady,
    refresh.cold,
    late.late,
    extremes.extremes,
    limits.batch,
    limits.large,
    memory.storage,
    commands.startup,
]
OTHERS = [
    steady.latency,
    backlog.replicas,
    backlog.cluster,
    backlog.models,
    refresh.idle,
    memory.memory,
    formats.formats,
    commands.bulk,
    commands.commands,
    untuned.untuned,
    untuned.backfill,
]
SECTIONS = {section.__name__: section for section in DEFAULT + OTHERS}


def _listing(title, sections):
    lines = [f"{section.__name__:10} {section.__doc__}" for section in sections]
    return "\n".join(["\b", title, *lines, "\n"])


def _checkout(context, parameter, root):
    if root is None:
        return None
    if not (root / "worker" / "recallq").is_dir():
        raise click.BadParameter(f"{root} is no checkout of recallq: it has no worker/recallq")
    if root == THIS.root.resolve():
        raise click.BadParameter(f"{root} is this checkout")
    return Checkout(root)


@click.command(
    help=__doc__,
    epilog=_listing("With no SECTION, these run:", DEFAULT) + _listing("The others:", OTHERS),
)
@click.argument("names", metavar="[SECTION]...", nargs=-1, type=click.Choice([*SECTIONS, "all"]))
@click.option(
    "--against",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    callback=_checkout,
    help="Another checkout of recallq, which takes turns with this one in each section.",
)
@click.option("--scale", type=click.FloatRange(0.01, 10), default=1.0, help="Multiplies sizes.")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Rounds after the warm-up.")
@click.option(
    "--log",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="A log for the backfill section, in place of a made-up one.",
)
def main(names, against, scale, rounds, log):
    # A developer's own settings may name production servers, and would change the defaults.
    for name in [name for name in os.environ if name.upper().startswith("RECALLQ_")]:
        del os.environ[name]
    sections = [SECTIONS[name] for name in (SECTIONS if "all" in names else names)] or DEFAULT
    checkouts = [THIS, against] if against else [THIS]
    for checkout in checkouts:
        checkout.precompile()
    table = Table(checkouts)
    folder, failed = Path(tempfile.mkdtemp(prefix="recallq-bench-")), []
    try:
        kafka = KafkaServer(folder / "kafka")
        print(describe_machine(REQUIREMENTS))
        print(
            f"- Scale {scale:g}; medians of {rounds} rounds, with their range\n\n{table.header()}"
        )
        with kafka, _progress() as progress:
            bench = Bench(kafka.bootstrap, folder, progress, checkouts, scale, rounds, log)
            for section in sections:
                if not _run(section, bench, table, progress):
                    failed.append(section.__name__)
            kafka.kill()
    except RecallqError as error:
        failed = ["The start"]
        print(error, file=sys.stderr)
    finally:
        shutil.rmtree(folder / "kafka" / "data" if failed else folder, ignore_errors=True)
    if failed:
        raise click.ClickException(f"{', '.join(failed)} failed: the logs are in {folder}")


def _progress():
    """On a terminal, rows go above the bars. Piped, they stay on standard output."""
    console = Console(stderr=True, soft_wrap=True)
    return Progress(
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=Console().is_terminal,
        disable=not console.is_terminal,
    )


def _run(section, bench, table, progress):
    """Prints each row as it is measured. False if the section failed."""

    async def print_rows():
        async for row in section(bench):
            print(table.line(row), flush=True)

    began = time.monotonic()
    try:
        asyncio.run(print_rows())
    except Exception as error:  # the other sections are still worth running
        if not isinstance(error, RecallqError):
            traceback.print_exc()
        cause = str(error).partition("\n")[0]
        print(table.line(Row(section.__name__, [f"failed: {cause}"])), flush=True)
        return False
    progress.console.print(f"{section.__name__} took {time.monotonic() - began:.0f} s", style="dim")
    return True


if __name__ == "__main__":
    main()
