"""Confluent Schema Registry framing, for Avro and JSON Schema. Needs the `registry` extra."""

import uuid
from pathlib import Path
from typing import Any, Final
from urllib.parse import SplitResult, unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from recallq.errors import OutageError, RecallqError
from recallq.events import reasons
from recallq.events.avro import AvroSchema
from recallq.events.documents import parse_json
from recallq.events.event import BadEventError

RECORD_NAME: Final = "$record"  # no Avro field can have this name

# A frame is a magic byte and then a schema's id (4 bytes) or its GUID (16 bytes).
_FRAME_BYTES: Final = {b"\x00": 5, b"\x01": 17}
# The registry's own codes for a missing subject, version and schema. Any other 404 comes from a
# proxy or a wrong URL, and must not send the whole stream to the dead letters.
_NOT_FOUND: Final = (40401, 40402, 40403)
_TIMEOUT_SECONDS: Final = 5


class Registry:
    """Reads each message with the schema that wrote it, however that has evolved."""

    def __init__(self, url: str, ca_file: Path | None = None) -> None:
        self._client = _connect(url, ca_file)
        self._schemas: dict[bytes, AvroSchema | None] = {}  # by frame; None for JSON Schema

    def read_value(self, data: bytes) -> Any:
        """The JSON bytes or the decoded Avro value in `data`. Data with no frame is left as it is.

        An Avro record also holds its own full name, under RECORD_NAME. Blocks on a schema's first
        use. Raises BadEventError or OutageError.
        """
        if data[:1] not in _FRAME_BYTES:
            return data
        schema, payload = self._split(data)
        if schema is None:
            return payload
        value = schema.read(payload)
        if isinstance(value, dict):
            value[RECORD_NAME] = schema.record_name(payload)
        return value

    def read_key(self, data: bytes) -> Any:
        """The decoded JSON or Avro value in `data`. Data with no frame is left as it is.

        Blocks and raises as `read_value` does.
        """
        if data[:1] not in _FRAME_BYTES:
            return data
        schema, payload = self._split(data)
        return parse_json(payload) if schema is None else schema.read(payload)

    def _split(self, data: bytes) -> tuple[AvroSchema | None, bytes]:
        """The schema that the frame names, and the payload that follows it."""
        size = _FRAME_BYTES[data[:1]]
        if len(data) < size:
            raise BadEventError(reasons.MALFORMED, "The schema id is cut short")
        frame, payload = data[:size], data[size:]
        if frame not in self._schemas:
            self._schemas[frame] = self._load(frame)
        return self._schemas[frame], payload

    def _load(self, frame: bytes) -> AvroSchema | None:
        has_guid = frame[0] == 1
        name = uuid.UUID(bytes=frame[1:]) if has_guid else int.from_bytes(frame[1:], "big")
        schemas = self._fetch(name)
        kind = schemas[-1].schema_type or "AVRO"
        if kind == "JSON":
            return None
        if kind != "AVRO":
            raise _unknown(name, f"is {kind}, not Avro or JSON Schema")
        *references, own = (schema.schema_str or "" for schema in schemas)
        try:
            return AvroSchema(own, references)
        except ValueError as error:
            raise _unknown(name, str(error)) from None

    def _fetch(self, name: int | uuid.UUID) -> list[Schema]:
        """The schema, after those that it refers to."""
        try:
            if isinstance(name, uuid.UUID):
                return self._with_references(self._client.get_schema_by_guid(str(name)))
            # The registry's ids are signed, and it gives no clear answer about a larger one.
            if name >= 2**31:
                raise SchemaRegistryError(404, _NOT_FOUND[-1], "")
            return self._with_references(self._client.get_schema(name))
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise _unknown(name, "is not in the registry") from None
            problem = f"answered HTTP {error.http_status_code}"
        except Exception as error:  # Its message is left out, as it could quote the URL.
            problem = f"cannot be read ({type(error).__name__})"
        raise OutageError(f"The schema registry {problem}: check RECALLQ_SCHEMA_REGISTRY")

    def _with_references(self, schema: Schema) -> list[Schema]:
        if not schema.schema_str:  # Some other service answered.
            self._client.clear_caches()  # type: ignore[no-untyped-call]
            raise ValueError
        found: list[Schema] = []
        for reference in schema.references or []:
            subject = reference.subject or ""
            version = self._client.get_version(subject, reference.version or 0, deleted=True)
            found += self._with_references(version.schema)
        return [*found, schema]


def _unknown(name: object, problem: str) -> BadEventError:
    return BadEventError(reasons.UNKNOWN_SCHEMA, f"Schema {name} {problem}")


def _connect(url: str, ca_file: Path | None) -> SchemaRegistryClient:
    # The worker does the retrying. Credentials leave the URL because the HTTP library logs it.
    config: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, "max.retries": 0}
    try:
        servers = [urlsplit(part.strip()) for part in url.split(",")]
        for server in servers:
            # Reading the port raises ValueError too, if it is no number.
            if server.scheme not in ("http", "https") or not server.hostname or server.port == 0:
                raise ValueError
    except ValueError:
        raise RecallqError("RECALLQ_SCHEMA_REGISTRY: give http(s)://[USER:PASSWORD@]HOST") from None
    config["url"] = ",".join(map(_without_credentials, servers))
    if user := servers[0].username:
        password = servers[0].password or ""
        config["basic.auth.user.info"] = f"{unquote(user)}:{unquote(password)}"
    if ca_file:
        config["ssl.ca.location"] = str(ca_file)
    try:
        return SchemaRegistryClient(config)
    except OSError as error:
        raise RecallqError(f"RECALLQ_SCHEMA_REGISTRY_CA_FILE: {error.strerror}") from None


def _without_credentials(url: SplitResult) -> str:
    _, _, address = url.netloc.rpartition("@")
    return f"{url.scheme}://{address}{url.path}"
