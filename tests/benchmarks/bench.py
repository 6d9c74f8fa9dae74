"""What the sections of one run share."""

from functools import wraps


class Bench:
    def __init__(self, kafka, folder, progress, checkouts, scale, rounds, log):
        self.kafka = kafka  # bootstrap servers
        self.folder = folder
        self.checkouts = checkouts  # This one is first.
        self.rounds = rounds
        self.log = log  # a file to backfill, or None
        self.results = {}
        self._progress = progress
        self._scale = scale

    def scaled(self, size):
        return max(round(size * self._scale), 1)

    def steps(self, title, count):
        """`range(count)`, with a progress bar."""
        task = self._progress.add_task(title, total=count)
        try:
            for step in range(count):
                yield step
                self._progress.advance(task)
        finally:
            self._progress.remove_task(task)


def once(measure):
    """For a measurement that several sections compare with: a run makes it only once."""

    @wraps(measure)
    async def remembered(bench, *args):
        if (measure, args) not in bench.results:
            bench.results[measure, args] = await measure(bench, *args)
        return bench.results[measure, args]

    return remembered
