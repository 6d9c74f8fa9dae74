"""TLS, mutual TLS, SASL and Redis ACLs, each against the real server."""

import base64
import json
import logging
import os
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, urlsplit

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from recallq.client.inspection import inspect
from recallq.dev.process import HOST, free_port
from recallq.errors import RecallqError
from recallq.kafka.lag import open_lag_reader
from recallq.kafka.producer import Producer
from recallq.kafka.tokens import tokens_for
from recallq.settings import Settings
from recallq.store.connection import connect
from tests.support.records import output, produce
from tests.support.servers import kafka_server, redis_server, wait_until
from tests.support.token_server import token_server
from tests.support.worker import Worker, drained

PASSWORD = "s3cret/pass@word"
ANSWER = json.dumps({"user_id": "ana", "term_id": "t", "correct": True}).encode()
_LOGIN = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    server, client = authority.issue_cert(HOST), authority.issue_cert("worker.test")

    def key(certificate, encryption):
        loaded = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
        pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        return loaded.private_bytes(pem, pkcs8, encryption)

    contents = {
        "ca": authority.cert_pem.bytes(),
        "server": key(server, serialization.NoEncryption()) + server.cert_chain_pems[0].bytes(),
        "cert": client.cert_chain_pems[0].bytes(),
        "key": key(client, serialization.BestAvailableEncryption(PASSWORD.encode())),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return SimpleNamespace(**{name: folder / name for name in contents})


@pytest.fixture(scope="module")
def broker(files, tmp_path_factory):
    config = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files.server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files.ca,
        "listener.name.mtls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "auto.create.topics.enable": "false",
    }
    scram = f"{_LOGIN}.scram.ScramLoginModule required;"
    plain = f'{_LOGIN}.plain.PlainLoginModule required user_ana="{PASSWORD}";'
    for listener in ("sasl", "sasltls"):
        for mechanism, login in (
            ("plain", plain),
            ("scram-sha-256", scram),
            ("scram-sha-512", scram),
        ):
            config[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = login
    for listener in ("oauth", "sasltls"):
        config[f"listener.name.{listener}.oauthbearer.sasl.jaas.config"] = (
            f"{_LOGIN}.oauthbearer.OAuthBearerLoginModule required"
            ' unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        )
    config["listener.name.sasltls.sasl.enabled.mechanisms"] = "PLAIN,SCRAM-SHA-512,OAUTHBEARER"
    config["listener.name.oauth.sasl.enabled.mechanisms"] = "OAUTHBEARER"
    # With this, the broker hangs up on a connection whose token has expired, as MSK does.
    config["listener.name.oauth.oauthbearer.connections.max.reauth.ms"] = 3_600_000
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=ana,password={PASSWORD}]" for bits in (256, 512)]
    listeners = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
    listeners["OAUTH"] = "SASL_PLAINTEXT"
    folder = tmp_path_factory.mktemp("kafka")
    with kafka_server(folder, config, listeners=listeners, format_args=users) as server:
        yield server
        server.kill()


@pytest.fixture
def secure_redis(files, tmp_path):
    """Its user has only the rights that docs/operations.md gives, less INFO."""
    port = free_port()
    tls = ["--tls-port", str(port), "--tls-cert-file", files.server, "--tls-key-file", files.server]
    rights = ["~test-*", "&test-*", "+@all", "-@dangerous"]
    users = ["--user", "default", "off", "--user", "ana", "on", f">{PASSWORD}", *rights]
    with redis_server(tmp_path / "redis", [*tls, "--tls-auth-clients", "no", *users]):
        yield f"rediss://ana:{quote(PASSWORD, safe='')}@{HOST}:{port}"


def through(broker, listener, **options):
    options = {f"kafka_{name}": value for name, value in options.items()}
    return {"kafka": f"{HOST}:{broker.ports[listener]}", **options}


def sasl(mechanism, password=PASSWORD):
    return {"sasl_mechanism": mechanism, "username": "ana", "password": password}


def oauth(server, **changes):
    options = {"oauth_token_url": server.url, "oauth_scope": "kafka"}
    return sasl("OAUTHBEARER") | options | changes


@pytest.fixture
def issuer():
    with token_server("ana", PASSWORD) as server:
        yield server
    tokens_for.cache_clear()


@pytest.fixture
def made_up_aws_keys(monkeypatch):
    """With these, the signer reads no file of this machine's and asks no server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")


async def test_every_way_in(broker, files, issuer, namespace, caplog):
    caplog.set_level(logging.DEBUG)
    mutual = {"cert_file": files.cert, "key_file": files.key, "key_password": PASSWORD}
    ways = [
        through(broker, "TLS", ca_file=files.ca),
        through(broker, "MTLS", ca_file=files.ca, **mutual),
        through(broker, "SASL", **sasl("SCRAM-SHA-256")),
        through(broker, "SASLTLS", ca_file=files.ca, **sasl("PLAIN")),
        through(broker, "SASLTLS", ca_file=files.ca, **sasl("SCRAM-SHA-512")),
        through(broker, "SASLTLS", ca_file=files.ca, **oauth(issuer, oauth_extensions="a=b,c=d")),
    ]
    for sent, way in enumerate(ways, 1):
        settings = Settings(namespace=namespace, **way)
        async with Producer(settings) as producer:
            await producer.send_event("ana", ANSWER)
        async with open_lag_reader(settings) as reader:
            assert await reader.total() == sent

    (token,) = issuer.issued  # every connection shared it
    assert "MetadataRequest" in caplog.text
    assert token[:40] not in caplog.text
    assert "s3cret" not in caplog.text


async def test_kafka_refusals_name_their_cause_and_no_secret(broker, files, issuer, namespace):
    wrong_name = {"kafka": f"localhost:{broker.ports['TLS']}", "kafka_ca_file": files.ca}
    locked_key = {"cert_file": files.cert, "key_file": files.key, "key_password": "hunter2"}
    cases = [
        (through(broker, "TLS", tls=True), "certificate verify failed"),
        (wrong_name, "mismatch"),
        (through(broker, "TLS"), "Cannot reach Kafka"),
        (through(broker, "MTLS", ca_file=files.ca), "Cannot reach Kafka"),
        (through(broker, "MTLS", **locked_key), "key file"),
        (through(broker, "SASL", **sasl("PLAIN", "hunter2")), "Authentication failed"),
        (through(broker, "SASL", **sasl("SCRAM-SHA-512", "hunter2")), "Authentication failed"),
        (through(broker, "SASL", password="hunter2"), "RECALLQ_KAFKA_SASL_MECHANISM"),
        (through(broker, "OAUTH", **oauth(issuer, password="hunter2")), "TOKEN_URL.*401"),
        (through(broker, "OAUTH", **oauth(issuer, oauth_scope="other")), "refused the token"),
        (through(broker, "OAUTH", **oauth(issuer, oauth_token_url=None)), "needs either"),
        (through(broker, "OAUTH", **oauth(issuer, sasl_mechanism="PLAIN")), "=OAUTHBEARER"),
    ]
    for way, cause in cases:
        with pytest.raises(RecallqError, match=cause) as refused:
            await Producer(Settings(namespace=namespace, **way)).start()
        assert "hunter2" not in str(refused.value)


async def test_a_worker_outlives_its_tokens_and_an_outage_of_their_server(
    broker, issuer, settings, tmp_path
):
    issuer.lifetime = 2
    unguarded = settings.model_copy(update={"kafka": broker.bootstrap})
    way = through(broker, "OAUTH", **oauth(issuer))
    with Worker(settings, tmp_path, log_level="debug", **way) as worker:
        issuer.is_down = True
        wait_until(lambda: issuer.refused >= 3)
        issuer.is_down = False
        produce(unguarded, settings.topics.events, [{"value": ANSWER}, {"value": b"bad"}])
        await drained(unguarded, worker)
    assert json.loads(output(unguarded, "dead-letters", "list", "--json"))["total"] == 1
    assert not any(secret in worker.output() for secret in ["s3cret", *issuer.issued])


@pytest.mark.usefixtures("made_up_aws_keys")
async def test_msk_gets_a_signed_token_over_tls(broker, files, namespace, monkeypatch):
    """Only MSK accepts such a token, so here it gets as far as the broker's refusal."""
    msk = {"sasl_mechanism": "OAUTHBEARER", "aws_region": "eu-west-1"}
    settings = Settings(namespace=namespace, **through(broker, "SASLTLS", **msk))
    token = await tokens_for(settings).current()
    signed = parse_qs(urlsplit(base64.urlsafe_b64decode(f"{token}==").decode()).query)
    assert signed["Action"] == ["kafka-cluster:Connect"]
    assert signed["X-Amz-Credential"][0].startswith("MADEUPKEY/")
    assert "/eu-west-1/" in signed["X-Amz-Credential"][0]

    with pytest.raises(RecallqError, match="certificate verify failed"):
        await Producer(settings).start()
    with pytest.raises(RecallqError, match="refused the token"):
        await Producer(settings.model_copy(update={"kafka_ca_file": files.ca})).start()

    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(RecallqError, match="AWS_SECRET_ACCESS_KEY"):
        await Producer(settings.model_copy(update={"kafka_aws_region": "us-east-1"})).start()


async def test_redis_refusals_name_their_cause_and_no_secret(secure_redis, files):
    wrong_password = secure_redis.replace(quote(PASSWORD, safe=""), "hunter2")
    for url, cause in [
        (secure_redis, "certificate verify failed"),
        (f"{secure_redis.replace(HOST, 'localhost')}?ssl_ca_certs={files.ca}", "mismatch"),
        (f"{wrong_password}?ssl_ca_certs={files.ca}", "invalid username-password"),
    ]:
        with pytest.raises(RecallqError, match=cause) as refused:
            async with connect(url):
                pass
        assert "hunter2" not in str(refused.value)
        assert "s3cret" not in str(refused.value)


async def test_a_worker_with_everything_locked_down(
    broker, secure_redis, files, namespace, tmp_path
):
    way = through(broker, "SASLTLS", ca_file=files.ca, **sasl("SCRAM-SHA-512"))
    settings = Settings(namespace=namespace, redis=f"{secure_redis}?ssl_ca_certs={files.ca}", **way)
    with Worker(settings, tmp_path, log_level="debug") as worker:
        async with Producer(settings) as producer:
            await producer.send_events([("ana", ANSWER), ("ana", b"bad")])
        await drained(settings, worker)
        assert "s3cret" not in worker.get("/metrics")[1]
    assert "s3cret" not in worker.output()
    assert "cannot check Redis's eviction policy" in worker.output()
    async with inspect(settings) as inspector:
        (card,) = (await inspector.explain("ana", "default", 2e9))["cards"]
    assert card["answers"] == 1
    assert json.loads(output(settings, "dead-letters", "list", "--json"))["total"] == 1
