"""`descriptors`. The JSON Schemas are tested with the formats that they describe."""

import subprocess

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from tests.support.service import COMMAND


def test_the_set_is_whole_and_in_order(tmp_path):
    subprocess.run([*COMMAND, "descriptors", tmp_path / "api.binpb"], check=True)
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString((tmp_path / "api.binpb").read_bytes()).file:
        pool.Add(file)  # Refuses a file whose imports it does not have yet.
    assert pool.FindMethodByName("workflow_copilot.v1.CopilotService.SendMessage").server_streaming
    assert all(pool.FindMessageTypeByName(f"google.rpc.{name}") for name in ("Status", "ErrorInfo", "RetryInfo"))


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    done = subprocess.run([*COMMAND, "descriptors", tmp_path / "no/api.binpb"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "no/api.binpb: No such file" in done.stderr
