"""The alert rules, under promtool, and the metrics that they read."""

import re

import prometheus_client
import pytest
import yaml

from tests.support.calls import refused
from tests.support.paths import ROOT
from tests.support.programs import require, run
from tests.support.turns import send
from workflow_copilot import telemetry
from workflow_copilot.server.statuses import CODES
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest

FILE = ROOT / "deploy/prometheus/alerts.yaml"
(GROUP,) = yaml.safe_load(FILE.read_text())["groups"]
RULES = {rule["alert"].removeprefix("WorkflowCopilot"): rule for rule in GROUP["rules"]}

# A value for each minute: "0+60x40" rises by 60 forty times. A calm service has its small troubles, which wake nobody.
CALM = {
    "running_turns": "3x40",
    "calls_total": "0+600x40",
    'refusals_total{reason="DATABASE_UNAVAILABLE"}': "0x38 9 9",
    'refusals_total{reason="STORAGE_FULL"}': "4x40",
    'refusals_total{reason="INTERNAL"}': "0+1x40",
    'refusals_total{reason="OVERLOADED"}': "0x37 50x2",
    'refusals_total{reason="OVER_SHARE"}': "0+1x40",
    'refusals_total{reason="TOKEN_QUOTA_SPENT"}': "0+60x40",
    'turns_total{outcome="completed"}': "0+10x40",
    'turns_total{outcome="failed"}': "0+1x40",
    'first_text_seconds_bucket{le="30.0"}': "0+9x40",
    'first_text_seconds_bucket{le="60.0"}': "0+10x40",
    'first_text_seconds_bucket{le="+Inf"}': "0+10x40",
    'sync_lag_seconds{organization="acme",instance="a"}': "70x40",
    'sync_lag_seconds{organization="acme",instance="b"}': "70x40",
    'sync_lag_seconds{organization="rival",instance="a"}': "70x40",
    'loop_rounds_total{loop="jobs",outcome="failed"}': "0x37 2x2",
    'loop_rounds_total{loop="jobs",outcome="outage"}': "0+60x40",
}
LABELS = {"organization": "acme", "loop": "jobs"}
TROUBLES = {
    "Absent": {"running_turns": "3x20 stale"},
    "DatabaseUnavailable": {'refusals_total{reason="DATABASE_UNAVAILABLE"}': "0x30 0+9x9"},
    "StorageFull": {'refusals_total{reason="STORAGE_FULL"}': "0x39 1"},
    "InternalErrors": {'refusals_total{reason="INTERNAL"}': "0+12x40"},
    "Overloaded": {'refusals_total{reason="OVERLOADED"}': "0+1x40"},
    "SharesRefused": {'refusals_total{reason="OVER_SHARE"}': "0+30x40"},
    "TurnsFailing": {'turns_total{outcome="failed"}': "0+5x40"},
    "SlowFirstText": {'first_text_seconds_bucket{le="30.0"}': "0+2x40"},
    "LoopFailing": {'loop_rounds_total{loop="jobs",outcome="failed"}': "0+1x40"},
    "SyncLagging": {series: "0+60x40" for series in CALM if "acme" in series},
}


def expected(rule):
    labels = {name: value for name, value in LABELS.items() if f"by ({name})" in rule["expr"]}
    summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda found: labels[found[1]], rule["annotations"]["summary"])
    return {"exp_labels": rule["labels"] | labels, "exp_annotations": {"summary": summary}}


@pytest.mark.parametrize("trouble", [None, *RULES])
def test_each_trouble_raises_its_own_alert_and_no_other(trouble, tmp_path):
    require("promtool")
    series = CALM | (TROUBLES[trouble] if trouble else {})
    test = {
        "interval": "1m",
        "input_series": [{"series": f"workflow_copilot_{name}", "values": values} for name, values in series.items()],
        "alert_rule_test": [
            {"eval_time": "40m", "alertname": rule["alert"], "exp_alerts": [expected(rule)] if name == trouble else []}
            for name, rule in RULES.items()
        ],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": [test]}))
    run("promtool", "test", "rules", tmp_path / "test.yaml")


async def test_the_service_reports_what_the_rules_read(service):
    def refusals():
        labels = {"reason": "WORKFLOW_NOT_FOUND"}
        return prometheus_client.REGISTRY.get_sample_value("workflow_copilot_refusals_total", labels)

    before = refusals()
    with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
        await service.workflows.GetWorkflow(GetWorkflowRequest(workflow_id="absent"))
    assert refusals() == before + 1
    await send(service, "/help")
    telemetry.SYNC_LAG.labels("acme")
    reported = prometheus_client.generate_latest().decode()
    expressions = " ".join(rule["expr"] for rule in RULES.values())
    assert set(re.findall(r"workflow_copilot_\w+", expressions)) <= set(re.findall(r"(?m)^\w+", reported))
    assert set(re.findall(r'reason="(\w+)"', expressions)) <= CODES.keys()
