"""URLs as providers print them, against a real PostgreSQL that takes TLS and passwords."""

import asyncio
import socket
from urllib.parse import quote

import pytest
import trustme

from tests.support.postgres import Postgres, opened
from workflow_copilot.settings import SettingsError
from workflow_copilot.store import open_database

PASSWORD = "hunter2 @/?#%+:é"
OWNER = f"owner:{quote(PASSWORD, safe='')}"
ACCESS = """
hostssl all owner 127.0.0.1/32 scram-sha-256
hostssl all machine 127.0.0.1/32 cert
host all copilot 127.0.0.1/32 trust
"""


@pytest.fixture(scope="module")
def secure(postgres):  # That fixture skips where none is installed.
    """Its certificate is for 127.0.0.1, and not for localhost."""
    authority = trustme.CA()
    ours, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("machine.example", common_name="machine")
    files = {
        "ca.pem": authority.cert_pem.bytes(),
        "stranger.pem": trustme.CA().cert_pem.bytes(),
        "server.pem": ours.private_key_and_cert_chain_pem.bytes(),
        "client.pem": client.cert_chain_pems[0].bytes(),
        "client.key": client.private_key_pem.bytes(),
        "data/pg_hba.conf": ACCESS.encode(),
    }
    tls = "-c ssl=on -c ssl_cert_file=../server.pem -c ssl_key_file=../server.pem -c ssl_ca_file=../ca.pem"
    with Postgres(files=files, options=tls) as server:
        roles = f"CREATE ROLE owner LOGIN SUPERUSER PASSWORD '{PASSWORD}'", "CREATE ROLE machine LOGIN SUPERUSER"
        asyncio.run(server.execute(*roles))
        yield server


