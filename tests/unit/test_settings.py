import re
from pathlib import Path

import pytest

from recallq.errors import RecallqError
from recallq.settings import Settings, load_settings, split_address


def test_flags_override_the_environment(monkeypatch):
    monkeypatch.setenv("RECALLQ_NAMESPACE", "shadow")
    monkeypatch.setenv("RECALLQ_EVENTS_TOPIC", "answers")
    monkeypatch.setenv("RECALLQ_KAFKA", "a:1")
    settings = load_settings(kafka="b:2, [::1]:3", namespace=None)
    assert settings.topics == ("answers", "shadow.sets", "shadow.dead-letters")
    assert [split_address(server) for server in settings.kafka_servers()] == [("b", 2), ("::1", 3)]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("KAFKA", "broker"),
        ("KAFKA", "kafka://ana:hunter2@broker:9092"),
        ("KAFKA", "a:1,,b:2"),
        ("HTTP", "127.0.0.1:70000"),
        ("NAMESPACE", "a{b}"),
        ("SETS_TOPIC", "a b"),
        ("QUEUE_SIZE", "0"),
        ("TOLERANCE", "nan"),
        ("KAFKA_CA_FILE", "/no/such/file"),
        ("KAFKA_SASL_MECHANISM", "GSSAPI"),
        ("KAFKA_COMPRESSION", "brotli"),
        ("KAFKA_OAUTH_TOKEN_URL", "file:///token"),
        ("KAFKA_OAUTH_TOKEN_URL", "https://ana:hunter2@login.test/token"),
        ("KAFKA_OAUTH_EXTENSIONS", "logicalCluster"),
    ],
)
def test_a_wrong_value_names_its_setting(monkeypatch, name, value):
    monkeypatch.setenv(f"RECALLQ_{name}", value)
    with pytest.raises(RecallqError, match=f"^RECALLQ_{name}: ") as refused:
        load_settings()
    assert "hunter2" not in str(refused.value)


def test_secrets_do_not_print():
    names = ("redis", "schema_registry", "kafka_password", "kafka_key_password")
    assert "hunter2" not in repr(Settings(**dict.fromkeys(names, "hunter2")))


def test_the_docs_list_exactly_these_settings():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    listed = re.findall(r"^\| `RECALLQ_(\w+)`", page, re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)
