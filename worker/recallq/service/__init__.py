"""The worker as a service of a Faust app: start-up, background jobs, health and metrics."""

from recallq.service.embedding import add_to

__all__ = ["add_to"]
