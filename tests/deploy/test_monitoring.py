import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from recallq.service.metrics import Metrics
from tests.support.servers import tool_on_path

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
ALERTS = yaml.safe_load((PROMETHEUS / "alerts.yaml").read_text())["groups"][0]["rules"]


def promtool(*args):
    result = subprocess.run([tool_on_path("promtool"), *args], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_prometheus_accepts_its_configuration():
    promtool("check", "config", PROMETHEUS / "prometheus.yml")


def test_alerts_fire_when_they_should():
    promtool("test", "rules", PROMETHEUS / "alerts.test.yaml")


def test_dashboard_queries_are_valid(tmp_path):
    queries = [re.sub(r"\$__\w+", "5m", query) for query in PANEL_QUERIES]
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yaml")


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_alert_has_a_test_and_a_runbook(alert):
    assert f'"{alert["alert"]}"' in (PROMETHEUS / "alerts.test.yaml").read_text()
    page, anchor = alert["annotations"]["runbook"].split("#")
    assert anchor in re.findall(r"^#+ `?(\w+)`?$", (ROOT / page).read_text().lower(), re.MULTILINE)


@pytest.mark.skipif(sys.platform != "linux", reason="process metrics come from /proc")
def test_every_metric_that_is_named_is_exported():
    text = generate_latest(Metrics().registry).decode()
    # A metric with labels has a TYPE line before it has any sample.
    exported = set(re.findall(r"^(?:# TYPE )?(\w+)", text, re.MULTILINE))
    queries = json.dumps([DASHBOARD, [alert["expr"] for alert in ALERTS]]).replace("\\n", " ")
    named = set(re.findall(r"\b(?:recallq|process)_\w+", queries))
    assert "recallq_lag" in named
    assert named - exported == set()
