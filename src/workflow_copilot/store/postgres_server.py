"""Connects to the PostgreSQL server, or the pooler, that a URL names."""

import socket
from typing import Any, Self

import asyncpg

from workflow_copilot.settings import SettingsError
from workflow_copilot.store.postgres_url import Target, UrlError, read_url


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
