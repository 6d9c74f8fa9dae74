"""The errors that cross layers."""


class RecallqError(Exception):
    """A problem that the user can mend. The message is one line, names the cause and no secret."""


class OutageError(RecallqError):
    """A server cannot do the work just now. The worker retries; a command reports it and exits."""


class RedisOutageError(OutageError):
    """The server that cannot do the work is Redis."""


class DamagedStateError(RecallqError):
    """Something other than recallq has changed a key in Redis. Retrying will not help."""
