"""`chat` in a pseudo-terminal, judged by what is on the screen."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.calls import collect, eventually
from tests.support.files import noise
from tests.support.relay import Relay
from tests.support.runs import answers_held
from tests.support.terminal import ROWS, Terminal
from tests.support.turns import DONE, HANG, WORKFLOW, call, history, seen_files, set_field, set_wait, told, waiting
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import TURN_STATE_CANCELLED

pytestmark = pytest.mark.slow

MESSAGE, DECISION, RETRY, PAUSE, INTERVENTION = ">", "[a] Accept", "[t] Try again", "[s] Stop", "[g] Give guidance"
CTRL_C, CTRL_D = "\x03", "\x04"
STUCK = [set_wait(0), set_wait(-1), set_wait(-2)]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    Path("report.yaml").write_text(WORKFLOW)
    return Path("report.yaml")


@pytest.fixture
def chat(service, file):
    return lambda *arguments, **env: Terminal("chat", file, *arguments, "--server", service.address, **env)


async def latest(service):
    (chat,) = (await service.copilot.ListChats(pb.ListChatsRequest())).chats
    return await history(service, chat.chat_id)


async def is_stored(service, text):
    return any(message.content == text for message in (await latest(service)).messages)


async def test_reject_accept_undo_and_always_accept(chat, service, model, file):
    async with chat() as terminal:
        model.play(set_wait(10), DONE, set_wait(20), DONE, set_wait(30), DONE, set_wait(40), DONE)
        await terminal.answer(MESSAGE, "Ten")
        await terminal.answer(DECISION, "reject")
        await terminal.answer(MESSAGE, "Twenty")
        assert file.read_text() == WORKFLOW
        await terminal.answer(DECISION, "no such choice\r\x15a")  # Ctrl-U clears the line.
        await terminal.answer(MESSAGE, "/undo")
        assert file.read_text() == waiting(20)
        await terminal.answer(DECISION, "a")
        await eventually(lambda: file.read_text() == WORKFLOW)

        file.write_text(edited := WORKFLOW + "# Added in an editor.\n")
        await terminal.answer(MESSAGE, "Thirty")
        await terminal.answer(DECISION, "w")
        await terminal.answer(MESSAGE, "Forty")
        await terminal.answer(MESSAGE, CTRL_D, enter=False)
        assert (await terminal.exit_code(), file.read_text()) == (0, waiting(40, edited))
        assert (
            terminal.colour_of("+      wait_sec: 10") == "green" and terminal.colour_of("-      wait_sec: 5") == "red"
        )
        assert terminal.echoes and not terminal.screen.cursor.hidden and "is saved in" not in terminal.text
    ids = [message.proposal_id for message in (await latest(service)).messages if message.proposal_id]
    proposals = [(await service.copilot.GetProposal(pb.GetProposalRequest(proposal_id=id))).proposal for id in ids]
    assert [proposal.accepted_version for proposal in proposals] == [0, 2, 3, 5, 6]


async def test_an_open_proposal_is_built_on_and_never_lost_or_written_over_newer_work(chat, model, file):
    model.play(set_wait(10), DONE, set_field("open", "url", "https://b.example/"), DONE, Step(text="It waits."))
    async with chat("Ten") as terminal:
        await terminal.answer(DECISION, "k")
        await terminal.answer(MESSAGE, "And go elsewhere")
        await terminal.answer(DECISION, "k")
        await terminal.answer(MESSAGE, "What does it do?")
        await terminal.shows("The last proposal is still open.")
        file.write_text(waiting(6))
        await terminal.answer(DECISION, "a")
        assert (await terminal.exit_code(), file.read_text()) == (1, waiting(6))
    (copy,) = Path().glob("report.proposal-*.yaml")
    assert copy.read_text() == waiting(10).replace("reports.example", "b.example")
    assert copy.name in terminal.text.replace("\n", "")


async def test_continue_offers_the_open_proposal_again_and_then_chats_on(chat, model, file):
    model.play(set_wait(10), DONE)
    async with chat() as terminal:
        await terminal.answer(MESSAGE, "Ten")
        await terminal.answer(DECISION, "k")
        await terminal.answer(MESSAGE, CTRL_D, enter=False)
        assert await terminal.exit_code() == 0
    async with chat("--continue") as terminal:
        await terminal.answer(DECISION, "a")
        await terminal.answer(MESSAGE, "/exit")
        assert (await terminal.exit_code(), file.read_text()) == (0, waiting(10))


async def test_a_new_file_is_written_after_a_question(chat, model, file):
    file.unlink()
    model.play(
        call("ask_user", question="Which site?", options=["Shop", "Reports"]),
        call("replace_workflow", yaml=WORKFLOW),
        DONE,
    )
    async with chat("Write a workflow") as terminal:
        await terminal.answer(MESSAGE, "2")
        assert "  2. Reports" in terminal.text and not file.exists()
        await terminal.answer(DECISION, "a")
        assert (await terminal.exit_code(), file.read_text()) == (0, WORKFLOW)
    assert re.search(r"<request[^>]*>\s*Reports\s*</request", told(model.requests[1]))


async def test_text_that_is_taken_back_leaves_the_screen_however_long_and_text_stays_text(
    start, model, file, monkeypatch
):
    hostile = "[blink]Error:[/blink] \x1b]0;title\x07\x1b[2J\rAccepted."
    false_start = "".join(f"Wrong line {n}\n" for n in range(2 * ROWS))
    model.play(
        Step(text=false_start, fault="stall"), set_field("open", "url", f"https://a.example/{hostile}", hostile), DONE
    )
    async with Relay(model.url.removeprefix("http://")) as to_model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://{to_model.address}")
        service = await start()
        async with Terminal("chat", file, "Hello", "--server", service.address) as terminal:
            await terminal.shows(f"Wrong line {2 * ROWS - 1}")
            terminal.press("a\r")  # Typed before the question, so not its answer.
            await eventually(lambda: is_stored(service, "a"))
            to_model.cut()
            await terminal.answer(DECISION, CTRL_C, enter=False)
            await terminal.answer(MESSAGE, CTRL_D, enter=False)
            assert (await terminal.exit_code(), file.read_text()) == (3, WORKFLOW)
    assert "Wrong line" not in terminal.text and "The proposal is saved in" in terminal.text
    assert terminal.text.startswith("│ [blink]Error:[/blink] \\x1b]0;title\\x07\\x1b[2J\\rAccepted.\n")
    assert b"\x1b]" not in terminal.raw and b"\x1b[2J" not in terminal.raw


async def test_try_again_is_offered_for_a_retryable_error_and_only_then(chat, service, model):
    model.play(*[Step(status=529)] * 4, DONE, Step(status=401))
    async with chat() as terminal:
        await terminal.answer(MESSAGE, "One")
        await terminal.answer(RETRY, "t")
        await terminal.answer(MESSAGE, "Two")
        await terminal.answer(MESSAGE, "x" * 10 + CTRL_C, enter=False)
        await terminal.answer(MESSAGE, "/exit")
        assert await terminal.exit_code() == 0
    assert (terminal.text.count("Error: "), terminal.text.count(RETRY)) == (2, 1)
    assert [message.content for message in (await latest(service)).messages][:3] == ["One", "Done.", "Two"]


async def test_continue_intervene_and_stop(chat, model, file):
    # Fails when it is first opened, and from then on sets the wait to 42, 43...
    Path("editor.py").write_text(
        "import pathlib, re, sys\n"
        "draft, mark = pathlib.Path(sys.argv[1]), pathlib.Path('opened')\n"
        "mark.exists() or sys.exit(mark.touch() or 4)\n"
        "mark.write_text(mark.read_text() + 'x')\n"
        "draft.write_text(re.sub(r'wait_sec: \\S+', f'wait_sec: {41 + mark.stat().st_size}', draft.read_text()))\n"
    )
    model.play(*STUCK * 4)
    async with chat(EDITOR=shlex.join([sys.executable, "editor.py"])) as terminal:
        await terminal.answer(MESSAGE, "Wait less")
        await terminal.answer(PAUSE, "c")
        await terminal.answer(PAUSE, "i")
        await terminal.answer(INTERVENTION, "g")
        await terminal.answer("Guidance", "It must be positive")
        for _ in range(2):
            await terminal.answer(PAUSE, "i")
            await terminal.answer(INTERVENTION, "e")
        await terminal.answer("Guidance", "")
        await terminal.answer(DECISION, "a")
        await terminal.answer(MESSAGE, "Again")
        await terminal.answer(PAUSE, "i")
        await terminal.answer(INTERVENTION, "e")
        await terminal.answer("Guidance", CTRL_C, enter=False)
        await terminal.answer(PAUSE, "s")
        await terminal.answer(MESSAGE, CTRL_D, enter=False)
        assert (await terminal.exit_code(), file.read_text()) == (0, waiting(42))
    assert "It must be positive" in told(model.requests[6]) and len(model.requests) == 12
    assert "exited with 4" in " ".join(terminal.text.split()) and "Stopped." in terminal.text
    # One that was edited but not sent, and that of the stopped turn.
    assert {copy.read_text() for copy in Path().glob("report.draft-*")} == {waiting(43), waiting(-2)}


async def test_it_says_when_a_pause_was_answered_elsewhere_and_shows_what_followed(chat, service, model, file):
    model.play(*STUCK, set_wait(8), DONE)
    async with chat() as terminal:
        await terminal.answer(MESSAGE, "Wait less")
        await terminal.answer(PAUSE, "i")
        turn_id = (await latest(service)).latest_turn.turn_id
        await collect(service.copilot.ResumeTurn(pb.ResumeTurnRequest(turn_id=turn_id, action="USER_ACTION_CONTINUE")))
        await terminal.answer(INTERVENTION, "g")
        await terminal.answer("Guidance", "It must be 7")
        await terminal.answer(DECISION, "a")
        await terminal.answer(MESSAGE, CTRL_D, enter=False)
        assert (await terminal.exit_code(), file.read_text()) == (0, waiting(8))
    assert "your answer was not used" in " ".join(terminal.text.split())


async def test_it_reconnects_and_ctrl_c_cancels_the_turn(service, model, file):
    model.play(HANG, HANG)
    async with Relay(service.address) as relay, Terminal("chat", file, "--server", relay.address) as terminal:
        await terminal.answer(MESSAGE, "Think")
        await terminal.shows("Working on it")
        relay.down = True
        relay.cut()
        await terminal.shows("The connection was lost; reconnecting")
        terminal.press(CTRL_C)
        await terminal.shows("Cancelling")
        relay.down = False
        await terminal.shows("Stopped.")
        assert (await latest(service)).latest_turn.state == TURN_STATE_CANCELLED
        assert terminal.text.count("Working on it") == 1

        await terminal.answer(MESSAGE, "Think again")
        await eventually(lambda: terminal.text.count("Working on it") == 2)
        relay.down = True
        relay.cut()
        terminal.press(CTRL_C)
        await terminal.shows("Cancelling")
        terminal.press(CTRL_C)
        assert await terminal.exit_code() == 130
        assert terminal.echoes and not terminal.screen.cursor.hidden and "Traceback" not in terminal.text


async def test_files_a_selection_steering_and_past_steps(chat, service, model, file):
    Path("my form.png").write_bytes(noise())
    Path("fake.png").write_text("words")
    Path("rows.csv").write_text("id\n17\n")
    model.play(set_wait(10), set_wait(20), HANG, DONE)
    async with chat("--attach", "fake.png") as terminal:
        await terminal.answer(MESSAGE, "Look")
        await terminal.shows("The attachment 'fake.png' is not a whole PNG")
        for line in ("/attach my form.png", "/attach 'rows.csv'", "/attach gone.txt", "/select pause"):
            await terminal.answer(MESSAGE, line)
        with answers_held():
            await terminal.answer(MESSAGE, "Double this")
            await eventually(lambda: model.requests)
            terminal.press("Make it 21\x7f0\r")
            await eventually(lambda: is_stored(service, "Make it 20"))
        await terminal.shows("You added: Make it 20")
        await terminal.shows("Working on it")
        terminal.press("Half a thou")
        await terminal.shows("Add: Half a thou")
        terminal.press(CTRL_C)
        await terminal.answer("> Half a thou", "\x15/steps")
        await terminal.answer(MESSAGE, "Thanks")
        await terminal.answer(MESSAGE, CTRL_D, enter=False)
        assert await terminal.exit_code() == 0
    first, second, _, last = model.requests
    assert seen_files(first) == [("image/png", noise())] and "id\n17" in told(first) and "<selection" in told(first)
    assert (
        "Make it 20" in told(second)
        and not seen_files(last)
        and "gone.txt: No such file" in terminal.text.replace("\n", " ")
    )
    assert terminal.text.count("Draft: pause changed (+1 -1 lines so far)") == 4
    assert [copy.read_text() for copy in Path().glob("report.draft-*")] == [waiting(20)]
