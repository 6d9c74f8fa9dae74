"""Asking Kafka which log each partition holds.

aiokafka stops at version 5 of the Metadata request. Topic ids came with version 10, in Kafka 2.8.
"""

from collections.abc import Collection
from io import BytesIO
from typing import Any, Final, NamedTuple
from zlib import crc32

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import TopicAuthorizationFailedError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)

from recallq.errors import OutageError
from recallq.kafka.connection import MissingAclError, kafka_errors, missing_acl
from recallq.store.checkpoints import Lineage

_ANSWER_SECONDS: Final = 2  # for each broker
_NO_TOPIC_ID: Final = bytes(16)
_TEXT: Final = CompactString("utf-8")


class Description(NamedTuple):
    lineage: Lineage
    has_leader: bool


class Metadata:
    def __init__(self, admin: AIOKafkaAdminClient) -> None:
        self._client = admin._client
        self._last_to_answer: int | None = None

    async def describe(self, topics: Collection[str]) -> dict[TopicPartition, Description]:
        """The partitions of those `topics` that exist. Raises OutageError if no broker answers."""
        reply = await self._ask_any_broker(_DescribeTopics(topics))
        described = {}
        for topic in reply["topics"]:
            if topic["error_code"] == TopicAuthorizationFailedError.errno:
                raise MissingAclError(
                    f"Kafka: {missing_acl('Describe', 'topic ' + topic['topic'])}"
                )
            identity = f"{reply['cluster_id']} {topic.get('topic_id', _NO_TOPIC_ID).hex()}"
            for partition in topic["partitions"]:
                # Where a broker gives no epoch, another leader is the next best sign of one.
                epoch = partition.get("leader_epoch", partition["leader"])
                lineage = Lineage(crc32(identity.encode()), epoch)
                name = TopicPartition(topic["topic"], partition["partition"])
                described[name] = Description(lineage, has_leader=partition["leader"] >= 0)
        return described

    async def _ask_any_broker(self, request: "_DescribeTopics") -> dict[str, Any]:
        """It keeps to one broker while that answers, since another's view may be older."""
        brokers = [broker.nodeId for broker in self._client.cluster.brokers()]
        brokers.sort(key=lambda broker: broker != self._last_to_answer)
        failure = OutageError("Kafka: no broker is known")
        for broker in brokers:
            try:
                async with kafka_errors("describe topics", _ANSWER_SECONDS):
                    response = await self._client.send(broker, request)
            except OutageError as error:
                failure = error
            else:
                self._last_to_answer = broker
                reply: dict[str, Any] = response.to_object()
                return reply
        self._client.force_metadata_update()  # the brokers may all have been replaced
        raise failure


class _Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(len(_NO_TOPIC_ID))


class _ResponseV10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    _BROKER = Schema(
        ("node_id", Int32),
        ("host", _TEXT),
        ("port", Int32),
        ("rack", _TEXT),
        ("tags", TaggedFields),
    )
    _PARTITION = Schema(
        ("error_code", Int16),
        ("partition", Int32),
        ("leader", Int32),
        ("leader_epoch", Int32),
        ("replicas", CompactArray(Int32)),
        ("isr", CompactArray(Int32)),
        ("offline_replicas", CompactArray(Int32)),
        ("tags", TaggedFields),
    )
    _TOPIC = Schema(
        ("error_code", Int16),
        ("topic", _TEXT),
        ("topic_id", _Uuid),
        ("is_internal", Boolean),
        ("partitions", CompactArray(_PARTITION)),
        ("authorized_operations", Int32),
        ("tags", TaggedFields),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(_BROKER)),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", CompactArray(_TOPIC)),
        ("authorized_operations", Int32),
        ("tags", TaggedFields),
    )


class _RequestV10(RequestStruct):  # type: ignore[misc]
    FLEXIBLE_VERSION = True
    API_KEY = 3
    API_VERSION = 10
    RESPONSE_TYPE = _ResponseV10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _Uuid), ("name", _TEXT), ("tags", TaggedFields))),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
        ("tags", TaggedFields),
    )


class _DescribeTopics(Request[MetadataRequest_v4 | _RequestV10]):  # type: ignore[misc]
    """aiokafka builds it in the later of the two versions that the broker knows."""

    API_KEY = 3

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = list(topics)

    def build(self, version: type[RequestStruct]) -> RequestStruct:
        if version is MetadataRequest_v4:
            return MetadataRequest_v4(topics=self._topics, allow_auto_topic_creation=False)
        return _RequestV10(
            topics=[(_NO_TOPIC_ID, name, {}) for name in self._topics],
            allow_auto_topic_creation=False,
            include_cluster_operations=False,
            include_topic_operations=False,
            tags={},
        )
