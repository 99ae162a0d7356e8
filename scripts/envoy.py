"""Runs deploy/envoy.yaml on loopback, for `make panel` and the tests."""

import asyncio
import contextlib
import json
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import yaml

from workflow_copilot.cli.commands.schemas import descriptor_set
from workflow_copilot.json_input import Json
from workflow_copilot.settings import split_address

ROOT = Path(__file__).resolve().parent.parent
TESTS_BUILD = ROOT / ".cache/envoy/envoy/_bin/envoy"


def configuration(port: int, *replicas: str) -> Json:
    """Return deploy/envoy.yaml as data, changed to listen on `port` and to forward to `replicas`."""
    config = yaml.safe_load((ROOT / "deploy/envoy.yaml").read_text())
    _listening(config)["port_value"] = port
    config["static_resources"]["clusters"][0]["load_assignment"]["endpoints"] = endpoints(*replicas)
    return config


def endpoints(*addresses: str) -> list[Json]:
    sockets = [{"address": host, "port_value": port} for host, port in map(split_address, addresses)]
    return [{"lb_endpoints": [{"endpoint": {"address": {"socket_address": each}}} for each in sockets]}]


def http(config: Json) -> Json:
    """Return the part of a configuration that holds the HTTP filters and the routes."""
    return config["static_resources"]["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"]


def virtual_host(config: Json) -> Json:
    return http(config)["route_config"]["virtual_hosts"][0]


@contextlib.asynccontextmanager
async def running(config: Json, program: Path | str = TESTS_BUILD) -> AsyncIterator[asyncio.subprocess.Process]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "descriptors.binpb").write_bytes(descriptor_set().SerializeToString())
        Path(folder, "envoy.json").write_text(json.dumps(config))
        flags = ["--config-path", "envoy.json", "--concurrency", "1", "--disable-hot-restart", "--log-level", "error"]
        # Envoy gets a session of its own, so that Ctrl-C reaches only this process.
        child = await asyncio.create_subprocess_exec(program, *flags, cwd=folder, start_new_session=True)
        try:
            await _until_it_listens(child, _listening(config)["port_value"])
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()


def _listening(config: Json) -> Json:
    return config["static_resources"]["listeners"][0]["address"]["socket_address"]


async def _until_it_listens(child: asyncio.subprocess.Process, port: int) -> None:
    while child.returncode is None:
        with contextlib.suppress(ConnectionError):
            _, writer = await asyncio.open_connection("127.0.0.1", port)
            return writer.close()
        await asyncio.sleep(0.05)
    raise RuntimeError(f"Envoy ended with status {child.returncode}")
