"""Reading and changing one topic's configuration."""

from collections.abc import Mapping

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import IncompatibleBrokerVersion, TopicAuthorizationFailedError, for_code

from recallq.errors import RecallqError
from recallq.kafka.connection import kafka_errors, missing_acl

_SET_ON_THE_TOPIC = 1  # the source of a value that is no default of the broker's


class ConfigRefusedError(RecallqError):
    """The broker answered, but will not show or change the configuration."""


class TopicConfig:
    """Its methods raise ConfigRefusedError or OutageError."""

    def __init__(self, admin: AIOKafkaAdminClient, topic: str) -> None:
        self.topic = topic
        self.values: dict[str, str] = {}  # all that are in force, once read
        self._overrides: dict[str, str] = {}
        self._admin = admin

    async def read(self) -> None:
        resource = ConfigResource(ConfigResourceType.TOPIC, self.topic)
        async with kafka_errors(f"read the configuration of {self.topic}"):
            try:
                (response,) = await self._admin.describe_configs([resource])
            except IncompatibleBrokerVersion:
                raise ConfigRefusedError("this broker does not offer DescribeConfigs") from None
        ((code, message, _, _, entries),) = response.resources
        self._check(code, message, "DescribeConfigs")
        for name, value, _, source, *_ in entries:
            self.values[name] = value
            if source == _SET_ON_THE_TOPIC:
                self._overrides[name] = value

    async def change(self, changes: Mapping[str, str]) -> None:
        """Set these values, and keep the others. Call `read` first."""
        # AlterConfigs resets each override that it is not given.
        overrides = self._overrides | dict(changes)
        resource = ConfigResource(ConfigResourceType.TOPIC, self.topic, overrides)
        async with kafka_errors(f"change the configuration of {self.topic}"):
            try:
                (response,) = await self._admin.alter_configs([resource])
            except IncompatibleBrokerVersion:
                raise ConfigRefusedError("this broker does not offer AlterConfigs") from None
        ((code, message, _, _),) = response.resources
        self._check(code, message, "AlterConfigs")
        self._overrides = overrides
        self.values.update(changes)

    def _check(self, code: int, message: str | None, right: str) -> None:
        if code == TopicAuthorizationFailedError.errno:
            raise ConfigRefusedError(missing_acl(right, f"topic {self.topic}"))
        if code:
            raise ConfigRefusedError(message or for_code(code).__name__)
