"""Connecting to Kafka: the options that every client shares, and errors as one clear line."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import create_conn
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    KafkaError,
    TopicAuthorizationFailedError,
    UnsupportedForMessageFormatError,
)
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.metadata import MetadataRequest

from recallq.errors import OutageError, RecallqError
from recallq.kafka.tokens import tokens_for
from recallq.settings import Settings, split_address

CONNECT_SECONDS = 4.0  # for each bootstrap server
REQUEST_SECONDS = 30.0
_NEVER_MS = 3_600_000

# aiokafka logs every failed attempt. A program that set up no logging gets our one line instead.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def _is_no_login(record: logging.LogRecord) -> bool:
    api_keys = [getattr(argument, "API_KEY", None) for argument in record.args or ()]
    return SaslAuthenticateRequest.API_KEY not in api_keys


# At its debug level, which an app may turn on, aiokafka would log passwords and tokens.
logging.getLogger("aiokafka.conn").addFilter(_is_no_login)


class MissingAclError(OutageError):
    """Kafka's user lacks a right. An operator can grant it at any time, so a worker waits."""


class Reader(AIOKafkaConsumer):  # type: ignore[misc]
    """aiokafka's consumer, for its offsets and its group. A `Fetcher` reads the records."""

    @property
    def client(self) -> AIOKafkaClient:
        return self._client

    def stop_own_fetching(self, partitions: Collection[TopicPartition]) -> None:
        self.pause(*partitions)
        for partition in partitions:
            self.seek(partition, 0)  # any position keeps the consumer from looking for one

    def restart_poll_interval(self) -> None:
        """The consumer leaves its group if this is not called for `max_poll_interval_ms`."""
        with self._subscription.fetch_context():
            pass

    def survive_rebalances_while_leaving(self) -> None:
        """Call it once the consumer has started.

        A rebalance cancels the heartbeats. If they are just then leaving the group, as they do in
        a long outage, aiokafka lets that cancellation end its membership for good.
        """
        stop_heartbeats = self._coordinator._stop_heartbeat_task

        async def stop_heartbeats_only() -> None:
            try:
                await stop_heartbeats()
            except asyncio.CancelledError:
                caller = asyncio.current_task()
                if caller and caller.cancelling():
                    raise
                await stop_heartbeats()  # They have ended, so this only forgets them.

        self._coordinator._stop_heartbeat_task = stop_heartbeats_only

    def check_group(self) -> None:
        """Raise the KafkaError that keeps the consumer from its group, if any. It then retries."""
        try:
            self._coordinator.check_errors()
        except GroupAuthorizationFailedError:
            # A refusal ends aiokafka's heartbeats, and only a rejoin starts them again.
            self._coordinator.request_rejoin()
            raise


