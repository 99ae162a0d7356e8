"""Makes HTTP requests over connections that a replica's calls share, so that few of them need a handshake.

It uses aiohttp, which takes a fifth of the CPU for a request that httpx does. A sync makes several for each run.
Both are slow to import, so they are imported only by a process that makes a request.
"""

import base64
import contextlib
import functools
import ipaddress
import ssl
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientSession

IDLE_SECONDS = 1
"""How long an unused connection is kept. Servers keep theirs for longer, so a write never meets one as it closes."""
MAX_HEADER_BYTES = 64 << 10


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


class NoAnswer(Exception):
    """A request failed on its way. `was_sent` is False if it surely never left."""

    def __init__(self, cause: Exception | str, *, was_sent: bool) -> None:
        super().__init__(cause if isinstance(cause, str) else type(cause).__name__)  # Its text may hold a password.
        self.was_sent = was_sent


class HttpPool:
    """Connections to any number of servers. It keeps no cookie, follows no redirect and repeats no request."""

    def __init__(self) -> None:
        self._session: ClientSession | None = None
        self._route_to = functools.lru_cache(256)(_route_to)
        self._is_closed = False

    async def request(
        self, method: str, base_url: str, path: str, headers: Mapping[str, str], body: bytes | None, max_bytes: int
    ) -> Answer:
        """Make a request, with no deadline, and stop reading soon after `max_bytes`. Raises NoAnswer."""
        import aiohttp

        if self._is_closed:  # A publish outlives its caller, and so may outlive the service.
            raise NoAnswer("the connections are closed", was_sent=False)
        url, login, proxy = self._route_to(base_url)
        tls = _tls_context() if url.startswith("https:") else True
        self._session = self._session or _new_session()
        content = bytearray()
        try:
            async with self._session.request(
                method, url + path, headers={**login, **headers}, data=body, allow_redirects=False, proxy=proxy, ssl=tls
            ) as response:
                while len(content) <= max_bytes and (chunk := await response.content.readany()):
                    content += chunk
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise NoAnswer(error, was_sent=not isinstance(error, aiohttp.InvalidURL)) from None
        return Answer(response.status, response.headers, bytes(content))

    async def aclose(self) -> None:
        self._is_closed = True
        if self._session:
            await self._session.close()


def _new_session() -> "ClientSession":
    import aiohttp

    async def send_once(request: "ClientRequest", send: "ClientHandlerType") -> "ClientResponse":
        try:
            return await send(request)
        except aiohttp.ClientError as error:  # If aiohttp saw this, it would send a PUT again.
            raise NoAnswer(error, was_sent=not isinstance(error, aiohttp.ClientConnectorError)) from None

    return aiohttp.ClientSession(
        # With a limit on connections, one organization could wait behind another's.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS, use_dns_cache=False),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        skip_auto_headers=["content-type"],
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
        middlewares=[send_once],
    )


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Load the certificates that the model's client trusts too: the system's own, or those of SSL_CERT_FILE."""
    import httpx2

    return httpx2.create_ssl_context()


def _route_to(url: str) -> tuple[str, dict[str, str], str | None]:
    """Return a server's URL without its login, the header for that login, and the proxy to use. Raises NoAnswer."""
    try:
        parts = urlsplit(url)
        proxy = _proxy_for(parts)
    except ValueError:
        raise NoAnswer("the address is malformed", was_sent=False) from None
    if proxy and not proxy.lower().startswith(("http://", "https://")):  # aiohttp would speak HTTP to a SOCKS proxy.
        raise NoAnswer("the environment's proxy must be an http:// or https:// URL", was_sent=False)
    headers = {}
    if parts.username or parts.password:  # aiohttp would send the login in Latin-1, and gateways expect UTF-8.
        login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["authorization"] = f"Basic {base64.b64encode(login).decode()}"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), headers, proxy


def _proxy_for(parts: SplitResult) -> str | None:
    """Find the proxy that the environment names for a server. aiohttp would do that in a thread, for each request."""
    from urllib import request

    proxies = request.getproxies()
    proxy, host = proxies.get(parts.scheme) or proxies.get("all"), parts.hostname or ""
    if not proxy or any(_is_exempt(host, parts.port, entry) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt(host: str, port: int | None, entry: str) -> bool:
    """Tell whether an entry of NO_PROXY covers a server. Unlike urllib, this knows wildcards and networks."""
    entry = entry.strip().lower().rpartition("://")[2].removesuffix(f":{port}").strip("[]")
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    suffix = entry.removeprefix("*") if entry.startswith((".", "*.")) else f".{entry}"
    return bool(entry) and (entry in ("*", host) or host.endswith(suffix))
