import asyncio
import base64
import contextlib
import socket
import ssl

import pytest
import trustme

from workflow_copilot import http_pool
from workflow_copilot.http_pool import HttpPool, NoAnswer

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\nset-cookie: who=first\r\n\r\nok"


class Server:
    """Gives its answers in turn, and hangs up in place of an empty one."""

    def __init__(self, answers):
        self.answers, self.requests, self.connections = list(answers), [], 0

    async def serve(self, reader, writer):
        self.connections += 1
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
            while self.answers:
                self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode().lower())
                if not (answer := self.answers.pop(0)):
                    return
                writer.write(answer)


@contextlib.asynccontextmanager
async def serving(*answers, tls=None):
    server = Server(answers)
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=tls) as listener:
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield server


@pytest.fixture
async def ask():
    async with contextlib.aclosing(HttpPool()) as pool:
        yield lambda url, method="GET", **headers: pool.request(method, url, "/x", headers, None, 1000)


async def test_calls_share_a_connection_and_nothing_else(ask):
    async with serving(OK, OK) as server:
        assert (await ask(server.url, key="first")).content == (await ask(server.url)).content == b"ok"
    assert server.connections == 1
    assert "first" in server.requests[0] and "first" not in server.requests[1]


@pytest.mark.parametrize("method", ["GET", "PUT", "POST"])
async def test_a_request_that_got_no_answer_is_not_repeated(ask, method):
    async with serving(OK, b"", OK) as server:
        await ask(server.url)
        with pytest.raises(NoAnswer) as caught:
            await ask(server.url, method)
    assert caught.value.was_sent and len(server.requests) == 2


@pytest.mark.parametrize(
    "answer", [OK[:-1], b"SSH-2.0\r\n\r\n", b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n"]
)
async def test_a_broken_answer_is_none(ask, answer):
    async with serving(answer) as server:
        with pytest.raises(NoAnswer) as caught:
            await ask(server.url)
    assert caught.value.was_sent


async def test_a_request_that_found_no_connection_was_not_sent(ask):
    with socket.socket() as deaf, pytest.raises(NoAnswer) as caught:
        deaf.bind(("127.0.0.1", 0))
        await ask(f"http://127.0.0.1:{deaf.getsockname()[1]}", "POST")
    assert not caught.value.was_sent


async def test_only_a_trusted_certificate_gets_the_request(ask, tmp_path, monkeypatch):
    trusted, ours, other = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    trusted.issue_cert("127.0.0.1").configure_cert(ours)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(other)
    trusted.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setattr(http_pool, "_tls_context", http_pool._tls_context.__wrapped__)
    async with serving(OK, tls=ours) as server, serving(OK, tls=other) as stranger:
        assert (await ask(server.url)).status == 200
        with pytest.raises(NoAnswer) as caught:
            await ask(stranger.url)
    assert not caught.value.was_sent and not stranger.requests


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
@pytest.mark.parametrize(
    ("exempt", "is_direct"), [("other.test", False), ("127.0.0.1", True), ("a.test, 127.0.0.0/8", True), ("*", True)]
)
async def test_the_environments_proxy_is_used(ask, monkeypatch, variable, exempt, is_direct):
    async with serving(OK) as server, serving(OK) as proxy:
        monkeypatch.setenv(variable, proxy.url)
        monkeypatch.setenv("no_proxy", exempt)
        await ask(server.url)
    assert (len(server.requests), len(proxy.requests)) == (is_direct, not is_direct)


@pytest.mark.parametrize(
    ("entries", "is_exempt"),
    [
        (
            ["shop.test", ".shop.test", "*.shop.test", "API.shop.test", "api.shop.test:8000", "http://api.shop.test"],
            True,
        ),
        (["", "hop.test", ".api.shop.test", "api.shop.test:80", "10.0.0.0/8"], False),
    ],
)
def test_no_proxy_names_hosts_and_domains(entries, is_exempt):
    assert {http_pool._is_exempt("api.shop.test", 8000, entry) for entry in entries} == {is_exempt}


@pytest.mark.parametrize(("login", "sent"), [("u:p%40ss", "u:p@ss"), ("u:p%C3%A9€", "u:pé€"), ("u", "u:")])
async def test_a_login_in_the_address_is_sent_in_utf_8(ask, login, sent):
    async with serving(OK) as server:
        await ask(server.url.replace("//", f"//{login}@"))
    assert f"authorization: basic {base64.b64encode(sent.encode()).decode().lower()}\r\n" in server.requests[0]


async def test_a_socks_proxy_is_not_sent_the_request_as_http(ask, monkeypatch):
    async with serving(OK) as server, serving(OK) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("http", "socks5"))
        monkeypatch.setenv("no_proxy", "other.test")
        with pytest.raises(NoAnswer, match="proxy must be") as caught:
            await ask(server.url)
    assert not (caught.value.was_sent or server.requests or proxy.requests)


@pytest.mark.parametrize("url", ["http://127.0.0.1:port", "http://[::1"])
async def test_a_malformed_address_gets_no_answer(ask, url):
    with pytest.raises(NoAnswer) as caught:
        await ask(url)
    assert not caught.value.was_sent


async def test_a_closed_pool_opens_no_connection_that_nobody_would_close():
    pool = HttpPool()
    await pool.aclose()
    async with serving(OK) as server, contextlib.aclosing(pool):
        with pytest.raises(NoAnswer) as caught:
            await pool.request("GET", server.url, "/x", {}, None, 1000)
    assert not (caught.value.was_sent or server.connections)