def client_options(settings: Settings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    return {
        "bootstrap_servers": settings.kafka_servers(),
        "client_id": "recallq",
        **_security(settings),
    }


@asynccontextmanager
async def kafka_errors(
    doing: str, seconds: float = REQUEST_SECONDS, *, right: str = "Read"
) -> AsyncIterator[None]:
    """Raise OutageError if the block fails in Kafka or outlasts `seconds`.

    `right` is the ACL operation that the block needs, which a MissingAclError then names.
    aiokafka retries many requests for ever, so each wait needs a limit of its own.
    """
    try:
        async with asyncio.timeout(seconds):
            yield
    except (KafkaError, OSError) as error:
        kind = MissingAclError if _refused_resource(error) else OutageError
        raise kind(f"Kafka: cannot {doing}: {describe_error(error, right)}") from error


def describe_error(error: Exception, right: str = "Read") -> str:
    """The cause in one line. `right` is the ACL operation that the failed request needed."""
    if resource := _refused_resource(error):
        return missing_acl(right, resource)
    if isinstance(error, UnsupportedForMessageFormatError):  # as Event Hubs answers
        return "the broker refuses this compression: set RECALLQ_KAFKA_COMPRESSION to gzip or none"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return " ".join(str(error).split()) or type(error).__name__


def missing_acl(right: str, resource: str) -> str:
    return f"this user lacks the ACL {right} on {resource}"


async def check_reachable(settings: Settings) -> None:
    """Raise OutageError unless a bootstrap server answers.

    aiokafka's own bootstrap hides the cause, such as a bad certificate or password.
    """
    servers, security, cause = settings.kafka_servers(), _security(settings), ""
    if tokens := security.get("sasl_oauth_token_provider"):
        # The token server has a time limit of its own, and its failure is not a broker's.
        async with kafka_errors("log in"):
            await tokens.current()
    for server in servers:
        try:
            return await _greet(server, security)
        except (KafkaError, OSError, ValueError) as error:
            cause = describe_error(error)
    raise OutageError(f"Cannot reach Kafka at {','.join(servers)}: {cause}")


@asynccontextmanager
async def open_admin(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    await check_reachable(settings)
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        async with kafka_errors("connect"):
            await admin.start()
        yield admin
    finally:
        await admin.close()


@asynccontextmanager
async def open_reader(settings: Settings, **options: Any) -> AsyncIterator[Reader]:
    """A consumer that never commits by itself, and joins no group unless it subscribes."""
    reader = Reader(
        **client_options(settings),
        enable_auto_commit=False,
        consumer_timeout_ms=_NEVER_MS,  # how often its own fetcher wakes, with nothing to do
        **options,
    )
    try:
        async with kafka_errors("connect"):
            await reader.start()
        yield reader
    finally:
        await close_consumer(reader)


async def close_consumer(consumer: AIOKafkaConsumer) -> None:
    """Leave the group and disconnect, within two seconds even if the broker is gone."""
    # stop() re-raises the failure or cancellation of any of the consumer's background tasks.
    stopping = asyncio.gather(consumer.stop(), return_exceptions=True)
    with suppress(TimeoutError):
        await asyncio.wait_for(stopping, 2)


async def _greet(server: str, security: dict[str, Any]) -> None:
    async with asyncio.timeout(CONNECT_SECONDS):
        connection = await create_conn(*split_address(server), **security)
        try:
            metadata = await connection.send(MetadataRequest([]))
        finally:
            connection.close()
    # aiokafka takes a token's refusal for success. Kafka then gives an empty answer.
    if security.get("sasl_mechanism") == "OAUTHBEARER" and not metadata.brokers:
        raise ConnectionError("the broker refused the token")


def _refused_resource(error: Exception) -> str | None:
    """What an authorization failure is about, or None for any other error."""
    match error:
        case TopicAuthorizationFailedError(args=[set(topics)]):
            return f"topic {', '.join(sorted(topics))}"
        case TopicAuthorizationFailedError(args=[str(topic)]):
            return f"topic {topic}"
        case TopicAuthorizationFailedError():
            return "the topic"
        case GroupAuthorizationFailedError(args=[str(text)]):
            # aiokafka gives either the group's name or a sentence that ends with it.
            return f"group {text.split()[-1]}"
        case GroupAuthorizationFailedError():
            return "the group"
        case ClusterAuthorizationFailedError():
            return "the cluster"
    return None


def _security(settings: Settings) -> dict[str, Any]:
    context, sasl = _tls_context(settings), _sasl(settings)
    protocol = ("SASL_" if sasl else "") + ("SSL" if context else "PLAINTEXT")
    return {"security_protocol": protocol, "ssl_context": context, **sasl}


def _sasl(settings: Settings) -> dict[str, Any]:
    mechanism, user = settings.kafka_sasl_mechanism, settings.kafka_username
    password = settings.kafka_password
    if mechanism == "OAUTHBEARER":
        return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": tokens_for(settings)}
    if settings.kafka_oauth_token_url or settings.kafka_aws_region:
        raise RecallqError(
            "RECALLQ_KAFKA_OAUTH_TOKEN_URL and RECALLQ_KAFKA_AWS_REGION need"
            " RECALLQ_KAFKA_SASL_MECHANISM=OAUTHBEARER"
        )
    if mechanism and user and password:
        return {
            "sasl_mechanism": mechanism,
            "sasl_plain_username": user,
            "sasl_plain_password": password.get_secret_value(),
        }
    if mechanism or user or password:
        raise RecallqError(
            "Set RECALLQ_KAFKA_SASL_MECHANISM, RECALLQ_KAFKA_USERNAME and RECALLQ_KAFKA_PASSWORD"
            " together"
        )
    return {}


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    """Verifies the broker's certificate and host name. No setting turns that off."""
    if settings.kafka_key_file and not settings.kafka_cert_file:
        raise RecallqError("RECALLQ_KAFKA_KEY_FILE needs RECALLQ_KAFKA_CERT_FILE")
    implied = settings.kafka_ca_file or settings.kafka_cert_file or settings.kafka_aws_region
    if not (settings.kafka_tls or implied):
        return None
    password = settings.kafka_key_password
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            # With no password at all, OpenSSL would prompt for one.
            secret = password.get_secret_value() if password else ""
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, secret)
    except OSError as error:
        raise RecallqError(f"Cannot load Kafka's CA, certificate or key file: {error}") from None
    return context
