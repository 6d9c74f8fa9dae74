"""Learning from the latest answers, and exchanging that with the other replicas."""

from typing import Final

from recallq.pipeline import Pipeline

STEP_SECONDS: Final = 0.25


class Share:
    name = "share"

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    async def step(self) -> float:
        await self._pipeline.share()
        return STEP_SECONDS
