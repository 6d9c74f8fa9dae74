from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

import click

from recallq.cli import options
from recallq.cli.log_options import log_options
from recallq.cli.terminal import print_table

if TYPE_CHECKING:
    from recallq.logfiles.logs import LogOptions


@click.command("train")
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, readable=False, writable=True, allow_dash=True),
    help="The model file to write.",
)
@options.model
@click.option(
    "--portable",
    is_flag=True,
    help="Fit for use elsewhere: each log is another platform's, and nothing is kept about "
    "its terms, directions or question types.",
)
@log_options
def command(
    logs: tuple[str, ...], output: str, model: str | None, portable: bool, log_options: LogOptions
) -> None:
    """Fit a model to logs of answers, write its model file and print its parameters."""
    from recallq.cli.log_work import check_output, read_log, working, write_output
    from recallq.lab import train
    from recallq.lab.dataset import build_dataset
    from recallq.models.registry import load_model
    from recallq.settings import load_settings

    start = load_model(load_settings(model=model).model)
    regression = train.check_portable(start) if portable else None
    check_output(output, logs)
    with working() as show:
        rows = [read_log(log, log_options, show) for log in logs]
        if portable:
            histories = [build_dataset(*each).history for each in zip(rows, logs, strict=True)]
        else:  # the logs are of one platform: an id means the same in each
            histories = [build_dataset(chain(*rows)).history]
        show(f"Fitting {start.model}")
        fitted = train.fit_portable(regression, histories) if regression else start.fit(*histories)
    write_output(output, f"{fitted.model_dump_json(indent=1)}\n".encode())
    if output != "-":
        print_table((fitted.model, ""), train.parameters(fitted))
