"""Settings, read from RECALLQ_* environment variables."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from recallq.errors import RecallqError

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


class Topics(NamedTuple):
    events: str
    sets: str
    dead_letters: str


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RECALLQ_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    kafka: str | None = None
    redis: SecretStr | None = None  # the URL may hold a password
    namespace: str = Field("recallq", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    events_topic: TopicName | None = None
    sets_topic: TopicName | None = None
    dead_letters_topic: TopicName | None = None
    partitions: int = Field(12, ge=1, le=10_000)  # of an events topic that recallq creates
    http: str = "127.0.0.1:6066"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    kafka_tls: bool = False  # a CA, a certificate or an AWS region implies it
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_key_password: SecretStr | None = None
    kafka_sasl_mechanism: SaslMechanism | None = None
    kafka_username: str | None = None  # with OAUTHBEARER, the client's id
    kafka_password: SecretStr | None = None  # with OAUTHBEARER, the client's secret
    kafka_oauth_token_url: str | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_extensions: str | None = None
    kafka_aws_region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")
    kafka_compression: Literal["zstd", "gzip", "none"] = "zstd"
    kafka_session_seconds: float = Field(10, ge=1, le=300)

    model: str = "adaptive"
    learn: bool = True
    queue_size: int = Field(10, ge=1, le=1000)
    tolerance: float = Field(0.02, ge=0.001, le=0.5)
    cache_mb: int = Field(300, ge=0)

    mapping: str | None = None  # a preset's name or a file's path
    timezone: str | None = None  # for times that name no zone
    schema_registry: SecretStr | None = None  # the URL may hold credentials
    schema_registry_ca_file: Path | None = None

    @field_validator("http")
    @classmethod
    def _check_http(cls, address: str) -> str:
        split_address(address)
        return address

    @field_validator("kafka")
    @classmethod
    def _check_kafka(cls, servers: str | None) -> str | None:
        for server in servers.split(",") if servers else ():
            split_address(server.strip())
        return servers

    @field_validator("kafka_oauth_token_url")
    @classmethod
    def _check_token_url(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", url, re.ASCII):
            raise ValueError("must be an http:// or https:// URL with no user or password")
        return url

    @field_validator("kafka_oauth_extensions")
    @classmethod
    def _check_extensions(cls, extensions: str | None) -> str | None:
        for extension in extensions.split(",") if extensions else ():
            if not re.fullmatch(r"[A-Za-z]+=[!-~]+", extension):
                raise ValueError("must be NAME=VALUE pairs, separated by commas and no spaces")
        return extensions

    @property
    def topics(self) -> Topics:
        return Topics(
            self.events_topic or f"{self.namespace}.events",
            self.sets_topic or f"{self.namespace}.sets",
            self.dead_letters_topic or f"{self.namespace}.dead-letters",
        )

    def kafka_servers(self) -> list[str]:
        if not self.kafka:
            raise RecallqError("Set RECALLQ_KAFKA or --kafka, for example 127.0.0.1:9092")
        return [server.strip() for server in self.kafka.split(",")]

    def oauth_extensions(self) -> dict[str, str]:
        if not self.kafka_oauth_extensions:
            return {}
        return dict(pair.split("=", 1) for pair in self.kafka_oauth_extensions.split(","))

    def redis_url(self) -> str:
        if self.redis is None:
            raise RecallqError("Set RECALLQ_REDIS or --redis, for example redis://127.0.0.1:6379")
        return self.redis.get_secret_value()


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `HOST:PORT` or `[IPV6]:PORT`. Raises ValueError for anything else."""
    match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise ValueError("an address must be HOST:PORT")
    return match[1] or match[2], int(match[3])


def load_settings(**flags: Any) -> Settings:
    """Settings from the environment, overridden by those `flags` that are not None."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = f"RECALLQ_{problem['loc'][0]}".upper()
        raise RecallqError(f"{name}: {problem['msg'].removeprefix('Value error, ')}") from None
