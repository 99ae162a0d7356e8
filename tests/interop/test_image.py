"""The Dockerfile's own install and start commands, alone and as compose.yaml runs them."""

import contextlib
import json
import sys
from importlib.metadata import distributions

import psutil
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.interop.image import build_image
from tests.support.calls import eventually, refused
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.programs import require, run
from tests.support.service import NOWHERE, Process, environment
from tests.support.sketch import block, workflow
from tests.support.turns import WORKFLOW, accept, propose, waiting
from workflow_copilot.settings import ENV_PREFIX, Settings
from workflow_copilot.v1.conversion_pb2 import DryRunOutcome, DryRunRequest

AS_PROCESS_ONE = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0); os.execvp(sys.argv[1], sys.argv[1:])"
"""A program that runs a command as a subreaper, which inherits orphans as a container's first process does."""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))


class Container(Process):
    """The image's own command and variables, except that it listens on loopback."""

    def __init__(self, image, model_url, entrypoint=None, **variables):
        super().__init__("", listen=f"127.0.0.1:{free_port()}")
        inside = {"HOME": str(image.root), "TMPDIR": str(image.root), f"{ENV_PREFIX}LISTEN": self.address}
        self._image = image
        self._environment = environment(model_url, **image.env | inside | variables)
        command = [*(entrypoint or image.declared["ENTRYPOINT"]), *image.declared["CMD"]]
        self._command = ["env", "-C", image.root, sys.executable, "-c", AS_PROCESS_ONE, *command]

    def processes(self):
        return psutil.Process(self.child.pid).children(recursive=True)

    async def kill(self):
        """End every process, as a container engine does."""
        for process in self.processes() if self.child.returncode is None else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        with contextlib.suppress(ProcessLookupError):
            await super().kill()

    def execute(self, *command, status=0):
        return run(*command, cwd=self._image.root, env=self._environment, status=status)


def site_packages(environment_folder):
    (folder,) = environment_folder.glob("lib/*/site-packages")
    return folder


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def change_times(image):
    """A folder's time also tells of a file that was made and removed."""
    paths = [image.root, *image.root.rglob("*")]
    return {path: path.lstat().st_mtime_ns for path in paths if not path.is_relative_to(image.root / "data")}


def compose_config(**variables):
    require("docker-compose")
    command = "docker-compose", "--env-file", "/dev/null", "config", "--format", "json"
    return json.loads(run(*command, env=environment(**variables)))["services"]


def test_it_holds_the_pinned_versions_and_nothing_else(image):
    pins = map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())
    wanted = {pin.name: str(pin.specifier) for pin in pins if not pin.marker or pin.marker.evaluate()}
    installed = distributions(path=[str(site_packages(image.root / "opt/copilot"))])
    found = {canonicalize_name(package.name): f"=={package.version}" for package in installed}
    assert found.pop("workflow-copilot") and found.pop("dumb-init")
    assert found == wanted


def test_the_package_has_every_data_file_and_proto(image):
    package = site_packages(image.root / "opt/copilot") / "workflow_copilot"
    protos = {"protos" / path for path in files_in(ROOT / "protos")}
    assert files_in(package) == files_in(ROOT / "src/workflow_copilot") | protos


async def test_only_with_the_extra_it_has_a_browser(image, tmp_path_factory):
    start = "from workflow_copilot.browser import chromium; print(chromium.why_unavailable() or chromium.open_tab())"
    assert "the extra `browser` is not installed" in Container(image, NOWHERE).execute("python", "-c", start)
    assert not (image.root / "apt-get.log").exists()

    require("chromium")
    with_extra = build_image(tmp_path_factory.mktemp("b"), EXTRAS="browser")
    assert "chromium" in (with_extra.root / "apt-get.log").read_text()
    assert "chromium.Tab" in Container(with_extra, NOWHERE).execute("python", "-c", start)


def test_it_runs_as_a_numbered_user_on_the_port_that_it_exposes(image):
    assert int(image.declared["USER"].partition(":")[0]) > 0  # Kubernetes' runAsNonRoot needs a number.
    assert image.env[f"{ENV_PREFIX}LISTEN"] == f"0.0.0.0:{image.declared['EXPOSE']}"


async def test_it_serves_a_turn_and_writes_only_to_its_volume(image, model):
    before = change_times(image)
    async with Container(image, model.url) as container:
        container.execute(*image.declared["HEALTHCHECK"])
        assert (await accept(container, await propose(container, model))).yaml == waiting(10)
        walked = await container.conversion.DryRun(DryRunRequest(yaml=WORKFLOW))  # In a worker process.
        assert walked.outcome == DryRunOutcome.DRY_RUN_OUTCOME_COMPLETED
        assert await container.stop() == 0
        container.execute(*image.declared["HEALTHCHECK"], status=1)
    assert change_times(image) == before
    assert (image.root / image.declared["VOLUME"].lstrip("/") / "copilot.sqlite3").exists()


@pytest.mark.parametrize("has_init", [True, False])
async def test_the_init_reaps_the_sandbox_of_a_worker_that_was_stopped(image, model, has_init):
    async with Container(image, model.url, entrypoint=None if has_init else ["workflow-copilot"]) as container:
        await container.conversion.DryRun(DryRunRequest(yaml=workflow(block("add", "code", code="return 1 + 2"))))
        sandbox = next(process for process in container.processes() if "monty" in process.name())
        sandbox.parent().kill()
        await eventually(lambda: not sandbox.is_running() if has_init else sandbox.status() == psutil.STATUS_ZOMBIE)


async def test_with_the_variables_of_compose_a_key_is_made_and_then_needed(image, model, postgres_url):
    variables = compose_config()["copilot"]["environment"]
    variables = {name: value for name, value in variables.items() if value is not None}
    variables |= {f"{ENV_PREFIX}DATABASE": postgres_url, "ANTHROPIC_BASE_URL": model.url}
    container = Container(image, model.url, **variables)
    printed = (ROOT / "compose.yaml").read_text().partition("run --rm -T copilot ")[2].partition(")")[0]
    key = container.execute(*image.declared["ENTRYPOINT"], *printed.split()).strip()
    async with container:
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
            await propose(container, model)
        assert (await propose(container, model, metadata=[("x-api-key", key)])).workflow_yaml == waiting(10)


def test_the_services_of_compose_fit_together():
    services = compose_config(POSTGRES_PASSWORD="p@ss/word")
    copilot, postgres = services["copilot"]["environment"], services["postgres"]["environment"]
    user = postgres["POSTGRES_USER"]  # The image names the database after it.
    assert copilot[f"{ENV_PREFIX}DATABASE"] == f"postgresql://{user}@postgres/{user}"
    assert copilot["PGPASSWORD"] == postgres["POSTGRES_PASSWORD"] == "p@ss/word"
    named = {name.removeprefix(ENV_PREFIX).lower() for name in copilot if name.startswith(ENV_PREFIX)}
    assert named <= Settings.model_fields.keys() - {"allow_unauthenticated"}
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]


async def test_it_installs_from_a_git_url(tmp_path, model, sqlite_url):
    """This gets what is committed, not what is in the work tree."""
    require("git")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pins = "--constraint", ROOT / "requirements.txt"
    run(tmp_path / "venv/bin/pip", "install", "--no-compile", *pins, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    command = ["env", "-C", tmp_path, tmp_path / "venv/bin/workflow-copilot"]
    assert "mock-model" in run(*command, "--help")  # This imports every command.
    async with Process(sqlite_url, model.url, command=command) as service:
        assert (await accept(service, await propose(service, model))).yaml == waiting(10)
