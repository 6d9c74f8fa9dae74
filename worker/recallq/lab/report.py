"""Plots of what was observed beside what each model predicted. Needs the `plots` extra."""

import html
import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recallq.lab.metrics import CALIBRATION_BINS, calibration_bin
from recallq.models.protocol import PASS_MARK, Bools, Floats, History, Ints
from recallq.models.replay import answer_positions

_FEWEST_ANSWERS = 10  # For a point to be drawn.
_GAP_EDGES = (60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400)
_GAP_LABELS = ("<1 min", "<10 min", "<1 h", "<6 h", "<1 d", "<7 d", "<30 d", "<1 y", "more")
# Three answers, oldest first. A hit is a set bit of the position, and the oldest the lowest.
_PATTERNS = ("✗✗✗", "✓✗✗", "✗✓✗", "✓✓✗", "✗✗✓", "✓✗✓", "✗✓✓", "✓✓✓")
_STYLE = (
    "body{font:16px system-ui,sans-serif;max-width:64rem;margin:2rem auto;padding:0 1rem}"
    "td,th{padding:.2rem 1rem .2rem 0;text-align:left}svg{width:100%;height:auto}"
)


class _Scored(NamedTuple):
    score: Floats
    recall: Mapping[str, Floats]


def plots(history: History, scored: Bools, predictions: Mapping[str, Floats]) -> Figure:
    """Calibration, the forgetting curve, the spacing effect and the last three answers."""
    at, score = history.answers["at"], history.answers["score"]
    last, second, third = (each[scored] for each in _earlier_answers(history, depth=3))
    data = _Scored(score[scored], {name: each[scored] for name, each in predictions.items()})
    gap = np.digitize(at[scored] - at[last], _GAP_EDGES)
    previous_gap = np.where(second >= 0, np.digitize(at[last] - at[second], _GAP_EDGES), -1)
    hit = score >= PASS_MARK
    pattern = np.where(third >= 0, 4 * hit[last] + 2 * hit[second] + hit[third], -1)

    figure = Figure(figsize=(12, 9), layout="constrained")
    calibration, forgetting, spacing, recent = figure.subplots(2, 2).flat
    _plot_calibration(calibration, data)
    _plot_by_group(forgetting, data, gap, _GAP_LABELS)
    forgetting.set(title="Forgetting curve", xlabel="Time since the last answer")
    _plot_by_group(spacing, data, previous_gap, _GAP_LABELS)
    spacing.set(title="Spacing effect", xlabel="Time between the two answers before")
    _plot_by_group(recent, data, pattern, _PATTERNS)
    recent.set(title="Recall by the last three answers", xlabel="Oldest first")
    handles, labels = forgetting.get_legend_handles_labels()
    # Without the escape, a dollar sign in a file's name would start a formula.
    literal = [label.replace("$", r"\$") for label in labels]
    figure.legend(handles, literal, loc="outside upper center", ncols=7, frameon=False)
    return figure


def page(figure: Figure, summary: str, table: Sequence[Sequence[str]]) -> str:
    """A page that needs no other file. The first row of `table` is its header."""
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing, format="svg")
    svg = drawing.getvalue()
    rows = "\n".join(_row("td" if number else "th", row) for number, row in enumerate(table))
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        f"<title>recallq evaluate</title>\n<style>{_STYLE}</style>\n<h1>Model accuracy</h1>\n"
        f"<p>{html.escape(summary)}</p>\n<table>\n{rows}\n</table>\n"
        "<p>Each point is a mean over scored answers, and bars are 95% intervals. A platform "
        "chooses when to ask, so the curves show what happened, not what waiting causes.</p>\n"
        f"{svg[svg.index('<svg') :]}</html>\n"
    )


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _earlier_answers(history: History, depth: int) -> list[Ints]:
    """Positions of each answer's last, second last, ... answer to the same term; -1 for none."""
    answers = answer_positions(history)
    order = answers[np.argsort(history.row[answers], kind="stable")]
    earlier: list[Ints] = []
    for back in range(1, depth + 1):
        later, before = order[back:], order[:-back]
        positions = np.full(len(history.row), -1)
        same_term = history.row[later] == history.row[before]
        positions[later[same_term]] = before[same_term]
        earlier.append(positions)
    return earlier


def _means(values: Floats, group: Ints, groups: int) -> Floats:
    """NaN for a group that is too small to show. Group -1 is left out."""
    counts = _counts(group, groups)
    sums = np.bincount(group + 1, values, minlength=groups + 1)[1:]
    return np.where(counts >= _FEWEST_ANSWERS, sums / np.maximum(counts, 1), np.nan)


def _counts(group: Ints, groups: int) -> Ints:
    return np.bincount(group + 1, minlength=groups + 1)[1:]


def _plot_calibration(axes: Axes, data: _Scored) -> None:
    axes.plot((0, 1), (0, 1), color="black", linewidth=1, linestyle=":")
    for recall in data.recall.values():
        bins = calibration_bin(recall)
        predicted = _means(recall, bins, CALIBRATION_BINS)
        observed = _means(data.score, bins, CALIBRATION_BINS)
        axes.plot(predicted, observed, marker=".")
    axes.set(title="Calibration", xlabel="Predicted recall", ylabel="Share right")


def _plot_by_group(axes: Axes, data: _Scored, group: Ints, labels: Sequence[str]) -> None:
    places = np.arange(len(labels))
    for name, recall in data.recall.items():
        axes.plot(places, _means(recall, group, len(labels)), marker=".", label=name)
    observed = _means(data.score, group, len(labels))
    counts = _counts(group, len(labels))
    margin = 1.96 * np.sqrt(observed * (1 - observed) / np.maximum(counts, 1))
    axes.errorbar(places, observed, margin, fmt="o", color="black", capsize=3, label="observed")
    axes.set_xticks(places, labels)
    axes.set(ylabel="Recall", ylim=(None, 1.02))
