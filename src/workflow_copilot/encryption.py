"""Encrypts the Skyvern API keys in the database, with encryption keys that are kept outside it.

The encryption keys are those of `--encryption-key`, and then those in a private file beside a SQLite database. That
file is made when there is something to encrypt and no key to do it with. The first key encrypts and each can decrypt,
so that keys can be rotated. A stored value without `PREFIX` was stored before there was a key, and is in the clear.
"""

import base64
import fcntl
import hashlib
import os
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import ENV_PREFIX, Settings, sqlite_path
from workflow_copilot.store import Database, Tx, organizations
from workflow_copilot.telemetry import log
from workflow_copilot.v1.errors_pb2 import ErrorReason

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

PREFIX = "fernet:"
VARIABLE = f"{ENV_PREFIX}ENCRYPTION_KEY"


def encrypt(settings: Settings, skyvern_key: str, stored: str | None = None) -> str:
    """Encrypt a Skyvern key for storage. Reuses `stored` if it already is that key, under the first encryption key."""
    keys = _keys(settings, create=True)
    if not keys:
        raise _error(
            f"No Skyvern key can be stored without a key to encrypt it with. Set {VARIABLE}, "
            "which `openssl rand -hex 32` can make, or name a file with skyvern_key_file"
        )
    if stored and _try_to_decrypt(keys[:1], stored) == skyvern_key:
        return stored
    return PREFIX + _cipher(keys).encrypt(skyvern_key.encode()).decode()


def decrypt(settings: Settings, stored: str) -> str:
    """Decrypt a stored Skyvern key. Raises ServiceError if none of the encryption keys fits."""
    if not stored.startswith(PREFIX):
        return stored
    if (skyvern_key := _try_to_decrypt(_keys(settings), stored)) is None:
        file = _key_file(settings)
        place = f"{VARIABLE} or the file {file.name} beside the database" if file else VARIABLE
        raise _error(
            "This organization's Skyvern key cannot be decrypted, since the key that encrypted it is missing or "
            f"wrong. The operator must put that key back in {place}, or set the Skyvern key again"
        )
    return skyvern_key


async def encrypt_stored_keys(database: Database, settings: Settings, *, is_service: bool) -> None:
    """Re-encrypt every stored Skyvern key with the first encryption key. A key that fails is logged and skipped.

    A command (`is_service` false) may have another encryption key than the service. So it encrypts only the keys that
    are in the clear, and on PostgreSQL none.
    """
    if database.shared and not is_service:
        return
    changes: dict[str, tuple[str, str]] = {}
    for name, stored in (await database.read(organizations.list_skyvern_keys)).items():
        if is_service or not stored.startswith(PREFIX):
            try:
                if (encrypted := encrypt(settings, decrypt(settings, stored), stored)) != stored:
                    changes[name] = stored, encrypted
            except ServiceError as error:
                log.warning("skyvern_key_not_encrypted", organization=name, problem=error.message)

    async def write(tx: Tx) -> None:
        for name, (old, new) in sorted(changes.items()):
            await organizations.replace_skyvern_key(tx, name, old, new)
        if not database.shared:
            await organizations.rewrite_table(tx)

    if not changes:
        return
    try:
        await database.write(write)
    except ServiceError as error:  # On a full disk the service must still start, so that something can be deleted.
        log.warning("skyvern_key_not_encrypted", problem=error.message)
    else:
        await database.purge_deleted()
        log.info("skyvern_keys_encrypted", count=len(changes))


def _try_to_decrypt(keys: list[str], stored: str) -> str | None:
    from cryptography.fernet import InvalidToken

    if not keys or not stored.startswith(PREFIX):
        return None
    try:
        return _cipher(keys).decrypt(stored.removeprefix(PREFIX).encode()).decode()
    except InvalidToken:
        return None


def _cipher(keys: list[str]) -> "MultiFernet":
    # Workers and most commands import this module but never encrypt, so the library is loaded only here.
    from cryptography.fernet import Fernet, MultiFernet

    # Each key is a long random text, so a plain hash is enough to bring it to the size that Fernet takes.
    return MultiFernet([Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest())) for key in keys])


def _keys(settings: Settings, create: bool = False) -> list[str]:
    """Return the encryption keys in order. The file is read each time, since another process may have just made it."""
    keys = settings.encryption_key.split(",") if settings.encryption_key else []
    if file := _key_file(settings):
        try:
            if create and not keys:
                _make_key_file(file)
            if file.exists():
                keys += file.read_text(encoding="utf-8", errors="replace").replace(",", " ").split()
        except OSError as error:
            raise _error(f"The file {file.name} beside the database cannot be used: {error.strerror}") from None
    return keys


def _key_file(settings: Settings) -> Path | None:
    database = sqlite_path(settings.database)
    return Path(f"{database.resolve()}-key") if database else None


def _make_key_file(file: Path) -> None:
    """Write a new key unless the file has one, and flush it to disk before anything is encrypted with it."""
    if file.exists() and file.stat().st_size:
        return
    with open(file, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)  # Of two processes that get here at once, the second finds a key.
        if not os.fstat(stream.fileno()).st_size:
            stream.write(secrets.token_hex(32) + "\n")
            stream.flush()
            os.fsync(stream.fileno())
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _error(message: str) -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_ENCRYPTION_NOT_CONFIGURED, message, setting=VARIABLE)
