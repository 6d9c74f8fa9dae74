"""Tokens for SASL/OAUTHBEARER: from an OAuth server, or signed for Amazon MSK."""

import asyncio
import base64
import time
from collections.abc import Callable
from functools import lru_cache, partial
from http.client import HTTPException
from typing import Annotated, NamedTuple
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaError

from recallq.errors import RecallqError
from recallq.settings import Settings

FETCH_SECONDS = 10
RETRY_SECONDS = 1
# A token can stop working early, as when the AWS credentials that signed it expire.
LONGEST_REUSE_SECONDS = 300


class TokenError(KafkaError):  # type: ignore[misc]
    """No token could be had. As a KafkaError, it makes aiokafka try to connect again."""

    def __str__(self) -> str:
        return str(self.args[0])


class Token(NamedTuple):
    value: str
    lifetime_seconds: float


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Gives each new connection a token, and renews it once half of its life has passed.

    It holds no lock, so any thread, event loop or forked process may use it.
    """

    def __init__(self, fetch: Callable[[], Token], extensions: dict[str, str]) -> None:
        self._fetch = fetch
        self._extensions = extensions
        self._value = ""
        self._renew_at = 0.0  # epoch seconds, since a token also ages while the machine sleeps

    async def current(self) -> str:
        """Raises TokenError."""
        now = time.time()
        if now >= self._renew_at:
            token = await asyncio.to_thread(self._fetch)
            self._value = token.value
            self._renew_at = now + min(token.lifetime_seconds / 2, LONGEST_REUSE_SECONDS)
        return self._value

    async def token(self) -> str:
        try:
            return await self.current()
        except TokenError:
            # aiokafka would ask a failing server again ten times a second.
            await asyncio.sleep(RETRY_SECONDS)
            raise

    def extensions(self) -> dict[str, str]:
        return self._extensions


@lru_cache(maxsize=16)
def tokens_for(settings: Settings) -> Tokens:
    """The source that all clients with these settings share. Raises RecallqError for wrong ones."""
    url, region = settings.kafka_oauth_token_url, settings.kafka_aws_region
    client_id, secret = settings.kafka_username, settings.kafka_password
    if url and client_id and secret and not region:
        scope = settings.kafka_oauth_scope
        fetch = partial(_ask_oauth_server, url, client_id, secret.get_secret_value(), scope)
    elif region and not (url or client_id or secret):
        fetch = partial(_sign_for_msk, region)
    else:
        raise RecallqError(
            "OAUTHBEARER needs either RECALLQ_KAFKA_OAUTH_TOKEN_URL, RECALLQ_KAFKA_USERNAME and"
            " RECALLQ_KAFKA_PASSWORD, or RECALLQ_KAFKA_AWS_REGION alone"
        )
    return Tokens(fetch, settings.oauth_extensions())


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(min_length=1)]
    expires_in: float = 60  # a server need not say


def _ask_oauth_server(url: str, client_id: str, secret: str, scope: str | None) -> Token:
    """The client credentials grant of RFC 6749, section 4.4. It blocks."""
    form = {"grant_type": "client_credentials"}
    if scope:
        form["scope"] = scope
    request = Request(url, urlencode(form).encode(), {"Accept": "application/json"})
    login = base64.b64encode(f"{quote_plus(client_id)}:{quote_plus(secret)}".encode())
    request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
    try:
        with urlopen(request, timeout=FETCH_SECONDS) as response:
            # Some servers give the lifetime as a string, which strict decoding would refuse.
            grant = msgspec.json.decode(response.read(), type=_Grant, strict=False)
    except (OSError, HTTPException, msgspec.DecodeError) as error:
        raise TokenError(f"RECALLQ_KAFKA_OAUTH_TOKEN_URL gave no token: {error}") from None
    return Token(grant.access_token, grant.expires_in)


def _sign_for_msk(region: str) -> Token:
    """Signs with the credentials that AWS's default chain finds. It blocks."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise RecallqError("MSK with IAM needs: pip install 'recallq[msk]'") from None
    try:
        value, expiry_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except AttributeError:  # the signer does not check that it found any credentials
        raise TokenError("found no AWS credentials") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        raise TokenError(f"cannot use the AWS credentials: {error}") from None
    return Token(value, expiry_ms / 1000 - time.time())
