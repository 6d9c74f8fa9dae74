import signal
import sys

import click

from recallq.cli import options


@click.command()
@options.kafka
@options.redis
@options.namespace
@options.model
@click.option("--http", metavar="HOST:PORT", help="Health and metrics address [RECALLQ_HTTP].")
def command(**flags: str | None) -> None:
    """Run one replica, until SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # while loading, nothing needs draining

    from recallq.settings import load_settings

    settings = load_settings(**flags)

    from recallq.service.app import run_worker

    run_worker(settings)
