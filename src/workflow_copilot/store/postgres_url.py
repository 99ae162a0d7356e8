"""Reads a PostgreSQL URL as libpq does. Each option is honoured, or refused by name.

Left to itself, asyncpg would send the options that it does not know to the server, and pass over some that it does.
No message here quotes a value, since a URL holds a password.
"""

import configparser
import os
import re
import socket
import ssl
from dataclasses import dataclass, field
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
_VARIABLES = {
    "PGCHANNELBINDING": "channel_binding",
    "PGCONNECT_TIMEOUT": "connect_timeout",
    "PGGSSENCMODE": "gssencmode",
    "PGREQUIREAUTH": "require_auth",
    "PGREQUIREPEER": "requirepeer",
    "PGREQUIRESSL": "requiressl",
    "PGSERVICE": "service",
    "PGSSLCERT": "sslcert",
    "PGSSLCERTMODE": "sslcertmode",
    "PGSSLCRL": "sslcrl",
    "PGSSLCRLDIR": "sslcrldir",
    "PGSSLKEY": "sslkey",
    "PGSSLMAXPROTOCOLVERSION": "ssl_max_protocol_version",
    "PGSSLMINPROTOCOLVERSION": "ssl_min_protocol_version",
    "PGSSLMODE": "sslmode",
    "PGSSLROOTCERT": "sslrootcert",
}
_OTHER_NAMES = {"database": "dbname", "schema": "search_path"}
_LABELS = {"fallback_application_name", "supa", "workaround"}  # They ask for nothing.
_TLS_FILES = ("sslrootcert", "sslcrl", "sslcert", "sslkey")
_TLS_VERSIONS = {"ssl_min_protocol_version": "minimum_version", "ssl_max_protocol_version": "maximum_version"}
_FOR_ASYNCPG = {
    *("host", "port", "user", "password", "passfile", "dbname", "target_session_attrs", "krbsrvname", "gsslib"),
    *("sslmode", "sslnegotiation", "sslpassword", *_TLS_FILES, *_TLS_VERSIONS),
}
_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_AS_MODE = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
# What asyncpg cannot do, and the values that do not ask for it.
_ONLY = {
    "channel_binding": ("disable", "prefer"),
    "client_encoding": ("utf8", "utf-8", "auto"),
    "gssencmode": ("disable", "prefer"),
    "hostaddr": (),
    "load_balance_hosts": ("disable",),
    "replication": ("0", "off", "false"),
    "requiressl": ("0",),
    "sslcertmode": ("allow",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
}
_TCP_OPTIONS = {
    "keepalives_idle": "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
    "tcp_user_timeout": "TCP_USER_TIMEOUT",
}


class UrlError(Exception):
    """The message goes after the setting's name."""


@dataclass(frozen=True)
class Target:
    dsn: str = field(repr=False)
    """With only the options that asyncpg honours."""
    tls: ssl.SSLContext | None
    """None leaves TLS to the `dsn`."""
    connect_seconds: int | None
    socket_options: list[tuple[int, int, int]]
    pooled: bool | None
    """Whether it is a pooler, if the URL says."""
    greeting: dict[str, str]
    """What goes into the first message of every connection, since a proxy may route by it."""
    settings: dict[str, str]
    """The server's own settings, such as search_path. It names any that it does not know."""


def read_url(url: str) -> Target:
    given = _options_in(url)
    from_variables = {option: value for name, option in _VARIABLES.items() if (value := os.environ.get(name))}
    options = from_variables | _service((from_variables | given).get("service")) | given
    for name in ("service", *_LABELS):
        options.pop(name, None)
    _refuse_the_impossible(options)
    tls = _settle_tls(options)
    for_asyncpg = {name: options.pop(name) for name in _FOR_ASYNCPG & options.keys()}
    connect_seconds = _number(options, "connect_timeout", CONNECT_SECONDS) or None
    socket_options = _socket_options(options)
    pooled = _choice(options, "pgbouncer", ("true", "false")) == "true" if "pgbouncer" in options else None
    greeting = {"application_name": "workflow-copilot"}
    greeting |= {name: options.pop(name) for name in ("application_name", "options") if name in options}
    for name in options:
        # A pooler can be told to ignore what it does not know, so these are not left for the server to refuse.
        if re.search(r"(?i)ssl|tls|gss|require|channel|cert", name):
            raise UrlError(f"has the option {name}, which cannot be honoured")
    dsn = f"postgresql://?{urlencode(for_asyncpg)}"
    return Target(dsn, tls, connect_seconds, socket_options, pooled, greeting, options)


def _options_in(url: str) -> dict[str, str]:
    """The parts before the query are options too, which the query overrides."""
    parts = _URL.fullmatch(url.strip())
    if not parts:
        raise UrlError("is not a valid PostgreSQL URL; in a password, write @ / ? # as %40 %2F %3F %23")
    options = {name: unquote(parts[name]) for name in ("user", "password", "dbname") if parts[name]}
    hosts = [re.findall(_HOST, host)[0] for host in parts["hosts"].split(",")]
    if any(host for host, _ in hosts):
        options["host"] = ",".join(unquote(host) for host, _ in hosts)
    if any(port for _, port in hosts):
        options["port"] = ",".join(port or "5432" for _, port in hosts)
    for name, value in parse_qsl(parts["query"] or "", keep_blank_values=True):
        if not re.fullmatch(r"[\w.;-]+", name) or (not value and name not in _FOR_ASYNCPG):
            raise UrlError("has an option that is not NAME=VALUE")
        if name != "password" and re.search(r"\?\w+=", value):
            raise UrlError(f"has a second ? after {name}; put & between options")
        options[_OTHER_NAMES.get(name, name)] = value
    if "ssl" in options:  # Other drivers' way to say it. Of the two, the stricter holds.
        options["ssl"] = _SSL_AS_MODE.get(options["ssl"], options["ssl"])
        modes = [_choice(options, name, _MODES) for name in ("ssl", "sslmode") if name in options]
        options["sslmode"] = max(modes, key=_MODES.index)
    return options


def _at_home(name: str) -> Path:
    return Path(os.path.expanduser(f"~/{name}"))  # noqa: PTH111 (Path's own raises for a user who has no home.)


def _service(name: str | None) -> dict[str, str]:
    if not name:
        return {}
    services = configparser.ConfigParser(interpolation=None)
    path = os.environ.get("PGSERVICEFILE") or _at_home(".pg_service.conf")
    try:
        services.read(path, encoding="utf-8")
        return dict(services[name])
    except (KeyError, configparser.Error):
        raise UrlError(f"names a service that cannot be read from {path}") from None


def _refuse_the_impossible(options: dict[str, str]) -> None:
    if options.get("channel_binding") == "require":
        raise UrlError(
            "has channel_binding=require, which the driver cannot honour. In its place write sslmode=verify-full, "
            "which also stops a server from posing as yours"
        )
    for name, harmless in _ONLY.items():
        if name in options and options.pop(name).lower() not in harmless:
            but = f" unless it is {' or '.join(harmless)}" if harmless else ""
            raise UrlError(f"has the option {name}, which cannot be honoured{but}")


def _settle_tls(options: dict[str, str]) -> ssl.SSLContext | None:
    """Makes `sslmode` explicit. Returns a context if the system's authorities are to be trusted."""
    root = options.get("sslrootcert")
    implied = "verify-full" if root == "system" else "verify-ca" if root else "prefer"
    options.setdefault("sslmode", implied)
    mode = options["sslmode"] = _choice(options, "sslmode", _MODES)

    has_root = bool(root) or _at_home(".postgresql/root.crt").exists()
    verifies = mode.startswith("verify") or (mode == "require" and has_root)
    unused = [] if verifies else ["sslrootcert", "sslcrl"]
    for name in _TLS_FILES if mode == "disable" else unused:
        if options.get(name):
            raise UrlError(f"has {name}, which sslmode={mode} would not use; write sslmode=verify-full")
    for name in _TLS_FILES:
        if (path := options.get(name)) and path != "system" and not Path(path).is_file():
            raise UrlError(f"has {name}, but there is no file {path}")
    if root != "system" and (has_root or not verifies):
        return None
    if mode != "verify-full":  # Anyone can get a certificate from a public authority, for a name of their own.
        raise UrlError(f"has sslmode={mode}, which needs a file as sslrootcert; or write sslmode=verify-full")
    return _system_context(options)


def _system_context(options: dict[str, str]) -> ssl.SSLContext:
    """Given a context, asyncpg reads none of the other TLS options."""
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
                raise UrlError(f"has the option {name}, which this system cannot honour")
            chosen.append((socket.IPPROTO_TCP, getattr(socket, constant), value))
            with socket.socket() as unconnected:
                try:
                    unconnected.setsockopt(*chosen[-1])
                except OSError:
                    raise UrlError(f"has a larger {name} than this system allows") from None
    return chosen


def _number(options: dict[str, str], name: str, default: int) -> int:
    value = options.pop(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise UrlError(f"has a {name} that is not a whole number")
    return int(value)


def _choice(options: dict[str, str], name: str, choices: tuple[str, ...]) -> str:
    if (value := options.pop(name)) not in choices:
        raise UrlError(f"has a {name} that is none of {', '.join(choices)}")
    return value


# Connects to the PostgreSQL server, or the pooler, that a URL names.


class Server:
    def __init__(self, target: Target, settings: dict[str, str], pooled: bool) -> None:
        self._target = target
        self._settings = settings
        self.pooled = pooled
        """Each transaction may get another session. So nothing is prepared, and settings last for one transaction."""
        local = ", ".join(f"set_config({_quoted(name)}, {_quoted(value)}, true)" for name, value in settings.items())
        self.after_begin = f"; SELECT {local}" if pooled else ""

    @classmethod
    async def reach(cls, flag: str, url: str, lease_seconds: float) -> Self:
        """Tries the URL. Raises SettingsError, which names `flag`."""
        try:
            target = read_url(url)
            # A replica that freezes or vanishes inside a transaction loses its row locks with its lease.
            lease = str(int(lease_seconds * 1000))
            settings = {"idle_in_transaction_session_timeout": lease, "tcp_user_timeout": lease} | target.settings
            pooled = await cls(target, {}, pooled=True)._is_pooler() if target.pooled is None else target.pooled
            server = cls(target, settings, pooled)
            await (await server.connect()).close(timeout=target.connect_seconds)
            return server
        except UrlError as error:
            raise SettingsError(f"{flag} {error}") from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            raise SettingsError(f"cannot connect to PostgreSQL at {flag}: {str(error) or 'timed out'}") from None
        except (ValueError, IndexError, OverflowError):  # Its message may quote the password.
            raise SettingsError(f"{flag} is not a valid PostgreSQL URL") from None

    async def _is_pooler(self) -> bool:
        """A pooler greets us with a process id that it made up."""
        connection, seconds = await self.connect(), self._target.connect_seconds
        try:
            process_id: int = await connection.fetchval("SELECT pg_backend_pid()", timeout=seconds)
            return process_id != int(connection.get_server_pid())
        finally:
            await connection.close(timeout=seconds)

    async def connect(self, *_: object, **from_pool: Any) -> Any:
        target = self._target
        connection: Any = await asyncpg.connect(
            target.dsn,
            ssl=target.tls,
            timeout=target.connect_seconds,  # type: ignore[arg-type]
            statement_cache_size=0 if self.pooled else 100,
            server_settings=target.greeting if self.pooled else target.greeting | self._settings,
            **from_pool,
        )
        stream = connection._transport.get_extra_info("socket")  # asyncpg has no public way to it.
        for option in target.socket_options if stream.family != socket.AF_UNIX else ():
            stream.setsockopt(*option)
        return connection


def _quoted(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
