"""The commands, by the wall clock, from the start of their process to its end."""

import asyncio
import re
import sys
import time
from contextlib import AsyncExitStack
from subprocess import DEVNULL, PIPE, STDOUT

from recallq.errors import RecallqError
from tests.benchmarks.loads import Load, write_log
from tests.benchmarks.report import Figure, Row
from tests.benchmarks.rig import open_rig, serving
from tests.support.worker import environment

_ROWS = 100_000
_MOST_RUNS = 3  # of a command that takes seconds
_HEAVY = {"faust", "numba", "scipy"}


async def bulk(bench):
    """`send` and `evaluate`, on CSV logs of two sizes."""
    sizes = bench.scaled(_ROWS), 10 * bench.scaled(_ROWS)
    logs = {size: write_log(bench.folder, size) for size in sizes}
    async with AsyncExitStack() as stack:
        rigs = [await stack.enter_async_context(open_rig(bench, each)) for each in bench.checkouts]
        for command in (["send"], ["evaluate", "--model", "adaptive", "--out-of-box"]):
            for size, log in logs.items():
                times = await _times(bench, rigs, *command, log)
                rates = [Figure([size / s for s in each.values], "rows/s") for each in times]
                yield Row(f"`{' '.join(command)}` on {size:,} rows, start-up included", rates)


async def startup(bench):
    """What `next` and `--help` import, and how long they take."""
    load = Load(1)
    async with serving(bench, load) as rigs:
        for command in (["next", *load.deck(0).values()], ["--help"]):
            name = f"`recallq {command[0]}`"
            yield Row(name, await _times(bench, rigs, *command))
            imports = [await _heavy_imports(rig, command) for rig in rigs]
            yield Row(f"{name}: imports of Faust, Numba and SciPy", imports)


async def commands(bench):
    """Every other command that ends by itself."""
    load, rows = Load(bench.scaled(1000)), bench.scaled(_ROWS)
    log = write_log(bench.folder, rows)
    user, set_id = load.deck(0).values()
    failures = []
    async with serving(bench, load) as rigs:
        for rig in rigs:
            await rig.cost(rig.load.stream(10 * load.learners))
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
                taken = await _times(bench, rigs, *command)
            except RecallqError as error:
                failures.append(str(error))
            else:
                yield Row(f"`recallq {' '.join(command)}`{size}", taken)
    if failures:
        raise RecallqError("; ".join(failures))


async def run(rig, *arguments, **variables):
    """Runs the rig's recallq with its settings, and returns all that it printed."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "recallq", *arguments),
        env=environment(rig.settings) | rig.checkout.variables | variables,
        cwd=rig.folder.parent,
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=STDOUT,
    )
    output = (await child.communicate())[0].decode()
    if child.returncode:
        cause = output.strip().rpartition("\n")[2]
        raise RecallqError(f"recallq {arguments[0]} exited with status {child.returncode}: {cause}")
    return output


async def _times(bench, rigs, *arguments):
    """Each rig's Figure."""
    seconds = {rig: [] for rig in rigs}
    for _ in bench.steps(arguments[0], min(bench.rounds, _MOST_RUNS)):
        for rig in rigs:
            began = time.monotonic()
            await run(rig, *arguments)
            seconds[rig].append(time.monotonic() - began)
    return [Figure(values, "s") for values in seconds.values()]


async def _heavy_imports(rig, command):
    trace = await run(rig, *command, PYTHONPROFILEIMPORTTIME="1")
    packages = set(re.findall(r"^import time:.*\| +(\w+)", trace, re.MULTILINE))
    if "recallq" not in packages:
        raise RecallqError("Python did not list its imports")
    return ", ".join(sorted(packages & _HEAVY)) or "none"
