"""What apps import: read queues and send answers."""

from recallq.client.asynchronous import AsyncClient, Receipt
from recallq.client.blocking import Client
from recallq.client.results import Progress
from recallq.errors import OutageError, RecallqError
from recallq.store.queues import Question

__all__ = [
    "AsyncClient",
    "Client",
    "OutageError",
    "Progress",
    "Question",
    "RecallqError",
    "Receipt",
]
