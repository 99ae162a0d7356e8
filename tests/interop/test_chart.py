"""The Helm chart, linted and rendered. No cluster sees it."""

import json
import re

import pytest
import yaml
from typer.testing import CliRunner

from scripts import envoy
from tests.interop.contract import methods
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.programs import require, run
from tests.support.service import Process
from workflow_copilot.cli.commands import serve
from workflow_copilot.settings import ENV_PREFIX, Settings, flag, load_settings

CHART = ROOT / "deploy/helm/workflow-copilot"
EVERYTHING = {
    "autoscaling": {"enabled": True},
    "istio": {"enabled": True},
    "metrics": {"podMonitor": {"enabled": True, "labels": {"release": "prometheus"}}},
    "podLabels": {"team": "automation", "app.kubernetes.io/name": "not the selector's"},
}
TLS = {"tls": {"existingSecret": "certificate", "mutual": True}}


@pytest.fixture(autouse=True)
def _helm():
    require("helm")


def helm_template(values, status=0):
    return run("helm", "template", "prod", CHART, "--values", "-", input=json.dumps(values), status=status)


def render(**values):
    return {document["kind"]: document for document in yaml.safe_load_all(helm_template(values))}


def pod(objects):
    return objects["Deployment"]["spec"]["template"]


def container(objects):
    return pod(objects)["spec"]["containers"][0]


@pytest.mark.parametrize("values", [{}, EVERYTHING, TLS])
def test_it_lints(values):
    run("helm", "lint", "--strict", CHART, "--values", "-", input=json.dumps(values))


def test_the_defaults_are_two_guarded_replicas_with_secrets_by_reference():
    objects = render(existingSecret="ours")
    assert objects.keys() == {"Deployment", "Service", "ServiceAccount", "PodDisruptionBudget"}
    assert objects["Deployment"]["spec"]["replicas"] == 2
    assert objects["PodDisruptionBudget"]["spec"]["maxUnavailable"] == 1
    assert pod(objects)["spec"]["securityContext"]["runAsNonRoot"]
    copilot = container(objects)
    assert copilot["securityContext"]["readOnlyRootFilesystem"]
    assert copilot["envFrom"] == [{"secretRef": {"name": "ours"}}]
    name = f"{ENV_PREFIX}DATABASE"
    assert copilot["env"] == [{"name": name, "valueFrom": {"secretKeyRef": {"name": "ours", "key": name}}}]
    (port,) = objects["Service"]["spec"]["ports"]
    assert port["appProtocol"] == "grpc"
    assert {"name": port["targetPort"], "containerPort": 50051} in copilot["ports"]


def test_its_version_is_the_package_version():
    (version,) = re.findall(r'(?m)^version = "(.*)"', (ROOT / "pyproject.toml").read_text())
    assert container(render())["image"] == f"workflow-copilot:{version}"


def test_every_selector_finds_the_pods():
    objects = render(**EVERYTHING)
    selectors = [objects["Service"]["spec"]["selector"]] + [
        objects[kind]["spec"]["selector"]["matchLabels"] for kind in ("Deployment", "PodDisruptionBudget", "PodMonitor")
    ]
    assert all(selector.items() < pod(objects)["metadata"]["labels"].items() for selector in selectors)
    scaled = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert scaled["name"] == objects["Deployment"]["metadata"]["name"]
    assert "replicas" not in objects["Deployment"]["spec"]  # Each upgrade would undo the autoscaler's choice.


def test_every_setting_that_it_names_exists():
    text = "".join(path.read_text() for path in CHART.rglob("*") if path.is_file())
    examples = re.findall(r"(?m)^  (?:# )?([a-z-]+):", re.search(r"(?s)\nsettings:\n(.*?)\n\n", text)[1])
    variables = re.findall(rf"{ENV_PREFIX}([A-Z_]+)", text)
    rendered = {argument.partition("=")[0] for argument in container(render(**TLS))["args"][1:]}
    assert examples and variables and rendered
    named = rendered | {flag(name.lower()) for name in examples + variables}
    assert named <= set(map(flag, Settings.model_fields))


async def test_the_service_starts_with_the_rendered_arguments_and_answers_the_probes(postgres_url):
    settings = {"max-nodes": 2_000_000, "lease-seconds": 2.5, "log-content": False, "allow-unauthenticated": True}
    copilot = container(render(settings=settings, metrics={"port": free_port()}))
    command, listen, *flags = [argument.replace("0.0.0.0", "127.0.0.1") for argument in copilot["args"]]
    assert {"--max-nodes=2000000", "--allow-unauthenticated"} < set(flags) and "--no-log-content" in flags
    probes = {kind: copilot[f"{kind}Probe"]["grpc"] for kind in ("startup", "liveness", "readiness")}
    assert [probe["service"] for probe in probes.values()] == ["liveness", "liveness", "readiness"]
    assert {(command, listen)} == {("serve", f"--listen=127.0.0.1:{probe['port']}") for probe in probes.values()}

    given = {name[2:]: value or True for name, _, value in (argument.partition("=") for argument in flags)}
    async with Process(postgres_url, **given) as service:
        for probe in probes.values():
            assert await service.health(probe["service"])


