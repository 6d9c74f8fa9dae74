"""The commands, by the wall clock, from the start of their process to its end."""

import asyncio
import re
import sys
import time
from subprocess import DEVNULL, PIPE

from recallq.errors import RecallqError
from tests.benchmarks.loads import Load, write_log
from tests.benchmarks.report import Figure, Row
from tests.benchmarks.rig import open_rig, serving
from tests.support.worker import environment

_ROWS = 100_000
_LINEAR = 1.2  # how much more a row of the larger log may cost
_MOST_RUNS = 3  # of a command that takes seconds


async def bulk(bench):
    """`send` and `evaluate`, on CSV logs of two sizes."""
    sizes = bench.scaled(_ROWS), 10 * bench.scaled(_ROWS)
    logs = [write_log(bench.folder, size) for size in sizes]
    async with open_rig(bench) as rig:
        for command in (["send"], ["evaluate", "--model", "adaptive", "--out-of-box"]):
            small, large = [
                Figure(
                    [size / each for each in await _seconds(bench, rig, *command, log)], "rows/s"
                )
                for size, log in zip(sizes, logs, strict=True)
            ]
            yield Row(
                f"`{' '.join(command)}`, start-up included",
                f"{large} at {sizes[1]:,} rows; {small} at {sizes[0]:,}",
                "100,000 rows a second, and linear",
                large.median >= max(100_000, small.median / _LINEAR),
            )


async def startup(bench):
    """What `next` and `--help` import, and how long they take."""
    load = Load(1)
    async with open_rig(bench) as rig:
        await rig.seed(load)
        for command in (["next", *load.deck(0).values()], ["--help"]):
            trace = await run(rig, *command, PYTHONPROFILEIMPORTTIME="1")
            packages = set(re.findall(r"^import time:.*\| +(\w+)", trace, re.MULTILINE))
            heavy = sorted(packages & {"faust", "scipy"})
            taken = Figure([1000 * each for each in await _seconds(bench, rig, *command)], "ms")
            yield Row(
                f"`recallq {command[0]}`",
                f"{taken}; imports {' and '.join(heavy) or 'neither'}",
                "imports neither Faust nor SciPy",
                "recallq" in packages and not heavy,
            )


async def commands(bench):
    """Every other command that ends by itself."""
    load, rows = Load(bench.scaled(1000)), bench.scaled(_ROWS)
    log = write_log(bench.folder, rows)
    user, set_id = load.deck(0).values()
    failures = []
    async with serving(bench, load) as rig:
        await rig.cost(load.stream(10 * load.learners))
        for command in (
            ["status"],
            ["explain", user, set_id],
            ["export", user],
            ["save-model", "-o", "live.json"],
            ["export-model"],
            ["dead-letters", "list"],
            ["dead-letters", "replay"],
            ["erase", user],
            ["send", "--check", log.name],
            ["train", log.name, "-o", "fitted.json"],
            ["evaluate", log.name],
            ["simulate"],
        ):
            size = f", on {rows:,} rows" if log.name in command else ""
            try:
                taken = Figure(await _seconds(bench, rig, *command), "s")
            except RecallqError as error:
                failures.append(str(error))
            else:
                yield Row(f"`recallq {' '.join(command)}`{size}", taken)
    if failures:
        raise RecallqError("; ".join(failures))


async def run(rig, *arguments, **variables):
    """Runs recallq with the rig's settings, and returns its standard error."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "recallq", *arguments),
        env=environment(rig.settings) | variables,
        cwd=rig.folder.parent,
        stdin=DEVNULL,
        stdout=DEVNULL,
        stderr=PIPE,
    )
    errors = (await child.communicate())[1].decode()
    if child.returncode:
        cause = errors.strip().rpartition("\n")[2]
        raise RecallqError(f"recallq {arguments[0]} exited with status {child.returncode}: {cause}")
    return errors


async def _seconds(bench, rig, *arguments):
    taken = []
    for _ in bench.steps(arguments[0], min(bench.rounds, _MOST_RUNS)):
        began = time.monotonic()
        await run(rig, *arguments)
        taken.append(time.monotonic() - began)
    return taken
