"""Attached files, and images in the model's conversation."""

import io
import json
import re
from pathlib import Path

import pytest
from PIL import Image

from tests.support.calls import refused
from tests.support.files import noise, pdf
from tests.support.turns import (
    DONE,
    HANG,
    WORKFLOW,
    call,
    history,
    kind,
    open_turn,
    read_until,
    seen_files,
    send,
    set_wait,
    told,
)
from workflow_copilot.copilot import evidence
from workflow_copilot.copilot.agent import tools
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.media import pdfs
from workflow_copilot.store import turns
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.workflow.secrets.redact import PASTED

CSV = "name,city\nZoë,Köln\n"
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
LOCKED = Path(__file__).with_name("locked_pdfs")


def file(name, content, media_type=""):
    return pb.Attachment(
        name=name, content=content.encode() if isinstance(content, str) else content, media_type=media_type
    )


def read(name, **more):
    return call("read_attachment", file=name, **more)


async def count(service, table):
    return len(await service.database.read(lambda tx: tx.all(f"SELECT 1 FROM {table}")))


async def test_files_reach_the_model_stay_with_the_chat_and_go_with_it(either_service, model):
    service = either_service
    files = [file("form.png", noise(), "image/png"), file("spec.pdf", pdf("Hello")), file("a.csv", CSV, "text/csv")]
    model.play(set_wait(10), DONE)
    chat_id = (await send(service, attachments=files))[0].chat_id
    first, second = model.requests
    assert seen_files(first) == [("image/png", noise()), ("application/pdf", pdf("Hello"))] and CSV in told(first)
    assert second["messages"][0] == first["messages"][0]
    listed = (await history(service, chat_id)).messages[0].attachments
    assert [(a.name, a.media_type, a.size_bytes) for a in listed][::2] == [
        ("form.png", "image/png", len(noise())),
        ("a.csv", "text/csv", len(CSV.encode())),
    ]

    for _ in range(6):
        await send(service, "/help", chat_id=chat_id)
    model.play(read("form.png"), read("a.csv"), read("b.csv"), DONE)
    await send(service, chat_id=chat_id)
    opening, image, text, missing = model.requests[2:]
    assert "form.png" in told(opening) and not seen_files(opening) and "Köln" not in told(opening)
    assert seen_files(image) == [("image/png", noise())] and CSV in told(text)
    assert "This chat has: 'form.png', 'spec.pdf', 'a.csv'" in told(missing)
    assert (opening["system"], opening["tools"]) == (first["system"], first["tools"])

    model.play(read("a.csv"), DONE)
    await send(service)
    assert "This chat has: none" in told(model.requests[-1])
    await service.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=chat_id))
    assert (await count(service, "attachments"), await count(service, "chat_files")) == (0, 0)


async def test_long_files_are_read_in_parts_and_searched(service, model):
    rows = "".join(f"row {number},some words to fill the line\n" for number in range(1500))
    files = [file("rows.csv", rows), file("book.pdf", pdf(*(f"Page of {number}" for number in range(1, 26))))]
    searches = read("rows.csv", search="ROW 1499"), read("book.pdf", search="of 22")
    model.play(
        *(read("rows.csv", part=n) for n in (2, 3, 4)), read("book.pdf", part=2), *searches, read("book.pdf"), DONE
    )
    await send(service, attachments=files)
    shown = list(map(told, model.requests))
    assert "".join(line + "\n" for part in shown[:3] for line in part.split("\n") if line.startswith("row ")) == rows
    assert shown[3] == "It has 3 parts"
    first, second = (pdfs.page_texts(content) for _, content in seen_files(model.requests[4]))
    assert (len(first), second) == (20, [f"Page of {number}" for number in range(21, 26)])
    assert "part 3: row 1499" in shown[5] and "part 2, page 22: Page of 22" in shown[6]
    assert await count(service, "chat_files") == 4  # The part that was shown twice is stored once.


async def test_what_does_not_fit_is_only_named_and_the_rest_outlasts_a_summary(start, model):
    service = await start(context_tokens=30_000)
    model.play(set_wait(10).model_copy(update={"input_tokens": 29_000}), Step(text="A summary."), DONE)
    events = await send(service, attachments=[file("book.pdf", pdf(*"abcdefgh")), file("form.png", noise())])
    assert "compaction" in map(kind, events)
    before_summary, _, after_summary = model.requests
    for request in (before_summary, after_summary):
        assert seen_files(request) == [("image/png", noise())] and '"shown_below": false' in told(request)


