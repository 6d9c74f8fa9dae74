"""Adding a replica to a Faust app, which may be a platform's own."""

from typing import Any, Final

import faust

from recallq.errors import RecallqError
from recallq.service.replica import Replica
from recallq.settings import Settings, load_settings, split_address

_ADDRESS_BESIDE_FAUST: Final = "127.0.0.1:6067"


def add_to(app: faust.App, settings: Settings | None = None) -> None:
    """Run one replica of recallq whenever `app` runs as a worker. Call it before the app starts.

    `settings` default to the RECALLQ_* variables; a wrong one raises RecallqError. The replica has
    its own connections and consumer group, and changes nothing process-wide. If it cannot start,
    or fails later, it crashes the app with a RecallqError.
    """
    chosen = settings or load_settings()

    @app.service
    class Recallq(Replica):
        def __init__(self, **options: Any) -> None:
            super().__init__(_fit_to(app, chosen), **options)

        async def on_start(self) -> None:
            # Faust starts services for commands such as `faust send` too.
            if not (app.client_only or app.producer_only):
                await super().on_start()


def _fit_to(app: faust.App, settings: Settings) -> Settings:
    """Keep out of the app's consumer group, and off its web server's port."""
    if app.conf.id == settings.namespace:
        raise RecallqError(
            f"The Faust app's id and RECALLQ_NAMESPACE are both {settings.namespace}, and each"
            " names a consumer group: change one of them"
        )
    _, port = split_address(settings.http)
    is_default = "http" not in settings.model_fields_set
    if is_default and app.conf.web_enabled and app.conf.web_port == port:
        return settings.model_copy(update={"http": _ADDRESS_BESIDE_FAUST})
    return settings