@pytest.fixture
def url(secure, monkeypatch, tmp_path):
    """The system trusts the server's authority, and the user has no ~/.postgresql."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.folder / "ca.pem"))
    monkeypatch.chdir(secure.folder)

    def url(query, host="127.0.0.1", user=OWNER):
        return f"postgres://{user}@{host}:{secure.port}/postgres?{query}"

    return url


async def ask(url, what):
    async with opened(url) as database:
        sql = f"SELECT {what} AS answer FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        return (await database.read_committed(lambda tx: tx.one(sql)))["answer"]


async def refusal(url):
    with pytest.raises(SettingsError) as caught:
        await (await open_database(url)).close()
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "query",
    [
        "sslmode=require",
        "ssl=true",
        "sslmode=verify-full",
        "sslmode=verify-full&sslrootcert=system",
        "sslrootcert=system",
        "sslmode=verify-ca&sslrootcert=ca.pem",
        "sslmode=require&channel_binding=prefer&gssencmode=disable&sslsni=1&connect_timeout=0",
        "sslmode=require&supa=base-pooler.x&pgbouncer=true",
        "sslmode=require&target_session_attrs=read-write&client_encoding=UTF8&schema=public",
    ],
)
async def test_these_connect_with_tls(url, query):
    assert await ask(url(query), "ssl")


@pytest.mark.parametrize("query", ["sslmode=verify-full", "sslrootcert=system", "sslmode=verify-full&ssl=true"])
async def test_the_systems_authorities_and_the_hosts_name_are_really_checked(url, query, monkeypatch):
    assert "Hostname mismatch" in await refusal(url(query, host="localhost"))
    monkeypatch.setenv("SSL_CERT_FILE", "stranger.pem")
    assert "certificate verify failed" in await refusal(url(query))


@pytest.mark.parametrize("mode", ["", "&sslmode=require", "&sslmode=verify-ca", "&sslmode=verify-full"])
async def test_an_authority_that_is_named_is_the_only_one_trusted(url, mode):
    assert "certificate verify failed" in await refusal(url(f"sslrootcert=stranger.pem{mode}"))


@pytest.mark.parametrize("query", ["sslmode=require", "sslmode=verify-full", "ssl=true", "ssl=true&sslmode=prefer"])
async def test_a_server_without_tls_is_refused(url, postgres, query):
    assert "rejected SSL" in await refusal(f"{postgres.url()}?{query}")


@pytest.mark.parametrize("root", ["system", "ca.pem"])
async def test_the_other_tls_options_hold_with_either_kind_of_authority(url, root):
    query = f"sslmode=verify-full&sslrootcert={root}"
    assert await ask(url(f"{query}&sslcert=client.pem&sslkey=client.key", user="machine"), "client_dn")
    assert "client certificate" in await refusal(url(query, user="machine"))
    assert await ask(url(f"{query}&ssl_max_protocol_version=TLSv1.2"), "version") == "TLSv1.2"
    assert "CRL" in await refusal(url(f"{query}&sslcrl=stranger.pem"))


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("sslmode=require&channel_binding=require", "channel_binding=require"),
        ("gssencmode=require", "gssencmode"),
        ("require_auth=scram-sha-256", "require_auth"),
        ("requirepeer=postgres", "requirepeer"),
        ("sslcrldir=revoked", "sslcrldir"),
        ("sslcertmode=require", "sslcertmode"),
        ("hostaddr=127.0.0.1", "hostaddr"),
        ("sslMode=require", "sslMode"),
        ("sslmode=verify_full", "sslmode"),
        ("sslmode=", "sslmode"),
        ("sslmode=verify-ca", "sslrootcert"),
        ("sslmode=require&sslrootcert=system", "verify-full"),
        ("sslmode=prefer&sslrootcert=ca.pem", "sslrootcert"),
        ("sslmode=require&sslcrl=ca.pem", "sslcrl"),
        ("sslmode=disable&sslcert=client.pem", "sslcert"),
        ("sslrootcert=absent.pem", "absent.pem"),
        ("application_name=x?sslmode=require", "second ?"),
        ("application_name=x#&sslmode=require", "%23"),
        ("connect_timeout=soon", "connect_timeout"),
        ("keepalives_count=99999", "keepalives_count"),
        ("target_session_attrs=best", "target_session_attrs"),
        ("connection_limit=1", "connection_limit"),
    ],
)
async def test_what_cannot_be_honoured_is_named(url, query, named):
    assert named in await refusal(url(query))


async def test_variables_and_a_service_file_are_held_to_the_same_rules(url, monkeypatch, tmp_path):
    (tmp_path / ".pg_service.conf").write_text("[main]\nsslmode=verify-full\n")
    assert "Hostname mismatch" in await refusal(url("service=main", host="localhost"))
    monkeypatch.setenv("PGCHANNELBINDING", "require")
    assert "channel_binding" in await refusal(url(""))
    assert await ask(url("channel_binding=disable"), "ssl")


@pytest.mark.parametrize("password", ["a@hunter2", "a/hunter2", "a?hunter2=b", "a#hunter2", "1/hunter2"])
async def test_a_password_that_is_not_encoded_is_not_quoted(url, password):
    assert "%40" in await refusal(url("", user=f"owner:{password}"))


async def test_the_rest_of_a_url_is_read_as_libpq_reads_it(url, secure):
    settings = "current_setting('application_name') || current_setting('lock_timeout') || current_setting('work_mem')"
    query = "application_name=ours&options=-c%20lock_timeout%3D7s&work_mem=5MB"
    assert await ask(f" {url(query)}\n", settings) == "ours7s5MB"
    assert await ask(f"postgresql+asyncpg://copilot@127.0.0.1/postgres?port={secure.port}", "current_user") == "copilot"


async def test_keepalives_reach_the_socket(url):
    async def read_back(tx):
        stream = tx._connection._transport.get_extra_info("socket")
        names = socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT, socket.TCP_USER_TIMEOUT
        values = [stream.getsockopt(socket.IPPROTO_TCP, name) for name in names]
        return stream.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE), *values

    query = "keepalives=1&keepalives_idle=31&keepalives_interval=7&keepalives_count=4&tcp_user_timeout=9000"
    async with opened(url(query)) as on, opened(url("keepalives=0")) as off:
        assert await on.read_committed(read_back) == (1, 31, 7, 4, 9000)
        assert (await off.read_committed(read_back))[0] == 0


async def test_connect_timeout_bounds_the_wait_for_a_silent_server(monkeypatch):
    monkeypatch.setattr("workflow_copilot.store.postgres_url.CONNECT_SECONDS", 3600)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timed out" in await refusal(f"postgresql://127.0.0.1:{silent.getsockname()[1]}/x?connect_timeout=1")
