"""Piccolo Admin, which Vue draws, with 40 orders."""

import enum
import sys

import uvicorn
from piccolo.apps.user.tables import BaseUser
from piccolo.columns import Boolean, Integer, Varchar
from piccolo.engine.sqlite import SQLiteEngine
from piccolo.table import Table
from piccolo_admin.endpoints import create_admin
from piccolo_api.session_auth.tables import SessionsBase

PORT, _, FOLDER, PASSWORD = sys.argv[1:]
DATABASE = SQLiteEngine(f"{FOLDER}/data.sqlite3")
BUYERS = ["Acme", "Borealis", "Cobalt", "Dunlin", "Everest", "Fjord", "Garnet", "Halcyon"]


class Stage(enum.StrEnum):
    placed = "placed"
    packed = "packed"
    shipped = "shipped"


class Orders(Table, db=DATABASE):
    code = Varchar(length=12)
    buyer = Varchar(length=40)
    quantity = Integer()
    stage = Varchar(length=10, choices=Stage, default=Stage.placed)
    urgent = Boolean()


class Returns(Table, db=DATABASE):
    code = Varchar(length=12)


class User(BaseUser, db=DATABASE, tablename="piccolo_user"):
    _pbkdf2_iteration_count = 1000  # Fast, for a sample.


class Session(SessionsBase, db=DATABASE, tablename="sessions"):
    pass


for table in (Orders, Returns, User, Session):
    table.create_table().run_sync()
User.create_user_sync("ana", PASSWORD, email="ana@shop.test", admin=True, active=True)
rows = [Orders(code=f"ORD-{200 + n}", buyer=BUYERS[n % 8], quantity=n * 7 % 23 + 1) for n in range(1, 41)]
Orders.insert(*rows).run_sync()


class NoLimit:
    """Lets the user sign in as often as there are variants."""

    def increment(self, identifier):
        pass


app = create_admin([Orders, Returns], auth_table=User, session_table=Session, rate_limit_provider=NoLimit())
uvicorn.run(app, host="127.0.0.1", port=int(PORT))
