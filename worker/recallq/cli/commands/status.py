from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from recallq.cli import options
from recallq.cli.terminal import print_json, print_table
from recallq.errors import RecallqError

if TYPE_CHECKING:
    from recallq.kafka.lag import PartitionLag
    from recallq.kafka.report import Report
    from recallq.settings import Settings
    from recallq.store.losses import Loss


@click.command()
@options.kafka
@options.redis
@options.namespace
@options.as_json
@click.option(
    "--acknowledge-losses", is_flag=True, help="Stop reporting the records that are lost so far."
)
def command(as_json: bool, acknowledge_losses: bool, **flags: str | None) -> None:
    """Show how many records the workers have yet to apply, and whether any are lost.

    With a Redis address, records whose writes Redis has forgotten count too. Exits 1 if records
    are lost, a topic will lose some, or a server does not answer.
    """
    import asyncio

    from recallq.kafka.report import acknowledge, read_report
    from recallq.settings import load_settings

    settings = load_settings(**flags)
    report = asyncio.run(read_report(settings))
    if acknowledge_losses:
        if report.redis_outage:
            raise report.redis_outage
        asyncio.run(acknowledge(settings, report.losses))
        for loss in report.losses:
            click.echo(f"Acknowledged: {_describe(loss)}", err=True)
        report = report._replace(losses=[])
    if as_json:
        print_json(_as_json(report, settings))
    else:
        _print(report, settings)
    _raise_if_unwell(report)


def _as_json(report: Report, settings: Settings) -> dict[str, Any]:
    return {
        "lag": report.lag,
        "namespace": settings.namespace,
        "redis": _redis_state(report, settings),
        "partitions": [row._asdict() | {"lag": row.lag} for row in report.partitions],
        "losses": [loss._asdict() for loss in report.losses],
        "topic_problems": [problem._asdict() for problem in report.topic_problems],
    }


def _print(report: Report, settings: Settings) -> None:
    if not report.partitions:
        click.echo(f"Lag: 0 (Kafka has no topic {settings.topics.events} yet)")
    else:
        rows = list(map(_row, report.partitions))
        print_table(("partition", "applied", "end", "lag", "topic"), rows)
        click.echo(f"Lag: {report.lag:,}\nRedis: {_redis_state(report, settings)}")
    for loss in report.losses:
        click.echo(f"Lost: {_describe(loss)}")
    for problem in report.topic_problems:
        click.echo(f"{'Unsafe' if problem.loses_data else 'Note'}: {problem.message}")


def _raise_if_unwell(report: Report) -> None:
    if report.redis_outage:
        raise report.redis_outage
    if report.losses:
        count = sum(loss.end_offset - loss.first_offset for loss in report.losses)
        raise RecallqError(
            f"Up to {count:,} records are lost: Redis lacks them, and Kafka has deleted them."
            " Restore a backup or send them again, then run recallq status --acknowledge-losses"
        )
    for problem in report.topic_problems:
        if problem.loses_data:
            raise RecallqError(problem.message)


def _redis_state(report: Report, settings: Settings) -> str:
    if report.redis_outage:
        return "unreachable"
    if settings.redis is None:
        return "not checked"
    return "missing records" if report.losses else "ok"


def _describe(loss: Loss) -> str:
    offsets = f"offsets {loss.first_offset:,} to {loss.end_offset - 1:,}"
    return f"{offsets} of {loss.topic}, partition {loss.partition}"


def _row(row: PartitionLag) -> list[str]:
    applied = "-" if row.applied is None else f"{row.applied:,}"
    return [str(row.partition), applied, f"{row.end:,}", f"{row.lag:,}", row.topic]
