"""Databases as plain SQL text, which any later SQLite or PostgreSQL can load."""

import contextlib
import sqlite3

import asyncpg

from tests.released.surface import migration_files

_TABLES = (
    "SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace ORDER BY oid"
)


def _sqlite(url):
    return contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///")))


async def dump(url):
    """Every table must have a row: a kind of row that is not frozen is not tested."""
    text, tables = _dump_sqlite(url) if url.startswith("sqlite") else await _dump_postgres(url)
    empty = [table for table in tables if f'INSERT INTO "{table}"' not in text]
    assert not empty, f"tests/released/record.py must store a row in: {', '.join(empty)}"
    return text


def _dump_sqlite(url):
    with _sqlite(url) as connection:
        tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return "\n".join(connection.iterdump()) + "\n", tables


async def _dump_postgres(url):
    """Not by pg_dump, whose output needs psql and a server of its own version."""
    lines = ["CREATE TABLE schema_versions (version BIGINT PRIMARY KEY);"]
    lines += [path.read_text(encoding="utf-8") for path in migration_files()]
    connection = await asyncpg.connect(url)
    try:
        tables = [row["relname"] for row in await connection.fetch(_TABLES)]
        for table in tables:
            columns = [column.name for column in (await connection.prepare(f"SELECT * FROM {table}")).get_attributes()]
            literals = ", ".join(f'quote_nullable("{column}")' for column in columns)
            for row in await connection.fetch(f"SELECT {literals} FROM {table}"):
                lines.append(f'INSERT INTO "{table}" VALUES({",".join(row)});')
    finally:
        await connection.close()
    return "\n".join(lines) + "\n", tables


async def load(url, text):
    if url.startswith("sqlite"):
        with _sqlite(url) as connection:
            connection.executescript(text)
        return
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(text)
    finally:
        await connection.close()
