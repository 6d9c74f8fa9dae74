"""Running a background job beside the consumer."""

import asyncio
from typing import Final

from recallq.errors import OutageError
from recallq.jobs import Job
from recallq.kafka.activity import Activity

_RETRY_SECONDS: Final = 0.5


async def run_job(job: Job, lock: asyncio.Lock, activity: Activity) -> None:
    """Take the job's steps until the replica stops, and wait out any outage of Redis.

    The lock is fair, so a busy job and a busy consumer take turns.
    """
    while True:
        async with lock:
            if activity.stopping:  # Nothing may be written after the last checkpoint.
                return
            pause = await _step(job, activity)
        await asyncio.sleep(pause)


async def _step(job: Job, activity: Activity) -> float:
    try:
        pause = await job.step()
    except OutageError as error:
        activity.interrupted = True
        activity.report_outage(job.name, "redis", error)
        return _RETRY_SECONDS
    activity.report_recovery(job.name)
    return pause
