"""Files are made for git, so they hold a placeholder where Skyvern has a secret."""

import copy
import itertools

import pytest

from tests.support.terminal import piped
from tests.support.turns import DONE, WORKFLOW, accept, propose, set_wait, waiting
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest
from workflow_copilot.workflow import load

TOKEN, PASSWORD, PIN = "q7Zk29xWm4Lp8Rt5Vb1N", "it's: a #pass word", 48213977
PRIVATE_KEY = """\
-----BEGIN OPENSSH PRIVATE KEY-----
b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ
-----END OPENSSH PRIVATE KEY-----
"""
SECRETS = (TOKEN, "pass word", str(PIN), "b3BlbnNzaC1r", "skyvern_enc")


def guarded(seconds=5, token=TOKEN):
    data = load(waiting(seconds))
    definition = data["workflow_definition"]
    definition["parameters"] = [
        {"parameter_type": "workflow", "key": "pin", "workflow_parameter_type": "integer", "default_value": PIN}
    ]
    upload = {"storage_type": "sftp", "sftp_host": "files.example", "sftp_username": "ana", "path": "report.pdf"}
    definition["blocks"] += [
        {
            "block_type": "http_request",
            "label": "post",
            "url": "https://api.example/a?n={{ pin }}",
            "headers": {"Authorization": f"Bearer {token}"},
        },
        {
            "block_type": "file_upload",
            "label": "upload",
            **upload,
            "sftp_password": PASSWORD,
            "sftp_private_key": PRIVATE_KEY,
        },
    ]
    return data


def has_secret(text):
    return any(secret in text for secret in SECRETS)


def latest(skyvern, skyvern_id):
    return skyvern.versions[skyvern_id][-1]["workflow_definition"]


def blocks_of(definition):
    return {block["label"]: block for block in definition["blocks"]}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "workflows/report.yaml"


@pytest.fixture
async def pulled(command, skyvern, file):
    skyvern_id = skyvern.save(guarded())
    assert not has_secret((await command("pull", file.parent)).output + file.read_text())
    return skyvern_id


@pytest.mark.slow
async def test_pull_writes_placeholders_and_push_fills_them(command, start, skyvern, file, pulled, tmp_path):
    assert not has_secret((await command("import", pulled)).stdout)
    assert (await piped("check", str(file))).code == 0
    (file.parent / "skyvern.lock").unlink()
    await command("pull", file.parent)  # The file is known by its content.

    skyvern.save(guarded(token=f"{TOKEN}rotated"), pulled)
    before = file.read_text()
    await command("pull", file.parent)
    assert file.read_text() == before

    command.server = (await start(f"sqlite:///{tmp_path}/empty.sqlite3", skyvern_url=skyvern.url)).address
    file.write_text(waiting(7, before).replace("label: post", "label: send").replace("/a?", "/b?"))
    assert not has_secret((await command("push", file.parent)).output + file.read_text())
    wanted = guarded(7, f"{TOKEN}rotated")["workflow_definition"]
    wanted["blocks"][2] |= {"label": "send", "url": "https://api.example/b?n={{ pin }}"}
    assert (latest(skyvern, pulled)["blocks"], latest(skyvern, pulled)["parameters"]) == (
        wanted["blocks"],
        wanted["parameters"],
    )
    await command("status", file.parent)
    await command("rollback", file)
    assert not has_secret(file.read_text()) and "wait_sec: 5" in file.read_text()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("api.example", "elsewhere.example", "--allow moves-secret"),
        ("api.example", "reports.example", "--allow moves-secret"),  # The workflow uses it, but not with that secret.
        ("files.example", "elsewhere.example", "--allow moves-secret"),
        ("https://api", "http://api", "--allow moves-secret"),
        ("Authorization:", "X-Copy:", "can only stay in the field that it came from"),
        ("title: Report", "title: Report\ndescription: __MASKED_Authorization__", "can only stay in the field"),
    ],
)
async def test_a_placeholder_is_not_carried_elsewhere(command, skyvern, file, pulled, old, new, said):
    file.write_text(file.read_text().replace(old, new))
    refusal = (await command("push", file.parent, "--allow-warnings", status=1)).output
    assert said in refusal and not has_secret(refusal) and not skyvern.sent("(POST|PUT) .*")


