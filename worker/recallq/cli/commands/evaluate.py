from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from recallq.cli import options
from recallq.cli.log_options import log_options
from recallq.cli.terminal import print_json, print_table, printable
from recallq.errors import RecallqError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from recallq.lab.metrics import Metrics
    from recallq.logfiles.logs import LogOptions
    from recallq.models.protocol import Floats, Ints

_OUTPUT = click.Path(dir_okay=False, readable=False, writable=True)
_REPORT_FORMATS = (".html", ".png", ".svg", ".pdf")


@click.command("evaluate")
@click.argument("log")
@click.option(
    "--model",
    "names",
    multiple=True,
    help="A model's name or a model file. Repeat to compare several.  [default: all]",
)
@click.option(
    "--out-of-box",
    is_flag=True,
    help="Fit nothing: predict as a fresh worker would, learning unless RECALLQ_LEARN=false.",
)
@click.option(
    "--predictions",
    type=_OUTPUT,
    help="Write one model's recall for each row of the log, as CSV.",
)
@click.option("--report", type=_OUTPUT, help=f"Write plots: {', '.join(_REPORT_FORMATS)}.")
@options.as_json
@log_options
def command(
    log: str,
    names: Sequence[str],
    out_of_box: bool,
    predictions: str | None,
    report: str | None,
    as_json: bool,
    log_options: LogOptions,
) -> None:
    """Compare how well models predict a log of answers.

    Each learner's earliest 70% of answers are fitted on. Their later repeat answers are scored.
    """
    from recallq.cli.log_work import check_output, check_plot, read_log, working, write_output
    from recallq.lab import evaluate
    from recallq.lab.dataset import build_dataset
    from recallq.models.registry import MODEL_NAMES, load_model
    from recallq.settings import load_settings

    settings = load_settings()
    if predictions and len(names) > 1:
        raise RecallqError("--predictions holds one model's recall: give one --model.")
    names = names or ([settings.model] if predictions else MODEL_NAMES)
    models = {name: load_model(name) for name in names}
    check_plot(report, "--report", _REPORT_FORMATS)
    check_output(predictions, [log])
    check_output(report, [log])

    with working() as show:
        history, position = build_dataset(read_log(log, log_options, show))
        parts = evaluate.split(history)
        recall = {}
        for name, model in models.items():
            show(f"Evaluating {name}")
            if out_of_box:
                recall[name] = evaluate.predict_out_of_box(model, history, settings.learn)
            else:
                recall[name] = evaluate.predict_fitted(model, history, parts.fitted)
        metrics = {name: evaluate.metrics_of(history, parts, each) for name, each in recall.items()}

    fitted, scored = 0 if out_of_box else int(parts.fitted.sum()), int(parts.scored.sum())
    summary = f"{len(position):,} rows: {fitted:,} fitted on, {scored:,} scored."
    table = _table(metrics)
    if predictions:
        write_output(predictions, _predictions_csv(recall[names[0]], position))
    if report:
        from recallq.lab.report import plots

        figure = plots(history, parts.scored, recall)
        write_output(report, _rendered(report, figure, f"{Path(log).name}, {summary}", table))
    if predictions == "-":  # standard output is the CSV's
        return
    if as_json:
        by_model = {name: each._asdict() for name, each in metrics.items()}
        print_json({"rows": len(position), "fitted": fitted, "scored": scored, "models": by_model})
        return
    click.echo(summary)
    if not scored:
        click.echo("Only repeat answers to a term, in a learner's last 30%, can be scored.")
    print_table(table[0], table[1:])


def _table(metrics: Mapping[str, Metrics]) -> list[list[str]]:
    rows = [
        [printable(name), *("n/a" if value is None else f"{value:.4f}" for value in values)]
        for name, values in metrics.items()
    ]
    return [["model", "AUROC", "queue AUROC", "log loss", "calibration error"], *rows]


def _predictions_csv(recall: Floats, position: Ints) -> bytes:
    """Rows are numbered, or one without a prediction would be a blank line, which readers skip."""
    import msgspec
    import numpy as np

    per_row = np.where(position < 0, np.nan, recall[position])
    # A JSON encoder writes floats several times faster than `repr`. It gives null for a NaN.
    pairs = msgspec.json.encode(list(enumerate(per_row.tolist(), 1)))
    return b"row,recall\n" + pairs[2:-2].replace(b"],[", b"\n").replace(b"null", b"") + b"\n"


def _rendered(path: str, figure: Figure, summary: str, table: Sequence[Sequence[str]]) -> bytes:
    from recallq.lab.report import page

    suffix = Path(path).suffix.lower()
    if suffix == ".html":
        return page(figure, summary, table).encode()
    image = io.BytesIO()
    figure.savefig(image, format=suffix[1:])
    return image.getvalue()