def test_a_setting_that_is_false_or_zero_reaches_the_service(monkeypatch):
    switches = [name for name, field in Settings.model_fields.items() if field.annotation is bool]
    values = {flag(name)[2:]: False for name in switches} | {"mesh-max-versions": 0}
    given = {}
    monkeypatch.setattr("workflow_copilot.cli.actions.serve.serve", given.update)
    assert CliRunner().invoke(serve.app, container(render(settings=values))["args"][1:]).exit_code == 0
    for name in switches:  # As if the Secret had it.
        monkeypatch.setenv(f"{ENV_PREFIX}{name.upper()}", "true")
    settings = load_settings(**given)
    assert not any(getattr(settings, name) for name in switches) and settings.mesh_max_versions == 0


def test_text_in_a_setting_stays_text():
    arguments = container(render(settings={"extra-rules": 'Say "no": to\n$(ANTHROPIC_API_KEY) # {{ x }}'}))["args"]
    assert '--extra-rules=Say "no": to\n$$(ANTHROPIC_API_KEY) # {{ x }}' in arguments


def test_the_grace_period_outlasts_the_drain_and_so_does_the_sidecar():
    objects = render(settings={"drain-seconds": 60.5}, preStopSeconds=7, istio={"enabled": True})
    assert container(objects)["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "7"]
    sidecar = json.loads(pod(objects)["metadata"]["annotations"]["proxy.istio.io/config"])
    sidecar_seconds = int(sidecar["terminationDrainDuration"].removesuffix("s"))
    assert 60.5 + 7 < sidecar_seconds < pod(objects)["spec"]["terminationGracePeriodSeconds"]


def test_istio_puts_no_timeout_on_any_stream():
    streams, others = render(**EVERYTHING)["VirtualService"]["spec"]["http"]
    wanted = {f"/{name}" for name, method in methods().items() if method.server_streaming}
    assert {match["uri"]["exact"] for match in streams["match"]} == wanted | {"/grpc.health.v1.Health/Watch"}
    assert "timeout" not in streams
    assert others["timeout"] == "300s"


def test_the_gateway_has_the_routes_of_the_envoy_configuration():
    def objects(**more):
        gateway = {"name": "istio-system/public", "hosts": ["app.example"], **more}
        values = {"istio": {"enabled": True, "gateway": gateway}, "settings": {"organization-header": "x-organization"}}
        return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(helm_template(values))}

    name = "VirtualService", "prod-workflow-copilot-gateway"
    (route,) = objects()[name]["spec"]["http"]
    other_sites, *api = envoy.virtual_host(envoy.configuration(0))["routes"]
    (refused,) = other_sites["match"]["headers"]
    assert route["match"] == [
        {"uri": each["match"], "withoutHeaders": {refused["name"]: refused["string_match"]["safe_regex"]}}
        for each in api
        if not each["match"]["prefix"].startswith("/grpc.")
    ]
    assert route["retries"]["retryOn"] == api[0]["route"]["retry_policy"]["retry_on"]
    assert "timeout" not in route
    assert route["headers"] == {"request": {"remove": ["x-organization"]}}
    assert "headers" not in objects(setsOrganizationHeader=True)[name]["spec"]["http"][0]
    assert objects()["Service", "prod-workflow-copilot"]["spec"]["ports"][0]["appProtocol"] == "grpc-web"


def test_with_tls_the_certificate_is_mounted_and_the_probes_need_no_handshake():
    objects = render(**TLS)
    copilot = container(objects)
    assert pod(objects)["spec"]["volumes"] == [{"name": "tls", "secret": {"secretName": "certificate"}}]
    assert f"--tls-client-ca={copilot['volumeMounts'][0]['mountPath']}/ca.crt" in copilot["args"]
    assert all("grpc" not in copilot[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness"))


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"settings": {"max_retries": 3}}, "max_retries"),
        ({"settings": {"database": "postgresql://user:password@host/name"}}, "see existingSecret"),
        ({"settings": {"operator-key": "k" * 32}}, "see existingSecret"),
        ({"settings": {"encryption-key": "k" * 32}}, "see existingSecret"),
        ({"tls": {"mutual": True}}, "needs tls.existingSecret"),
        ({"istio": {"enabled": True}, **TLS}, "do not go together"),
        ({"istio": {"enabled": True, "gateway": {"name": "public"}}}, "istio.gateway.hosts"),
    ],
)
def test_wrong_values_are_refused(values, complaint):
    assert complaint in helm_template(values, status=1)
