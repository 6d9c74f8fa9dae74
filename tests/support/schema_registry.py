"""The part of the schema registry's HTTP API that serializers and readers use, on loopback."""

import base64
import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

USER, PASSWORD = "worker", "s3cret/@pass"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.reply(*(self.refusal() or self.look_up(urlsplit(self.path).path.split("/")[1:])))

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        entries = self.server.entries
        subject = self.path.split("/")[2]
        version = 1 + sum(entry["subject"] == subject for entry in entries)
        names = {"id": len(entries) + 1, "guid": str(uuid.uuid4())}
        entries.append({**schema, **names, "subject": subject, "version": version})
        self.reply(200, entries[-1])

    def refusal(self):
        token = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {token}":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        return self.server.failure

    def look_up(self, path):
        for entry in self.server.entries:
            if path in (
                ["schemas", "ids", str(entry["id"])],
                ["schemas", "guids", entry["guid"]],
                ["subjects", entry["subject"], "versions", str(entry["version"])],
            ):
                return 200, entry
        return 404, {"error_code": 40403 if path[0] == "schemas" else 404, "message": "Not found"}

    def reply(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class MockRegistry(ThreadingHTTPServer):
    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.entries, self.requests = [], 0
        self.failure = None  # (status, body) for every read
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        address = f"{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{address}"

    def client(self, **config):
        return SchemaRegistryClient({"url": self.url, **config})

    def avro(self, schema, headers=None, client=None, part=MessageField.VALUE):
        """A function from a message to the bytes that Confluent's serializer makes of it.

        Given a list of `headers`, it puts the frame there, and not ahead of the bytes.
        """
        serializer = AvroSerializer(client or self.client(), schema, conf=_config(headers))
        return _bind(serializer, part, headers)

    def json(self, schema, headers=None, part=MessageField.VALUE):
        """Like `avro`, for a JSON Schema."""
        return _bind(JSONSerializer(schema, self.client(), conf=_config(headers)), part, headers)


def _config(headers):
    config = {"subject.name.strategy.type": "TOPIC"}
    if headers is not None:
        config["schema.id.serializer"] = header_schema_id_serializer
    return config


def _bind(serializer, part, headers):
    context = SerializationContext("events", part, headers)
    return lambda message: serializer(message, context)


@contextmanager
def schema_registry(tls=None):
    with MockRegistry(tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def avro_record(name="Answer", **types):
    """The text of a record's schema."""
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})
