"""Connects to the PostgreSQL server, or the pooler, that a URL names. Each option is honoured, or refused by name.

asyncpg gets every option that it reads as libpq does. This module handles the others:

- asyncpg lacks `connect_timeout`, TCP keepalives, `ssl=true` and the system's certificate authorities.
- It sends an unknown option to the server, and ignores one in a variable or a service file. A demand for more
  security, such as `channel_binding=require`, could so be dropped in silence.
- It ignores a TLS file that the `sslmode` does not use, and a `host` or `port` option in a URL that also has a host.

No error message quotes a value, since a URL holds a password.
"""

import configparser
import functools
import os
import re
import socket
import ssl
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlencode

import asyncpg

from workflow_copilot.settings import SettingsError

CONNECT_SECONDS = 5

_HOST = r"(\[[^\]]+\]|[^\[\]:,/?@#]*)(?::(\d*))?"
_URL = re.compile(
    r"[\w+]+://(?:(?P<user>[^:/?@#]*)(?::(?P<password>[^/?@#]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<dbname>[^?@#]*))?(?:\?(?P<query>[^#]*))?"
)
_ALIASES = {"database": "dbname", "schema": "search_path"}
_PROVIDER_LABELS = {"fallback_application_name", "supa", "workaround"}  # These change nothing.
_TLS_FILES = ("sslrootcert", "sslcrl", "sslcert", "sslkey")
_TLS_VERSIONS = {"ssl_min_protocol_version": "minimum_version", "ssl_max_protocol_version": "maximum_version"}
_FOR_ASYNCPG = {
    "host",
    "port",
    "user",
    "password",
    "passfile",
    "dbname",
    "target_session_attrs",
    "krbsrvname",
    "gsslib",
}
_FOR_ASYNCPG |= {"sslmode", "sslnegotiation", "sslpassword", *_TLS_FILES, *_TLS_VERSIONS}
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_AS_MODE = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# The options that asyncpg lacks, each with the values that ask for nothing and so are allowed.
_UNSUPPORTED = {
    "channel_binding": ("disable", "prefer"),
    "client_encoding": ("utf8", "utf-8", "auto"),
    "gssencmode": ("disable", "prefer"),
    "hostaddr": (),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
    "load_balance_hosts": ("disable",),
    "replication": ("0", "off", "false"),
    "requiressl": ("0",),
    "sslcertmode": ("allow",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
}
# The options that are checked here even if they come from a variable, such as PGSSLMODE for sslmode.
_IN_VARIABLES = {"service", "sslmode", *_TLS_FILES, *_TLS_VERSIONS, *_UNSUPPORTED}
_IN_VARIABLES -= {"client_encoding", "hostaddr", "load_balance_hosts", "replication", "sslcompression", "sslsni"}
_VARIABLES = {f"PG{name.replace('_', '').upper()}": name for name in _IN_VARIABLES}
_VARIABLES["PGCONNECT_TIMEOUT"] = "connect_timeout"
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


class _UrlError(Exception):
    """A mistake in a database URL. The message continues a sentence that starts with the flag, such as `--database`."""


class Server:
    """A PostgreSQL server or a pooler, and how to connect to it."""

    def __init__(self, url: str, lease_seconds: float) -> None:
        given = _options_in(url)
        from_variables = {option: value for name, option in _VARIABLES.items() if (value := os.environ.get(name))}
        options = from_variables | _read_service((from_variables | given).get("service")) | given
        for name in ("service", *_PROVIDER_LABELS):
            options.pop(name, None)
        # Each step takes its own options out, and those that are left are the server's settings.
        _refuse_unsupported(options)
        self._tls = _check_tls(options)
        self._dsn = "postgresql://?" + urlencode({name: options.pop(name) for name in _FOR_ASYNCPG & options.keys()})
        self._connect_seconds = _number(options, "connect_timeout", CONNECT_SECONDS) or None
        self._socket_options = _socket_options(options)
        self._must_detect_pooler = "pgbouncer" not in options
        self.pooled = self._must_detect_pooler or _choice(options, "pgbouncer", ("true", "false")) == "true"
        """Whether each transaction may get another session. Then nothing is prepared, and no setting lasts."""
        # A proxy may route by these two, so they always go into a connection's first message.
        self._startup = {"application_name": "workflow-copilot"}
        self._startup |= {name: options.pop(name) for name in ("application_name", "options") if name in options}
        for name in options:
            # A pooler can be told to ignore what it does not know, so these are not left for the server to refuse.
            if re.search(r"(?i)ssl|tls|gss|require|channel|cert", name):
                raise _UrlError(f"has the option {name}, which cannot be honoured")
        # A replica that freezes or vanishes inside a transaction loses its row locks with its lease.
        lease = str(int(lease_seconds * 1000))
        self._settings = {"idle_in_transaction_session_timeout": lease, "tcp_user_timeout": lease} | options

    @classmethod
    async def reach(cls, flag: str, url: str, lease_seconds: float) -> Self:
        """Read the URL, and check that it connects. Raises a SettingsError that names `flag`."""
        try:
            server = cls(url, lease_seconds)
            if server._must_detect_pooler:
                server.pooled = await server._is_pooler()
            await (await server.connect()).close(timeout=server._connect_seconds)
            return server
        except _UrlError as error:
            raise SettingsError(f"{flag} {error}") from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            raise SettingsError(f"cannot connect to PostgreSQL at {flag}: {str(error) or 'timed out'}") from None
        except (ValueError, IndexError, OverflowError):  # Its message may quote the password.
            raise SettingsError(f"{flag} is not a valid PostgreSQL URL") from None

    async def _is_pooler(self) -> bool:
        """Tell whether this is a pooler such as PgBouncer, whose handshake reports a made-up backend process id."""
        connection = await self.connect()
        try:
            process_id: int = await connection.fetchval("SELECT pg_backend_pid()", timeout=self._connect_seconds)
            return process_id != int(connection.get_server_pid())
        finally:
            await connection.close(timeout=self._connect_seconds)

    async def connect(self, *_: object, **from_pool: Any) -> Any:
        connection: Any = await asyncpg.connect(
            self._dsn,
            ssl=self._tls,
            timeout=self._connect_seconds,  # type: ignore[arg-type]
            statement_cache_size=0 if self.pooled else 100,
            server_settings=self._startup if self.pooled else self._startup | self._settings,
            **from_pool,
        )
        stream = connection._transport.get_extra_info("socket")  # asyncpg has no public way to it.
        for option in self._socket_options if stream.family != socket.AF_UNIX else ():
            stream.setsockopt(*option)
        return connection

    @functools.cached_property
    def after_begin(self) -> str:
        """The SQL to append to BEGIN. Behind a pooler it applies our session settings, which last one transaction."""
        calls = (f"set_config({_quoted(name)}, {_quoted(value)}, true)" for name, value in self._settings.items())
        return f"; SELECT {', '.join(calls)}" if self.pooled else ""


def _quoted(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _options_in(url: str) -> dict[str, str]:
    """Return all of a URL's parts as options. An option in its query overrides a part before the query."""
    parts = _URL.fullmatch(url.strip())
    if not parts:
        raise _UrlError("is not a valid PostgreSQL URL; in a password, write @ / ? # as %40 %2F %3F %23")
    options = {name: unquote(parts[name]) for name in ("user", "password", "dbname") if parts[name]}
    hosts = [re.findall(_HOST, host)[0] for host in parts["hosts"].split(",")]
    if any(host for host, _ in hosts):
        options["host"] = ",".join(unquote(host) for host, _ in hosts)
    if any(port for _, port in hosts):
        options["port"] = ",".join(port or "5432" for _, port in hosts)
    for name, value in parse_qsl(parts["query"] or "", keep_blank_values=True):
        if not re.fullmatch(r"[\w.;-]+", name) or (not value and name not in _FOR_ASYNCPG):
            raise _UrlError("has an option that is not NAME=VALUE")
        if name != "password" and re.search(r"\?\w+=", value):
            raise _UrlError(f"has a second ? after {name}; put & between options")
        options[_ALIASES.get(name, name)] = value
    if "ssl" in options:  # Other drivers' name for sslmode. If both are given, the stricter holds.
        options["ssl"] = _SSL_AS_MODE.get(options["ssl"], options["ssl"])
        modes = [_choice(options, name, _MODES) for name in ("ssl", "sslmode") if name in options]
        options["sslmode"] = max(modes, key=_MODES.index)
    return options


def _in_home_folder(name: str) -> Path:
    return Path(os.path.expanduser(f"~/{name}"))  # noqa: PTH111 (Path's own raises for a user who has no home.)


def _read_service(name: str | None) -> dict[str, str]:
    """Return the options of the named service in the user's service file."""
    if not name:
        return {}
    services = configparser.ConfigParser(interpolation=None)
    path = os.environ.get("PGSERVICEFILE") or _in_home_folder(".pg_service.conf")
    try:
        services.read(path, encoding="utf-8")
        return dict(services[name])
    except (KeyError, configparser.Error):
        raise _UrlError(f"names a service that cannot be read from {path}") from None


def _refuse_unsupported(options: dict[str, str]) -> None:
    if options.get("channel_binding") == "require":
        raise _UrlError(
            "has channel_binding=require, which the driver cannot honour. In its place write sslmode=verify-full, "
            "which also stops a server from posing as yours"
        )
    for name, harmless in _UNSUPPORTED.items():
        if name in options and options.pop(name).lower() not in harmless:
            but = f" unless it is {' or '.join(harmless)}" if harmless else ""
            raise _UrlError(f"has the option {name}, which cannot be honoured{but}")


def _check_tls(options: dict[str, str]) -> ssl.SSLContext | None:
    """Check the TLS options, and set `sslmode`.

    Returns an SSLContext if the system's certificate authorities are to be trusted, or None to leave TLS to asyncpg.
    """
    root = options.get("sslrootcert")
    implied = "verify-full" if root == "system" else "verify-ca" if root else "prefer"
    options.setdefault("sslmode", implied)
    mode = options["sslmode"] = _choice(options, "sslmode", _MODES)

    has_root = bool(root) or _in_home_folder(".postgresql/root.crt").exists()
    verifies = mode.startswith("verify") or (mode == "require" and has_root)
    unused = [] if verifies else ["sslrootcert", "sslcrl"]
    for name in _TLS_FILES if mode == "disable" else unused:
        if options.get(name):
            raise _UrlError(f"has {name}, which sslmode={mode} would not use; write sslmode=verify-full")
    for name in _TLS_FILES:
        if (path := options.get(name)) and path != "system" and not Path(path).is_file():
            raise _UrlError(f"has {name}, but there is no file {path}")
    if root != "system" and (has_root or not verifies):
        return None
    if mode != "verify-full":  # Anyone can get a public authority to sign a name of their own.
        raise _UrlError(f"has sslmode={mode}, which needs a file as sslrootcert; or write sslmode=verify-full")
    return _system_context(options)


def _system_context(options: dict[str, str]) -> ssl.SSLContext:
    """Make an SSLContext that trusts the system's certificate authorities.

    It applies the other TLS options too, since asyncpg ignores them when it is given a context.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    context.set_alpn_protocols(["postgresql"])
    if revoked := options.get("sslcrl"):
        context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    if certificate := options.get("sslcert"):
        context.load_cert_chain(certificate, options.get("sslkey"), options.get("sslpassword", ""))
    for name, attribute in _TLS_VERSIONS.items():
        if name in options:
            version = _choice(options, name, ("TLSv1.2", "TLSv1.3"))
            setattr(context, attribute, ssl.TLSVersion[version.replace(".", "_")])
    return context


def _socket_options(options: dict[str, str]) -> list[tuple[int, int, int]]:
    chosen: list[tuple[int, int, int]] = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, _number(options, "keepalives", 1))]
    for name, constant in _TCP_OPTIONS.items():
        if value := _number(options, name, 0):  # Zero is the system's default.
            if not hasattr(socket, constant):
                raise _UrlError(f"has the option {name}, which this system cannot honour")
            chosen.append((socket.IPPROTO_TCP, getattr(socket, constant), value))
            with socket.socket() as unconnected:
                try:
                    unconnected.setsockopt(*chosen[-1])
                except OSError:
                    raise _UrlError(f"has a larger {name} than this system allows") from None
    return chosen


def _number(options: dict[str, str], name: str, default: int) -> int:
    value = options.pop(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise _UrlError(f"has a {name} that is not a whole number")
    return int(value)


def _choice(options: dict[str, str], name: str, choices: tuple[str, ...]) -> str:
    if (value := options.pop(name)) not in choices:
        raise _UrlError(f"has a {name} that is none of {', '.join(choices)}")
    return value
