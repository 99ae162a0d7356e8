"""The loopback stand-ins that all runs of one Skyvern server share: a model, a mail server, and AWS.

Skyvern learns their addresses as it starts. So those are kept in a folder, and a later process can play the stand-ins
for a server that is still running. Each prompt and email goes to the `Api` of the run whose mark it bears.
"""

import contextlib
import email.policy
import io
import json
import logging
import ssl
from collections.abc import Iterator
from email.message import EmailMessage
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from conformance import browser_model, skyvern_server
from conformance.simulation.engine import Api
from conformance.simulation.scene import take
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Handler, Json, serving
from tests.support.ports import free_port

REFUSED_DOMAIN = "refused.example.com"
"""The mail server refuses a message that has a recipient here."""


@contextlib.contextmanager
def skyvern(folder: Path) -> Iterator[None]:
    """Run a Skyvern server that uses the stand-ins, and write what `playing` needs into a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "mail.pem")
    ports = {name: free_port() for name in ("model", "mail", "aws")}
    settings = browser_model.environment(f"http://127.0.0.1:{ports['model']}") | {
        "SSL_CERT_FILE": str(folder.resolve() / "authority.pem"),
        "ALLOW_SMTP_INTERNAL_HOSTS": "true",
        "SMTP_HOST": "127.0.0.1",
        "SMTP_PORT": str(ports["mail"]),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['aws']}",
    }
    with skyvern_server.running(settings) as server:
        found = vars(server) | {"database": str(server.database), "ports": ports}
        (folder / "server.json").write_text(json.dumps(found))
        yield


@contextlib.contextmanager
def playing(folder: Path) -> Iterator[tuple[SkyvernServer, dict[str, int]]]:
    """Play the stand-ins for the server that `skyvern` runs. Yields the server, and the stand-ins' ports by name."""
    found = json.loads((folder / "server.json").read_text())
    ports = found.pop("ports")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "mail.pem")
    logging.getLogger("mail.log").setLevel(logging.ERROR)  # It warns of its own deprecations at each login.
    mail = Controller(
        _Mailbox(),
        "127.0.0.1",
        ports["mail"],
        server_hostname="mail",
        tls_context=tls,
        authenticator=lambda *_: AuthResult(success=True),
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(serving(ThreadingHTTPServer(("127.0.0.1", ports["model"]), _Model)))
        stack.enter_context(serving(ThreadingHTTPServer(("127.0.0.1", ports["aws"]), _Aws)))
        mail.start()
        stack.callback(mail.stop)
        yield SkyvernServer(**found | {"database": Path(found["database"])}), ports


class _Model(browser_model.BrowserModel):
    """Gives a scene's reply to a prompt that has its mark, and leaves every other prompt to the browser's model."""

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers["content-length"]))
        content = json.loads(sent)["messages"][-1]["content"]
        prompt = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        marked = [(api, mark) for api in list(Api.in_use) for mark in api.replies if mark in prompt]
        if marked and not browser_model.asks_for_a_description(prompt):
            api, mark = marked[0]
            # Skyvern asks again, and says why, after a reply that does not fit its schema.
            if "previous response failed" not in prompt:
                api.prompts.append({"mark": mark, "prompt": prompt, "reply": take(api.replies[mark])})
            reply = next(one["reply"] for one in reversed(api.prompts) if one["mark"] == mark)
            request = {"model": "scripted", "messages": [{"content": browser_model.answer_with(reply)}]}
            sent = json.dumps(request).encode()
        self.headers.replace_header("content-length", str(len(sent)))
        self.rfile = io.BytesIO(sent)
        super().do_POST()


class _Mailbox:
    async def handle_DATA(self, _server: Any, _session: Any, envelope: Any) -> str:
        if any(address.endswith(f"@{REFUSED_DOMAIN}") for address in envelope.rcpt_tos):
            return "550 No such mailbox"
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        for api in list(Api.in_use):
            if envelope.mail_from == api.sender:
                api.emails.append(_as_json(message, [to for to in envelope.rcpt_tos if to != api.sender]))
        return "250 OK"


def _as_json(message: EmailMessage, recipients: list[str]) -> Json:
    return {
        "recipients": recipients,
        "subject": str(message["subject"] or ""),
        "body": message.get_body(("plain",)).get_content().replace("\r\n", "\n"),
        "attachments": [part.get_filename() for part in message.iter_attachments()],
    }


class _Aws(Handler):
    """Takes any upload, and has nothing to give."""

    protocol_version = "HTTP/1.1"

    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200 if self.command == "PUT" else 404)
        self.send_header("content-length", "0")
        self.send_header("connection", "close")
        self.end_headers()

    do_GET = do_HEAD = do_POST = do_PUT = answer