async def test_secrets_are_masked_before_they_are_stored(service, model):
    known = "q7Zk29xWm4Lp8Rt5Vb1N"
    workflow = WORKFLOW + f"extra_http_headers:\n  Authorization: Bearer {known}\n"
    files = [file("notes.txt", f"Use {TOKEN} or {known}".encode("utf-16")), file("keys.pdf", pdf(f"Key {TOKEN}"))]
    files.append(file("users.csv", 'Our users\n\nuser;Password\nada;"Hunter2-xy9!"\n'))
    model.play(DONE)
    await send(service, attachments=files, workflow_yaml=workflow)
    stored = await service.database.read(lambda tx: tx.all("SELECT content FROM chat_files"))
    for text in (json.dumps(model.requests), b"".join(row["content"] for row in stored).decode()):
        assert TOKEN not in text and known not in text and "Key __MASKED_" in text and "Use __MASKED_" in text
        assert "Hunter2" not in text and "ada;" in text
    assert not seen_files(model.requests[0])


async def test_a_text_is_the_same_however_it_was_saved(service, model):
    saved = [
        file("plain.csv", CSV),
        file("excel.csv", CSV.replace("\n", "\r\n").encode("utf-8-sig"), "application/vnd.ms-excel"),
        file("powershell.csv", CSV.encode("utf-16"), "text/csv; charset=utf-8"),
        file("mac.csv", CSV.replace("\n", "\r"), "application/octet-stream"),
        file("old.csv", CSV.encode("cp1252"), "TEXT/CSV; charset=windows-1252"),
        file("unnamed.csv", CSV.encode("cp1252"), "text/csv"),
        file("mislabelled.csv", CSV.encode("utf-8-sig"), "text/csv; charset=windows-1252"),
    ]
    first, *_ = await send(service, "/help", attachments=saved)
    assert (await count(service, "attachments"), await count(service, "chat_files")) == (7, 1)
    encodings = [one.encoding for one in (await history(service, first.chat_id)).messages[0].attachments]
    assert encodings == ["utf-8", "utf-8", "utf-16", "utf-8", "windows-1252", "windows-1252", "utf-8"]
    assert [note.partition(". ")[0] for note in first.started.attachment_notes] == [
        "The attachment 'old.csv' was read as windows-1252",
        "The attachment 'unnamed.csv' was read as windows-1252",
    ]


@pytest.mark.parametrize(
    ("text", "encoding", "media_type"),
    [
        ("name;town;price\nZoë Müller;Tromsø;12,50 €\n", "cp1252", "text/csv"),
        ("Usuário;Contraseña\nJoão;§\n", "cp1252", ""),
        ("Benutzer\tPasswort\nann\t§\n", "utf-16", ""),
        ("Päivämäärä;Määrä\n1;2\n", "cp1252", "text/csv"),
        ("élève,été\nà,“x”\n", "cp1252", ""),
        ("│;id\n≥;1\n", "utf-8", ""),
        ('<meta charset="windows-1252">Zoë\n', "utf-8", ""),
        ("Имя;Пароль\nann;§\n", "cp1251", "text/csv; charset=windows-1251"),
        ("user;password\nann;§\n", "utf-16-le", "text/csv; charset=utf-16le"),
        ("user;password\nann;§\n", "utf-32-le", "text/csv; charset=utf-32le"),
    ],
)
async def test_the_model_gets_the_letters_of_a_table_and_not_its_passwords(service, model, text, encoding, media_type):
    model.play(DONE)
    await send(service, attachments=[file("a.csv", text.replace("§", "sommer").encode(encoding), media_type)])
    assert text.replace("§", PASTED) in told(model.requests[0])


async def test_a_name_that_is_taken_gets_a_number(service):
    one, other = file("image.png", noise()), file("image.png", noise(20, 20))
    chat_id = (await send(service, "/help", attachments=[one, other]))[0].chat_id
    await send(service, "/help", chat_id=chat_id, attachments=[other, file("At 9.41\u202fAM.gif", noise(kind="GIF"))])
    names = [[a.name for a in message.attachments] for message in (await history(service, chat_id)).messages[::2]]
    assert names == [["image.png", "image (2).png"], ["image (2).png", "At 9.41 AM.gif"]]