async def test_a_secret_that_the_file_holds_stays_until_skyvern_has_another(command, skyvern, file):
    skyvern_id = skyvern.save(guarded())
    await command("pull", file.parent, "--with-secrets")
    skyvern.save(guarded(9), skyvern_id)
    await command("pull", file.parent)
    assert load(file.read_text())["workflow_definition"]["blocks"] == guarded(9)["workflow_definition"]["blocks"]
    skyvern.save(guarded(9, "Zx81nQw7Lm20Pk4RtY6v"), skyvern_id)
    await command("pull", file.parent)
    assert "Bearer __MASKED_Authorization__" in file.read_text() and "pass word" in file.read_text()


@pytest.mark.slow
async def test_a_chat_and_an_accepted_change_leave_the_placeholders(command, connected, model, skyvern, file, pulled):
    model.play(set_wait(10), DONE)
    chatted = await piped("chat", file, "Wait longer", "--yes", "--server", connected.address)
    assert chatted.code == 0 and "wait_sec: 10" in file.read_text() and not has_secret(file.read_text())
    (stored,) = (await connected.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
    accepted = await accept(connected, await propose(connected, model, 11, workflow_id=stored.workflow_id))
    assert TOKEN in accepted.yaml and "__MASKED_" not in accepted.yaml

    file.write_text(file.read_text().replace("wait_sec: 10", "wait_sec: 5"))
    await command("pull", file.parent, "--accepted")
    assert not has_secret(file.read_text())
    await command("push", file.parent)
    assert latest(skyvern, pulled)["blocks"] == guarded(11)["workflow_definition"]["blocks"]


@pytest.fixture
def encrypting(skyvern):
    """Skyvern encrypts each password that it is given anew. Gives what each of its ciphertexts stands for."""
    meanings, numbers = {}, itertools.count()

    def encrypt(saved):
        for block in saved["workflow_definition"]["blocks"]:
            if not block.get("sftp_password", "skyvern_enc:").startswith("skyvern_enc:"):
                ciphertext = f"skyvern_enc:aesgcm-v1:c2VjcmV0IG51bWJlcg{next(numbers)}="
                meanings[ciphertext], block["sftp_password"] = block["sftp_password"], ciphertext

    skyvern.on_save = encrypt
    return meanings


async def test_ciphertext_never_takes_a_passwords_place_and_a_new_password_is_not_undone(
    command, skyvern, file, encrypting
):
    sftp = "storage_type: sftp, sftp_host: f.example, sftp_username: a, sftp_password: first-word"
    file.parent.mkdir()
    file.write_text(text := f"{WORKFLOW}    - {{block_type: file_upload, label: up, {sftp}}}\n")
    await command("push", file.parent)
    await command("status", file.parent)
    (skyvern_id,) = skyvern.live

    def edit_in_skyvern(label, **fields):
        document = copy.deepcopy(skyvern.versions[skyvern_id][-1])
        blocks_of(document["workflow_definition"])[label].update(fields)
        skyvern.save(document, skyvern_id)

    edit_in_skyvern("pause", wait_sec=9)
    await command("pull", file.parent)
    assert file.read_text() == waiting(9, text)

    edit_in_skyvern("up", sftp_password="second-word")
    await command("pull", file.parent)
    assert "skyvern_enc" not in file.read_text()
    file.write_text(file.read_text().replace("wait_sec: 9", "wait_sec: 7"))
    await command("push", file.parent)
    assert encrypting[blocks_of(latest(skyvern, skyvern_id))["up"]["sftp_password"]] == "second-word"
