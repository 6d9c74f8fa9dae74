import json
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from recallq.settings import Settings
from tests.support.servers import tool

CHART = Path(__file__).parents[2] / "deploy" / "helm" / "recallq"
EVERYTHING = {
    "namespace": "shadow",
    "kafka": {
        "bootstrapServers": "a:9093,b:9093",
        "eventsTopic": "answers",
        "caSecret": "ca",
        "clientCertSecret": "client",
        "sasl": {"mechanism": "SCRAM-SHA-512", "secret": "login"},
    },
    "modelFile": '{"model": "ebisu"}\n',
    "env": {"RECALLQ_CACHE_MB": 2_000_000, "RECALLQ_LEARN": False, "RECALLQ_TIMEZONE": "UTC"},
    "volumes": [{"name": "extra", "secret": {"secretName": "extra"}}],
    "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    "serviceAccountName": "learning",
    "podAnnotations": {"team": "learning"},
    "autoscaling": {"enabled": True, "lagPerReplica": 1_000_000},
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
}


def helm(*args, values):
    command = [tool("helm", "kubernetes-helm"), *args, CHART, "--kube-version=1.30.0", "-f", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values):
    result = helm("template", "prod", values=values)
    assert result.returncode == 0, result.stderr
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(result.stdout)}


def pod(manifests):
    return manifests["Deployment"]["spec"]["template"]["spec"]


def env(manifests):
    entries = pod(manifests)["containers"][0]["env"]
    return {entry["name"]: entry.get("value") or entry["valueFrom"] for entry in entries}


@pytest.fixture(scope="module")
def plain():
    return render({})


@pytest.fixture(scope="module")
def full():
    return render(EVERYTHING)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_lint(values):
    result = helm("lint", "--strict", values=values)
    assert result.returncode == 0, result.stdout


def test_defaults_need_no_operator_and_run_this_version_with_probes(plain):
    assert set(plain) == {"Deployment", "PodDisruptionBudget"}
    [worker] = pod(plain)["containers"]
    assert worker["image"] == f"recallq:{version('recallq')}"
    assert worker["livenessProbe"]["httpGet"]["path"] == "/healthz"
    assert worker["readinessProbe"]["httpGet"]["path"] == "/readyz"
    assert env(plain)["RECALLQ_HTTP"] == f"0.0.0.0:{worker['ports'][0]['containerPort']}"
    assert env(plain)["RECALLQ_KAFKA_TLS"] == "false"


def test_a_replica_has_room_for_its_peak_and_time_to_start(plain):
    [worker] = pod(plain)["containers"]
    request, limit = (worker["resources"][kind]["memory"] for kind in ("requests", "limits"))
    assert 700e6 <= in_bytes(request) <= in_bytes(limit)
    # A replica is alive but not ready while it waits for those of an older format to exit.
    probe = worker["startupProbe"]
    assert probe["httpGet"]["path"] == "/healthz"
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 60


def in_bytes(quantity):
    number, unit = quantity[:-2], quantity[-2:]
    return int(number) * {"Mi": 2**20, "Gi": 2**30}[unit]


def test_selectors_match_the_pods(full):
    labels = full["Deployment"]["spec"]["template"]["metadata"]["labels"]
    for kind in "Deployment", "PodDisruptionBudget", "PodMonitor":
        assert full[kind]["spec"]["selector"]["matchLabels"].items() <= labels.items()


def test_every_variable_is_a_setting(full):
    assert set(env(full)) <= {f"RECALLQ_{name.upper()}" for name in Settings.model_fields}
    assert env(full)["RECALLQ_CACHE_MB"] == "2000000"
    assert env(full)["RECALLQ_LEARN"] == "false"
    assert env(full)["RECALLQ_TIMEZONE"] == "UTC"


def test_secrets_are_only_referred_to(full):
    assert "Secret" not in full
    assert env(full)["RECALLQ_REDIS"] == {"secretKeyRef": {"name": "recallq-redis", "key": "url"}}
    assert env(full)["RECALLQ_KAFKA_PASSWORD"]["secretKeyRef"]["name"] == "login"


def test_every_file_that_a_setting_names_is_mounted(full):
    mounts = pod(full)["containers"][0]["volumeMounts"]
    files = [Path(value) for value in env(full).values() if str(value).startswith("/")]
    assert len(files) == 4
    assert {file.parent for file in files} <= {Path(mount["mountPath"]) for mount in mounts}
    assert {mount["name"] for mount in mounts} == {each["name"] for each in pod(full)["volumes"]}
    assert full["ConfigMap"]["data"]["model.json"] == EVERYTHING["modelFile"]


