"""Seeded histories of runs whose data is right: tables that only vary, in the ways in which workflows give them."""

import hashlib
import json
import random
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import count
from typing import Any

from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus

Row = dict[str, Any]
Layout = Callable[[list[Row]], list[BlockRun]]
COMPLETED = RunStatus.RUN_STATUS_COMPLETED

_FIRST = ["Ann", "Bo", "Carlos", "Dmitri", "Eve", "Fatima", "Grace", "Hiro", "Inès", "Jean-Luc", "Kwame", "Li", "Mia"]
_LAST = ["Ng", "O'Brien", "Patel", "Quist", "Rossi", "Smith", "Tanaka", "van der Berg", "Weiß", "Young", "Zhang"]
_CITIES = ["Oslo", "New York", "Lyon", "São Paulo", "Pune", "Leeds", "Austin", "Cape Town", "Kraków", "Perth", "Lima"]
_CHINESE = "王李张刘陈杨黄赵伟芳娜敏静强磊洋"
_DATE_FORMATS = ["%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m-%dT09:30:00Z"]


def block(label: str, output: object, block_type: str = "code", **fields: Any) -> BlockRun:
    return BlockRun(label=label, block_type=block_type, output=json.dumps(output), **{"status": COMPLETED} | fields)


def completed(blocks: list[BlockRun], **inputs: object) -> Run:
    return Run(status=COMPLETED, blocks=blocks, inputs_json=json.dumps(inputs))


def task(label: str, extracted: object, files: object = None, **fields: Any) -> BlockRun:
    """Build a block with the output of one of Skyvern's browser blocks."""
    output = {"task_id": "tsk_1", "status": "completed", "extracted_information": extracted, "failure_reason": None}
    return block(label, output | {"errors": [], "downloaded_files": files}, "extraction", **fields)


def saved_file(content: object) -> Row:
    checksum = hashlib.sha256(repr(content).encode()).hexdigest()
    return {"url": f"https://files.example/{checksum[:8]}?sig=1", "checksum": checksum, "filename": "invoice.pdf"}


def in_a_loop(rows: list[Row]) -> list[BlockRun]:
    blocks = [block("each", None, "for_loop", loop_values_json=json.dumps(list(range(len(rows)))))]
    for row in rows:
        sent = {"status_code": 201, "body": {"ok": True}, "request_body": row, "headers": {"Date": "today"}}
        blocks += [task("read", row, parent_label="each"), block("post", sent, "http_request", parent_label="each")]
    return blocks


LAYOUTS: dict[str, Layout] = {
    "extracted": lambda rows: [task("read", {"rows": rows})],
    "lists": lambda rows: [block("read", {"table": [list(row.values()) for row in rows], "done": True})],
    "keyed": lambda rows: [block("read", {f"R{1000 + at}": row for at, row in enumerate(rows)})],
    "in text": lambda rows: [block("read", {"status_code": 200, "body": json.dumps(rows)}, "http_request")],
    "loop": in_a_loop,
}


def one_record(rows: list[Row]) -> list[BlockRun]:
    return [task("read", rows[0])]


SIZES: dict[str, Callable[[random.Random, int], int]] = {
    "one": lambda rng, run: 1,
    "three": lambda rng, run: rng.randint(2, 5),
    "steady": lambda rng, run: rng.randint(18, 30),
    "swinging": lambda rng, run: max(1, round(rng.lognormvariate(3, 0.7))),
    "weekly": lambda rng, run: rng.randint(0, 4) if run % 7 > 4 else rng.randint(25, 45),
    "often empty": lambda rng, run: rng.choice([0, 0, 1, 2, 6]),
    "large": lambda rng, run: rng.randint(90, 140),
}


def invoices(rng: random.Random, size: str) -> Iterator[list[Row]]:
    """Yield the rows of each run of a made-up workflow, whose columns and formats are drawn once."""
    numbers, start = count(rng.choice([1, 940, 9700, 123_456])), date(2023, 1, 1) + timedelta(rng.randrange(365))
    written, prefix = rng.choice(_DATE_FORMATS), rng.choice(["ORD-", "INV", "", None])
    money = rng.choice([lambda x: round(x, 2), "{:.2f}".format, "${:,.2f}".format])
    is_chinese, optional = rng.random() < 0.15, rng.choice([0.1, 0.5, 0.9, 0.98])
    dropped = rng.sample(["due", "customer", "city", "quantity", "status", "note", "branch", "email"], rng.randrange(5))

    def row(today: date, branch: str) -> Row:
        number, issued = next(numbers), today - timedelta(rng.randrange(20))
        name = "".join(rng.sample(_CHINESE, 3)) if is_chinese else f"{rng.choice(_FIRST)} {rng.choice(_LAST)}"
        values = {
            "number": number if prefix is None else f"{prefix}{number}",
            "amount": money(rng.lognormvariate(5, 1) * (-1 if rng.random() < 0.01 else 1)),
            "issued": issued.strftime(written),
            "due": (issued + timedelta(rng.choice([14, 30]))).strftime(written),
            "customer": name,
            "city": rng.choice(_CITIES),
            "quantity": rng.randint(1, 12),
            "status": rng.choices(["paid", "open", "overdue", "in dispute"], [70, 25, 4, 1])[0],
            "branch": branch,
            "email": f"user{rng.randrange(9999)}@example.com",
            "note": rng.choice(["Call first", "PO 1234", "urgent", "2nd notice"]) if rng.random() < optional else None,
        }
        return {key: value for key, value in values.items() if key not in dropped}

    for run in count():
        branch = rng.choice(["North", "South", "Depot 7", "HQ"])
        yield [row(start + timedelta(run), branch) for _ in range(SIZES[size](rng, run))]


def cut(table: list[Row], rng: random.Random, rows: int, *, in_order: bool) -> Iterator[list[Row]]:
    """Cut a table into runs of about so many rows. Left in its order, its values drift from run to run."""
    table, at = table if in_order else rng.sample(table, len(table)), 0
    while at + (size := rng.randint(rows - rows // 3, rows + rows // 3)) <= len(table):
        yield table[at : at + size]
        at += size