async def test_a_bad_file_is_refused_by_name_and_nothing_is_stored(start, model):
    service = await start(max_attachment_bytes=100_000, max_image_bytes=70_000, max_pdf_pages=2, max_attachments=2)
    invalid = {
        "claims to be image/png, but is image/jpeg": file("a.png", noise(kind="JPEG")),
        "claims to be text/plain, but is application/pdf": file("a", pdf("x"), "text/plain"),
        "is not a whole PNG": file("a.png", noise()[:-500], "image/png"),
        "is not a whole PNG, JPEG": file("a.webp", "words"),
        "is not a whole PDF": file("a.pdf", pdf("x")[:60]),
        "is not a whole PDF$": file("a", "words", "application/pdf"),
        "needs a password": file("a.pdf", (LOCKED / "password.pdf").read_bytes()),
        "is application/zip; send": file("a.zip", b"PK\3\4", "application/zip"),
        "is not text": file("a.xlsx", b"PK\3\4\0\xff"),
        "is not text in UTF-8, UTF-16 or Windows-1252": file("a.csv", noise()[100:]),
        "is not text in .* save it as UTF-8": file("a.csv", b"name,town\n" + bytes(20)),
        "is not text in .* Windows-1252, a PDF": file("a.csv", "Имя;Пароль\nann;x\n".encode("cp1251")),
        "is not text in UTF-8, UTF-16 or klingon": file("a.csv", CSV.encode("cp1252"), "text/csv; charset=klingon"),
        "is empty": file("a.txt", ""),
        "has no name": file("", CSV),
    }
    too_large = {
        "100,001 bytes": file("a.txt", "x" * 100_001),
        "the limit for an image is 70,000": file("a.png", noise(300, 300)),
        "8,001 by 1 pixels": file("a.png", noise(8001, 1)),
        "has 3 pages": file("a.pdf", pdf(*"abc")),
    }
    for reason, files in {"INVALID_FIELD": invalid, "LIMIT_EXCEEDED": too_large}.items():
        for problem, bad in files.items():
            with refused("INVALID_ARGUMENT", reason) as refusal:
                await send(service, attachments=[file("good.csv", CSV), bad])
            assert re.search(f"'{bad.name}' .*{problem}", refusal.message)
            assert (refusal.metadata["field"], refusal.metadata["name"]) == ("attachments[1]", bad.name)
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED"):
        await send(service, attachments=[file("good.csv", CSV)] * 3)
    assert not model.requests and [await count(service, table) for table in ("chats", "chat_files")] == [0, 0]


async def test_a_pdf_that_opens_with_no_password_goes_unencrypted(service, model):
    model.play(DONE)
    await send(service, attachments=[file("a.pdf", (LOCKED / "no_copying.pdf").read_bytes())])
    ((_, content),) = seen_files(model.requests[0])
    assert b"/Encrypt" not in content and pdfs.page_texts(content) == ["Hello"]


class Look(Tool):
    name = "look"
    width: int = 300
    height: int = 200

    def summary(self):
        return "Looking"

    async def run(self, turn):
        blocks = await evidence.screenshot(turn, noise(self.width, self.height))
        return ToolOutput("The page:", "Looked", ok=False, media=blocks)


@pytest.fixture
def _look(monkeypatch):
    """Give the model a tool that returns a screenshot."""
    tools.definitions(True)  # Cached before the tool is added.
    monkeypatch.setitem(tools.TOOLS, "look", Look)
    monkeypatch.setenv("WORKFLOW_COPILOT_SCREENSHOTS", "true")


@pytest.mark.usefixtures("_look")
async def test_an_image_is_stored_once_sent_as_the_same_bytes_and_erased_with_the_chat(either_service, model):
    async def stored_files():
        return len(await either_service.database.read(lambda tx: tx.all("SELECT id FROM chat_files")))

    model.play(call("look"), call("look"), HANG)
    started, *_ = await read_until(open_turn(either_service), "text_delta")
    _, second, third = model.requests
    assert seen_files(third) == [("image/png", noise())] * 2
    assert third["messages"][:3] == second["messages"]
    assert len(await either_service.database.read(turns.load_checkpoint, started.turn_id)) < len(noise()) // 10
    assert await stored_files() == 1
    await either_service.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=started.chat_id))
    assert await stored_files() == 0


@pytest.mark.usefixtures("_look")
async def test_a_long_screenshot_is_cut_to_fit(service, model):
    model.play(call("look", width=400, height=9000), DONE)
    await send(service)
    ((media_type, content),) = seen_files(model.requests[-1])
    assert (media_type, Image.open(io.BytesIO(content)).size) == ("image/jpeg", (400, 2000))


@pytest.mark.parametrize(("side", "compacts"), [(28, False), (1400, True)])
@pytest.mark.usefixtures("_look")
async def test_an_image_counts_towards_compaction(service, model, side, compacts):
    look = call("look", width=side, height=side).model_copy(update={"input_tokens": 158_000})
    model.play(look, Step(text="I looked."), DONE)
    assert ("compaction" in map(kind, await send(service))) == compacts
    assert ("[image/" in told(model.requests[1])) == compacts


@pytest.mark.usefixtures("_look")
async def test_no_request_holds_more_images_than_the_api_takes(service, model):
    model.play(Step(tools=call("look").tools * 20), call("look"), Step(text="I looked."), DONE)
    assert "compaction" in map(kind, await send(service))
    assert [len(seen_files(model.requests[number])) for number in (1, 3)] == [20, 0]