def test_keda_watches_the_workers_group_with_their_credentials(full):
    [trigger] = full["ScaledObject"]["spec"]["triggers"]
    expected = {
        "bootstrapServers": "a:9093,b:9093",
        "consumerGroup": "shadow",
        "topic": "answers",
        "lagThreshold": "1000000",
        "tls": "enable",
        "sasl": "scram_sha512",
    }
    assert expected.items() <= trigger["metadata"].items()
    authentication = full["TriggerAuthentication"]
    assert trigger["authenticationRef"]["name"] == authentication["metadata"]["name"]
    parameters = {secret["parameter"] for secret in authentication["spec"]["secretTargetRef"]}
    assert parameters == {"ca", "cert", "key", "username", "password"}
    assert "replicas" not in full["Deployment"]["spec"]


def scaled(**kafka):
    """The manifests with autoscaling, and the metadata of KEDA's trigger."""
    manifests = render({"kafka": kafka, "autoscaling": {"enabled": True}})
    [trigger] = manifests["ScaledObject"]["spec"]["triggers"]
    assert ("authenticationRef" in trigger) == ("TriggerAuthentication" in manifests)
    assert set(env(manifests)) <= {f"RECALLQ_{name.upper()}" for name in Settings.model_fields}
    return manifests, trigger["metadata"]


def test_keda_gets_no_sasl_key_without_sasl_and_no_spaces_between_servers():
    _, metadata = scaled(bootstrapServers="a:9092, b:9092")
    assert "sasl" not in metadata
    assert metadata["bootstrapServers"] == "a:9092,b:9092"
    assert all(isinstance(value, str) for value in metadata.values())


def test_oauth_reaches_the_workers_and_keda():
    oauth = {"tokenUrl": "https://login.test/token", "scope": "a b", "extensions": "c=d,e=f"}
    manifests, metadata = scaled(sasl={"mechanism": "OAUTHBEARER", "secret": "app", "oauth": oauth})
    assert metadata["sasl"] == "oauthbearer"
    authentication = manifests["TriggerAuthentication"]["spec"]
    given = {each["parameter"]: env(manifests)[each["name"]] for each in authentication["env"]}
    assert given == {
        "oauthTokenEndpointUri": oauth["tokenUrl"],
        "scopes": oauth["scope"],
        "oauthExtensions": oauth["extensions"],
    }
    secrets = {each["parameter"] for each in authentication["secretTargetRef"]}
    assert secrets == {"username", "password"}


def test_msk_with_iam_needs_no_secret():
    manifests, metadata = scaled(sasl={"mechanism": "OAUTHBEARER", "awsRegion": "eu-west-1"})
    expected = {
        "sasl": "oauthbearer",
        "saslTokenProvider": "aws_msk_iam",
        "awsRegion": "eu-west-1",
        "tls": "enable",
    }
    assert expected.items() <= metadata.items()
    assert manifests["TriggerAuthentication"]["spec"] == {"podIdentity": {"provider": "aws"}}
    assert env(manifests)["RECALLQ_KAFKA_AWS_REGION"] == "eu-west-1"
    assert "RECALLQ_KAFKA_USERNAME" not in env(manifests)


def test_the_pods_can_run_under_a_service_account(plain, full):
    assert "serviceAccountName" not in pod(plain)
    assert pod(full)["serviceAccountName"] == "learning"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"autoscaling": {"enabled": True, "minReplicas": 0}}, "minReplicas"),
        ({"kafka": {"sasl": {"mechanism": "PLAIN"}}}, "needs kafka.sasl.secret"),
        ({"kafka": {"sasl": {"secret": "login"}}}, "needs kafka.sasl.mechanism"),
        ({"kafka": {"sasl": {"mechanism": "OAUTHBEARER", "secret": "login"}}}, "tokenUrl"),
        ({"kafka": {"sasl": {"awsRegion": "eu-west-1"}}}, "need the mechanism OAUTHBEARER"),
    ],
)
def test_bad_values_are_refused(values, cause):
    result = helm("template", "prod", values=values)
    assert result.returncode != 0
    assert cause in result.stderr
