"""The work that time brings, done in steps between the slices that events bring."""

from typing import Protocol

from recallq.jobs.refresh import Refresh
from recallq.jobs.rescore import Rescore
from recallq.jobs.share import Share
from recallq.pipeline import Pipeline


class Job(Protocol):
    name: str

    async def step(self) -> float:
        """Do one bounded share of work, and return the seconds until the next is wanted.

        The caller holds the pipeline's lock. After an OutageError, it is safe to call again.
        """


def jobs_of(pipeline: Pipeline) -> list[Job]:
    return [Refresh(pipeline), Rescore(pipeline), Share(pipeline)]
